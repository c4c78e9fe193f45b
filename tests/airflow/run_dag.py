"""Run inside Airflow's environment: one run of the DAG, with its outcome on the last line."""

import json

from airflow.models.asset import AssetEvent
from airflow.utils.session import create_session
from line_refresh import dag

run = dag.test()
with create_session() as session:
    events = [event.extra for event in session.query(AssetEvent).order_by(AssetEvent.id)]
tries = {task.task_id: task.try_number for task in run.get_task_instances()}
print("OUTCOME", json.dumps({"state": run.state, "tries": tries["train"], "events": events}))
