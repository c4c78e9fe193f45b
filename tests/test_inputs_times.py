import pytest

from line_spark.errors import InputError
from line_spark.inputs.columns import reading
from line_spark.inputs.times import rows_before

AS_OF = "2020-01-02T01:00:00.000000+00:00"


@pytest.fixture
def abroad(spark):
    session = spark.newSession()
    session.conf.set("spark.sql.session.timeZone", "America/Los_Angeles")
    return session


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("timestamp'2020-01-02 00:59:59Z'", "timestamp'2020-01-02 01:00:00Z'"),
        ("timestamp_ntz'2020-01-02 00:59:59'", "timestamp_ntz'2020-01-02 01:00:00'"),
        ("date'2020-01-02'", "date'2020-01-03'"),
        ("'2020-01-02'", "'2020-01-02 01:00'"),
        ("'2020-01-02T09:59:00+09:00'", "'2020-01-01T23:00:00-02:00'"),
    ],
)
def test_the_cut_is_in_utc_whatever_the_sessions_zone(abroad, before, after):
    rows = abroad.sql(f"select * from values (1, {before}), (2, {after}) as t(n, ts)")
    assert [row.n for row in rows_before(rows, "TS", AS_OF).select("n").collect()] == [1]


@pytest.mark.parametrize(
    ("time", "message"),
    [
        ("'02/01/2020'", "not a time: 02/01/2020"),
        ("date(null)", "not a time: null"),
        ("7", "is int"),
    ],
)
def test_a_row_with_no_clear_time_is_refused(spark, time, message):
    with pytest.raises(InputError, match=message), reading("the rows"):
        rows_before(spark.sql(f"select {time} as ts"), "ts", AS_OF).collect()
