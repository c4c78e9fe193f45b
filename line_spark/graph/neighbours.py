"""The weighted mean of each vertex's neighbours' rows, when the rows are spread over the parts."""

from dataclasses import replace

import numpy as np

from line_spark.exchange.packs import collect
from line_spark.graph.parts import Adjacency, Column, Graph
from line_spark.kernels.merge import encoded
from line_spark.kernels.sparse import compact, weighted_means
from line_spark.storage import Location


def send_rows(folder: Location, graph: Graph, part: int, rows: np.ndarray) -> Location:
    """Send each of a part's rows to the parts that hold a neighbour. A zero row means "none"."""
    offered = {"codes": encoded(rows), "degree": graph.part(part, "degree")["degree"]}
    lists = graph.adjacency(part)
    return graph.layout.share(folder, offered, lists.owners, lists.neighbours)


def neighbour_means(graph: Graph, part: int, mail: Column) -> np.ndarray:
    """What `send_rows` sent, averaged for each vertex; zero where no neighbour has a row."""
    lists, sent = graph.adjacency(part), collect(mail, part)
    return means_of(
        replace(lists, neighbours=compact(lists.neighbours)[1]), sent["degree"], sent["codes"]
    )


def means_of(lists: Adjacency, degrees: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The lists' neighbours are places in `degrees` and `codes`.

    A neighbour's say is sqrt(weight / its degree): a hub tells little about any one neighbour.
    """
    says = np.sqrt((lists.outgoing + lists.incoming) / degrees[lists.neighbours])
    shares = (says / lists.total(says)[lists.owners]).astype(np.float32)
    return weighted_means(lists.bounds, lists.neighbours, shares, codes)
