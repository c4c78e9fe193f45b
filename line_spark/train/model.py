"""One order's model, as it lies in the work folder between rounds. No process holds all of it.

Each shard keeps its private rows, and each range keeps the truth of its shared rows, both as
fine codes, with coarse copies for the shards to read.
"""

from dataclasses import dataclass

import numpy as np

from line_spark.fs import Location
from line_spark.kernels.hashing import fill_uniform, stream
from line_spark.kernels.quantize import FINE, decoded
from line_spark.preprocess.graph import Column, Layout
from line_spark.spark.packs import read_parcel, read_parcels
from line_spark.train.shards import range_rows


@dataclass(frozen=True)
class Start:
    """The cold start of an order's rows."""

    layout: Layout
    order: int
    dim: int
    seed: int

    def random(self, index: int, places: np.ndarray, out: np.ndarray) -> None:
        """Write the cold start of these rows of a range into zeros. Contexts stay zero."""
        if index < self.layout.parts:
            rows = range_rows(self.layout, index)[places]
            fill_uniform(out, rows, self.dim, stream(self.seed, self.order))

    def rows(self, index: int, places: np.ndarray, given: Column | None = None) -> np.ndarray:
        """These rows of a range; in a refresh, as given for each range."""
        if given:
            return read_parcel(given[index])["rows"][places]
        out = np.zeros((len(places), self.dim), np.float32)
        self.random(index, places, out)
        return out


@dataclass(frozen=True)
class State:
    """The packs that hold a model after some rounds."""

    rounds: int
    private: list[Location]  # a few for each shard, with a parcel for each range: places and rows
    merged: list[Location | None]  # for each range: its own parcel, then the copies
    losses: list[float]
    curve: list[float]  # the loss at finer steps

    def packs(self) -> list[Location]:
        return [pack for pack in (*self.private, *self.merged) if pack]


@dataclass(frozen=True)
class Model:
    start: Start
    state: State

    def range(self, index: int) -> np.ndarray:
        """A range's rows, gathered from their holders; zero for a row that nobody held."""
        pieces = read_parcels(self.state.private, index)
        if merged := self.state.merged[index]:
            pieces.append(read_parcel(merged, 0, ["places", "rows"]))
        count, dim = len(range_rows(self.start.layout, index)), self.start.dim
        for piece in pieces:
            if len(piece["places"]) == count:
                return decoded(piece["rows"])
        codes = np.zeros((count, dim + 1), FINE)
        for piece in pieces:
            codes[piece["places"]] = piece["rows"]
        return decoded(codes)

    def vectors(self, part: int) -> np.ndarray:
        return self.range(part)

    def contexts(self, part: int) -> np.ndarray:
        """In first order, the vectors themselves."""
        return self.range((self.start.order - 1) * self.start.layout.parts + part)
