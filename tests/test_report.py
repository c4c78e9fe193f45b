import json
import re
import shutil
import sys
from dataclasses import asdict, replace
from datetime import date, timedelta

import numpy as np
import pandas as pd
import pytest
from sklearn.neighbors import NearestNeighbors

from line_spark import Embeddings, evaluate_labels
from line_spark.analysis.report import report, vertex_map
from line_spark.analysis.report.tsne import tsne
from line_spark.analysis.scores import LinkEvaluation
from line_spark.config import Settings
from line_spark.demo import planted
from line_spark.errors import InputError
from line_spark.records import from_json
from line_spark.store import gate
from line_spark.store.catalog import Store
from line_spark.store.figures import Auc
from tests.helpers import ROOT, fit, run
from tests.shop import GROUPS, relations_in, shop

AWKWARD = '</script></iframe>"><img src=x onerror=alert(1)> &amp; __STYLE__'
CATEGORY = "<img src=x>category"
LONG = "W" * 100
# Every pair of pieces of text that overprint, and every piece that leaves its card.
FAULTS = """() => {
  const walker = document.createTreeWalker(document.body, NodeFilter.SHOW_TEXT), boxes = [], faults = [];
  while (walker.nextNode()) {
    const node = walker.currentNode, range = document.createRange();
    if (node.parentElement.closest(".scroll, #tip")) continue;
    range.selectNode(node);
    for (const box of range.getClientRects()) boxes.push([node, box]);
  }
  for (const [index, [node, a]] of boxes.entries()) {
    const card = node.parentElement.closest("section, .tile, body").getBoundingClientRect();
    if (a.left < card.left || a.right > card.right) faults.push([node.data]);
    for (const [other, b] of boxes.slice(0, index)) {
      const across = Math.min(a.right, b.right) - Math.max(a.left, b.left);
      const down = Math.min(a.bottom, b.bottom) - Math.max(a.top, b.top);
      if (across > 1 && down > 2) faults.push([node.data, other.data]);
    }
  }
  if (boxes.length < 20) faults.push(["the page is empty"]);
  if (document.documentElement.scrollWidth > innerWidth) faults.push(["the page is too wide"]);
  return faults;
}"""


def contents(html):
    return json.loads(re.search(r"^const data = (.*);$", html, re.M)[1])


def tiles(data):
    return {tile["name"]: tile for tile in data["verdict"]["tiles"]}


def checks(data):
    groups = data["gate"]["groups"]
    return {(group["subject"], row["name"]): row for group in groups for row in group["rows"]}


@pytest.fixture(scope="module")
def browser():
    if not shutil.which("chromium"):
        pytest.skip("needs chromium on the PATH")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"))


@pytest.fixture
def show(browser, tmp_path):
    """Opens some HTML. The test fails if the page logs, alerts or fetches anything."""
    page, events, file = browser.new_page(), [], tmp_path / "shown.html"
    for event in ("pageerror", "dialog", "console"):
        page.on(event, lambda what: events.append(str(what)))
    page.on("request", lambda request: request.url == file.as_uri() or events.append(request.url))

    def opened(html):
        file.write_text(html, "utf-8")
        page.goto(file.as_uri())
        return page

    yield opened
    page.close()
    assert events == []


def assert_tidy(page):
    for width, scheme in [(1366, "light"), (800, "light"), (390, "dark")]:
        page.set_viewport_size({"width": width, "height": 768})
        page.emulate_media(color_scheme=scheme)
        assert page.evaluate(FAULTS) == [], width


@pytest.fixture(scope="module")
def typed(spark, tmp_path_factory):
    """A shop with an awkward id, type and relation, and the labels of its items."""
    folder, tables = tmp_path_factory.mktemp("typed"), shop(views=1, users=200, items=100)
    tables["in"] = tables["in"].replace({"dst": {"c0": AWKWARD}})
    relations = relations_in(folder, tables)
    relations[-1] |= {"name": AWKWARD, "dst_type": CATEGORY}
    fit(spark, None, folder / "store", relations=relations, samples="300K")
    labels = [{0: AWKWARD, 1: LONG}.get(item % GROUPS, str(item % GROUPS)) for item in range(100)]
    return folder / "store", pd.DataFrame({"id": range(100), "type": "item", "label": labels})


@pytest.fixture(scope="module")
def nights(clubs, tmp_path_factory):
    """300 nights with one model. Only the last few have tables; 297 is rejected, 298 published."""
    root, first = tmp_path_factory.mktemp("nights"), Store.at(clubs / "store").open()
    manifest = first.manifest
    chance = {1: replace(manifest.gate.orders[1], trained_auc=Auc(0.5, 0.01, 999), drift=0.1)}
    failed = gate.judge(replace(manifest.gate, orders=chance), Settings())
    for night in range(300):
        name, is_bad = f"n{night}", night in (100, 297)
        if night >= 295:
            shutil.copytree(clubs / "store/v1", root / name)
        changed = replace(
            manifest,
            version=name,
            as_of=f"{date(2020, 1, 1) + timedelta(night)}T00:00:00.000000+00:00",
            parent=f"n{night - 1}" if night else None,
            space_id="old" if night < 200 else "new",
            status="rejected" if is_bad else "accepted",
            gate=failed if is_bad else manifest.gate,
        )
        Store.at(root).version(name).write_manifest(changed)
    (root / "LATEST").write_text("n298")
    return root


@pytest.fixture
def copy(clubs, tmp_path):
    return Store.at(shutil.copytree(clubs / "store", tmp_path / "store")).open()


def test_the_command_scores_as_evaluate_does(cli, show, clubs, nights, tmp_path):
    names = pd.read_parquet(clubs / "labels.parquet").id.to_numpy()
    later = planted(480, 900, 8, seed=1).apply(lambda ends: names[ends])
    later.assign(day=later.index % 2).to_parquet(tmp_path / "test.parquet")
    test = ["--test", tmp_path / "test.parquet", "--test-where", "day = 1", "-k", 20]
    labels, output = clubs / "labels.parquet", tmp_path / "report.html"
    cli("report", nights, *test, "--labels", labels, "--earlier", 1, "--output", output)
    data = contents(output.read_text("utf-8"))
    links, classes = data["scores"]
    expected = json.loads(cli("evaluate", nights, *test, "--json"))
    recall = links["measures"][0]
    assert [recall["own"], *recall["baselines"]] == [
        {"name": each["name"], **each["recall"]}
        for each in expected["scores"] + expected["baselines"]
    ]
    micro = evaluate_labels(Embeddings.open(nights), labels, shares=[0.5]).shares[0].scores[0]
    assert classes["measures"][0]["own"] == {"name": "n298", **asdict(micro.micro_f1)}
    assert [each["other"]["name"] for each in links["contrasts"]] == ["n296"]
    assert tiles(data)["Micro-F1"]["tone"] == "good"

    leaked = from_json(LinkEvaluation, expected | {"warnings": ["It was trained on them."]})
    given = contents(report(Embeddings.open(nights), links=leaked).html)
    assert given["verdict"]["findings"][0]["text"] == "It was trained on them."
    assert tiles(given)["Recall@20"]["tone"] != "good"
    with pytest.raises(InputError, match="scores of 'n298', not of 'v1'"):
        report(Embeddings.open(clubs / "store"), links=leaked)

    page = show(output.read_text("utf-8"))
    assert f"{recall['own']['value']:.3f} ± " in page.inner_text("#scores")
    assert page.locator("#loss polyline").count() == 3
    chart = page.locator("#trends > div", has_text="Held-out AUC")
    assert [chart.locator(kind).count() for kind in (".rejected", ".current", ".space")] == [
        2,
        1,
        1,
    ]
    assert page.locator("#versions tr").count() == 301
    assert page.inner_text("#versions .current").split()[:2] == ["n298", "published"]
    assert_tidy(page)


def test_only_earlier_accepted_versions_are_scored(clubs, nights):
    data = contents(report(Embeddings.open(nights), labels=clubs / "labels.parquet").html)
    (card,) = data["scores"]
    assert [each["other"]["name"] for each in card["contrasts"]] == ["n296", "n295"]
    assert card["notes"][0].startswith("'n294' could not be scored")
    trend = data["history"]["trends"][0]
    assert (trend["name"], trend["first"]) == ("Micro-F1", 295)
    assert [value is None for value in trend["values"]] == [False, False, True, False]


def test_a_rejected_version_says_why(nights):
    data = contents(report(Embeddings.open(nights, "n297")).html)
    assert [tile["value"] for tile in data["verdict"]["tiles"][:2]] == ["rejected", "failed"]
    assert "does not tell its edges" in data["verdict"]["findings"][0]["text"]
    shown = {
        name: [row[key] for key in ("value", "limit", "result")]
        for name, row in checks(data).items()
    }
    assert shown["order 1", "AUC of trained edges"] == ["0.500", "≥ 0.550", "fail"]
    assert shown["order 1", "median drift"] == ["0.100", "≤ 0.250", "pass"]


def test_limits_are_those_of_the_versions_own_run(copy):
    strict = copy.manifest.settings | {"min_spread": 1}
    data = contents(report(Embeddings(copy.amend(settings=strict | {"gate": "off"}))).html)
    assert tiles(data)["Quality gate"]["value"] == "off"
    assert checks(data)["order 2", "spread"]["result"] == "fail"
    data = contents(report(Embeddings(copy.amend(settings=strict))).html)  # as if judged again
    assert tiles(data)["Quality gate"]["value"] == "passed"
    assert "other limits" in data["gate"]["notes"][0]


def test_labels_that_the_vectors_cannot_predict(clubs):
    model = Embeddings.open(clubs / "store")
    is_fraud = np.random.default_rng(0).random(len(model.ids)) < 0.1
    labels = pd.DataFrame({"id": model.ids, "label": np.where(is_fraud, "fraud", "fine")})
    assert tiles(contents(report(model, labels=labels).html))["ROC-AUC"]["tone"] != "good"
    for unscored in ("same", model.ids):
        data = contents(report(model, labels=labels.assign(label=unscored)).html)
        assert (data["scores"], len(data["notes"]), len(data["map"]["points"])) == ([], 1, 480)


@pytest.mark.parametrize("inline", [False, True])
def test_users_text_stays_text(show, typed, tmp_path, inline):
    store = Store.at(shutil.copytree(typed[0], tmp_path / "store"))
    version = store.open()
    version.amend(parent=AWKWARD)
    store.version("other").write_manifest(replace(version.manifest, version=AWKWARD))
    found = report(Embeddings(store.open()), labels=typed[1], earlier=0)

    page = show(f"<meta charset=utf-8>{found._repr_html_()}" if inline else found.html)
    frame = page.frames[-1]
    assert len(page.frames) == 1 + inline
    for panel in ("#facts", "#legend", "#relations", "#versions"):
        assert AWKWARD in frame.inner_text(panel)
    frame.fill("#search", "ONERROR")
    frame.locator("circle.found").hover(force=True)
    assert frame.inner_text("#tip").startswith(f"{AWKWARD}\ntype {CATEGORY}")
    assert page.locator("img").count() == frame.locator("img").count() == 0
    if inline:
        assert page.evaluate("document.querySelector('iframe').contentDocument") is None
    else:
        assert_tidy(page)


def test_colours_by_label_or_by_type(show, typed):
    page = show(report(Embeddings.open(typed[0]), labels=typed[1]).html)
    assert page.locator("#legend button").count() == GROUPS + 1
    page.select_option("#colouring", "type")
    assert page.locator("#legend button").all_inner_texts() == ["user", "item", CATEGORY]
    page.click("#legend >> text=category")
    picked = page.locator("#map circle:not(.faded)")
    colours = picked.evaluate_all("dots => dots.map(dot => getComputedStyle(dot).fill)")
    key = page.locator("#legend i").last.evaluate("key => getComputedStyle(key).backgroundColor")
    assert colours == [key] * 7
    assert "user to item" in page.inner_text("#relations")


def test_small_groups_stay_in_the_sample(typed, monkeypatch):
    monkeypatch.setattr(vertex_map, "MOST_POINTS", 60)
    model = Embeddings.open(typed[0])
    points = pd.DataFrame(contents(report(model).html)["map"]["points"])
    assert (len(points), (points.type == CATEGORY).sum()) == (60, 5)
    points = pd.DataFrame(contents(report(model, side=CATEGORY).html)["map"]["points"])
    assert points.type.tolist() == [CATEGORY] * 7
    rare = pd.DataFrame({"id": range(200), "type": "user", "label": ["fine"] * 198 + ["fraud"] * 2})
    points = pd.DataFrame(contents(report(model, labels=rare).html)["map"]["points"])
    assert ((points.labels.str[0] == "fraud").sum(), points.type.nunique()) == (2, 3)


def test_the_map_of_a_plain_graph_finds_its_groups(clubs):
    points = pd.DataFrame(contents(report(Embeddings.open(clubs / "store")).html)["map"]["points"])
    club = points.id.str.split("-").str[0].to_numpy()
    nearest = NearestNeighbors(n_neighbors=10).fit(points["at"].tolist()).kneighbors()[1]
    assert (club[nearest] == club[:, None]).mean() > 0.95
    assert points.cluster.nunique() == 8
    assert pd.crosstab(club, points.cluster).max().sum() > 0.95 * len(points)


@pytest.mark.parametrize("shape", [(1, 4), (2, 1), (3, 4), (50, 4)])
def test_few_or_equal_vectors_have_places(shape):
    for vectors in (np.ones(shape), np.random.default_rng(0).normal(size=shape)):
        places = tsne(vectors.astype(np.float32))
        assert places.shape == (shape[0], 2)
        assert (np.abs(places - 0.5) < 0.5001).all()


@pytest.mark.parametrize("store", sorted((ROOT / "tests/stores").iterdir()), ids=lambda s: s.name)
def test_older_formats(show, store):
    model = Embeddings.open(store)
    page = show(report(model).html)
    assert page.locator("#map circle").count() == len(model.ids)
    assert ("no figures" in page.inner_text("#tiles")) == store.name.startswith("format-1")


def test_a_newer_neighbour_does_not_stop_the_report(copy):
    Store.holding(copy).version("v2").write_manifest(replace(copy.manifest, format_version=99))
    assert "newer line-spark" in contents(report(Embeddings(copy)).html)["notes"][0]


def test_saving_replaces_only_a_report(clubs, copy, tmp_path):
    labels = shutil.copy(clubs / "labels.parquet", tmp_path)
    found, file = report(Embeddings(copy), labels=labels), tmp_path / "notes.html"
    assert repr(found) == "<Report of the version 'v1': accepted>"
    file.write_text("mine")
    with pytest.raises(InputError, match="overwrite=True"):
        found.save(file)
    for kept, why in [(labels, "the input"), (tmp_path / "store/LATEST", "part of a store")]:
        with pytest.raises(InputError, match=why):
            found.save(kept, overwrite=True)
    found.save(file, overwrite=True)
    found.save(file)
    assert file.read_text("utf-8") == found.html


def test_bad_input(cli, clubs, tmp_path):
    store, test = clubs / "store", shutil.copy(clubs / "edges.parquet", tmp_path)
    assert "--leave-out has no effect" in cli("report", store, "--leave-out=true", expect=2)
    both = ["--test", test, "--output", test, "--overwrite"]
    assert "change the input" in cli("report", store, *both, expect=2)
    with pytest.raises(InputError, match="result of evaluate_links"):
        report(Embeddings.open(store), links=test)


def test_the_command_needs_no_spark_and_compiles_nothing(clubs, tmp_path):
    script = "import sys, line_spark.cli as c; assert not c.main(sys.argv[1:]); print(*sys.modules)"
    command = ["report", clubs / "store", "--labels", clubs / "labels.parquet"]
    modules = run(sys.executable, "-c", script, *command, cwd=tmp_path).split()
    assert not {"pyspark", "numba"} & set(modules)
    assert (tmp_path / "report.html").exists()
