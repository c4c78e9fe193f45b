import shutil

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from scipy.sparse import csr_matrix

from line_spark import Embeddings, thresholds
from line_spark.config import Settings
from line_spark.errors import GateError, InputError
from line_spark.features.ingest import VertexKinds
from line_spark.features.join import Reading, join_features
from line_spark.features.regression import ridge
from line_spark.inputs.features import open_features
from line_spark.kernels.sparse import unit
from line_spark.schema import Schema
from line_spark.store import blocklist
from line_spark.store.catalog import Store
from line_spark.store.feature_model import FeatureModel
from line_spark.store.forget import forget
from tests.helpers import files_in, fit, lower_thresholds, purity, write_files

GROUPS, CONNECTED, ALL = 4, 240, 280
OPTIONS = {"link_vectors": True, "samples": 400_000, "densify": "off", "min_auc": 0}


def edges():
    """Three in four stay within a group."""
    random = np.random.default_rng(0)
    sources = np.repeat(np.arange(CONNECTED), 3)
    targets = random.integers(CONNECTED, size=len(sources))
    inside = targets - targets % GROUPS + sources % GROUPS
    targets = np.where(random.random(len(sources)) < 0.66, inside, targets)
    return pd.DataFrame({"src": sources, "dst": targets})


def words(ids):
    """Five of its group's words for each vertex, and two of any."""
    rows = []
    for id_ in ids:
        random = np.random.default_rng(id_)
        groups = [id_ % GROUPS] * 5 + [*random.integers(GROUPS, size=2)]
        rows += [(id_, f"word-{group}-{random.integers(8)}") for group in groups]
    return pd.DataFrame(rows, columns=["id", "feature"])


def saved(table, file):
    table.to_parquet(file, index=False)
    return file


def published(model):
    return pd.read_parquet(str(model.version.folder / "embeddings")).set_index("id").sort_index()


def nearest_groups(rows, known, column="vector", against="vector"):
    """The group of the connected vertices that each row scores highest with."""
    known = known[known.index < CONNECTED]
    centres = [np.stack(known[against][known.index % GROUPS == g]).mean(0) for g in range(GROUPS)]
    return (np.stack(rows[column]) @ np.array(centres).T).argmax(axis=1)


@pytest.fixture(scope="module")
def described(spark, tmp_path_factory):
    """The first eight vertices have no features, and the last forty no edges."""
    folder = tmp_path_factory.mktemp("features")
    features = saved(words(range(8, ALL)), folder / "words.parquet")
    return fit(spark, edges(), folder / "store", features=features, version="v1", **OPTIONS)


@pytest.fixture
def store(described, tmp_path):
    return shutil.copytree(str(described.version.folder.parent), tmp_path / "store")


def test_features_improve_vectors_and_give_them_to_vertices_without_edges(described):
    version, rows = described.version, published(described)
    summary, vectors = version.manifest.features, np.stack(rows.vector)
    assert [*rows.index] == [*range(ALL)] and version.damage() is None
    assert (summary.connected, summary.edgeless, summary.vocabulary) == (232, 40, 32)
    assert version.manifest.vertices == CONNECTED
    assert [*rows.made_from] == ["trained"] * CONNECTED + ["features"] * 40
    for part, length in zip(np.hsplit(vectors, 2), [1, summary.length], strict=True):
        assert np.linalg.norm(part, axis=1) == pytest.approx(length, abs=1e-4)
    groups = rows.index.to_numpy() % GROUPS
    assert purity(vectors, groups) > max(0.95, purity(vectors[:, :16], groups) + 0.03)
    cold = rows[CONNECTED:]
    assert (cold.degree == 0).all() and np.isfinite(np.stack(cold.target)).all()
    for column, against in [("vector", "vector"), ("query", "target"), ("target", "query")]:
        assert (nearest_groups(cold, rows, column, against) == cold.index % GROUPS).mean() > 0.85
    assert {each.id % GROUPS for each in described.similar(ALL - 1, 3)} == {(ALL - 1) % GROUPS}
    assert np.isfinite(described.infer([ALL - 1, 3])).all()
    assert not any(b"word-" in content for content in files_in(str(version.folder)).values())


def test_export_writes_the_features_part_whole(cli, described, store, tmp_path):
    for _ in range(2):  # the second must recognise the first
        cli("export", store, "--output", tmp_path / "vectors.txt")
    written = np.loadtxt(tmp_path / "vectors.txt", skiprows=1)[:, 1:]
    assert np.abs(written).max() > 1 and written == pytest.approx(described.vectors, abs=1e-6)


def test_a_retry_knows_its_features_however_they_are_written(spark, store, tmp_path):
    shuffled = words(range(8, ALL)).sample(frac=1, random_state=0)
    shuffled.to_csv(tmp_path / "words.csv", index=False)
    fit(spark, edges(), store, features=tmp_path / "words.csv", version="v1", **OPTIONS)
    other = saved(shuffled[1:], tmp_path / "other.parquet")
    with pytest.raises(InputError, match="came from other input"):
        fit(spark, edges(), store, features=other, version="v1", **OPTIONS)


def test_a_refresh_in_many_partitions_keeps_the_space_and_forgets(
    spark, described, store, tmp_path, monkeypatch
):
    lower_thresholds(monkeypatch, 100)
    monkeypatch.setattr(thresholds, "FEATURE_SAMPLE_VERTICES", 200)
    gone = pa.table({"id": [20, 270], "side": pa.nulls(2, pa.string())})
    assert forget(Store.at(store), gone).removed == {"v1": 2}
    assert Embeddings.open(store).version.damage() is None
    linked = pd.concat([edges(), pd.DataFrame({"src": 240, "dst": [0, 4]})])
    new_word = pd.DataFrame({"id": [*range(9, 200, 4), 301], "feature": "new"})
    features = saved(pd.concat([words(range(8, ALL)), new_word]), tmp_path / "words.parquet")
    after = fit(spark, linked, store, features=features, **OPTIONS)
    manifest, rows, before = after.version.manifest, published(after), published(described)
    assert manifest.space_id == described.version.manifest.space_id
    assert (manifest.vertices_added, manifest.vertices_removed) == (1, 0)
    assert manifest.features.edgeless_files > 1 and manifest.gate.features.drift < 0.02
    assert [*rows.index] == [*sorted({*range(ALL), 301} - {20, 270})]
    assert (rows.made_from[240], rows.drift[301]) == ("trained", 2)
    assert nearest_groups(rows.loc[[301]], rows) == [1], "by a word that the parent did not know"
    cold = [*range(241, 270)]
    now, then = (unit(np.stack(each.vector[cold])) for each in (rows, before))
    moved = 1 - (now * then).sum(axis=1)
    assert np.median(moved) < 0.05 and (moved <= rows.drift[cold] + 1e-4).all()


def test_a_refresh_refuses_features_that_are_gone_halved_or_of_another_kind(spark, store, tmp_path):
    with pytest.raises(InputError, match="it was trained with --features"):
        fit(spark, edges(), store, **OPTIONS)
    half = saved(words(range(100)), tmp_path / "half.parquet")
    with pytest.raises(GateError, match="vertices with features went from 272 to 100"):
        fit(spark, edges(), store, features=half, **OPTIONS)
    arrays = write_files(tmp_path, {"a.parquet": {"id": [1, 2], "text": [[0.5], [1.5]]}})
    with pytest.raises(InputError, match="are now arrays of 1 numbers"):
        fit(spark, edges(), store, features=arrays / "a.parquet", **OPTIONS)


def test_infer_uses_edges_and_features_or_either(cli, described, store, tmp_path):
    features = saved(words([1, 250, 400, 401, 402]), tmp_path / "words.parquet")
    # 400 has both, 403 only edges, and 405 only an edge to 401, which no other edge reaches.
    links = pd.DataFrame({"src": [400, 403, 403, 403, 405], "dst": [12, 11, 15, 19, 401]})
    infer = ["infer", "--model", store, "--features", features, "--output"]
    cli(*infer, tmp_path / "both", "--edges", saved(links, tmp_path / "links.parquet"))
    rows = pd.read_parquet(tmp_path / "both").set_index("id").sort_index()
    assert rows.made_from.to_dict() == {
        400: "neighbours",
        401: "features",
        402: "features",
        403: "neighbours",
        405: "neighbours",
    }
    assert [*nearest_groups(rows, published(described))] == [0, 1, 2, 3, 1]
    squares = (np.stack(rows.vector) ** 2).sum(axis=1)
    assert squares == pytest.approx(described.version.squared_length, rel=1e-3)
    cli(*infer, tmp_path / "alone")
    alone = pd.read_parquet(tmp_path / "alone").set_index("id").sort_index()
    assert alone.made_from.to_dict() == dict.fromkeys([400, 401, 402], "features")
    assert alone["query"][402] == pytest.approx(rows["query"][402])


def test_arrays_describe_the_one_side_that_has_their_ids(spark, tmp_path):
    random, ids = np.random.default_rng(0), np.arange(ALL)
    arrays = np.eye(6)[ids % GROUPS] * 100 + random.normal(0, 20, (ALL, 6))
    table = pd.DataFrame({"id": ids, "text": [*arrays]})
    features, options = saved(table, tmp_path / "a.parquet"), OPTIONS | {"bipartite": True}
    with pytest.raises(InputError, match="Add a column 'side'"):
        fit(spark, edges(), tmp_path / "store", features=features, **options)
    shop = edges().assign(src=lambda rows: rows.src + 1000)
    rows = published(fit(spark, shop, tmp_path / "store", features=features, **options))
    cold, users = rows[rows.index.isin(ids[CONNECTED:])], rows[rows.side == "src"]
    assert {*zip(cold.side, cold.made_from, strict=True)} == {("dst", "features")}
    users = users.set_axis(users.index - 1000)
    assert (nearest_groups(cold, users, "target", "query") == cold.index % GROUPS).mean() > 0.85
    items = rows[rows.side == "dst"]
    best = np.argsort(-np.stack(users["query"]) @ np.stack(items.target).T)[:, :10]
    is_cold = (items.made_from == "features").to_numpy()
    assert is_cold[best].mean() < is_cold.mean(), "they do not crowd out the trained items"
    model = FeatureModel.of(Embeddings.open(tmp_path / "store").version)
    assert model.regressions.sides.tolist() == [1]


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"vertex": [1], "feature": ["a"]}, "needs a column 'id'"),
        ({"id": [1], "word": ["a"]}, "needs a column 'feature'"),
        ({"id": [1], "feature": [0.5]}, "must be text or an integer"),
        ({"id": ["x"], "feature": ["a"]}, "'x' .* is not a 64-bit integer"),
        ({"id": [1], "feature": ["a"], "weight": [-1]}, "a weight of the id '1'"),
        ({"id": [1, None], "feature": ["a", "b"]}, "1 of the 2 rows"),
        ({"id": [1, 2], "text": [[1.0], [1.0, 2.0]]}, "from 1 to 2 numbers"),
        ({"id": [1, 2], "text": [[1.0], [float("nan")]]}, "the array of '2' has"),
        ({"id": [1, 1], "text": [[1.0], [2.0]]}, "more than one array"),
        ({"id": [1], "text": [[1.0] * 4097]}, "from 1 to 4,096"),
    ],
)
def test_a_bad_table_is_refused(tasks, tmp_path, columns, message):
    file = write_files(tmp_path, {"f.parquet": columns}) / "f.parquet"
    kinds, nobody = VertexKinds(Schema.plain(False, False), "bigint", {}), blocklist.SCHEMA
    how = Reading(kinds, [0], nobody.empty_table(), Settings().max_null_share)
    with pytest.raises(InputError, match=message):
        join_features(tasks, open_features(tasks.spark, str(file), []), None, how)


def test_features_of_no_vertex_are_refused(spark, tmp_path):
    features = saved(words([900, 901]), tmp_path / "words.parquet")
    with pytest.raises(InputError, match=r"No id in .* is that of a vertex with edges"):
        fit(spark, edges(), tmp_path / "store", features=features)


@pytest.mark.parametrize("kind", [np.asarray, csr_matrix])
def test_ridge_agrees_with_the_closed_form(kind):
    random = np.random.default_rng(0)
    inputs = unit((random.random((300, 40)) < 0.2).astype(np.float32))
    targets = random.standard_normal((300, 3), np.float32) * np.float32([1, 1, 0])
    exact = np.linalg.solve(inputs.T @ inputs + np.eye(40), inputs.T @ targets)
    assert ridge(kind(inputs), targets) == pytest.approx(exact, abs=1e-3)
