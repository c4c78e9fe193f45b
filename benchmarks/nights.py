"""Ways for an edge table to change overnight. Each takes last night's rows, and real later ones."""

from collections.abc import Callable

import numpy as np
import pandas as pd

Night = Callable[[pd.DataFrame, pd.DataFrame], pd.DataFrame]


def _some(rows: pd.DataFrame, share: float) -> np.ndarray:
    return np.random.default_rng(1).random(len(rows)) < share


def _shuffled(rows: pd.DataFrame, share: float) -> pd.DataFrame:
    chosen, targets = _some(rows, share), rows.dst.to_numpy().copy()
    targets[chosen] = np.random.default_rng(2).permutation(targets[chosen])
    return rows.assign(dst=targets)


def _renumbered(rows: pd.DataFrame) -> pd.DataFrame:
    ids = np.union1d(rows.src, rows.dst)
    new = pd.Series(np.random.default_rng(3).permutation(ids), ids)
    return rows.assign(src=rows.src.map(new), dst=rows.dst.map(new))


def _turned_over_at_random(rows: pd.DataFrame, share: float) -> pd.DataFrame:
    chosen, random = _some(rows, share), np.random.default_rng(4)
    new = {end: random.choice(rows[end].unique(), chosen.sum()) for end in ("src", "dst")}
    return pd.concat([rows[~chosen], rows[chosen].assign(**new)])


def _moved_on(rows: pd.DataFrame, later: pd.DataFrame, share: float) -> pd.DataFrame:
    count = round(share * len(rows))
    return pd.concat([rows[count:], later[:count]])


def _with_new_vertices(rows: pd.DataFrame) -> pd.DataFrame:
    """A tenth more vertices, each with some of an old one's neighbours."""
    copied = rows[rows.src % 10 == 0]
    return pd.concat([rows, copied.assign(src=copied.src + 10**9)])


BROKEN: dict[str, Night] = {
    "dst shuffled": lambda rows, _: _shuffled(rows, 1),
    "a third of the rows shuffled": lambda rows, _: _shuffled(rows, 1 / 3),
    "dst off by one": lambda rows, _: rows.assign(dst=rows.dst + 1),
    "dst off by one in a third of the rows": lambda rows, _: rows.assign(
        dst=rows.dst + _some(rows, 1 / 3)
    ),
    "a placeholder id in a quarter of the rows": lambda rows, _: rows.assign(
        dst=rows.dst.mask(_some(rows, 1 / 4), 0)
    ),
    "ids renumbered": lambda rows, _: _renumbered(rows),
    "all ids new": lambda rows, _: rows.assign(src=rows.src + 10**9, dst=rows.dst + 10**9),
    "half of the rows missing": lambda rows, _: rows[: len(rows) // 2],
    "every row twice": lambda rows, _: pd.concat([rows, rows]),
}
SOUND: dict[str, Night] = {
    "no change": lambda rows, _: rows,
    "a quarter more real edges": lambda rows, later: pd.concat([rows, later[: len(rows) // 4]]),
    "a tenth more vertices": lambda rows, _: _with_new_vertices(rows),
    "a fifth of the edges expire": lambda rows, _: rows[len(rows) // 5 :],
    "a tenth turns over": lambda rows, later: _moved_on(rows, later, 1 / 10),
    "a tenth turns over at random": lambda rows, _: _turned_over_at_random(rows, 1 / 10),
    "a rolling window moves by a third": lambda rows, later: _moved_on(rows, later, 1 / 3),
}
