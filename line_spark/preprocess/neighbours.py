"""The weighted mean of each vertex's neighbours' rows, when the rows are spread over the parts."""

import numpy as np

from line_spark.fs import Location
from line_spark.kernels.sparse import weighted_means
from line_spark.preprocess.graph import Adjacency, Column, Graph
from line_spark.spark.packs import collect


def send_rows(folder: Location, graph: Graph, part: int, codes: np.ndarray) -> Location:
    """Send each of a part's coded rows to the parts that hold a neighbour. A zero row means "none"."""
    offered = {"codes": codes, "degree": graph.part(part, "degree")["degree"]}
    return graph.layout.tell(folder, graph.adjacency(part), offered)


def neighbour_means(graph: Graph, part: int, mail: Column) -> np.ndarray:
    """What `send_rows` sent, averaged for each vertex; zero where no neighbour has a row."""
    lists, sent = graph.adjacency(part).among_told(), collect(mail, part)
    return means_of(lists, sent["degree"], sent["codes"])


def means_of(lists: Adjacency, degrees: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The lists' neighbours are places in `degrees` and `codes`.

    A neighbour's say is sqrt(weight / its degree): a hub tells little about any one neighbour.
    """
    says = np.sqrt((lists.outgoing + lists.incoming) / degrees[lists.neighbours])
    means = np.zeros((len(lists.counts), codes.shape[1] - 1), np.float32)
    weighted_means(lists.bounds, lists.neighbours, says, codes, means)
    return means
