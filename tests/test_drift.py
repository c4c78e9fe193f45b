import numpy as np
import pyarrow as pa
import pytest

from line_spark.kernels.sparse import unit
from line_spark.postprocess.drift import measure_drift, parents_anchors
from line_spark.preprocess.ids import vertex_ids
from line_spark.preprocess.lookup import Lookup
from line_spark.store.catalog import Store
from tests.fake_training import train

IDS = list(range(60))


@pytest.mark.parametrize("column", ["vector", "target"])
def test_readers_that_reload_what_moved_stay_within_the_tolerance(tmp_path, column):
    """One column moves a little each night, partly one way. A new reader starts on each night."""
    store, random = Store.at(tmp_path), np.random.default_rng(0)
    published = {
        name: unit(random.normal(size=(60, 32)).astype("f")) for name in ("vector", "target")
    }
    trend, parent, readers, reloads = random.normal(size=(60, 32)), None, [], []
    for night in range(25):
        step = 0.004 * (random.normal(size=(60, 32)) + np.sign(12 - night) * trend)
        rows = published[column] = unit(published[column] + step.astype("f"))
        before = parent and parents_anchors(
            Lookup(parent, vertex_ids(pa.array(IDS), 0)), [*published]
        )
        drift, anchors = measure_drift(before, slice(None), published)
        parent = train(store, f"v{night}", {"ids": IDS, "published": published, "model": anchors})
        readers.append(rows.copy())
        for held in readers:
            held[drift > 0.05] = rows[drift > 0.05]
            assert (1 - (held * rows).sum(axis=1)).max() <= (0.05 if column == "vector" else 0.025)
        reloads.append((drift > 0.05).mean())
    assert 0.02 < np.mean(reloads[1:]) < 0.3
