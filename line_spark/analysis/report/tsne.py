"""t-SNE for a few thousand points, in well under a second and with nothing to compile.

scikit-learn's takes over ten times as long. As in FIt-SNE (Linderman et al., 2019), the points
repel each other through a grid, by a convolution. Places in the plane are complex numbers.
"""

from functools import cache

import numpy as np
from scipy import fft

_NEIGHBOURS = 30
_EARLY_STEPS, _STEPS, _EXAGGERATION = 70, 300, 8
_CELL, _MOST_CELLS = 0.5, 256
_LONGEST_STEP = 2


def tsne(vectors: np.ndarray) -> np.ndarray:
    """(points, dimensions) to (points, 2), in the unit square. The same on every call."""
    count = len(vectors)
    if count < 2:
        return np.full((count, 2), 0.5)
    one, other, affinity = _affinities(vectors)
    start = principal_components(vectors, 2) @ np.array([1, 1j])
    noise = np.random.default_rng(0).normal(0, 0.05, (count, 2)) @ np.array([1, 1j])
    places = (start / (start.std() or 1) + noise).astype(np.complex64)  # noise parts equal vectors
    velocity, firsts = np.zeros_like(places), np.searchsorted(one, np.arange(count))
    for step in range(_STEPS):
        exaggeration = _EXAGGERATION if step < _EARLY_STEPS else 1
        offsets = places.take(other) - places.take(one)
        pulls = offsets * (affinity / (1 + offsets.real**2 + offsets.imag**2))
        force = np.add.reduceat(pulls, firsts) + _repulsion(places) / exaggeration
        velocity = 0.8 * velocity + count * force
        velocity *= _LONGEST_STEP / np.maximum(np.abs(velocity), _LONGEST_STEP)
        places += velocity
    plane = np.stack([places.real, places.imag], axis=1).astype(float)
    middle = (plane.min(axis=0) + plane.max(axis=0)) / 2
    return 0.5 + (plane - middle) / max(np.ptp(plane, axis=0).max(), 1e-9)


def principal_components(vectors: np.ndarray, count: int) -> np.ndarray:
    """(points, count). Columns beyond the vectors' own number are zero."""
    centred = vectors - vectors.mean(axis=0)
    axes = np.linalg.eigh(centred.T @ centred)[1][:, ::-1][:, :count]
    return np.pad(centred @ axes, [(0, 0), (0, count - axes.shape[1])])


def _affinities(vectors: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Pairs of near neighbours, each way and in order, and their weights, which sum to 1."""
    count = len(vectors)
    k = min(_NEIGHBOURS, max(1, count // 4))
    distances = (vectors**2).sum(axis=1) / 2 - vectors @ vectors.T  # in each row's true order
    np.fill_diagonal(distances, np.inf)
    nearest = np.argpartition(distances, k - 1, axis=1)[:, :k]
    ranks = np.take_along_axis(distances, nearest, axis=1).argsort(axis=1).argsort(axis=1)
    weights = np.tile(1 / (ranks.ravel() + 2), 2)
    own, nearest = np.repeat(np.arange(count), k), nearest.ravel()
    keys = np.concatenate([own * count + nearest, nearest * count + own])
    pairs, places = np.unique(keys, return_inverse=True)
    affinity = np.bincount(places, weights) / weights.sum()
    return pairs // count, pairs % count, affinity.astype(np.float32)


def _repulsion(places: np.ndarray) -> np.ndarray:
    """For each point, the sum of w² times its offset from every other, over the sum of all w."""
    x, y = places.real - places.real.min(), places.imag - places.imag.min()
    extent, cell = float(max(x.max(), y.max())), _CELL
    while extent / cell + 2 > _MOST_CELLS:
        cell *= 2
    size = 32 * (int(extent / cell + 2) // 16 + 1)  # twice the points' span, so nothing wraps round
    (dx, column), (dy, row) = np.modf(x / cell), np.modf(y / cell)
    corners = (row * size + column).astype(np.intp) + np.array([[0], [1], [size], [size + 1]])
    shares = np.stack([(1 - dx) * (1 - dy), dx * (1 - dy), (1 - dx) * dy, dx * dy])
    density = np.bincount(corners.ravel(), shares.ravel(), size * size).astype(np.float32)
    spectrum = fft.fft2(density.reshape(size, size))
    similarity, push = _kernels(size, cell)
    # By Parseval's theorem. It includes each point's w with itself, which keeps it above zero.
    total = float(np.sum((spectrum.real**2 + spectrum.imag**2) * similarity)) / size**2
    field = fft.ifft2(spectrum * push, overwrite_x=True)
    return (field.take(corners) * shares).sum(axis=0) / total


@cache
def _kernels(size: int, cell: float) -> tuple[np.ndarray, np.ndarray]:
    """The spectra of w = 1 / (1 + distance²), and of w² times the offset."""
    steps = fft.fftfreq(size, 1 / size) * cell
    offsets = steps + 1j * steps[:, None]
    similarity = 1 / (1 + np.abs(offsets) ** 2)
    push = fft.fft2(similarity**2 * offsets)
    return fft.fft2(similarity).real.astype(np.float32), push.astype(np.complex64)
