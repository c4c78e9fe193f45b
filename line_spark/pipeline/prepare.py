"""From the given graph to one that is ready to shard, and a plan for it."""

from dataclasses import dataclass

from line_spark.exchange.session import describe
from line_spark.graph import densify
from line_spark.graph.index import Census
from line_spark.graph.parts import Graph
from line_spark.pipeline import gate
from line_spark.pipeline.progress import Stopwatch, log
from line_spark.pipeline.start import Started
from line_spark.settings import Settings
from line_spark.store.version import Version
from line_spark.training import refresh
from line_spark.training.plan import Plan, Size, cold_samples, make_plan


@dataclass(frozen=True)
class Prepared:
    given: Graph
    trained: Graph  # after densifying
    census: Census
    densifying: densify.Densifying | None
    changes: refresh.Changes | None
    plan: Plan

    @property
    def generation(self) -> int:
        """Refreshes since the cold run."""
        return self.changes.parent.manifest["generation"] + 1 if self.changes else 0


def prepare(
    started: Started, settings: Settings, parent: Version | None, watch: Stopwatch
) -> Prepared:
    crew, given, census = started.crew.within("graph"), started.graph, started.census
    changes = None
    if parent:
        refresh.require_compatible(parent, settings, census.id_type)
        gate.check_graph(census.totals, parent, settings)
        with watch("inherit"):
            changes = refresh.compare(crew, given, parent)
        log.info(
            f"Continuing from '{parent.name}': {changes.added:,} vertices added, "
            f"{changes.removed:,} removed and {changes.changed:,} changed."
        )
    trained, rule = given, densify.choose(settings.densify, given, census.edges)
    if parent and settings.densify == parent.settings.densify == "auto":
        # A graph near a threshold must not flip from night to night.
        rule = densify.automatic(parent.manifest["densify"]["below"])
    if rule:
        with watch("densify"):
            trained = densify.densify(crew, given, rule)
        log.info(
            f"Added {trained.arcs - given.arcs:,} arcs to vertices with under {rule.below} neighbours."
        )

    vertices, parts = given.layout.vertices, given.layout.parts
    samples = cold_samples(Size(vertices, given.arcs, parts, census.degrees), settings)
    if changes:
        share = min(1, max(refresh.SAMPLE_SHARE, 1.5 * changes.restarted / vertices))
        samples = int(samples * share)
    size = Size(vertices, trained.arcs, parts, census.degrees)
    plan = make_plan(size, settings, describe(crew.spark), settings.samples or samples)
    return Prepared(given, trained, census, rule, changes, plan)
