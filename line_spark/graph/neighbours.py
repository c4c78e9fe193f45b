"""The weighted mean of each vertex's neighbours' rows, when the rows are spread over the parts."""

import numpy as np

from line_spark.exchange.packs import collect, write_pack
from line_spark.graph.parts import Adjacency, Column, Graph
from line_spark.kernels.merge import encoded
from line_spark.kernels.sparse import compact, weighted_means
from line_spark.storage import Location


def send_rows(folder: Location, graph: Graph, lists: Adjacency, rows: np.ndarray) -> Location:
    """Send each of a part's rows to the parts that hold a neighbour. A zero row means "none"."""
    codes = encoded(rows)
    needed = np.zeros((graph.layout.parts, len(rows)), bool)
    needed[lists.neighbours // graph.layout.part_size, lists.owners] = True
    return write_pack(folder, ({"codes": codes.compress(chosen, axis=0)} for chosen in needed))


def neighbour_means(graph: Graph, part: int, lists: Adjacency, mail: Column) -> np.ndarray:
    """What `send_rows` sent, averaged for each vertex; zero where no neighbour has a row."""
    degrees = graph.layout.lookup(graph.vertices, "degree", lists.neighbours)
    says = say(lists.outgoing + lists.incoming, degrees)
    return means_of(lists, compact(lists.neighbours)[1], says, collect(mail, part)["codes"])


def means_of(
    lists: Adjacency, places: np.ndarray, says: np.ndarray, codes: np.ndarray
) -> np.ndarray:
    shares = (says / lists.total(says)[lists.owners]).astype(np.float32)
    return weighted_means(lists.bounds, places, shares, codes)


def say(weights: np.ndarray, degrees: np.ndarray) -> np.ndarray:
    """A neighbour's say in a mean. A hub tells less about each of its neighbours."""
    return np.sqrt(weights / degrees)
