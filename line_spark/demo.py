"""Small generated tables to try things on: `python -m line_spark.demo FOLDER`."""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

CLUBS = ("chess", "rowing", "jazz", "pottery", "cycling", "poetry", "baking", "robotics")
_START = pd.Timestamp("2026-01-01", tz="UTC")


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


def write_shop(folder: Path, users: int = 1000, items: int = 400, tastes: int = 10) -> None:
    """events.parquet, of a month's views and purchases, and in_stock.parquet."""
    random, count = np.random.default_rng(0), 40 * users
    user = random.integers(0, users, count)
    liked = random.integers(0, items // tastes, count) * tastes + user % tastes
    is_bought = random.random(count) < 0.25
    is_browsing = ~is_bought & (random.random(count) < 0.3)
    item = np.where(is_browsing, random.integers(0, items, count), liked)
    events = {"user": user, "item": item, "action": np.where(is_bought, "buy", "view")}
    _write(folder / "events.parquet", events | {"ts": _times(random, count, 31)})
    _write(folder / "in_stock.parquet", {"id": np.flatnonzero(np.arange(items) % 7)})


def write_bank(folder: Path, accounts: int = 1200, groups: int = 30) -> None:
    """logins.parquet, of accounts on devices, and payments.parquet, over nine weeks.

    Accounts share devices within a group, and most fraud comes from three of the groups.
    """
    random = np.random.default_rng(0)
    logins = planted(accounts, 30 * accounts, groups, mixing=0.05).sample(frac=1, random_state=0)
    seen = {"account": logins.src, "device": logins.dst, "ts": _times(random, len(logins), 63)}
    _write(folder / "logins.parquet", seen)
    account = random.integers(0, accounts, count := 10 * accounts)
    is_fraud = random.random(count) < np.where(account % groups < 3, 0.5, 0.005)
    amount = random.lognormal(3 + 0.3 * is_fraud).round(2)
    payments = {"account": account, "amount": amount, "is_fraud": is_fraud.astype(int)}
    _write(folder / "payments.parquet", payments | {"ts": _times(random, count, 63)})


def _times(random: np.random.Generator, count: int, days: int) -> pd.DatetimeIndex:
    return _START + pd.to_timedelta(random.integers(0, days * 86_400, count), "s")


def _write(file: Path, columns: dict[str, Any]) -> None:
    pd.DataFrame(columns).to_parquet(file, index=False, coerce_timestamps="us")


if __name__ == "__main__":
    for write in (write_clubs, write_shop, write_bank):
        write(Path(sys.argv[1]))
