"""What a version says of itself, as manifest.json holds it. It has no ids and no secrets."""

import hashlib
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from line_spark.model_traits import ModelTraits
from line_spark.parsers import MOST_AHEAD
from line_spark.relation_options import RelationOptions
from line_spark.schema import EDGES, Schema
from line_spark.store.figures import GateReport
from line_spark.store.link_score import LinkScore

FORMAT = 4
ACCEPTED, REJECTED, UNPUBLISHED, WITHDRAWN = "accepted", "rejected", "unpublished", "withdrawn"
SQL_SETTINGS = ("where", "weight_expr")  # users' SQL, which may name ids
FEATURES = "--features"  # its table's name, among those of the relations
_HASHED = "sha256:"


@dataclass(frozen=True)
class StoredSettings(ModelTraits):
    """The settings that a version's readers depend on.

    These names and defaults belong to the store's format, and do not follow the flags.
    """

    dim: int = 128
    order: str = "both"
    directed: bool = False
    bipartite: bool = False
    link_vectors: bool = False
    smooth: str = "auto"
    densify: str | int = "auto"
    negatives: int = 5
    learning_rate: float = 0.025
    weight_decay: float | None = None
    seed: int = 1
    edges: str | None = None
    exclude_ids: str | None = None
    src_col: str = "src"
    dst_col: str = "dst"
    weight_transform: str = "none"
    work_dir: str | None = None
    output_table: str | None = None
    output_format: str = "auto"
    gate: str = "on"
    relation_col: str | None = None
    relations: list[RelationOptions] = field(default_factory=list)


@dataclass(frozen=True)
class Snapshot:
    """The state in which a Delta or an Iceberg table was read."""

    format: str
    id: int  # Delta's version, or Iceberg's snapshot id


@dataclass(frozen=True)
class TimeRange:
    window_start: str | None
    window_end: str
    earliest_row: str
    latest_row: str


@dataclass(frozen=True)
class DensifySummary:
    below: int = 0  # neighbours, under which a vertex got more; 0 if off
    arcs_added: int = 0


@dataclass(frozen=True)
class OrderSummary:
    untrained_vertices: int
    smoothing_steps: int
    likeness: float  # the mean cosine of neighbours
    spread: float
    auc: float | None
    loss_curve: list[float]


@dataclass(frozen=True)
class RelationSummary:
    edges: int
    total_weight: float
    share: float  # of the samples
    scale: float  # the factor on its weights that gives it that share


@dataclass(frozen=True)
class LinkSummary:
    score: LinkScore
    samples: int
    loss_curve: list[float]


@dataclass(frozen=True)
class FeatureSummary:
    connected: int  # vertices with both features and edges
    edgeless: int  # vertices with features alone
    edgeless_files: int  # they are the last files of each table
    width: int  # of the arrays, or 0 for words and categories
    vocabulary: int  # the number of those that the version knows
    likeness: float  # the mean cosine of neighbours' features
    smoothing_steps: int
    length: float  # of the features' part of `vector`
    snapshot: Snapshot | None = None


@dataclass(frozen=True)
class Manifest:
    """docs/store.md explains each field."""

    version: str
    created: str
    as_of: str
    parent: str | None
    generation: int
    space_id: str
    fingerprint: str
    id_type: str
    vertices: int
    edges: int
    total_weight: float
    regions: list[list[int]]
    settings: dict[str, Any]
    gate: GateReport
    status: str = UNPUBLISHED
    format_version: int = FORMAT
    run: str | None = None  # the run that wrote the files, whose footers name it too
    forgotten: int = 0
    snapshot: Snapshot | None = None
    times: TimeRange | None = None
    rows: int = 0
    dropped_rows: dict[str, int] = field(default_factory=dict)
    vertices_with_only_dropped_rows: int = 0
    vertices_added: int = 0
    vertices_removed: int = 0
    vertices_changed: int = 0
    degrees: dict[int, int] = field(default_factory=dict)
    densify: DensifySummary = field(default_factory=DensifySummary)
    samples: int = 0
    shards: int = 1
    clusters: int = 0
    threads: int = 1
    rounds: int = 1
    seconds: dict[str, float] = field(default_factory=dict)
    loss: dict[int, list[float]] = field(default_factory=dict)
    orders: dict[int, OrderSummary] = field(default_factory=dict)
    links: LinkSummary | None = None
    schema: Schema | None = None  # read it as `Version.schema`, since earlier formats have none
    relations: dict[str, RelationSummary] = field(default_factory=dict)
    relation_snapshots: dict[str, Snapshot] = field(default_factory=dict)  # as `snapshot`
    id_types: dict[str, str] = field(default_factory=dict)  # by named type of vertex
    features: FeatureSummary | None = None

    @property
    def snapshots(self) -> dict[str, Snapshot]:
        """By table."""
        edges = self.relation_snapshots or ({EDGES: self.snapshot} if self.snapshot else {})
        features = self.features and self.features.snapshot
        return edges | ({FEATURES: features} if features else {})

    @property
    def stored_vertices(self) -> int:
        return self.vertices + (self.features.edgeless if self.features else 0) - self.forgotten

    @property
    def time(self) -> str:
        """`as_of`, unless that was far in the future: such a version would hold LATEST for good."""
        ahead = datetime.fromisoformat(self.as_of) - datetime.fromisoformat(self.created)
        return self.created if ahead > MOST_AHEAD else self.as_of

    @property
    def position(self) -> tuple[str, str, str]:
        """Versions sort by this, oldest first."""
        return self.time, self.created, self.version


def hashed_sql(sql: str) -> str:
    return _HASHED + hashlib.sha256(sql.encode()).hexdigest()[:32]


def is_hashed(setting: Any) -> bool:
    return isinstance(setting, str) and setting.startswith(_HASHED)
