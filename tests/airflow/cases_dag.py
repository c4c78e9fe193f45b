"""A DAG with a task for each case of test_operator.py, which writes cases.json beside it."""

import json
from datetime import datetime, timedelta
from pathlib import Path

from airflow import DAG
from line_spark_airflow import LineSparkOperator

COMMON = {"retry_delay": timedelta(0), "trigger_rule": "all_done"}

with DAG("cases", start_date=datetime(2025, 1, 1), schedule=None, default_args=COMMON) as dag:
    before = []
    for name, case in json.loads(Path(__file__).with_suffix(".json").read_text()).items():
        limit = timedelta(seconds=case.pop("seconds", 300))
        task = LineSparkOperator(task_id=name, execution_timeout=limit, **case)
        task.set_upstream(before)
        before = [task]
