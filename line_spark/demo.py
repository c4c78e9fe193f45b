"""A small generated graph to try things on: `python -m line_spark.demo FOLDER`."""

import sys
from pathlib import Path

import numpy as np
import pandas as pd

CLUBS = ("chess", "rowing", "jazz", "pottery", "cycling", "poetry", "baking", "robotics")


def planted(
    vertices: int, edges: int, groups: int, mixing: float = 0.1, seed: int = 0
) -> pd.DataFrame:
    """Edges `src`, `dst` that stay in a group (the id modulo `groups`), but for a `mixing` share."""
    random = np.random.default_rng(seed)
    src = np.concatenate([np.arange(vertices), random.integers(0, vertices, edges - vertices)])
    mates = random.integers(0, vertices // groups, edges) * groups + src % groups
    dst = np.where(random.random(edges) < mixing, random.integers(0, vertices, edges), mates)
    return pd.DataFrame({"src": src, "dst": dst}).query("src != dst").reset_index(drop=True)


def write_clubs(folder: Path, members: int = 2000) -> None:
    """edges.parquet, of people named after their clubs, and labels.parquet."""
    clubs = np.resize(CLUBS, members)
    names = np.array([f"{club}-{number // len(CLUBS)}" for number, club in enumerate(clubs)])
    edges = planted(members, 6 * members, len(CLUBS), mixing=0.2)
    folder.mkdir(parents=True, exist_ok=True)
    edges.apply(lambda ends: names[ends]).to_parquet(folder / "edges.parquet")
    pd.DataFrame({"id": names, "label": clubs}).to_parquet(folder / "labels.parquet")


if __name__ == "__main__":
    write_clubs(Path(sys.argv[1]))
