"""Run inside Airflow's environment: run_dag.py MODULE TIME. Prints what Airflow recorded."""

import contextlib
import importlib
import json
import sys
from datetime import datetime

from airflow.models import DagRun
from airflow.utils.session import create_session

try:
    from airflow.models.asset import AssetEvent
    from airflow.models.xcom import XComModel
    from airflow.sdk.exceptions import AirflowTaskTimeout

    TIME = "logical_date"
except ImportError:  # Airflow 2
    from airflow.exceptions import AirflowTaskTimeout
    from airflow.models.dataset import DatasetEvent as AssetEvent
    from airflow.models.xcom import XCom as XComModel

    TIME = "execution_date"

dag = importlib.import_module(sys.argv[1]).dag
when = {TIME: datetime.fromisoformat(sys.argv[2])}
with contextlib.suppress(AirflowTaskTimeout):  # Airflow 2 records it, and then stops the run
    dag.test(**when)

with create_session() as session:
    run = session.query(DagRun).filter_by(dag_id=dag.dag_id, **when).one()
    tasks = {
        task.task_id: {"state": task.state, "tries": task.try_number}
        for task in run.get_task_instances(session=session)
    }
    for xcom in session.query(XComModel).filter_by(dag_id=dag.dag_id, run_id=run.run_id):
        tasks[xcom.task_id][xcom.key] = xcom.value
    events = [each.extra for each in session.query(AssetEvent).filter_by(source_run_id=run.run_id)]
print("RECORDED", json.dumps({"state": run.state, "tasks": tasks, "events": events}))
