"""Summing the pairs that several chunks hold. On arrays, that is several times faster than Spark's groupBy."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from line_spark.errors import InputError
from line_spark.fs import Location
from line_spark.kernels.hashing import hashed, mix
from line_spark.kernels.sparse import pair_ends, pair_keys, sum_repeats
from line_spark.preprocess.ingest import Chunk
from line_spark.preprocess.vertex_index import Numbering
from line_spark.spark.packs import collect, post, read_parcel, write_pack
from line_spark.spark.tasks import Crew

_BUCKET_PAIRS = 3_000_000
_TRANSFORMS: dict[str, Callable[[np.ndarray], np.ndarray]] = {
    "none": np.asarray,
    "log1p": np.log1p,
    "binary": np.ones_like,
}


@dataclass(frozen=True)
class Pairs:
    """Some of the graph's distinct pairs: the arrays `pair` and `weight`."""

    pack: Location
    count: int
    weight: float
    checksum: int  # of ids and weights


def sum_pairs(crew: Crew, chunks: list[Chunk], numbering: Numbering, transform: str) -> list[Pairs]:
    buckets = -(-sum(chunk.pairs for chunk in chunks) // _BUCKET_PAIRS)
    mail = crew.map(len(chunks), _post_chunk, [chunk.pack for chunk in chunks], numbering, buckets)
    return crew.map(buckets, _sum_bucket, mail, transform)


def _post_chunk(
    chunk: int, folder: Location, chunks: list[Location], numbering: Numbering, buckets: int
) -> Location:
    held = read_parcel(chunks[chunk], 0, ["key", "pair", "weight"])
    numbers, (sources, targets) = numbering.of_chunk(chunk, held["key"]), pair_ends(held["pair"])
    marks = hashed(held["key"][sources], held["key"][targets])
    pairs = pair_keys(numbers[sources], numbers[targets])
    columns = {"pair": pairs, "weight": held["weight"], "mark": marks}
    return post(folder, (marks % np.uint64(buckets)).astype(np.int32), buckets, columns)


def _sum_bucket(bucket: int, folder: Location, mail: list[Location], transform: str) -> Pairs:
    sent = collect(mail, bucket)
    pairs, sums, marks = sum_repeats(sent["pair"], sent["weight"], carried=[sent["mark"]])
    # Rounding a sum in double to float makes it independent of the order of the rows.
    weights = _TRANSFORMS[transform](sums)
    if weights.max(initial=0) > np.finfo(np.float32).max:
        raise InputError(
            f"The weights of one pair add up to {weights.max():g}, which is too large. "
            "Scale them with --weight-expr, or use --weight-transform log1p."
        )
    weights = weights.astype(np.float32)
    return Pairs(
        write_pack(folder, [{"pair": pairs, "weight": weights}]),
        len(pairs),
        float(weights.sum(dtype=np.float64)),
        int(mix(marks ^ weights.view(np.uint32)).sum()),
    )
