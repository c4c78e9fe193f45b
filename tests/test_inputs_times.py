import pandas as pd
import pytest

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import reading
from line_spark.inputs.times import selected
from tests.helpers import pairs, write_files

DAY = {"time_col": "TS", "as_of": "2020-01-02T01:00Z", "window": "1d"}
END = 1_577_926_800  # that time, in seconds


@pytest.fixture
def abroad(spark):
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    return session


def kept(spark, times, **options):
    values = ", ".join(f"({n}, {time})" for n, time in enumerate(times))
    rows = spark.sql(f"select * from values {values} as t(n, ts)")
    with reading("the rows"):
        return [
            row.n for row in selected(rows, Settings.parse(DAY | options)).select("n").collect()
        ]


EDGES = ["2020-01-01 00:59:59", "2020-01-01 01:00:00", "2020-01-02 00:59:59", "2020-01-02 01:00:00"]
SECONDS = [END - 86_401, END - 86_400, END - 1, END]


@pytest.mark.parametrize(
    "times",
    [
        [f"timestamp'{each}Z'" for each in EDGES],
        [f"timestamp_ntz'{each}'" for each in EDGES],
        [f"date'2020-01-0{day}'" for day in (1, 2, 2, 3)],
        [
            "'2020-01-01'",
            "'2020-01-01 01:00'",
            "'2020-01-02T09:59+09:00'",
            "'2020-01-01T23:00-02:00'",
        ],
        *([each * 1000**power for each in SECONDS] for power in range(4)),
        [f"double({each}.5)" for each in SECONDS],
        [f"'{each}'" for each in SECONDS],
    ],
)
def test_the_window_is_in_utc_whatever_the_sessions_zone(abroad, times):
    assert kept(abroad, times) == [1, 2]


@pytest.mark.parametrize(
    ("times", "message"),
    [
        (["'02/01/2020'"], "not a time: 02/01/2020"),
        (["date(null)"], "not a time: null"),
        (["true"], "is boolean"),
        ([20200101], "What time is 20200101 .* --time-unit yyyymmdd"),
        ([END - 1, (END - 1) * 1000], f"not a time: {END - 1}000"),
    ],
)
def test_a_row_with_no_clear_time_is_refused(spark, times, message):
    with pytest.raises(InputError, match=message):
        kept(spark, times)


def test_a_given_unit_settles_the_question(spark):
    assert kept(spark, [20200101, 20200102, 20200103], time_unit="yyyymmdd") == [1]
    assert kept(spark, [5, 60], time_unit="s", as_of="1970-01-01T00:01") == [0]


@pytest.mark.parametrize(
    ("options", "message"),
    [({"window": "30d"}, "needs --time-col"), (DAY | {"window": "1m"}, "90min, 12h, 30d")],
)
def test_a_window_must_be_clear(options, message):
    with pytest.raises(InputError, match=message):
        Settings.parse(options)


def test_weights_halve_with_age(spark, tmp_path):
    write_files(tmp_path, {"a.csv": "src,dst,weight,ts\n1,2,8,2020-01-01\n1,3,8,2020-01-08\n"})
    found = pairs(spark, tmp_path, time_col="ts", as_of="2020-01-15", half_life="1w")
    assert found == {(1, 2): 2, (1, 3): 4}


@pytest.mark.parametrize("folder", ["2020-01-0{}", "2020010{}"])
def test_partitions_outside_the_window_are_never_opened(spark, tmp_path, folder):
    for day in range(1, 5):
        write_files(tmp_path, {f"day={folder.format(day)}/a.parquet": {"src": [0], "dst": [day]}})
    for day in (1, 4):  # their footers stay sound
        file = tmp_path / f"day={folder.format(day)}/a.parquet"
        file.write_bytes(b"PAR1" + bytes(40) + file.read_bytes()[44:])
    unit = "auto" if "-" in folder else "yyyymmdd"
    found = pairs(spark, tmp_path, time_col="day", time_unit=unit, as_of="2020-01-04", window="2d")
    assert set(found) == {(0, 2), (0, 3)}


def test_a_later_row_does_not_change_the_type_of_the_ids(spark, tmp_path):
    rows = pd.DataFrame({"src": [1, "bob"], "dst": [2, "carol"], "ts": [END - 1, END]})
    rows.to_csv(tmp_path / "a.csv", index=False)
    assert pairs(spark, tmp_path, **DAY) == {(1, 2): 1}
