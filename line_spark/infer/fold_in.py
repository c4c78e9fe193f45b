"""Vectors for vertices that a version has not seen: LINE's objective, with all else frozen."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from line_spark.kernels.quantize import dequantize_into, is_zero, quantize
from line_spark.kernels.sampling import Draws, build_samplers
from line_spark.kernels.simd import aligned_zeros, padded
from line_spark.kernels.sparse import unit
from line_spark.kernels.trainer import RoundSpec, train
from line_spark.preprocess.graph import Adjacency
from line_spark.preprocess.lookup import raw_columns, start_column
from line_spark.records import fields_of
from line_spark.store.manifest import StoredSettings
from line_spark.store.tables import EMBEDDINGS, MODEL, as_matrix, sides_of
from line_spark.store.transform import Transform, filled, smoothed, transforms_of
from line_spark.store.version import Version
from line_spark.train.negatives import negative_weight
from line_spark.train.neighbour_means import means_of

_POOL = 4096  # negatives for each side
_SAMPLES, _SAMPLES_A_NEIGHBOUR, _MOST_NEIGHBOURS = 100, 30, 300
_RATE_SHARE = 0.4


@dataclass(frozen=True)
class FrozenModel:
    """What fitting needs of a version, apart from the rows of the neighbours."""

    settings: StoredSettings
    transforms: dict[int, Transform]
    negatives: dict[str, np.ndarray]  # by raw column: (sides, _POOL, dim)

    @classmethod
    def of(cls, version: Version) -> "FrozenModel":
        """A file is a random sample of the vertices, so negatives are drawn from the first."""
        settings, random = version.settings, np.random.default_rng(0)
        names = [name for order in settings.orders for name in raw_columns(order)]
        vertices = version.read(MODEL, 0, [*version.id_columns, "degree"])
        weights, sides = negative_weight(vertices["degree"].to_numpy()), sides_of(vertices)
        sampling_weights = [weights * (sides == side) for side in range(1 + settings.bipartite)]
        sampling_weights = [each if each.any() else weights for each in sampling_weights]
        drawn = np.concatenate(
            [random.choice(len(p), _POOL, p=p / p.sum()) for p in sampling_weights]
        )
        pools = {
            name: as_matrix(version.take(MODEL, 0, drawn, [name])[name]).reshape(
                len(sampling_weights), _POOL, -1
            )
            for name in names
        }
        return cls(settings, transforms_of(version), pools)


@dataclass(frozen=True)
class KnownRows:
    """What fitting needs of some vertices. A raw column is None if the version lacks its order."""

    degrees: np.ndarray
    vector: np.ndarray
    vertex_1: np.ndarray | None = None
    vertex_2: np.ndarray | None = None
    context_2: np.ndarray | None = None

    def column(self, name: str) -> np.ndarray:
        return getattr(self, name)

    def quantized(self) -> "KnownRows":
        matrices = {name: rows for name, rows in fields_of(self).items() if np.ndim(rows) == 2}
        return replace(self, **{name: quantize(rows) for name, rows in matrices.items()})


def known_rows(
    version: Version, degrees: np.ndarray, read: Callable[[str, str], np.ndarray]
) -> KnownRows:
    """`read` takes a table and a column."""
    raw = {
        name: read(MODEL, name) for order in version.settings.orders for name in raw_columns(order)
    }
    return KnownRows(degrees, read(EMBEDDINGS, "vector"), **raw)


def fold_in(
    frozen: FrozenModel, lists: Adjacency, sides: np.ndarray, neighbours: KnownRows, contexts: bool
) -> dict[str, np.ndarray]:
    """The columns of `KnownRows` for each vertex of `lists`; zero for one with no known neighbour.

    `lists.neighbours` are positions in `neighbours`, which are quantized. Contexts are needed only
    if other new vertices will be fitted against these.
    """
    settings, fitted, by_order = frozen.settings, {}, []
    published = means_of(lists, neighbours.degrees, neighbours.vector)
    for position, order in enumerate(settings.orders):
        names = raw_columns(order)
        weights = (
            [lists.outgoing + lists.incoming] if order == 1 else [lists.outgoing, lists.incoming]
        )
        for table, name in enumerate(names[: 1 + contexts]):
            like = neighbours.column(start_column(order, table, settings.bipartite))
            start = means_of(lists, neighbours.degrees, like)
            against = names[-1 - table]
            fitted[name] = _fit(
                frozen, lists, weights[table], sides, start, neighbours.column(against), against
            )
        transform = frozen.transforms[order]
        means = transform.rotated(
            published[:, position * settings.dim : (position + 1) * settings.dim], back=True
        )
        rows = filled(transform.centred(fitted[names[0]], sides), means)
        for _ in range(transform.smoothing):
            rows = smoothed(rows, means)
        by_order.append(unit(transform.rotated(rows)))
    return fitted | {"vector": np.hstack(by_order)}


def _fit(
    frozen: FrozenModel,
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
    sampling_weights = weights * (samples / np.where(totals > 0, totals, 1))[lists.owners]
    first_negative = count + len(targets)
    model = aligned_zeros(first_negative + len(pools) * _POOL, padded(settings.dim))
    model[:count, : settings.dim] = start
    dequantize_into(targets, model[count:first_negative])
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
                sampling_weights[mine],
                pool,
                np.ones(_POOL),
            )
        )
    samplers, hot = build_samplers(groups, len(model), threads=1)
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
    train(model, samplers, hot, spec)
    return model[:count, : settings.dim] * (arcs > 0)[:, None]
