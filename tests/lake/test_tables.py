import pytest


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_tables_are_read_at_a_snapshot_and_follow_the_store(in_lake, kind):
    in_lake(kind, "tables_in_and_out", "relations_and_features")
