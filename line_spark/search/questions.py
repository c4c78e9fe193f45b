"""Which vertices ask, which are candidates, and which columns score them."""

from dataclasses import dataclass, field

import numpy as np

from line_spark.errors import InputError
from line_spark.schema import Relation, Schema
from line_spark.store.version import Version


@dataclass(frozen=True)
class Role:
    side: str | None  # the name of a type; None in a graph with one kind of vertex
    column: str
    operator: np.ndarray | None = None  # the column is multiplied by this matrix


@dataclass(frozen=True)
class Question:
    askers: Role
    candidates: Role
    scale: float = 1.0  # a score is the inner product times this

    @property
    def columns(self) -> list[str]:
        return [self.askers.column, self.candidates.column]

    @property
    def among_peers(self) -> bool:
        """Whether an asker is a candidate too, and must be kept from finding itself."""
        return self.askers.side == self.candidates.side


@dataclass(frozen=True, kw_only=True)
class LinkQuestion(Question):
    relation: str | None  # None for links of any relation
    relations: list[Relation]  # all that join the same two types, the one that is asked first
    popularity: Role  # one number for each candidate, for askers that have no vector
    bonuses: dict[str, float] = field(default_factory=dict)  # for a pair in another relation


def next_links(version: Version, relation: str | None = None, history: bool = True) -> LinkQuestion:
    """`history` is whether a pair in another relation gets that relation's bonus."""
    if not version.settings.links:
        raise InputError(
            "This version has no link vectors. Train with --link-vectors or --bipartite."
        )
    schema, relations = version.schema, relations_like(version.schema, relation)
    source, target = ends_of(schema, relations[0])
    operator = None if relation is None else version.query_operator(relation)
    popularity, bonuses = Role(target, "degree"), {}
    if operator is not None and version.manifest.links:
        # The row that picks the relation's own popularity out of a target.
        popularity = Role(target, "target", operator[-1 - len(schema.relations), :, None])
        bonuses = version.manifest.links.score.relations[str(relation)].bonuses if history else {}
    return LinkQuestion(
        Role(source, "query", operator),
        Role(target, "target"),
        relation=relation,
        relations=relations,
        popularity=popularity,
        bonuses=bonuses,
    )


def similar_links(version: Version, relation: str | None = None) -> LinkQuestion:
    """Links by cosine, in a graph with one kind of vertex."""
    role, relations = Role(None, "vector"), relations_like(version.schema, relation)
    return LinkQuestion(
        role,
        role,
        1 / version.squared_length,
        relation=relation,
        relations=relations,
        popularity=Role(None, "degree"),
    )


def best_links(version: Version, relation: str | None = None, history: bool = True) -> LinkQuestion:
    """By link vectors, or else by cosine."""
    if version.settings.links:
        return next_links(version, relation, history)
    return similar_links(version, relation)


def nearest(version: Version, side: str | None) -> list[Question]:
    """By cosine, within one type or within each."""
    schema = version.schema
    sides = [schema.side(side)] if side else schema.sides
    roles = [Role(_name(schema, each), "vector") for each in sides]
    return [Question(role, role, 1 / version.squared_length) for role in roles]


def relations_like(schema: Schema, name: str | None) -> list[Relation]:
    """This one, and then the others between the same types. With no name, that must be all."""
    ends = {(each.source, each.target) for each in schema.relations}
    if name is None and len(ends) == 1:
        return schema.relations
    asked = schema.relation(name)
    return [asked] + [
        each
        for each in schema.relations
        if each != asked and (each.source, each.target) == (asked.source, asked.target)
    ]


def ends_of(schema: Schema, relation: Relation) -> tuple[str | None, str | None]:
    return _name(schema, relation.source), _name(schema, relation.target)


def one_type(version: Version, side: str | None) -> str | None:
    """For what cannot hold several types, since their ids may clash."""
    if side and not version.schema.type_column:
        raise InputError("This version has no sides or types.")
    question, *others = nearest(version, side)
    if others:
        raise InputError(f"Ids may clash across types. Choose {type_flags(version.schema)}.")
    return question.askers.side


def type_flags(schema: Schema, sides: list[int] | None = None) -> str:
    """The choices, for a message."""
    return " or ".join(
        f"--{schema.type_column} {schema.types[side]}" for side in sides or schema.sides
    )


def _name(schema: Schema, side: int) -> str | None:
    return schema.types[side] if schema.type_column else None
