"""The operator: submit a command, and turn its outcome into the task's."""

import contextlib
import os
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import psutil
from airflow.providers.apache.spark.hooks.spark_submit import SparkSubmitHook

from line_spark_airflow.command_line import command_line
from line_spark_airflow.compat import AirflowFailException, BaseOperator
from line_spark_airflow.status import StatusFile

_OUTCOMES = {0: "success", 2: "bad_input", 3: "gate_failed"}  # by exit code; all else is "error"
_CLUSTER_MODE = {
    "spark.yarn.maxAppAttempts": "1",  # YARN would repeat bad input and a failed gate too
    "spark.yarn.submit.waitAppCompletion": "true",
    "spark.kubernetes.submission.waitAppCompletion": "true",
}


class LineSparkOperator(BaseOperator):
    """Run `line-spark COMMAND ARGUMENTS OPTIONS` through spark-submit.

    Bad input and a failed gate are not retried. Each key of the job's status, such as `outcome` and
    `gate`, is pushed as an XCom even if the task fails, and the whole is returned.

    :param command: such as "train" or "prune"
    :param arguments: those that have no flag, such as the store
    :param options: by name. True gives a bare flag, and False or None gives none.
    :param environment: the Python environment that holds line-spark, on the driver and executors
    :param status_folder: one that the driver and this worker both see; cluster mode needs it
    :param conn_id: the Spark connection, which names the master and the deploy mode
    :param conf: Spark's settings
    :param env_vars: the driver's environment variables
    :param submit_options: other arguments of SparkSubmitHook, such as `properties_file` or `jars`
    """

    template_fields = (
        "arguments",
        "options",
        "environment",
        "status_folder",
        "conf",
        "env_vars",
        "submit_options",
    )

    def __init__(
        self,
        *,
        command: str,
        arguments: Sequence[Any] = (),
        options: Mapping[str, Any] | None = None,
        environment: str = "/opt/line-spark",
        status_folder: str | None = None,
        conn_id: str = "spark_default",
        conf: Mapping[str, Any] | None = None,
        env_vars: Mapping[str, str] | None = None,
        submit_options: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.command = command
        self.arguments = [arguments] if isinstance(arguments, str) else arguments
        self.options = options or {}
        self.environment = environment
        self.status_folder = status_folder
        self.conn_id = conn_id
        self.conf = conf or {}
        self.env_vars = env_vars or {}
        self.submit_options = submit_options or {}
        self._hook: Any = None

    def execute(self, context: Any) -> dict[str, Any]:
        with tempfile.TemporaryDirectory() as scratch:
            status = self._run(scratch)
        for key, value in status.items():
            context["ti"].xcom_push(key=key, value=value)
        if status["outcome"] in ("bad_input", "gate_failed"):
            raise AirflowFailException(status["message"])
        if status["outcome"] != "success":
            raise RuntimeError(status["message"])
        return status

    def _run(self, scratch: str) -> dict[str, Any]:
        # This raises if there is none, where the hook would submit to YARN.
        connection = SparkSubmitHook.get_connection(self.conn_id)
        mode = (
            self.submit_options.get("deploy_mode")
            or connection.extra_dejson.get("deploy-mode")
            or self.conf.get("spark.submit.deployMode")
        )
        in_cluster = mode == "cluster"
        if in_cluster and not self.status_folder:
            raise AirflowFailException(
                "Cluster mode loses the exit code, so set status_folder to a folder that the driver "
                "and Airflow's workers both see."
            )
        file = StatusFile(self.status_folder or scratch, {**os.environ, **self.env_vars})
        file.read()  # so that a missing right shows before the job, and not after it
        on_kubernetes = "k8s" in f"{connection.conn_type}://{connection.host}".rpartition("://")[0]
        code = self._submit(file, in_cluster, in_image=in_cluster and on_kubernetes)
        if status := file.read():
            file.delete()
            return status
        outcome = "error" if in_cluster else _OUTCOMES.get(code, "error")
        message = f"The job left no status, and spark-submit exited with {code}. Its log is above."
        self.log.warning(message)
        return {"exit_code": code, "outcome": outcome, "message": message}

    def _submit(self, status: StatusFile, in_cluster: bool, in_image: bool) -> int:
        """Returns the exit code of spark-submit."""
        variables = {**self.env_vars, "LINE_SPARK_STATUS_FILE": status.address}
        conf = {"spark.pyspark.python": f"{self.environment}/bin/python", "spark.log.level": "WARN"}
        defaults = {"name": f"line-spark {self.command}", "spark_binary": self._spark_submit()}
        self._hook = SparkSubmitHook(
            conn_id=self.conn_id,
            application_args=command_line(self.command, self.arguments, self.options),
            conf={**conf, **self.conf, **(_CLUSTER_MODE if in_cluster else {})},
            env_vars=variables if in_cluster else None,  # which the hook turns into settings
            **{
                **defaults,
                **self.submit_options,
                "deploy_mode": "cluster" if in_cluster else "client",
            },
        )
        job = (
            f"{'local://' if in_image else ''}{self.environment}/share/line-spark/jobs/run_line.py"
        )
        try:
            self._hook.submit(job, env={**os.environ, **variables})
        except Exception:
            if not self._process or self._process.poll() is None:
                self.on_kill()
                raise
        return self._process.returncode

    def _spark_submit(self) -> str | None:
        """That of the environment's pyspark, or else None for the connection's.

        The one in the environment's bin/ would ask the first Python on PATH, Airflow's, for Spark.
        """
        found = Path(self.environment).glob("lib/python*/site-packages/pyspark/bin/spark-submit")
        return next(map(str, found), None)

    @property
    def _process(self) -> Any:
        return self._hook and self._hook._submit_sp  # the hook has no public way to it

    def on_kill(self) -> None:
        """The hook kills only the JVM, whose Python driver would go on holding the store's lease."""
        children = []
        if self._process and self._process.poll() is None:
            with contextlib.suppress(psutil.NoSuchProcess):
                children = psutil.Process(self._process.pid).children(recursive=True)
        if self._hook:
            self._hook.on_kill()
        for child in children:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()
