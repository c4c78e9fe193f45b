"""peer_grape.py ARCS SAMPLES DIM NEGATIVES THREADS OUT: GRAPE's SecondOrderLINE, which has one negative."""

import os
import sys
import time

path, (samples, dim, _, threads), out = sys.argv[1], map(int, sys.argv[2:6]), sys.argv[6]
os.environ["RAYON_NUM_THREADS"] = str(threads)

from embiggen.embedders import SecondOrderLINEEnsmallen  # noqa: E402
from ensmallen import Graph  # noqa: E402

graph = Graph.from_csv(
    edge_path=path,
    edge_list_separator=" ",
    edge_list_header=False,
    sources_column_number=0,
    destinations_column_number=1,
    directed=False,
    verbose=False,
)
arcs = graph.get_number_of_directed_edges()
epochs, started = max(1, round(samples / arcs)), time.perf_counter()
model = SecondOrderLINEEnsmallen(embedding_size=dim, epochs=epochs, verbose=False)
vectors = model.fit_transform(graph, return_dataframe=False).get_all_node_embedding()[0]
print("RATE", epochs * arcs / (time.perf_counter() - started))
with open(out, "wb") as file:
    file.write(f"{len(vectors)} {dim}\n".encode())
    for name, vector in zip(graph.get_node_names(), vectors, strict=True):
        file.write(name.encode() + b" " + vector.astype("<f4").tobytes() + b"\n")
