"""Smoothing an order's vectors over the graph, as far as the graph calls for, and whitening them."""

from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from line_spark.array_files import StoredArray
from line_spark.config import Settings
from line_spark.kernels.sparse import squares, unit
from line_spark.postprocess.diagnostics import Diagnostics
from line_spark.postprocess.embedding import OrderEmbedding
from line_spark.spark.tasks import TaskRunner
from line_spark.store.transform import (
    Transform,
    diffusion_step,
    filling_step,
    smoothing_step,
    transforms_of,
)
from line_spark.store.version import Version
from line_spark.train import smoother
from line_spark.train.plan import Plan
from line_spark.train.smoother import Smoother, Start

_MOST_FILLS = 8  # hops from a trained vertex
LEAST_SPREAD_TO_CENTRE = 0.05  # below it, centring would leave only noise
# By order: there is a smoothing step for each of these that the mean cosine of neighbours exceeds.
_COSINES_FOR_STEPS = {1: (0, 0, 0.3), 2: (0.14, 0.14, 0.3)}
_MOST_DIFFUSION_STEPS = 40
# Diffusion stops after step n if n * roughness^2 has reached the first of these; or if n * roughness
# has reached the second, and the concentration has risen by n times the third.
_ROUGHNESS_LIMIT, _LEAST_PROGRESS, _RISE_FOR_A_STEP = 0.15, 0.4, 0.005
_WHITENING_FOR_A_STEP, _MOST_WHITENING = 1 / 12, 0.3  # exponents; 0.5 would whiten fully
_VARIANCE_FLOOR = 0.03  # of the mean variance, so that whitening does not blow up noise
_SAMPLE_A_STEP, _SAMPLE_TO_WHITEN = 8192, 32_768


def choose_transform(
    settings: Settings, order: int, diagnostics: Diagnostics, parent: Version | None
) -> Transform:
    """An order is smoothed only if neighbours are alike in it, which spares roles."""
    if settings.smooth == "off":
        return Transform(np.zeros_like(diagnostics.centre), 0)
    if parent:  # a side that was not centred must not be now, or all its vectors would move
        before = transforms_of(parent)[order]
        is_centred = diagnostics.spreads > LEAST_SPREAD_TO_CENTRE  # for a type that is new
        is_centred[: len(before.centre)] = before.centre.any(axis=1)
        centre = diagnostics.centre * is_centred[:, None]
        contexts = None if before.context_centre is None else diagnostics.context_centre
        return Transform(centre, before.smoothing, before.diffusion, context_centre=contexts)
    centre = diagnostics.centre * (diagnostics.spreads > LEAST_SPREAD_TO_CENTRE)[:, None]
    steps = sum(diagnostics.neighbour_cosine > least for least in _COSINES_FOR_STEPS[order])
    if order == 2 and settings.has_types:
        steps = 0
    diffusion = _MOST_DIFFUSION_STEPS if steps and centre.any() else 0
    return Transform(centre, steps, diffusion, context_centre=diagnostics.context_centre)


@dataclass(frozen=True)
class _Smoothed:
    transform: Transform
    smoothed: list[StoredArray]
    diffused: list[StoredArray] | None = None


def smooth(
    tasks: TaskRunner, embedding: OrderEmbedding, plan: Plan, is_refresh: bool
) -> OrderEmbedding:
    """A cold run may stop diffusing early. A refresh takes its parent's steps, to stay in its space."""
    if not (embedding.diagnostics.untrained or embedding.transform.smoothing):
        return embedding
    start = Start(embedding.graph, embedding.trained.model.initializer.dim, embedding.centred)
    done = smoother.run(
        tasks, plan, start, partial(take_steps, embedding.transform, not is_refresh)
    )
    return replace(
        embedding, transform=done.transform, smoothed=done.smoothed, diffused=done.diffused
    )


def take_steps(transform: Transform, may_stop: bool, rows: Smoother) -> _Smoothed:
    dim, missing = transform.centre.shape[1], rows.missing()
    for _ in range(_MOST_FILLS if missing else 0):
        rows.step(filling_step(dim))
        before, missing = missing, rows.missing()
        if missing in (0, before):
            break
    for _ in range(transform.smoothing):
        rows.step(smoothing_step(dim))
    smoothed = rows.save()
    if not transform.diffusion:
        return _Smoothed(transform, smoothed)
    sample = rows.sample(_SAMPLE_TO_WHITEN)
    transform = replace(transform, diffusion=_diffuse(rows, transform.diffusion, may_stop))
    sample = unit(transform.combined(sample, rows.sample(_SAMPLE_TO_WHITEN)))
    exponent = min(_MOST_WHITENING, _WHITENING_FOR_A_STEP * transform.diffusion)
    transform = replace(transform, whitening=whitening_of(sample, exponent))
    return _Smoothed(transform, smoothed, rows.save())


def _diffuse(rows: Smoother, most: int, may_stop: bool) -> int:
    """Returns the steps taken.

    Where a graph mixes quickly, either its vectors soon crowd into a few directions or neighbours
    go on disagreeing. Where it mixes slowly neither happens, and distant structure is worth having.
    """
    sample = rows.sample(_SAMPLE_A_STEP)
    at_first = _concentration(sample)
    for number in range(1, most + 1):
        roughness = rows.step(diffusion_step(number, sample.mean(axis=0)))
        sample = rows.sample(_SAMPLE_A_STEP)
        if not may_stop:
            continue
        is_crowded = _concentration(sample) - at_first > number * _RISE_FOR_A_STEP
        if number * roughness**2 > _ROUGHNESS_LIMIT or (
            is_crowded and number * roughness > _LEAST_PROGRESS
        ):
            return number
    return most


def _concentration(rows: np.ndarray) -> float:
    """The mean squared cosine of two centred rows: one over the directions that they use."""
    centred = unit(rows - rows.mean(axis=0))
    return float(squares(centred.T @ centred / len(rows)).sum())


def whitening_of(sample: np.ndarray, exponent: float) -> np.ndarray:
    """A matrix that evens out the variances in part, and keeps their sum.

    It leaves alone the direction of the mean. Well-connected vertices lie along it, and their
    cosines with others predict links.
    """
    sample = sample.astype(float)
    mean = unit(sample.mean(axis=0, keepdims=True))
    along = mean.T @ mean
    across = np.eye(len(along)) - along
    variances, axes = np.linalg.eigh(across @ (sample.T @ sample / len(sample)) @ across)
    variances = np.maximum(variances, 1e-12)
    scales = (variances + _VARIANCE_FLOOR * variances.mean()) ** -exponent
    scales *= np.sqrt(variances.sum() / (variances @ scales**2))
    return (across @ (axes * scales) @ axes.T @ across + along).astype(np.float32)
