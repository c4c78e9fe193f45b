"""From the given graph to one that is ready to shard, and a plan for it."""

from dataclasses import asdict, dataclass

from line_spark.config import Settings
from line_spark.errors import GateError
from line_spark.pipeline.progress import Stopwatch, log, log_figures
from line_spark.preprocess import densify
from line_spark.preprocess.adjacency import Census
from line_spark.preprocess.diff import GraphDiff, compare
from line_spark.preprocess.graph import Graph
from line_spark.preprocess.holdout import hold_out
from line_spark.spark.session import describe
from line_spark.spark.tasks import Crew
from line_spark.store import gate
from line_spark.store.figures import GateReport
from line_spark.store.version import Version
from line_spark.train import warm_start
from line_spark.train.plan import Plan, Size, cold_samples, make_plan


@dataclass(frozen=True)
class Prepared:
    given: Graph
    without_held_out: Graph
    trained: Graph  # the last, after densifying
    census: Census
    densifying: densify.Densifying | None
    diff: GraphDiff | None
    plan: Plan
    learning_rate: float

    @property
    def generation(self) -> int:
        """Refreshes since the cold run."""
        return self.diff.parent.manifest.generation + 1 if self.diff else 0


def prepare(
    crew: Crew,
    given: Graph,
    census: Census,
    settings: Settings,
    parent: Version | None,
    watch: Stopwatch,
) -> Prepared:
    crew, diff = crew.within("graph"), None
    if parent:
        warm_start.require_compatible(parent, settings, census.id_type)
        with watch("inherit"):
            diff = compare(crew, given, census.totals, parent)
        log.info(
            f"Continuing from '{parent.name}': {diff.added:,} vertices added, "
            f"{diff.removed:,} removed and {diff.changed:,} changed."
        )
        _require_sound_graph(diff, settings)
    with watch("index"):
        kept = hold_out(crew, given, diff.vertices if diff else None)
    trained, rule = kept, densify.choose(settings.densify, given, census.edges)
    if parent and settings.densify == parent.settings.densify == "auto":
        # A graph near a threshold must not flip from night to night.
        rule = densify.automatic(parent.manifest.densify.below)
    if rule:
        with watch("densify"):
            trained = densify.densify(crew, kept, rule)
        log.info(
            f"Added {trained.arcs - kept.arcs:,} arcs to vertices with under {rule.below} neighbours."
        )

    vertices, parts = given.layout.vertices, given.layout.parts
    cold = cold_samples(Size(vertices, given.arcs, parts, census.degrees), settings)
    samples, rate = settings.samples or cold, settings.learning_rate
    if diff:
        samples = settings.samples or warm_start.samples_for(cold, diff.restarted / vertices)
        rate *= warm_start.rate_share(diff.restarted / vertices, samples / cold)
    size = Size(vertices, trained.arcs, parts, census.degrees)
    plan = make_plan(size, settings, describe(crew.spark), samples)
    return Prepared(given, kept, trained, census, rule, diff, plan, rate)


def _require_sound_graph(diff: GraphDiff, settings: Settings) -> None:
    report = gate.judge(GateReport(graph=diff.figures), settings)
    if report.failures:
        log_figures(report)
        raise GateError(
            f"The quality gate failed: since the version '{diff.parent.name}', "
            f"{'; '.join(report.failures)}. Nothing was trained.\n"
            "If the table is right, raise that limit for one run, or add --from-scratch.",
            {"published": False, "gate": asdict(report)},
        )
