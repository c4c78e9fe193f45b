"""--output-table: a view, a Delta table or an Iceberg table that follows the published version.

LATEST moves first, so the table only ever shows a version that was published. Following it is
safe to repeat, and that is how a retry mends a crash between the two.
"""

import json
import os
import re
from abc import ABC, abstractmethod
from datetime import datetime, timezone

from pyspark.errors import AnalysisException
from pyspark.sql import DataFrame, DataFrameWriterV2, SparkSession
from pyspark.sql import functions as F

from line_spark.errors import InputError, LineError
from line_spark.fs import Location
from line_spark.inputs.columns import quoted, reading
from line_spark.inputs.lakes import DELTA, ICEBERG
from line_spark.inputs.snapshots import described, sql_name
from line_spark.log import log
from line_spark.store.catalog import Store
from line_spark.store.lease import Run
from line_spark.store.tables import EMBEDDINGS
from line_spark.store.version import Version

VIEW = "view"
_EMBEDDED_METASTORE = "metastore_db"
_STORE_PROPERTY, _COMMIT_KEY = "line_spark.store", "line_spark"
_DELTA_UPKEEP, _COMMITS_TO_SEARCH = ("SET TBLPROPERTIES", "OPTIMIZE", "VACUUM"), 100


def output_table(spark: SparkSession, name: str, wanted: str, store: Store) -> "OutputTable":
    """`wanted` is --output-format. With "auto", it is what the name is now, or else a view."""
    given = name
    if re.match(r"/|\w+://", name):
        if wanted not in ("auto", DELTA):
            raise InputError(
                f"--output-table {name} is a path, and only Delta can be written to one."
            )
        name, wanted = f"delta.{quoted(Location.of(name).spark_address)}", DELTA
    with reading(f"--output-table {name}"):
        facts = _facts(spark, name)
    found = facts and (VIEW if facts.get("Type") == "VIEW" else facts.get("Provider", "").lower())
    kinds: dict[str, type[OutputTable]] = {VIEW: _View, DELTA: _Delta, ICEBERG: _Iceberg}
    if facts is not None and (found not in kinds or wanted not in ("auto", found)):
        raise InputError(
            f"--output-table {name} is a {'view' if found == VIEW else f'table in the format {found}'}. "
            f"Name a new one, or one whose format is {'view, delta or iceberg' if wanted == 'auto' else wanted}."
        )
    return kinds[found or (VIEW if wanted == "auto" else wanted)](spark, given, name, store)


def _facts(spark: SparkSession, name: str) -> dict[str, str] | None:
    """None if there is no such table."""
    try:
        return described(spark, name)
    except AnalysisException as error:
        absent = (
            "TABLE_OR_VIEW_NOT_FOUND",
            "DELTA_PATH_DOES_NOT_EXIST",
            "DELTA_MISSING_DELTA_TABLE",
            "PATH_NOT_FOUND",
        )
        if any(sign in str(error) for sign in absent):
            return None
        raise


class OutputTable(ABC):
    format: str

    def __init__(self, spark: SparkSession, given: str, name: str, store: Store) -> None:
        self.spark, self.store = spark, store
        self.given, self.name, self.sql = given, name, sql_name(name)

    def require_possible(self, run: Run) -> None:
        """Try all that `follow` will need, before LATEST can move."""
        with reading(f"the store as {self.name}"):
            self.spark.read.load(run.file.parent.spark_path, "binaryFile").inputFiles()
            self._try(beside=f"{self.sql[:-1]}_{run.name.replace('-', '_')}`")
        if os.path.isdir(_EMBEDDED_METASTORE) and self._is_in_metastore:
            place = os.path.abspath(_EMBEDDED_METASTORE)
            if self.spark.conf.get("spark.submit.deployMode", None) == "cluster":
                raise InputError(
                    f"No metastore is configured, so {self.name} would be kept in {place} and "
                    "vanish with the driver. Set spark.hadoop.hive.metastore.uris."
                )
            log.info(f"{self.name} is kept in {place}, since no metastore is configured.")

    def follow(self) -> None:
        shown = None
        try:
            while (version := self.store.open()).name != shown:  # another run may publish meanwhile
                with reading(f"{version.folder} as {self.name}"):
                    self._show(version)
                shown = version.name
        except InputError as error:  # LATEST has moved, so this must be retried and not given up
            raise LineError(
                f"LATEST has moved, but {self.name} has not. Run this again.\n{error}"
            ) from None

    @property
    def how_to_erase_history(self) -> str | None:
        """The SQL that deletes the files of earlier commits, if there can be any."""
        return None

    @property
    def _is_in_metastore(self) -> bool:
        return self.sql.count("`.`") < 2 and not self.sql.startswith("`delta`.")

    @abstractmethod
    def _try(self, beside: str) -> None:
        """`beside` is a free name in the same place."""

    @abstractmethod
    def _show(self, version: Version) -> None: ...


class _View(OutputTable):
    format = VIEW

    def _try(self, beside: str) -> None:
        self.spark.sql(f"CREATE VIEW {beside} AS SELECT 1 AS one").collect()
        self.spark.sql(f"DROP VIEW {beside}").collect()

    def _show(self, version: Version) -> None:
        """CREATE OR REPLACE would drop the view for a moment."""
        verb = "CREATE" if _facts(self.spark, self.name) is None else "ALTER"
        files = quoted((version.folder / EMBEDDINGS).spark_path)
        self.spark.sql(f"{verb} VIEW {self.sql} AS SELECT * FROM parquet.{files}").collect()


class _LakeTable(OutputTable):
    """A copy of the published rows. Each commit of ours says which version they are."""

    commit_option: str  # the writer's option for that

    @abstractmethod
    def _last_note(self) -> str | None:
        """That of the newest commit that changed the rows."""

    @abstractmethod
    def _drop(self, table: str) -> None: ...

    def _try(self, beside: str) -> None:
        facts = _facts(self.spark, self.name)
        if facts is None:
            self._writer(self.spark.range(0), beside).create()
            self._drop(beside)
            return
        store = str(self.store.root)
        properties = self.spark.sql(f"SHOW TBLPROPERTIES {self.sql}").collect()
        owner = next((row.value for row in properties if row.key == _STORE_PROPERTY), None)
        if owner != self.store.root.canonical and not self.spark.table(self.sql).isEmpty():
            raise InputError(
                f"--output-table {self.name} has rows that did not come from {store}, and would "
                "lose them. Name another table, or empty this one."
            )
        # A commit that changes no row is the only sure test of the right to write.
        claim = f"'{_STORE_PROPERTY}' = {_sql_text(self.store.root.canonical)}"
        self.spark.sql(f"ALTER TABLE {self.sql} SET TBLPROPERTIES ({claim})").collect()

    def _show(self, version: Version) -> None:
        manifest = version.manifest
        named = {
            "version": version.name,
            "space_id": manifest.space_id,
            "forgotten": manifest.forgotten,
        }
        note, exists = json.dumps(named), _facts(self.spark, self.name) is not None
        if exists and self._last_note() == note:
            return
        rows = self.spark.read.parquet((version.folder / EMBEDDINGS).spark_path)
        writer = self._writer(rows, self.sql).option(self.commit_option, note)
        if exists and self.spark.table(self.sql).dtypes == rows.dtypes:
            writer.overwrite(F.lit(True))  # which keeps the table's own properties and layout
        else:
            writer.createOrReplace()
        log.info(f"{self.name} now holds the version '{version.name}'.")

    def _writer(self, rows: DataFrame, table: str) -> DataFrameWriterV2:
        writer = rows.writeTo(table).using(self.format)
        return writer.tableProperty(_STORE_PROPERTY, self.store.root.canonical)


class _Delta(_LakeTable):
    format, commit_option = DELTA, "userMetadata"

    def _last_note(self) -> str | None:
        history = self.spark.sql(
            f"DESCRIBE HISTORY {self.sql} LIMIT {_COMMITS_TO_SEARCH}"
        ).collect()
        changes = (row for row in history if not row.operation.startswith(_DELTA_UPKEEP))
        return next((row.userMetadata for row in changes), None)

    def _drop(self, table: str) -> None:
        if table.startswith("`delta`."):
            Location.of(table.removeprefix("`delta`.")[1:-1].replace("``", "`")).delete()
        else:
            self.spark.sql(f"DROP TABLE {table}").collect()

    @property
    def how_to_erase_history(self) -> str:
        return (
            "SET spark.databricks.delta.retentionDurationCheck.enabled = false; "
            f"VACUUM {self.sql} RETAIN 0 HOURS"
        )


class _Iceberg(_LakeTable):
    format, commit_option = ICEBERG, f"snapshot-property.{_COMMIT_KEY}"

    def _last_note(self) -> str | None:
        current = self.spark.table(f"{self.sql}.refs").where("name = 'main'").select("snapshot_id")
        found = self.spark.table(f"{self.sql}.snapshots").join(current, "snapshot_id").collect()
        return found[0].summary.get(_COMMIT_KEY) if found else None

    def _drop(self, table: str) -> None:
        self.spark.sql(f"DROP TABLE {table} PURGE").collect()

    @property
    def how_to_erase_history(self) -> str:
        is_whole = self.sql.count("`.`") >= 2
        catalog = self.sql.partition(".")[0] if is_whole else self.spark.catalog.currentCatalog()
        until = datetime.now(timezone.utc).isoformat(" ")
        return (
            f"CALL {catalog}.system.expire_snapshots(table => {_sql_text(self.sql)}, "
            f"older_than => TIMESTAMP '{until}')"
        )


def _sql_text(text: str) -> str:
    return "'" + re.sub(r"['\\]", r"\\\g<0>", text) + "'"
