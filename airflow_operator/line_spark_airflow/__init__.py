"""line-spark for Airflow 2.11 and 3."""

from line_spark_airflow.operator import LineSparkOperator

__all__ = ["LineSparkOperator"]
