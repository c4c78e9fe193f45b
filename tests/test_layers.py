import re

from tests.helpers import ROOT

# As in docs/architecture.md, from the bottom up.
LAYERS = [
    "errors log printing thresholds records models",
    "schema parsers",
    "relation_options",
    "model_traits",
    "config fs",
    "array_files kernels python_calls",
    "spark store",
    "inputs",
    "preprocess",
    "train",
    "postprocess",
    "features",
    "stages",
    "pipeline infer search",
    "analysis",
    "tuning",
    "ml cli demo",
    "__init__",
]


def test_layers_import_downwards_only():
    height = {name: number for number, layer in enumerate(LAYERS) for name in layer.split()}
    for file in (ROOT / "line_spark").rglob("*.py"):
        own = file.relative_to(ROOT / "line_spark").parts[0].removesuffix(".py")
        for imported in re.findall(r"from line_spark(?:\.| import )(\w+)", file.read_text()):
            assert imported == own or height[imported] < height[own], f"{file} imports {imported}"


def test_the_architecture_page_names_files_that_exist():
    named = re.findall(r"`([a-z_/]+\.py)`", (ROOT / "docs/architecture.md").read_text())
    assert len(named) > 20
    assert [name for name in named if not (ROOT / "line_spark" / name).exists()] == []
