"""The training rate of one graph as a plain one, and cut into types and relations.

python -m benchmarks.relations EDGES.parquet, for a table of integer `src` and `dst`.
"""

import sys
import tempfile
from typing import Any

from pyspark.sql import functions as F

from line_spark.config import Settings
from line_spark.pipeline import train
from line_spark.spark.session import start_session


def cut_into(source_types: int, target_types: int, kinds: int) -> dict[str, Any]:
    """Settings that match the column `kind` of `main`."""
    relations = [
        {"name": f"{source}-{target}-{kind}", "src_type": f"u{source}", "dst_type": f"i{target}"}
        for source in range(source_types)
        for target in range(target_types)
        for kind in range(kinds)
    ]
    return {"relation_col": "kind", "relations": relations}


def main(path: str) -> None:
    spark = start_session()
    rows = spark.read.parquet(path)
    print("| Types | Relations | Seconds of training | The whole run |\n|--:|--:|--:|--:|")
    for number, counts in enumerate([(1, 1, 1), (1, 1, 1), (1, 1, 3), (1, 1, 50), (5, 5, 2)]):
        hashes = F.xxhash64("src"), F.xxhash64("dst"), F.xxhash64("src", "dst")
        kind = F.concat_ws("-", *map(F.pmod, hashes, map(F.lit, counts)))
        options = {"bipartite": True} if max(counts) == 1 else cut_into(*counts)
        with tempfile.TemporaryDirectory() as store:
            settings = Settings.parse(options | {"output": store, "samples": "60M", "gate": "off"})
            manifest = train(spark, settings, rows.withColumn("kind", kind)).manifest
        if number:  # the first run compiles the kernels
            seconds = manifest.seconds
            print(
                f"| {counts[0] + counts[1]} | {len(manifest.relations)} | {seconds['train']:.1f} "
                f"| {seconds['total']:.0f} |"
            )


if __name__ == "__main__":
    main(sys.argv[1])
