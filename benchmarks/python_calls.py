"""Each Python call beside its command: `python -m benchmarks.python_calls GRAPH [REPEATS] [CALL...]`.

GRAPH is a folder with edges.parquet, of integer ids, and labels.parquet. Both sides start cold, as a
process of their own, and take turns. The figure is the least of the repeats.
"""

import os
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.measure import measure
from benchmarks.serving import COMMAND

_TRAINING = "--edges past.parquet --link-vectors --from-scratch --output"
_LINE = "LINE(linkVectors=True, fromScratch=True, output='store')"


@dataclass(frozen=True)
class Call:
    name: str
    command: str
    python: str


def calls(id_: int) -> list[Call]:
    model, stored = "LINEModel.open('store')", "Embeddings.open('store')"
    return [
        Call("fit", f"train {_TRAINING} store", f"{_LINE}.fit(pd.read_parquet('past.parquet'))"),
        Call("similar", f"similar store {id_}", f"{stored}.similar({id_})"),
        Call("recommend", f"recommend store --id {id_}", f"{stored}.recommend({id_})"),
        Call("neighbours", f"neighbours store --id {id_}", f"{stored}.neighbours({id_})"),
        Call("model.similar", f"similar store {id_}", f"{model}.similar({id_})"),
        Call("model.recommend", f"recommend store --id {id_}", f"{model}.recommend({id_})"),
        Call(
            "labels",
            "evaluate store --labels labels.parquet",
            f"{model}.evaluate('labels.parquet')",
        ),
        Call(
            "test", "evaluate store --test later.parquet", f"{model}.evaluate(test='later.parquet')"
        ),
        Call(
            "report",
            "report store --labels labels.parquet",
            f"{model}.report('labels.parquet').save('report.html')",
        ),
        Call(
            "infer",
            "infer --model store --edges new.parquet --output new",
            f"{model}.infer('new.parquet')",
        ),
        Call("recommend_all", "recommend store --output recommended", f"{model}.recommend_all()"),
        Call("all_neighbours", "neighbours store --output nearest", f"{model}.neighbours()"),
        Call(
            "export_index", "export store --faiss --output index", f"{stored}.export_index('index')"
        ),
        Call(
            "tune",
            "tune --edges past.parquet --labels labels.parquet --max-trials 2 --budget 1h",
            "LINE().tune('past.parquet', labels='labels.parquet', max_trials=2, budget='1h')",
        ),
    ]


def write_tables(graph: Path) -> int:
    """Into the working folder. Returns an id of the graph."""
    edges = pd.read_parquet(graph / "edges.parquet").sample(frac=1, random_state=0)
    later, past = edges[: len(edges) // 50], edges[len(edges) // 50 :]
    past.to_parquet("past.parquet", index=False)
    later.to_parquet("later.parquet", index=False)
    later[:1000].assign(src=-1 - later.src[:1000]).to_parquet("new.parquet", index=False)
    pd.read_parquet(graph / "labels.parquet").to_parquet("labels.parquet")
    return int(past.src.iloc[0])


def compare(call: Call, repeats: int) -> None:
    imports = f"from line_spark import {call.python.partition('(')[0].removesuffix('.open')}"
    imports += "; import pandas as pd" if "pd." in call.python else ""
    sides = [*COMMAND, *call.command.split()], [sys.executable, "-c", f"{imports}; {call.python}"]
    turns = [[measure(each).seconds for each in sides] for _ in range(repeats)]
    command, python = map(min, zip(*turns, strict=True))
    print(
        f"| {call.name} | {command:.1f} | {python:.1f} | {python / command - 1:+.0%} |", flush=True
    )


if __name__ == "__main__":
    graph, repeats, chosen = Path(sys.argv[1]).absolute(), int([*sys.argv, "1"][2]), sys.argv[3:]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        first, *others = calls(write_tables(graph))
        compare(first, repeats)  # it makes the store
        for call in others:
            if call.name in chosen or not chosen:
                compare(call, repeats)
