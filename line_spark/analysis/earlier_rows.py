"""The earlier rows between a question's two types, by relation, as Spark reads them."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import reduce

from pyspark.sql import Column, DataFrame, SparkSession
from pyspark.sql import functions as F

from line_spark.inputs.columns import column, find, resolved
from line_spark.inputs.like_version import LinkTable
from line_spark.inputs.sources import edge_table
from line_spark.preprocess.validate import clean_arcs
from line_spark.schema import Schema
from line_spark.search.questions import LinkQuestion
from line_spark.search.scan import LEFT_OUT


@dataclass(frozen=True)
class EarlierRows:
    """Its methods give arcs as `clean_arcs` does."""

    tables: list[tuple[LinkTable, DataFrame]]

    @classmethod
    def open(
        cls,
        spark: SparkSession,
        schema: Schema,
        tables: list[LinkTable],
        given: DataFrame | None = None,
    ) -> "EarlierRows":
        """`given` stands for each of the tables."""
        opened = []
        for table in tables:
            rows = edge_table(spark, table.settings, given, None).rows
            if others := [name for name in schema.names if name not in table.relations]:
                rows = rows.where(~_relation_of(rows, table).isin(others))
            opened.append((table, rows))
        return cls(opened)

    def arcs(self, condition: str | None = None) -> DataFrame:
        return _union(
            clean_arcs(rows.where(condition) if condition else rows, table.settings)
            for table, rows in self.tables
        )

    def of_relation(self, name: str) -> DataFrame:
        return _union(
            clean_arcs(rows.where(_relation_of(rows, table) == name), table.settings)
            for table, rows in self.tables
            if name in table.relations
        )

    def with_bonuses(self, question: LinkQuestion, leave_out: str | None = None) -> DataFrame:
        """Those that meet the condition are left out, or else those of the question's relation."""
        is_own = question.relation and not leave_out
        hidden = self.of_relation(str(question.relation)) if is_own else self.arcs(leave_out)
        raised = [(self.of_relation(name), bonus) for name, bonus in question.bonuses.items()]
        return resolved(
            _union(
                arcs.withColumn("bonus", F.lit(bonus).cast("float"))
                for arcs, bonus in [(hidden, LEFT_OUT), *raised]
            )
        )


def _relation_of(rows: DataFrame, table: LinkTable) -> Column:
    name = table.settings.relation_col and find(rows, table.settings.relation_col)
    return F.coalesce(column(name).cast("string"), F.lit("")) if name else F.lit(table.default)


def _union(frames: Iterable[DataFrame]) -> DataFrame:
    return reduce(lambda one, other: one.union(other), frames)
