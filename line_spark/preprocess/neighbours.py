"""Sending a value of each vertex to the segments that list it as a neighbour."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from line_spark.kernels.sparse import group_by, index_in
from line_spark.preprocess.graph import Adjacency, PartitionLists
from line_spark.records import concat
from line_spark.spark.shuffle import Inbox, Message


@dataclass(frozen=True)
class _Values:
    vertices: np.ndarray
    values: np.ndarray


def mirror_segments(lists: PartitionLists, segment: Adjacency) -> np.ndarray:
    """For each entry of a segment, the segment that holds its edge's other entry."""
    return lists.graph.partitioning.segment_of(segment.neighbours, lists.span[segment.owners])


def owners_by_reader(owners: np.ndarray, readers: np.ndarray) -> Iterator[tuple[int, np.ndarray]]:
    """Given some entries' ascending owners, and who reads each: the distinct owners for each reader."""
    for reader, entries in group_by(readers):
        repeated = owners[entries]
        yield reader, repeated[np.diff(repeated, prepend=-1) > 0]


def send_to_neighbours(lists: PartitionLists, values: np.ndarray) -> Iterator[Message]:
    """`values` has one for each vertex of the partition."""
    for _, segment in lists:
        for reader, owners in owners_by_reader(segment.owners, mirror_segments(lists, segment)):
            receiver = lists.graph.partitioning.partition_of(reader)
            yield Message(receiver, _Values(lists.span[owners], values[owners]), key=reader)


def with_neighbours_values(
    lists: PartitionLists, sent: Inbox
) -> Iterator[tuple[Adjacency, np.ndarray]]:
    """Each segment that has entries, and for each entry the value that its neighbour sent."""
    for number, segment in lists:
        if len(segment.neighbours):
            received = concat(sent.records(number))
            yield segment, received.values[index_in(segment.neighbours, received.vertices)]
