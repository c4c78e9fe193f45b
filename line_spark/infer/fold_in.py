"""Vectors for vertices that a version has not seen: LINE's objective, with all else frozen."""

from dataclasses import dataclass

import numpy as np

from line_spark.kernels.quantize import decode, encoded, is_zero
from line_spark.kernels.sampling import Draws, build_samplers, negative_weight
from line_spark.kernels.simd import aligned_zeros, padded
from line_spark.kernels.sparse import unit
from line_spark.kernels.trainer import Stint, train
from line_spark.preprocess.graph import Adjacency
from line_spark.preprocess.lookup import raw_tables, start_table
from line_spark.preprocess.neighbours import means_of
from line_spark.spark.packs import Parcel
from line_spark.store.manifest import StoredSettings
from line_spark.store.tables import MODEL, as_matrix, sides_of
from line_spark.store.transform import Space, filled, smoothed
from line_spark.store.version import Version

_POOL = 4096  # negatives for each side
_SAMPLES, _SAMPLES_A_NEIGHBOUR, _MOST_NEIGHBOURS = 100, 30, 300
_RATE_SHARE = 0.4


@dataclass(frozen=True)
class Frozen:
    """What fitting needs of a version, apart from the rows of the neighbours."""

    settings: StoredSettings
    spaces: dict[int, Space]
    negatives: dict[str, np.ndarray]  # by raw table: (sides, _POOL, dim)

    @classmethod
    def of(cls, version: Version) -> "Frozen":
        """A part is a random sample of the vertices, so negatives are drawn from the first."""
        settings, random = version.settings, np.random.default_rng(0)
        names = [name for order in settings.orders for name in raw_tables(order)]
        vertices = version.read(MODEL, 0, [*version.id_columns, "degree"])
        weights, sides = negative_weight(vertices["degree"].to_numpy()), sides_of(vertices)
        chances = [weights * (sides == side) for side in range(1 + settings.bipartite)]
        chances = [chance if chance.any() else weights for chance in chances]
        drawn = np.concatenate([random.choice(len(p), _POOL, p=p / p.sum()) for p in chances])
        pools = {
            name: as_matrix(version.take(MODEL, 0, drawn, [name])[name]).reshape(
                len(chances), _POOL, -1
            )
            for name in names
        }
        saved = version.space_file.read_json()
        return cls(
            settings,
            {order: Space.from_json(saved[str(order)]) for order in settings.orders},
            pools,
        )

    @property
    def columns(self) -> list[str]:
        """What is known of each vertex: its raw rows, and its published vector."""
        return [*self.negatives, "vector"]


def coded(rows: Parcel, columns: list[str]) -> Parcel:
    return {name: encoded(rows[name]) for name in columns}


def fit_newcomers(
    frozen: Frozen, lists: Adjacency, sides: np.ndarray, neighbours: Parcel, contexts: bool
) -> Parcel:
    """The `columns` of each vertex of `lists`; zero for one with no known neighbour.

    `lists.neighbours` are places in `neighbours`, which has `degree` and the `coded` columns.
    Contexts are needed only if other new vertices will be fitted against these.
    """
    settings, fitted, halves = frozen.settings, {}, []
    published = means_of(lists, neighbours["degree"], neighbours["vector"])
    for half, order in enumerate(settings.orders):
        names = raw_tables(order)
        weights = (
            [lists.outgoing + lists.incoming] if order == 1 else [lists.outgoing, lists.incoming]
        )
        for table, name in enumerate(names[: 1 + contexts]):
            like = neighbours[start_table(order, table, settings.bipartite)]
            start = means_of(lists, neighbours["degree"], like)
            against = names[-1 - table]
            fitted[name] = _fit(
                frozen, lists, weights[table], sides, start, neighbours[against], against
            )
        space = frozen.spaces[order]
        means = space.rotated(
            published[:, half * settings.dim : (half + 1) * settings.dim], back=True
        )
        rows = filled(space.centred(fitted[names[0]], sides), means)
        for _ in range(space.smoothing):
            rows = smoothed(rows, means)
        halves.append(unit(space.rotated(rows)))
    return fitted | {"vector": np.hstack(halves)}


def _fit(
    frozen: Frozen,
    lists: Adjacency,
    weights: np.ndarray,
    sides: np.ndarray,
    start: np.ndarray,
    targets: np.ndarray,
    against: str,
) -> np.ndarray:
    """The model is the new rows, then the frozen targets, then the frozen negatives."""
    settings, pools, count = frozen.settings, frozen.negatives[against], len(start)
    weights = weights * ~is_zero(targets)[lists.neighbours]
    if not weights.any():
        return np.zeros_like(start)
    arcs, totals = lists.total(weights > 0), lists.total(weights)
    samples = (_SAMPLES + _SAMPLES_A_NEIGHBOUR * np.minimum(arcs, _MOST_NEIGHBOURS)) * (arcs > 0)
    chances = weights * (samples / np.where(totals > 0, totals, 1))[lists.owners]
    first_negative = count + len(targets)
    model = aligned_zeros(first_negative + len(pools) * _POOL, padded(settings.dim))
    model[:count, : settings.dim] = start
    decode(targets, model[count:first_negative])
    model[first_negative:, : settings.dim] = pools.reshape(-1, settings.dim)
    groups = []
    for side in np.unique(sides[arcs > 0]):
        mine = (sides[lists.owners] == side) & (weights > 0)
        pool = (
            first_negative + _POOL * (1 - int(side) if settings.bipartite else 0) + np.arange(_POOL)
        )
        groups.append(
            Draws(
                lists.owners[mine],
                count + lists.neighbours[mine],
                chances[mine],
                pool,
                np.ones(_POOL),
            )
        )
    samplers, hot = build_samplers(groups, len(model), threads=1)
    rate = settings.learning_rate * _RATE_SHARE
    stint = Stint(
        int(samples.sum()),
        (0, 1),
        rate,
        settings.negatives,
        (settings.seed,),
        settings.decay,
        frozen_targets=True,
    )
    train(model, samplers, hot, stint)
    return model[:count, : settings.dim] * (arcs > 0)[:, None]
