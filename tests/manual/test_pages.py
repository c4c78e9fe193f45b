"""The manual's examples as they are written: shell in bash, and Python in a Jupyter kernel."""

import itertools
import re
import sys

import nbformat
import pandas as pd
import pytest
from nbclient import NotebookClient

from line_spark.store.catalog import Store
from tests.helpers import ROOT, run

PROGRESS_BAR = r"\[\d\d:\d\d\] +\d+% \|"


@pytest.fixture
def folder(tmp_path):
    run(sys.executable, "-m", "line_spark.demo", tmp_path / "out/demo")
    return tmp_path


def follow(page, folder, start=""):
    """Run a page's blocks in order. Returns all that they print or show."""
    text = (ROOT / page).read_text()
    blocks = re.findall(
        r"^```(\w+)\n(.*?)^```", text[text.index(start) :], re.MULTILINE | re.DOTALL
    )
    shown = []
    for language, group in itertools.groupby(blocks, key=lambda block: block[0]):
        codes = [code for _, code in group]
        if language == "python":
            shown += in_a_kernel(codes, folder)
        elif language == "sh":
            shown += [run("bash", "-ec", code, cwd=folder) for code in codes]
        else:  # a file, which its first line names
            for code in codes:
                (folder / code.splitlines()[0].removeprefix("# ")).write_text(code)
    return "\n".join(shown)


def in_a_kernel(codes, folder):
    notebook = nbformat.v4.new_notebook(cells=[*map(nbformat.v4.new_code_cell, codes)])
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": folder}}).execute()
    outputs = [output for cell in notebook.cells for output in cell.outputs]
    return [each.get("text") or "\n".join(each.data.values()) for each in outputs]


def figures(shown, row):
    """The values in the first printed row of this name, without their errors."""
    line = re.search(rf"^.*\b{row} +\d.*$", shown, re.MULTILINE)[0]
    return [*map(float, re.findall(r"([\d.]+) \(", line))]


def test_the_shop_and_its_runbook(folder):
    shown = follow("docs/recipes/shop.md", folder)
    assert figures(shown, "2026-01-29")[2] > 3 * figures(shown, "most popular")[2]
    found = pd.read_parquet(folder / "out/tomorrow")
    assert len(found) == 10 * 1000
    assert found.recommended.isin(pd.read_parquet(folder / "out/demo/in_stock.parquet").id).all()
    assert (found.recommended % 10 == found.id % 10).mean() > 0.9, "of the user's own taste"
    assert "difference" in follow("docs/runbook.md", folder)
    published = Store.at(folder / "out/shop").open()
    assert (published.name, published.manifest.parent) == ("2026-01-30-mended", "2026-01-29")


def test_the_notebook(folder):
    shown = follow("docs/recipes/notebook.md", folder)
    assert re.search(PROGRESS_BAR, shown)
    assert figures(shown, r"\d{8}T[\d.]+Z")[0] > 95
    assert "<iframe" in shown


def test_fraud_features(folder):
    shown = follow("docs/recipes/fraud.md", folder)
    assert float(re.search(r"later payments: ([\d.]+)", shown)[1]) > 0.85  # by amount: 0.6
    assert not re.search(PROGRESS_BAR, shown), "in a job's log"


def test_the_readme(folder):
    assert "<iframe" in follow("README.md", folder, start="In a notebook")
    assert (folder / "out/report.html").exists()


def test_the_cross_validator(folder):
    assert "The best dim is 32" in follow("docs/python.md", folder)


def test_links_lead_to_pages_and_headings():
    for page in [*ROOT.glob("*.md"), *(ROOT / "docs").rglob("*.md")]:
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), (page, path)
            if anchor:
                headings = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
                slugs = [re.sub(r"[^\w -]", "", each).replace(" ", "-") for each in headings]
                assert anchor in slugs, (page, path, anchor)
