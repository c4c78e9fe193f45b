"""Vectors for vertices that a version has not seen: LINE's objective, with all else frozen."""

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
from line_spark.kernels.sparse import unit
from line_spark.kernels.trainer import RoundSpec, empty_model, train
from line_spark.preprocess.graph import Adjacency
from line_spark.preprocess.lookup import raw_columns, start_column
from line_spark.records import fields_of
from line_spark.store.manifest import StoredSettings
from line_spark.store.tables import EMBEDDINGS, MODEL, sides_of
from line_spark.store.transform import Transform, filled, smoothing_step, transforms_of
from line_spark.store.version import Version
from line_spark.train.negatives import negative_weight
from line_spark.train.neighbour_means import means_of, weighted_lists

_POOL = 4096  # negatives for each side
_SAMPLES, _SAMPLES_A_NEIGHBOUR, _MOST_NEIGHBOURS = 100, 30, 300
_RATE_SHARE = 0.4


@dataclass(frozen=True)
class FrozenModel:
    """What fitting needs of a version, apart from the rows of the neighbours."""

    settings: StoredSettings
    transforms: dict[int, Transform]
    negatives: dict[str, np.ndarray]  # by raw column: (sides, _POOL, dim), as float16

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
            name: as_halves(version.matrix(version.take(MODEL, 0, drawn, [name])[name])).reshape(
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
    weighted = weighted_lists(lists, lists.neighbours, neighbours.degrees)
    published = np.hsplit(means_of(weighted, neighbours.vector), len(settings.orders))
    for order, means in zip(settings.orders, published, strict=True):
        names = raw_columns(order)
        weights = (
            [lists.outgoing + lists.incoming] if order == 1 else [lists.outgoing, lists.incoming]
        )
        for table, name in enumerate(names[: 1 + contexts]):
            like = neighbours.column(start_column(order, table, settings.bipartite))
            start = means_of(weighted, like)
            against = names[-1 - table]
            fitted[name] = _fit(
                frozen, lists, weights[table], sides, start, neighbours.column(against), against
            )
        by_order.append(_published(frozen.transforms[order], fitted[names[0]], sides, means))
    return fitted | {"vector": np.hstack(by_order)}


def _published(
    transform: Transform, raw: np.ndarray, sides: np.ndarray, published_means: np.ndarray
) -> np.ndarray:
    """Smooth as training does, with the neighbours held still where they were published."""
    means = transform.unpublished(published_means)
    rows, count = filled(transform.centred(raw, sides), means), len(raw)
    if transform.smoothing:
        own_mean = WeightedLists(
            np.arange(count + 1), np.arange(count, dtype=np.int32), np.ones(count, np.float32)
        )
        known, moved = quantize(means), quantize(rows)
        for _ in range(transform.smoothing):
            smooth_rows(own_mean, known, moved.copy(), smoothing_step(raw.shape[1]), moved)
        rows = dequantize(moved)
    if transform.diffusion:  # nothing of a vertex's own row outlasts it
        rows = transform.combined(rows, unit(means))
    return transform.published(rows)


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
    sampler = build_sampler(groups, first_negative + len(pools) * _POOL, threads=1)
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
    train(model, sampler, spec)
    return as_floats(model[:count])[:, : settings.dim] * (arcs > 0)[:, None]
