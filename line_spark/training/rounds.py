"""Rounds: every shard pulls its rows, trains and pushes its changes; then ranges are merged."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from functools import partial

import numpy as np

from line_spark.errors import LineError
from line_spark.exchange.packs import Parcel, read_parcel, write_pack
from line_spark.exchange.tasks import Crew
from line_spark.graph.parts import Column
from line_spark.kernels import merge
from line_spark.kernels.sampling import Sampler, copies_of_hot_row
from line_spark.kernels.simd import aligned_zeros, padded
from line_spark.kernels.sparse import compact
from line_spark.kernels.trainer import Neighbours, Stint, split, train
from line_spark.settings import Settings
from line_spark.storage import Location
from line_spark.training.model import Start, State
from line_spark.training.plan import Plan
from line_spark.training.shards import Shard

_DRIVER_MERGE_BYTES = 64 * 2**20  # below this, a Spark job takes longer than the merge
_DIVERGED_LOSS = 1e6
_CURVE_POINTS = 32


@dataclass(frozen=True)
class Training:
    shards: list[Shard]
    start: Start
    given: Column | None  # each range's start in a refresh
    plan: Plan
    settings: Settings
    learning_rate: float
    generation: int  # refreshes since the cold run, so that each draws other samples

    @property
    def ranges(self) -> int:
        return self.start.order * self.start.layout.parts

    def stint(self, shard: int, number: int) -> Stint:
        plan, settings = self.plan, self.settings
        samples = split(plan.samples, [each.weight for each in self.shards])[shard]
        return Stint(
            samples=split(samples, np.ones(plan.rounds))[number],
            progress=(number / plan.rounds, (number + 1) / plan.rounds),
            learning_rate=self.learning_rate,
            negatives=settings.negatives,
            key=(self.start.seed, self.generation, self.start.order, number, shard),
            weight_decay=settings.decay,
            threads=plan.threads,
        )


def run_rounds(crew: Crew, training: Training, state: State | None) -> Iterator[State]:
    """Yield the state after each round. Once the caller has it safe, the one before is deleted."""
    dealt = None
    if state is None:
        if training.given:
            dealt = crew.map(training.ranges, _deal_private, training)
        state = State(0, [], _merge_ranges(crew, training, None, []), [], [])
    while state.rounds < training.plan.rounds:
        results = crew.map(len(training.shards), _train_shard, training, state, dealt)
        private, changes, curves = (list(each) for each in zip(*results, strict=True))
        merged = _merge_ranges(crew, training, state, changes)
        shares = np.array(
            [shard.weight * len(c) for shard, c in zip(training.shards, curves, strict=True)]
        )
        curve = np.average(
            [c if len(c) else np.zeros(_points(training)) for c in curves], 0, shares + 1e-300
        )
        spent = [*state.packs(), *changes, *(dealt or [])]
        losses = [*state.losses, float(curve.mean())]
        state, dealt = (
            State(state.rounds + 1, private, merged, losses, state.curve + curve.tolist()),
            None,
        )
        yield state
        with ThreadPoolExecutor(8) as pool:
            list(pool.map(Location.delete, spent))


def _points(training: Training) -> int:
    return max(1, _CURVE_POINTS // training.plan.rounds)


def _deal_private(index: int, folder: Location, training: Training) -> Location:
    places = [read_parcel(shard.rows, index)["private"] for shard in training.shards]
    rows = np.split(
        training.start.rows(index, np.concatenate(places), training.given),
        np.cumsum([*map(len, places)])[:-1],
    )
    return write_pack(folder, ({"rows": piece} for piece in rows))


def _train_shard(
    number: int, folder: Location, training: Training, state: State, dealt: list[Location] | None
) -> tuple[Location, Location, np.ndarray]:
    shard, dim, stint = (
        training.shards[number],
        training.start.dim,
        training.stint(number, state.rounds),
    )
    extras, held = (
        read_parcel(shard.extras),
        [read_parcel(shard.rows, r) for r in range(training.ranges)],
    )
    copies = len(extras["hot"]) * copies_of_hot_row(stint.threads)
    model = aligned_zeros(shard.private + shard.shared + copies, padded(dim))
    private = _pieces(model[: shard.private], held, "private")
    shared = _pieces(model[shard.private :], held, "shared")

    def pull(index: int) -> np.ndarray:
        if not len(private[index]):
            pass
        elif state.private:
            private[index][:] = read_parcel(state.private[number], index, ["rows"])["rows"]
        elif dealt:
            private[index][:] = read_parcel(dealt[index], number)["rows"]
        else:
            training.start.random(index, held[index]["private"], private[index])
        merged = state.merged[index]
        if not (merged and len(shared[index])):
            return merge.empty_codes(0, dim)
        codes = read_parcel(merged, 1 + number)["codes"]
        merge.decode(codes, shared[index])
        return codes

    with ThreadPoolExecutor(stint.threads) as pool:
        pulled = list(pool.map(pull, range(training.ranges)))
    samplers = [
        Sampler(p["arcs"], p["negatives"], p["share"][0]) for p in map(read_parcel, shard.samplers)
    ]
    known = Neighbours(extras["bounds"], extras["known"]) if len(extras["known"]) else None
    losses = np.array(train(model, samplers, extras["hot"], stint, known))
    if not (losses < _DIVERGED_LOSS).all():
        raise LineError(
            f"Training diverged in round {state.rounds + 1}: the loss is no longer finite. "
            "Nothing was published. Lower --learning-rate."
        )
    if len(losses):
        losses = np.array(
            [
                each.mean()
                for each in np.array_split(losses.repeat(_points(training)), _points(training))
            ]
        )
    kept = (
        {"places": mine["private"], "rows": rows} for mine, rows in zip(held, private, strict=True)
    )
    changes = (
        {"codes": merge.encode_changes(rows, codes)}
        for rows, codes in zip(shared, pulled, strict=True)
    )
    return write_pack(folder, kept), write_pack(folder, changes), losses


def _pieces(rows: np.ndarray, held: list[Parcel], kind: str) -> list[np.ndarray]:
    """Views of a shard's rows, one for each range."""
    return np.split(rows, np.cumsum([len(parcel[kind]) for parcel in held]))[:-1]


def _merge_ranges(
    crew: Crew, training: Training, state: State | None, changes: list[Location]
) -> list[Location | None]:
    travelling = sum(shard.shared for shard in training.shards) * training.start.dim
    task = partial(_merge_range, training=training, state=state, changes=changes)
    if not travelling:
        return [None] * training.ranges
    if travelling < _DRIVER_MERGE_BYTES:
        return [task(index, crew.folder) for index in range(training.ranges)]
    return crew.map(training.ranges, task)


def _merge_range(
    index: int, folder: Location, training: Training, state: State | None, changes: list[Location]
) -> Location | None:
    """Merge one range, or with no state deal its start, and write what each shard reads next."""
    if state and not state.merged[index]:
        return None
    held = [read_parcel(shard.rows, index)["shared"] for shard in training.shards]
    bounds, dim = np.cumsum([0, *map(len, held)]), training.start.dim
    if not bounds[-1]:
        return None
    places, row_of = compact(np.concatenate(held))
    if state and (last := state.merged[index]):
        rows = read_parcel(last, 0, ["rows"])["rows"].copy()
        codes = merge.empty_codes(bounds[-1], dim)
        for pack, piece in zip(changes, np.split(codes, bounds[1:-1]), strict=True):
            piece[:] = read_parcel(pack, index)["codes"]
        merge.merge_changes(rows, codes, row_of, bounds)
    else:
        rows, codes = (
            training.start.rows(index, places, training.given),
            merge.empty_codes(len(places), dim),
        )
        merge.encode(rows, codes)
        codes = codes[row_of]
    own = {"places": places, "rows": rows, "codes": codes[:0]}
    pulls = [
        {"places": places[:0], "rows": rows[:0], "codes": piece}
        for piece in np.split(codes, bounds[1:-1])
    ]
    return write_pack(folder, [own, *pulls])
