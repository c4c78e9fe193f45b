import json
import shutil
from collections import Counter, defaultdict
from dataclasses import asdict

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.metrics import ndcg_score, roc_auc_score

from line_spark import Embeddings, evaluate_links
from line_spark.analysis import baselines, hold_out, link_sample, links, rank_counts
from line_spark.analysis.link_sample import Arcs, LinkSample
from line_spark.analysis.link_scores import Scorer, score_links
from line_spark.analysis.measures import measure
from line_spark.analysis.rank_counts import ItemLists, RankCounts, RankingTask
from line_spark.demo import planted
from line_spark.errors import InputError
from line_spark.store.tables import as_lists, write_table
from tests.helpers import fit, lower_thresholds

K = 5


@pytest.fixture(scope="module")
def shop(spark, tmp_path_factory):
    """Users and items share their ids. The test has new users, new items and repeats."""
    folder = tmp_path_factory.mktemp("shop")
    rows = planted(120, 1700, 4).assign(kind=lambda rows: np.where(rows.index % 3, "view", "buy"))
    earlier, later = rows[:1400], rows[1400:].drop(columns="kind")
    test = pd.concat([later, pd.DataFrame({"src": [500, 500, 501, 3], "dst": [1, 2, 600, 600]})])
    earlier.to_parquet(folder / "edges.parquet")
    test.to_parquet(folder / "test.parquet")
    with pytest.MonkeyPatch.context() as patch:
        lower_thresholds(patch, 128)
        options = {"edges": folder / "edges.parquet", "bipartite": True, "samples": "300K"}
        model = fit(spark, None, folder / "store", gate="off", **options)
    assert model.version.parts > 1
    return folder, model, earlier, test


def task_of(links, hidden, k=K):
    tested, left_out = (ItemLists.of(*np.nonzero(each), len(links)) for each in (links, hidden))
    return RankingTask(links.shape[1], tested, left_out, links.sum(axis=1), k)


def test_the_measures_are_scikit_learns_in_any_order_of_blocks():
    random = np.random.default_rng(0)
    draws = random.random((40, 5000))
    is_link, hidden = draws < 0.002, draws > 0.9
    is_link[:, 0], hidden[:, 0] = True, False
    scores = (random.normal(size=draws.shape) + 3 * is_link).astype(np.float32)
    task = task_of(is_link, hidden)
    counts = RankCounts.empty(task)
    counts.scores[:] = scores[is_link]
    for user, item in [(25, 4500), (0, 0), (25, 0), (0, 4500)]:
        counts.add(task, scores[user : user + 25, item : item + 4500].copy(), user, item)
    found = measure(task, counts).scores("")
    open_scores = np.where(hidden, -99, scores)
    best = np.argsort(-open_scores, axis=1)
    hits = np.take_along_axis(is_link, best, 1)
    recalls = hits[:, :K].sum(axis=1) / is_link.sum(axis=1)
    aucs = [roc_auc_score(is_link[u, ~hidden[u]], scores[u, ~hidden[u]]) for u in range(40)]
    assert (counts.best == best[:, :K]).all()
    assert found.catalogue == len(np.unique(best[:, :K])) / 5000
    assert found.recall.value == pytest.approx(recalls.mean())
    assert found.recall.error == pytest.approx(recalls.std(ddof=1) / 40**0.5)
    assert found.ndcg.value == pytest.approx(ndcg_score(is_link, open_scores, k=K))
    assert found.mrr.value == pytest.approx(np.mean(1 / (1 + hits.argmax(axis=1))))
    assert found.auc.value == pytest.approx(np.average(aucs, weights=is_link.sum(axis=1)))


def test_ties_count_half_and_one_user_has_no_error():
    is_link, hidden = np.array([[0, 1, 0, 1, 0, 0]]), np.array([[0, 0, 0, 0, 0, 1]])
    task = task_of(is_link, hidden, k=2)
    counts = RankCounts.empty(task)
    counts.add_whole_rows(task, np.float32([[9, 7, 5, 5, 1, 99]]), 0)
    found = measure(task, counts).scores("")
    assert (found.hits.value, found.recall.value, found.mrr.value) == (1, 0.5, 0.5)
    assert (found.auc.value, found.auc.error) == (pytest.approx(1 - 1.25 / 3), None)


def slow_recall(score, items, test, left_out):
    """Each user's. A link's place is the middle of its ties."""
    recalls = {}
    for user, wanted in test.groupby("src").dst.agg(set).items():
        scores = {item: score(user, item) for item in items if (user, item) not in left_out}
        rivals = [value for item, value in scores.items() if item not in wanted]
        own = sorted((scores[item] for item in wanted & scores.keys()), reverse=True)
        places = [
            at + sum((rival > value) + (rival == value) / 2 for rival in rivals)
            for at, value in enumerate(own)
        ]
        recalls[user] = sum(place < K for place in places) / len(wanted)
    return pd.Series(recalls)


def pairs_of(rows):
    return set(zip(rows.src, rows.dst, strict=True))


def sample_of(test, earlier, two_sided):
    def arcs(rows):
        src, dst = (pa.array(rows[end]) for end in ("src", "dst"))
        return Arcs(link_sample.text_keys(src, 0), link_sample.text_keys(dst, int(two_sided)))

    tested, graph = arcs(test).distinct(), arcs(earlier)
    history = graph.leaving(tested.src)
    return LinkSample(two_sided, test.src.nunique(), tested, history, history, graph)


def test_a_version_and_the_baselines_agree_with_slow_rankings(cli, shop, monkeypatch, tmp_path):
    folder, model, earlier, test = shop
    monkeypatch.setattr(rank_counts, "SCORES_AT_ONCE", 2000)
    flags = ["-k", K, "--leave-out", "kind = 'buy'", "--json", "--status-file", tmp_path / "status"]
    printed = json.loads(
        cli("evaluate", folder / "store", "--test", folder / "test.parquet", *flags)
    )
    assert printed.items() <= json.loads((tmp_path / "status").read_text()).items()
    users, items = (
        dict(zip(ids, model.rows(ids, end), strict=True))
        for end in ("src", "dst")
        for ids in [earlier[end].unique()]
    )
    query, target, degree = map(model.column, ("query", "target", "degree"))
    rows, bought = (
        Counter(zip(earlier.src, earlier.dst, strict=True)),
        pairs_of(earlier.query("kind == 'buy'")),
    )
    own, fans = earlier.groupby("src").dst.agg(set), earlier.groupby("dst").src.agg(set)
    paths = defaultdict(float)
    for user, item in rows:
        for peer in fans[item] - {user}:
            for other in own[peer]:
                paths[user, other] += 1 / len(fans[item]) / len(own[peer])

    def popularity(_, item):
        return degree[items[item]] * 1e-9

    oracles = [
        lambda u, i: query[users[u]] @ target[items[i]] if u in users else popularity(u, i),
        popularity,
        lambda u, i: rows[u, i] + popularity(u, i),
        lambda u, i: paths[u, i] + popularity(u, i),
    ]
    for found, oracle in zip(printed["scores"] + printed["baselines"], oracles, strict=True):
        expected = slow_recall(oracle, items, test, bought).mean()
        assert found["recall"]["value"] == pytest.approx(expected), found["name"]
    assert printed["links"] == len(pairs_of(test))
    assert printed["repeated_links"] == len(pairs_of(test) & rows.keys())
    assert printed["left_out_links"] == len(pairs_of(test) & bought)
    (coverage,) = printed["coverage"]
    assert coverage["users"] == pytest.approx(1 - 2 / test.src.nunique())
    assert coverage["items"] == pytest.approx(1 - 1 / test.dst.nunique())


def test_a_large_graph_is_sampled_and_collected_near_the_users(spark, shop, monkeypatch):
    folder, model, _, test = shop
    frames = {name: spark.read.parquet(f"{folder}/{name}.parquet") for name in ("test", "edges")}
    frames["test"] = frames["test"].selectExpr("string(src) src", "string(dst) dst")
    monkeypatch.setattr(links, "FEW_USERS", 10)
    monkeypatch.setattr(link_sample, "MOST_ARCS", model.version.manifest.edges)
    assert links.default_users(model, model.version.schema.relation(None)) == links.MOST_USERS
    whole = evaluate_links(model, **frames, test_where="dst != '600'", max_users=10)
    monkeypatch.setattr(link_sample, "MOST_ARCS", model.version.manifest.edges - 1)
    near = evaluate_links(model, **frames, test_where="dst != '600'")
    assert (near.users, near.test_users) == (10, test.src.nunique() - 1)
    assert (near.scores, near.baselines[:2]) == (whole.scores, whole.baselines[:2])
    assert near.baselines[2].auc.value == pytest.approx(whole.baselines[2].auc.value, abs=0.1)


def test_hubs_bound_the_paths_that_are_followed():
    """The user has a hub, and one more small neighbour than the beam holds."""
    small, hub = 1 + np.arange(baselines.BEAM + 1), baselines.BEAM + 2
    fans = 1000 + np.arange(baselines.MOST_NEIGHBOURS + 1)

    def reached(middles):
        src = np.r_[[0] * len(middles), small, [hub] * len(fans)]
        graph = ItemLists.of(src, np.r_[middles, small + 500, fans], 3000)
        block, scratch = np.zeros((1, 3000), np.float32), np.zeros(3000, np.float32)
        baselines._score_paths(graph, np.array([0]), 2, scratch, np.zeros(3001, np.int32), block)
        return np.flatnonzero(block).tolist()

    assert reached([*small, hub]) == [*small[:-1] + 500]
    assert reached([*small[2:], hub]) == [*small[2:] + 500, *fans[:-1]]


def test_noise_ranks_below_a_sound_version(spark, cli, clubs, tmp_path, monkeypatch):
    monkeypatch.setattr(link_sample, "MOST_ARCS", 5000)  # fewer than the graph has
    sound, edges = Embeddings.open(clubs / "store"), pd.read_parquet(clubs / "edges.parquet")
    names = pd.read_parquet(clubs / "labels.parquet").id.to_numpy()
    test = planted(480, 700, 8, seed=1).apply(lambda ends: names[ends])
    test.to_csv(tmp_path / "test.csv", index=False)
    shuffled = edges.assign(dst=np.random.default_rng(0).permutation(edges.dst))
    noise = fit(spark, shuffled, tmp_path / "noise", gate="off", samples="300K", version="noise")
    command = ["evaluate", clubs / "store", "--against-store", tmp_path / "noise"]
    table = cli(*command, "--test", tmp_path / "test.csv", "-k", K)
    earlier = pd.concat([edges, edges.rename(columns={"src": "dst", "dst": "src"})])
    left_out = pairs_of(earlier) | {(name, name) for name in names}

    def recalls(model, query, target):
        scores = model.column(query) @ model.column(target).T
        row = dict(zip(names, model.rows(names), strict=True))
        return slow_recall(lambda u, i: scores[row[u], row[i]], names, test, left_out)

    gains = recalls(sound, "query", "target") - recalls(noise, "vector", "vector")
    assert gains.mean() > 3 * gains.sem()
    (line,) = (line for line in table.splitlines() if "difference" in line)
    assert f"{gains.mean():.4f} ({gains.sem():.4f})" in line
    assert "WARNING" not in table
    assert float(table.partition("common neighbours")[2].split()[0]) > 0.65
    labels = json.loads(
        cli(*command, "--labels", clubs / "labels.parquet", "--shares", 0.5, "--json")
    )
    assert labels["shares"][0]["difference"]["roc_auc"]["value"] > 0.4


def test_equal_vectors_score_as_chance(shop, tmp_path):
    folder, model, earlier, test = shop
    collapsed = Embeddings.open(shutil.copytree(folder / "store", tmp_path / "store"))
    version, same = collapsed.version, model.column("target")[-1]
    for part in range(version.parts):
        rows = version.read("embeddings", part).drop_columns("target")
        rows = rows.append_column("target", as_lists(np.tile(same, (len(rows), 1))))
        write_table(version.file("embeddings", part), rows, version.manifest.run)
    sample = sample_of(test[test.src < 500], earlier, True)
    (found,) = score_links([Scorer.of(collapsed, "v")], sample, K).scores
    assert (found.recall.value, found.auc.value) == (0, 0.5)


@pytest.mark.parametrize(("leaked", "warns"), [(20, False), (100, True)])
def test_a_leak_is_seen_in_the_rows_or_else_in_the_version(shop, leaked, warns):
    _, model, earlier, test = shop
    new = test[[pair not in pairs_of(earlier) for pair in zip(test.src, test.dst, strict=True)]]
    test, scorers = pd.concat([new, earlier[:leaked]]), [Scorer.of(model, "v")]
    for rows, sign in [(earlier, "overlaps the training"), (earlier[700:], "was trained on about")]:
        warnings = score_links(scorers, sample_of(test, rows, True), K).warnings
        assert [sign in warning for warning in warnings] == [True] * warns
    json.dumps(asdict(score_links(scorers, sample_of(new[:1], earlier, True), K)), allow_nan=False)


def test_bad_input(cli, shop, clubs):
    folder, model, earlier, test = shop
    store, later = folder / "store", ["--test", folder / "test.parquet"]
    for arguments, sign in [
        ([store, "--test", folder / "edges.parquet"], "also among the earlier rows"),
        ([store, "--test", folder / "none"], "none"),
        ([store, *later, "--test-where", "src < 0"], "no row with two ids"),
        ([store, *later, "--leave-out", "colour = 'red'"], "colour"),
        ([store, *later, "--where", "src < 9"], "use --test-where"),
        ([store, *later, "--dim", 8], "--dim has no effect"),
        ([store, *later, "-k", 1001], "from 1 to 1,000"),
        ([store, *later, "--against", model.version.name], "Both versions"),
        ([store, *later, "--against-store", clubs / "store"], "two sides"),
        ([store, "--edges", folder / "edges.parquet"], "cannot score a stored version"),
        (later, "Give a STORE"),
    ]:
        assert sign in cli("evaluate", *arguments, expect=2)
    with pytest.raises(InputError, match="same kind of ids"):
        score_links([Scorer.of(model, "v")], sample_of(test + 1000, earlier, True), K)


def test_a_hold_out_beats_the_most_popular(cli, clubs, tmp_path, monkeypatch):
    edges = pd.read_parquet(clubs / "edges.parquet")
    times = pd.date_range("2027", periods=len(edges), freq="s", unit="us")
    edges.assign(ts=times).to_parquet(tmp_path / "timed.parquet")
    command = ["evaluate", "--edges", tmp_path / "timed.parquet", "--dim=16", "--order=2"]
    for split in ([], ["--time-col", "ts"]):
        result = json.loads(cli(*command, "--samples=1M", "--json", *split))
        model, popular = (result[rows][0]["auc"]["value"] for rows in ("scores", "baselines"))
        assert 0.93 > model > 0.7 > popular, "above 0.93, held-out edges must have leaked"
        assert (result["coverage"][0]["links"], result["warnings"]) == (1, [])
    monkeypatch.setattr(hold_out, "MOST_VERTICES", 479)
    refusal = cli(*command, expect=2)
    assert "this graph has 480" in refusal
    assert "round" not in refusal
