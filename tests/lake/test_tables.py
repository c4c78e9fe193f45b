import pytest


@pytest.mark.parametrize("kind", ["delta", "iceberg"])
def test_train_refresh_roll_back_and_forget(in_lake, kind):
    in_lake(kind, "tables_in_and_out")
