"""The base of a run's settings and of a stored version's."""

from collections.abc import Sequence

from line_spark.models import ORDERS, ModelKind, link_model
from line_spark.relation_options import RelationOptions


class ModelTraits:
    """What follows from a model's settings, whether a run's or a stored version's."""

    order: str
    directed: bool
    bipartite: bool
    link_vectors: bool
    smooth: str
    weight_decay: float | None
    relation_col: str | None
    relations: Sequence[RelationOptions]

    @property
    def orders(self) -> tuple[int, ...]:
        return (1, 2) if self.order == "both" else (int(self.order),)

    @property
    def models(self) -> list[ModelKind]:
        links = [link_model(self.multipartite)] if self.links else []
        return [*(ORDERS[order] for order in self.orders), *links]

    @property
    def has_types(self) -> bool:
        return self.bipartite or any(each.src_type for each in self.relations)

    @property
    def multipartite(self) -> bool:
        """Whether no edge joins two vertices of one type."""
        within = (each.src_type and each.src_type == each.dst_type for each in self.relations)
        return self.has_types and not any(within)

    @property
    def links(self) -> bool:
        return bool(self.link_vectors or self.bipartite or self.relations or self.relation_col)

    @property
    def uses_raw_rows(self) -> bool:
        """Whether something is published as it was trained, with no smoothing to mend it."""
        return self.links or self.smooth == "off"

    @property
    def decay(self) -> float:
        if self.weight_decay is not None:
            return self.weight_decay
        return 0.02 if self.smooth != "off" else 0.0
