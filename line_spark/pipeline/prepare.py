"""From the stashed pairs to a graph that is ready to shard, and a plan for it."""

from dataclasses import dataclass

from line_spark.exchange.session import describe
from line_spark.exchange.tasks import Crew
from line_spark.graph import densify
from line_spark.graph.index import Census, build_graph
from line_spark.graph.parts import Graph
from line_spark.graph.stash import Stash
from line_spark.pipeline import gate
from line_spark.pipeline.progress import Stopwatch, log
from line_spark.settings import Settings
from line_spark.store.version import Version
from line_spark.training import refresh
from line_spark.training.plan import Plan, Size, cold_samples, make_plan


@dataclass(frozen=True)
class Prepared:
    stash: Stash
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

    @property
    def totals(self) -> dict[str, float]:
        return _totals(self.stash, self.given)


def _totals(stash: Stash, graph: Graph) -> dict[str, float]:
    return {"vertices": graph.layout.vertices, "edges": stash.pairs, "total_weight": stash.weight}


def prepare(
    crew: Crew, stash: Stash, settings: Settings, parent: Version | None, watch: Stopwatch
) -> Prepared:
    if parent:
        refresh.require_compatible(parent, settings, stash.id_type)
    with watch("index"):
        given, census = build_graph(crew, stash, settings)
    for chunk in stash.chunks:
        chunk.pack.delete()
    dropped = ", ".join(f"{count:,} {why}" for why, count in stash.dropped.items() if count)
    log.info(
        f"{given.layout.vertices:,} vertices and {stash.pairs:,} edges; rows dropped: {dropped or 'none'}."
    )
    changes = None
    if parent:
        gate.check_graph(_totals(stash, given), parent, settings)
        with watch("inherit"):
            changes = refresh.compare(crew, given, parent)
        log.info(
            f"Continuing from '{parent.name}': {changes.added:,} vertices added, "
            f"{changes.removed:,} removed and {changes.changed:,} changed."
        )
    trained, rule = given, densify.choose(settings.densify, given, stash.pairs)
    if parent and settings.densify == parent.settings.densify == "auto":
        # A graph near the threshold must not flip from night to night.
        rule = densify.AUTO if parent.manifest["densify"]["below"] else None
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
    return Prepared(stash, given, trained, census, rule, changes, plan)
