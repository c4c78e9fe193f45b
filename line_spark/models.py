"""The models that a run trains, one after another and all on the same path."""

from dataclasses import dataclass


@dataclass(frozen=True)
class ModelKind:
    number: int  # for the two orders, the order
    label: str
    columns: tuple[str, ...]  # in `model/`: the vertices' rows, then their contexts if it has any
    negative_power: float  # negatives are drawn by degree to this power
    is_softmax: bool = False

    @property
    def tables(self) -> int:
        """Vertex v has this many rows, from `tables * v` on."""
        return len(self.columns)

    @property
    def folder(self) -> str:
        return self.label.replace(" ", "-")

    def start_column(self, table: int, two_sided: bool) -> str:
        """The column whose mean over a vertex's neighbours is a good start for its row in a table.

        With two sides or a softmax, a vertex lies near its neighbours' contexts, not their vectors.
        """
        return self.columns[(table + (two_sided or self.is_softmax)) % self.tables]


ORDERS = {
    1: ModelKind(1, "order 1", ("vertex_1",), 0.75),
    2: ModelKind(2, "order 2", ("vertex_2", "context_2"), 0.75),
}


def link_model(two_sided: bool) -> ModelKind:
    """With two sides, a vertex is never compared with its own kind, so one row does for both ends."""
    columns = ("vertex_links",) if two_sided else ("vertex_links", "context_links")
    return ModelKind(3, "links", columns, 0.5, is_softmax=True)
