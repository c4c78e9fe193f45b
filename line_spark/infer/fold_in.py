"""Vectors for vertices that a version has not seen: each model's objective, with all else frozen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from line_spark.kernels.quantize import (
    as_floats,
    as_halves,
    dequantize,
    dequantize_into,
    is_zero,
    quantize,
)
from line_spark.kernels.sampling import Draws, build_sampler
from line_spark.kernels.simd import bits
from line_spark.kernels.smoothing import WeightedLists, smooth_rows
from line_spark.kernels.sparse import group_by, unit
from line_spark.kernels.trainer import RoundSpec, SoftmaxSpec, empty_model, train
from line_spark.models import ORDERS, ModelKind
from line_spark.preprocess.graph import Adjacency
from line_spark.records import fields_of
from line_spark.schema import Schema
from line_spark.store.feature_model import FeatureModel
from line_spark.store.link_score import LinkScore
from line_spark.store.manifest import StoredSettings
from line_spark.store.tables import EMBEDDINGS, MODEL, sides_of
from line_spark.store.transform import Transform, filled, smoothing_step, transforms_of
from line_spark.store.version import Version
from line_spark.train.link_plan import COLD_RATE, LINK_NEGATIVES
from line_spark.train.negatives import negative_weight
from line_spark.train.neighbour_means import means_of, weighted_lists

_POOL = 4096  # negatives for each side
_SAMPLES, _SAMPLES_A_NEIGHBOUR, _MOST_NEIGHBOURS = 100, 30, 300
_FEWEST_FOR_A_SOFTMAX = 4096  # samples in all, since a whole batch is one step
_RATE_SHARE = 0.4


@dataclass(frozen=True)
class FrozenModel:
    """What fitting needs of a version, apart from the rows of the neighbours."""

    settings: StoredSettings
    schema: Schema
    transforms: dict[int, Transform]
    models: list[ModelKind]
    link_score: LinkScore | None
    vertices: int
    features: Transform | None  # of their part of `vector`
    feature_sides: list[int]  # the types that have features
    lengths: list[float]  # of each part
    negatives: dict[str, np.ndarray]  # by raw column: (sides, _POOL, dim), as float16

    @classmethod
    def of(cls, version: Version) -> "FrozenModel":
        manifest = version.manifest
        pools: dict[str, np.ndarray] = {}
        for kind in version.models:
            pools |= _draw_negatives(version, kind)
        score = manifest.links.score if manifest.links else None
        transforms = transforms_of(version)
        features = FeatureModel.of(version) if manifest.features else None
        return cls(
            version.settings,
            version.schema,
            transforms,
            version.models,
            score,
            manifest.vertices,
            features.transform if features else None,
            features.regressions.sides.tolist() if features else [],
            version.part_lengths,
            pools,
        )

    @property
    def link_columns(self) -> tuple[str, ...]:
        return self.models[-1].columns if self.link_score else ()

    def published(
        self, rows: "KnownRows", in_weights: dict[str, np.ndarray]
    ) -> dict[str, np.ndarray]:
        """`vector`, and `query` and `target` if the version has a link model.

        `in_weights` has those of the vertices in some of the relations.
        """
        if not self.link_score:
            return {"vector": rows.vector}
        names = self.link_columns
        vectors, contexts = rows.column(names[0]), rows.column(names[-1])
        nothing = np.zeros(len(vectors))
        weights = np.column_stack([in_weights.get(name, nothing) for name in self.schema.names])
        links = self.link_score.columns(vectors, contexts, rows.degrees, weights)
        return {"vector": rows.vector} | links


def _draw_negatives(version: Version, kind: ModelKind) -> dict[str, np.ndarray]:
    """A file is a random sample of the vertices, so they are drawn from the first."""
    vertices, random = (
        version.read(MODEL, 0, [*version.id_columns, "degree"]),
        np.random.default_rng(0),
    )
    weights, sides = (
        negative_weight(vertices["degree"].to_numpy(), kind),
        sides_of(vertices, version.schema),
    )
    by_side = [weights * (sides == side) for side in range(len(version.schema.types))]
    by_side = [each if each.any() else weights for each in by_side]
    drawn = np.concatenate([random.choice(len(p), _POOL, p=p / p.sum()) for p in by_side])
    rows = version.take(MODEL, 0, drawn, kind.columns)
    return {
        name: as_halves(version.matrix(rows[name])).reshape(len(by_side), _POOL, -1)
        for name in kind.columns
    }


@dataclass(frozen=True)
class KnownRows:
    """What fitting needs of some vertices. A raw column is None if the version lacks its model."""

    degrees: np.ndarray
    sides: np.ndarray
    vector: np.ndarray
    vertex_1: np.ndarray | None = None
    vertex_2: np.ndarray | None = None
    context_2: np.ndarray | None = None
    vertex_links: np.ndarray | None = None
    context_links: np.ndarray | None = None

    def column(self, name: str) -> np.ndarray:
        return getattr(self, name)

    def quantized(self) -> "KnownRows":
        matrices = {name: rows for name, rows in fields_of(self).items() if np.ndim(rows) == 2}
        return replace(self, **{name: quantize(rows) for name, rows in matrices.items()})


def known_rows(
    version: Version, degrees: np.ndarray, sides: np.ndarray, read: Callable[[str, str], np.ndarray]
) -> KnownRows:
    """`read` takes a table and a column."""
    raw = {name: read(MODEL, name) for kind in version.models for name in kind.columns}
    degrees = np.where(degrees > 0, degrees, 1)  # a vertex that has only features has none
    return KnownRows(degrees, sides, read(EMBEDDINGS, "vector"), **raw)


def fold_in(
    frozen: FrozenModel,
    lists: Adjacency,
    sides: np.ndarray,
    neighbours: KnownRows,
    contexts: bool,
    features: np.ndarray | None = None,
) -> dict[str, np.ndarray]:
    """The columns of `KnownRows` for each vertex of `lists`; zero for one with no known neighbour.

    `lists.neighbours` are positions in `neighbours`, which are quantized. `contexts` asks for second order's even
    where they are not published, so that other new vertices can be fitted against these.
    `features` are the vertices' own, projected.
    """
    settings, fitted = frozen.settings, {}
    weighted = weighted_lists(lists, lists.neighbours, neighbours.degrees)
    for kind in frozen.models:
        both = lists.outgoing + lists.incoming
        weights = [both] if kind.tables == 1 else [lists.outgoing, lists.incoming]
        for table, name in enumerate(
            kind.columns[: 1 + (contexts or kind.is_softmax or frozen.schema.directed)]
        ):
            like = neighbours.column(kind.start_column(table, frozen.schema.multipartite))
            against = kind.columns[-1 - table]
            known = _Targets(
                kind, neighbours.column(against), neighbours.sides, frozen.negatives[against]
            )
            start = means_of(weighted, like)
            fitted[name] = _fit(frozen, lists, weights[table], start, known)
    means, parts = np.hsplit(means_of(weighted, neighbours.vector), len(frozen.lengths)), []
    for order, each in zip(settings.orders, means, strict=False):
        transform, columns = frozen.transforms[order], ORDERS[order].columns
        centred = transform.centred(fitted[columns[0]], sides, fitted.get(columns[-1]))
        parts.append(_published(transform, centred, each))
    if frozen.features:
        length, own = np.float32(frozen.lengths[-1]), np.zeros_like(means[-1])
        centred = own if features is None else frozen.features.centred(features, sides)
        parts.append(length * _published(frozen.features, centred, means[-1] / length))
    return fitted | {"vector": np.hstack(parts)}


def _published(
    transform: Transform, centred: np.ndarray, published_means: np.ndarray
) -> np.ndarray:
    """Smooth as training does, with the neighbours held still where they were published."""
    means = transform.unpublished(published_means)
    rows, count = filled(centred, means), len(centred)
    if transform.smoothing:
        own_mean = WeightedLists(
            np.arange(count + 1), np.arange(count, dtype=np.int32), np.ones(count, np.float32)
        )
        known, moved = quantize(means), quantize(rows)
        for _ in range(transform.smoothing):
            smooth_rows(own_mean, known, moved.copy(), smoothing_step(rows.shape[1]), moved)
        rows = dequantize(moved)
    if transform.diffusion:  # nothing of a vertex's own row outlasts it
        rows = transform.combined(rows, unit(means))
    return transform.published(rows)


@dataclass(frozen=True)
class _Targets:
    """One column of a model, which new rows are fitted against."""

    kind: ModelKind
    rows: np.ndarray  # of the neighbours, quantized
    sides: np.ndarray
    negatives: np.ndarray


def _fit(
    frozen: FrozenModel,
    lists: Adjacency,
    weights: np.ndarray,
    start: np.ndarray,
    known: _Targets,
) -> np.ndarray:
    """The model is the new rows, then the frozen targets, then the frozen negatives."""
    settings, targets, pools, count = frozen.settings, known.rows, known.negatives, len(start)
    weights = weights * ~is_zero(targets)[lists.neighbours]
    if not weights.any():
        return np.zeros_like(start)
    arcs, totals = lists.total(weights > 0), lists.total(weights)
    samples = (_SAMPLES + _SAMPLES_A_NEIGHBOUR * np.minimum(arcs, _MOST_NEIGHBOURS)) * (arcs > 0)
    sampling_weights = weights * (samples / np.where(totals > 0, totals, 1))[lists.owners]
    first_negative = count + len(targets)
    groups = []
    entries = np.flatnonzero(weights > 0)
    for side, own in group_by(known.sides[lists.neighbours[entries]]):
        mine, pool = entries[own], first_negative + _POOL * side + np.arange(_POOL)
        groups.append(
            Draws(
                lists.owners[mine],
                count + lists.neighbours[mine],
                sampling_weights[mine],
                pool,
                np.ones(_POOL),
            )
        )
    shares = np.zeros(first_negative + len(pools) * _POOL)
    shares[:count] = samples / samples.sum()
    sampler = build_sampler(groups, len(shares), 1, shares)
    model = empty_model(sampler, settings.dim)
    model[:count, : settings.dim] = as_halves(start)
    dequantize_into(targets, bits(model[count:first_negative]))
    model[first_negative:, : settings.dim] = pools.reshape(-1, settings.dim)
    rate = settings.learning_rate * _RATE_SHARE
    spec = RoundSpec(
        int(samples.sum()),
        (0, 1),
        rate,
        settings.negatives,
        (settings.seed,),
        settings.decay,
        frozen_targets=True,
    )
    if known.kind.is_softmax and frozen.link_score:
        spec = replace(spec, samples=max(spec.samples, _FEWEST_FOR_A_SOFTMAX))
        softmax = SoftmaxSpec(frozen.link_score.temperature, frozen.vertices, spec.samples)
        rate = COLD_RATE * _RATE_SHARE
        spec = replace(spec, learning_rate=rate, negatives=LINK_NEGATIVES, softmax=softmax)
    train(model, sampler, spec)
    return as_floats(model[:count])[:, : settings.dim] * (arcs > 0)[:, None]
