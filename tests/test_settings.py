import pytest

from line_spark.cli import parser
from line_spark.cli.options import given_settings, reference
from line_spark.config import Settings
from line_spark.errors import InputError
from tests.helpers import ROOT


def test_units_and_times():
    settings = Settings.parse(
        {"samples": "2.5B", "task-memory": "2GiB", "as_of": "2027-01-02T03:00+01:00", "order": 1}
    )
    assert (settings.samples, settings.task_memory, settings.orders) == (2_500_000_000, 2**31, (1,))
    assert settings.as_of == "2027-01-02T02:00:00.000000+00:00"


@pytest.mark.parametrize(
    ("values", "message"),
    [
        ({"negativs": 3}, "Did you mean 'negatives'"),
        ({"dim": 1025}, "--dim must be a whole number from 1 to 1,024"),
        ({"dim": 1.5}, "whole number"),
        ({"learning_rate": "nan"}, "--learning-rate"),
        ({"directed": "false"}, "true or false"),
        ({"densify": "lots"}, "auto, off or a whole number"),
    ],
)
def test_bad_settings(values, message):
    with pytest.raises(InputError, match=message):
        Settings.parse(values)


def test_flags_override_the_file():
    arguments = parser().parse_args(
        ["train", "--config", str(ROOT / "conf/train.toml"), "--dim", "8"]
    )
    settings = Settings.parse(given_settings(arguments))
    assert (settings.dim, settings.min_degree) == (8, 2)


def test_a_mistyped_flag_names_the_nearest():
    with pytest.raises(InputError, match="Did you mean --shards"):
        parser().parse_args(["train", "--shard", "2"])


def test_the_options_page_is_current():
    assert (ROOT / "docs/options.md").read_text() == reference(), "run `make docs`"
