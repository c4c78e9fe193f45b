"""Names that Airflow has moved. Its own compat provider lacks them in the versions pinned for 2.11."""

try:
    from airflow.sdk import BaseOperator
except ImportError:  # Airflow 2
    from airflow.models import BaseOperator
try:
    from airflow.sdk.exceptions import AirflowFailException
except ImportError:  # before Airflow 3.2
    from airflow.exceptions import AirflowFailException

__all__ = ["AirflowFailException", "BaseOperator"]
