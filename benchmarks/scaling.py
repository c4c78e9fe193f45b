"""One job's time and bytes by stage, and its memory and disk beside the plan's."""

import contextlib
import json
import threading
from collections import Counter
from pathlib import Path
from typing import Any

from benchmarks.measure import measure
from benchmarks.speed import JOB

# The first that is in a file's path names its stage.
_STAGES = {
    "/graph/rows/chunk": "clean",
    "/graph/order-": "shard",
    "/graph/locality/": "shard",
    "/graph/smooth-": "finish",
    "/graph/": "index",
    "/order-": "train",
    "/result/": "write",
}


class _Watcher(threading.Thread):
    """Files are never rewritten, so the largest size seen of each adds up to the bytes written."""

    def __init__(self, store: Path) -> None:
        super().__init__(daemon=True)
        self.store, self.ended = store, threading.Event()
        self.sizes: dict[str, int] = {}
        self.plan: dict[str, Any] = {}
        self.peak = 0

    def run(self) -> None:
        while not self.ended.wait(0.2):
            with contextlib.suppress(FileNotFoundError):
                self.look()

    def look(self) -> None:
        files = [*self.store.glob("_work/**/*.bin"), *self.store.glob("result/*/*.parquet")]
        now = {f"/{file.relative_to(self.store)}": file.stat().st_size for file in files}
        self.sizes |= now
        self.peak = max(self.peak, sum(size for name, size in now.items() if "/_work/" in name))
        for record in [] if self.plan else self.store.glob("_runs/run-*.json"):
            self.plan = json.loads(record.read_text())["plan"] or {}


def report(graph: Path, options: str, scratch: Path) -> None:
    watcher = _Watcher(scratch / "scaling")
    watcher.start()
    paths = ["--edges", graph / "edges.parquet", "--output", watcher.store, "--version", "result"]
    run = measure(["spark-submit", JOB, *paths, *options.split()])
    watcher.ended.set()
    watcher.join()
    watcher.look()
    manifest, plan = (
        json.loads((watcher.store / "result/manifest.json").read_text()),
        watcher.plan["cost"],
    )
    written: Counter[str] = Counter()
    for name, size in watcher.sizes.items():
        written[next(stage for mark, stage in _STAGES.items() if mark in name)] += size
    print({key: manifest[key] for key in ("vertices", "edges", "samples", "shards", "rounds")})
    print("| Stage | Seconds | GB written |\n|---|--:|--:|")
    for stage, seconds in manifest["seconds"].items():
        print(f"| {stage} | {seconds:.1f} | {written[stage] / 2**30:.2f} |")
    print(f"\n{run.written_bytes / 2**30:.2f} GB were written in all, with Spark's shuffle.")
    print("\n| GB | Predicted | Measured |\n|---|--:|--:|")
    rounds = manifest["rounds"] * len(manifest["orders"])
    for name, predicted, measured in [
        ("Largest Python process", plan["task_bytes"], run.largest_python_bytes),
        ("Written in a round, on average", plan["written_bytes"], written["train"] / rounds),
        ("Work folder", plan["work_bytes"], watcher.peak),
    ]:
        print(f"| {name} | {predicted / 2**30:.2f} | {measured / 2**30:.2f} |")
