"""An inverted file in the work folder, built by many tasks and tuned on a sample of the askers."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from line_spark import thresholds
from line_spark.array_files import Stored, store
from line_spark.fs import Location
from line_spark.records import concat, take
from line_spark.search import ivf
from line_spark.search.ivf import Quantizer
from line_spark.search.questions import Question
from line_spark.search.runner import Runner
from line_spark.search.scan import LEFT_OUT, Askers, Best, Block, merge, scan
from line_spark.search.selection import Selection, sample, slices
from line_spark.spark.shuffle import Inbox, Message, Shuffle

SAMPLE = 2000  # askers: half to tune on, and half to measure on
_SHARDS_A_MERGE, _ROWS_A_SEND = 8, 2**16


@dataclass(frozen=True)
class Index:
    quantizer: Stored[Quantizer]
    shards: list[Stored[Block]]  # each has a range of the lists
    lists: int
    probes: int
    checked: np.ndarray  # the positions of the askers that were kept for measuring
    true_scores: np.ndarray  # theirs, from an exact search


def build(
    runner: Runner,
    question: Question,
    askers: list[Selection],
    candidates: list[Selection],
    k: int,
    recall: float,
) -> Index:
    askers, candidates = [*filter(len, askers)], [*filter(len, candidates)]
    drawn, folder = sample(askers, SAMPLE), runner.folder
    sampled = Askers.concat(runner.map("sample the askers", len(drawn), _read, drawn, question))
    # Pairs with a bonus are found without probing, so the tuning half must not count on them.
    bonuses = np.where(sampled.links.askers % 2, sampled.links.bonuses, np.float32(LEFT_OUT))
    sampled = replace(sampled, links=replace(sampled.links, bonuses=bonuses))
    [(quantizer, sizes)] = runner.map("cluster", 1, _train, candidates, sampled.queries, folder)
    # Lists go to shards by their expected bytes.
    size = sum(map(len, candidates)) * sampled.queries[0].nbytes
    before = (np.cumsum(sizes) - sizes) / sizes.sum() * size
    homes = np.unique(before // thresholds.INDEX_SHARD_BYTES, return_inverse=True)[1]
    sorted_out = Shuffle(len(candidates), _send, candidates, quantizer, homes)
    stored = runner.map("build the index", int(homes[-1]) + 1, _store, sorted_out, folder)
    shards = [shard for shard in stored if shard]
    groups = max(min(runner.slots, len(shards)), -(-len(shards) // _SHARDS_A_MERGE))
    truth = merge(runner.map("search a sample exactly", groups, _exact, groups, sampled, shards, k))
    tuning = truth.of(slice(0, None, 2))
    probes = quantizer.read().probes_needed(sampled.queries[::2], tuning, recall)
    starts = np.cumsum([0, *map(len, askers)])
    positions = np.concatenate([starts[at] + np.arange(len(each)) for at, each in enumerate(drawn)])
    return Index(quantizer, shards, len(sizes), probes, positions[1::2], truth.scores[1::2])


def train_quantizer(
    candidates: list[Selection], queries: np.ndarray
) -> tuple[Quantizer, np.ndarray]:
    """Also returns the rows that it was trained on."""
    total = sum(map(len, candidates))
    drawn = slices(sample(candidates, ivf.training_rows(total)))
    rows = np.concatenate([piece.read().vectors for piece in drawn])
    return Quantizer.train(rows, queries, ivf.list_count(total)), rows


def _read(number: int, drawn: list[Selection], question: Question) -> Askers:
    return drawn[number].as_askers(question)


def _train(
    _: int, candidates: list[Selection], queries: np.ndarray, folder: Location
) -> tuple[Stored[Quantizer], np.ndarray]:
    quantizer, rows = train_quantizer(candidates, queries)
    sizes = np.bincount(quantizer.assign(rows), minlength=len(quantizer.centroids))
    return store(folder, "quantizer", 0, quantizer), sizes


def _send(
    number: int, candidates: list[Selection], stored: Stored[Quantizer], homes: np.ndarray
) -> Iterator[Message]:
    quantizer = stored.read()
    for piece in slices([candidates[number]], _ROWS_A_SEND):
        block = piece.read()
        lists = quantizer.assign(block.vectors)
        block, shards = Block(block.ids, block.vectors, lists), homes[lists]
        for shard in np.unique(shards).tolist():
            yield Message(shard, take(block, np.flatnonzero(shards == shard)))


def _store(number: int, inbox: Inbox, folder: Location) -> Stored[Block] | None:
    if not (pieces := inbox.records()):
        return None
    block = concat(pieces)
    del pieces
    return store(folder, "shard", number, take(block, np.argsort(block.lists, kind="stable")))


def _exact(group: int, groups: int, askers: Askers, shards: list[Stored[Block]], k: int) -> Best:
    return scan(askers, (shard.read() for shard in shards[group::groups]), k)
