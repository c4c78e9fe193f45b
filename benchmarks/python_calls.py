"""Each Python call beside its command: `python -m benchmarks.python_calls GRAPH [REPEATS] [CALL...]`.

GRAPH is a folder with edges.parquet, of integer ids, and labels.parquet. Both sides start cold, as a
process of their own, and take turns. It prints the least seconds of the command, of the Python
process, and of the call in it once the imports are done.
"""

import os
import re
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

import pandas as pd

from benchmarks.measure import measure
from benchmarks.serving import COMMAND

_TRAINING = "--edges past.parquet --link-vectors --from-scratch --output"
_LINE = "LINE(linkVectors=True, fromScratch=True, output='fitted')"
_IMPORTS = {name: f"from line_spark import {name}" for name in ("LINE", "LINEModel", "Embeddings")}
_IMPORTS |= {"pd": "import pandas as pd", "SparkSession": "from pyspark.sql import SparkSession"}
_TIMED = """
import time
{imports}
started = time.perf_counter()
{call}
print(f"The call took {{time.perf_counter() - started:.3f}}")
"""


@dataclass(frozen=True)
class Call:
    name: str
    command: str
    python: str


def calls(id_: int) -> list[Call]:
    model, stored = "LINEModel.open('store')", "Embeddings.open('store')"
    return [
        Call("fit", f"train {_TRAINING} store", f"{_LINE}.fit(pd.read_parquet('past.parquet'))"),
        Call(
            "fit_in_own_session",
            f"train {_TRAINING} store",
            f"{_LINE}.fit(SparkSession.builder.getOrCreate().read.parquet('past.parquet'))",
        ),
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
            "tune --edges past.parquet --labels labels.parquet --max-trials 1 --budget 1h",
            "LINE().tune('past.parquet', labels='labels.parquet', max_trials=1, budget='1h')",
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
    names = [name for name in _IMPORTS if re.search(rf"\b{name}\b", call.python)]
    script = _TIMED.format(imports="\n".join(map(_IMPORTS.__getitem__, names)), call=call.python)
    turns = []
    for _ in range(repeats):
        command = measure([*COMMAND, *call.command.split()])
        python = measure([sys.executable, "-c", script])
        alone = float(re.findall(r"The call took ([\d.]+)", python.output)[0])
        turns.append((command.seconds, python.seconds, alone))
    times = [f"{min(each):.1f}" for each in zip(*turns, strict=True)]
    print(f"| {' | '.join([call.name, *times])} |", flush=True)


if __name__ == "__main__":
    graph, repeats, chosen = Path(sys.argv[1]).absolute(), int([*sys.argv, "1"][2]), sys.argv[3:]
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        first, *others = calls(write_tables(graph))
        compare(first, repeats)  # it makes the store
        for call in others:
            if call.name in chosen or not chosen:
                compare(call, repeats)
