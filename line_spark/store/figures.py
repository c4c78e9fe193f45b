"""The figures that the quality gate judges. The manifest keeps them, so they can be judged again."""

from dataclasses import dataclass, field

CHANCE = 0.5


def share(count: float, of: float) -> float:
    return min(1.0, count / of) if of else 0.0


@dataclass(frozen=True)
class Auc:
    """How often an edge scores above a non-edge between vertices of like degree."""

    value: float
    error: float  # the standard error
    edges: int

    @property
    def least_gain(self) -> float:
        """The gain over chance, at the low end of its confidence interval."""
        return self.value - 2 * self.error - CHANCE

    @property
    def most_gain(self) -> float:
        return self.value + 2 * self.error - CHANCE


@dataclass(frozen=True)
class Totals:
    vertices: int
    edges: int
    total_weight: float


@dataclass(frozen=True)
class RelationChange:
    """In edges. A relation that is new, or gone, has a zero."""

    before: int
    now: int


@dataclass(frozen=True)
class GraphFigures:
    """How the table differs from the parent's. All but the totals and the AUCs are shares."""

    before: Totals
    now: Totals
    new_vertices: float
    lost_vertices: float  # of the parent's
    changed_vertices: float  # of those in both: with any other neighbour
    rewired_vertices: float  # of those in both: with mostly other neighbours
    new_edges: float
    lost_edges: float  # of the parent's
    same_degree: float  # of the changed vertices' arcs: at a vertex whose degree is as it was
    hub_gain: float  # the largest rise in one vertex's share of the weight or of the edges
    new_known_edges: float  # new, and between two vertices that the parent has
    off_by_one: float  # of those: old edges with an id shifted one way, beyond the other way
    new_edge_auc: Auc | None  # the parent's, on those edges
    expected_auc: Auc | None  # the parent's, on the edges held out of its own training
    relations: dict[str, RelationChange] = field(default_factory=dict)  # empty with only one

    @property
    def adds_relation(self) -> bool:
        return adds_relation(self.relations)


def adds_relation(changes: dict[str, RelationChange]) -> bool:
    """Whether new relations bring enough edges to make the graphs unlike."""
    added = sum(each.now for each in changes.values() if not each.before)
    return added > 0.01 * sum(each.now for each in changes.values())


@dataclass(frozen=True)
class Freshness:
    """In hours."""

    lag: float  # from the newest row to --as-of
    usual_lag: float
    pause: float  # the second longest time with no row, lately: a weekend, but not one lost night


@dataclass(frozen=True)
class OrderFigures:
    moved: float  # the share of the vertices with an arc to learn from that training moved
    spread: float  # the variance of the unit vectors
    trained_auc: Auc | None  # None where the graph has too few non-edges to tell
    held_out_auc: Auc | None
    parent_held_out_auc: Auc | None = None
    drift: float | None = None  # the median of 1 - cosine to the parent's vectors


@dataclass(frozen=True)
class FeatureTotals:
    vertices: int  # that have features
    values: int  # pairs of vertex and feature, or numbers in arrays


@dataclass(frozen=True)
class FeatureFigures:
    before: FeatureTotals | None  # None without a parent
    now: FeatureTotals
    drift: float | None = None  # as an order's


@dataclass(frozen=True)
class GateReport:
    failures: list[str] = field(default_factory=list)
    graph: GraphFigures | None = None  # None without a parent
    freshness: Freshness | None = None  # None without --time-col
    orders: dict[int, OrderFigures] = field(default_factory=dict)
    links: OrderFigures | None = None  # of the link model
    features: FeatureFigures | None = None
    breaks_space: bool = False  # if it is published all the same, it gets a new space_id

    @property
    def models(self) -> dict[str, OrderFigures]:
        """By name."""
        orders = {f"order {order}": figures for order, figures in self.orders.items()}
        return orders | ({"the link model": self.links} if self.links else {})

    @property
    def held_out_auc(self) -> Auc | None:
        """That of the order which predicts best."""
        found = [order.held_out_auc for order in self.orders.values() if order.held_out_auc]
        return max(found, key=lambda auc: auc.value, default=None)

    @property
    def drift(self) -> float | None:
        found = [each.drift for each in (*self.models.values(), self.features) if each]
        return max((drift for drift in found if drift is not None), default=None)

    def summary(self) -> dict[str, str]:
        """The main figures as text, by name; a dash for one that could not be measured."""
        graph, held_out = self.graph, self.held_out_auc
        new_edge_auc = graph.new_edge_auc if graph else None
        moved = min((order.moved for order in self.orders.values()), default=None)
        figures = [
            ("new vertices", graph.new_vertices if graph else None, ".1%"),
            ("rewired", graph.rewired_vertices if graph else None, ".1%"),
            ("new edges", graph.new_edges if graph else None, ".1%"),
            ("new-edge AUC", new_edge_auc.value if new_edge_auc else None, ".3f"),
            ("held-out AUC", held_out.value if held_out else None, ".3f"),
            ("hours of lag", self.freshness.lag if self.freshness else None, ".1f"),
            ("moved", moved, ".1%"),
            ("drift", self.drift, ".3f"),
        ]
        return {
            name: "-" if value is None else format(value, form) for name, value, form in figures
        }
