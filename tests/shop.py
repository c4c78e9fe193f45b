"""A shop whose purchases follow planted groups, while its views and categories are random."""

import numpy as np
import pandas as pd

USERS, ITEMS, GROUPS = 600, 300, 10  # a vertex's group is its id modulo GROUPS


def shop(views=25, users=USERS, items=ITEMS, buys=6):
    """With `buys` purchases for each user, and so many `views` for each purchase."""
    random = np.random.default_rng(0)
    buyers = np.repeat(np.arange(users), buys)
    bought = GROUPS * random.integers(0, items // GROUPS, len(buyers)) + buyers % GROUPS
    seen = (random.integers(0, count, views * len(buyers)) for count in (users, items))
    categories = [f"c{number}" for number in random.integers(0, 7, items)]
    ends = {"buy": (buyers, bought), "view": seen, "in": (range(items), categories)}
    return {
        name: pd.DataFrame(dict(zip(["src", "dst"], each, strict=True)))
        for name, each in ends.items()
    }


def relations_in(folder, tables):
    """Write the tables, and give their entries of [[relations]]."""
    relations = []
    for name, rows in tables.items():
        rows.to_parquet(folder / f"{name}.parquet")
        source, target = ("item", "category") if name == "in" else ("user", "item")
        edges = str(folder / f"{name}.parquet")
        relations.append({"name": name, "edges": edges, "src_type": source, "dst_type": target})
    return relations
