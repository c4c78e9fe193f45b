"""Deciding whether the ids of an edge table are integers or text, from how they are written."""

import enum
import shlex
from collections import Counter
from collections.abc import Sequence

from pyspark.sql import Column, DataFrame, Row
from pyspark.sql import functions as F
from pyspark.sql.types import DataType, DecimalType, DoubleType, IntegralType, StringType

from line_spark.config import Settings
from line_spark.errors import InputError
from line_spark.inputs.columns import column, quoted, require
from line_spark.inputs.ids import INTEGER, NULL_MARKERS, WHOLE_FLOAT
from line_spark.inputs.text import TextTable
from line_spark.inputs.times import selected


class _Spelling(enum.IntEnum):
    NULL = 0
    INTEGER = 1
    DIGITS = 2  # 007, or too large for 64 bits
    WHOLE_FLOAT = 3
    NULL_MARKER = 4
    TEXT = 5


def text_with_typed_ids(table: TextTable, settings: Settings) -> DataFrame:
    """The rows, with integer ids if all ids are written so."""
    rows = table.rows
    ends = _ends(rows, settings)
    chosen, groups = rows, table.survey(*_spellings(ends))
    if settings.time_col or settings.where:  # rows that are left out must not decide the ids' type
        chosen = selected(rows, settings)
        groups = chosen.groupBy(*_spellings(ends)).count().collect()
    counts = _by_column(groups, ends)
    if settings.id_type == "auto":
        for name in ends:
            _refuse_doubtful(chosen, name, counts[name], settings)
    return _cast(rows, chosen, counts, settings)


def with_typed_ids(rows: DataFrame, settings: Settings) -> DataFrame:
    """A typed table after --null-value and --id-type, with wide decimals as integers if they fit."""
    ends = _ends(rows, settings)
    if nulls := settings.null_values:
        for name in ends:
            is_null = column(name).cast("string").isin(nulls)
            rows = rows.withColumn(name, F.when(~is_null, column(name)))
    types = {name: rows.schema[name].dataType for name in ends}
    texts = {
        name: as_text(name, kind)
        for name, kind in types.items()
        if _needs_parsing(kind, settings.id_type)
    }
    if not texts:
        return rows
    if settings.id_type == "string":
        return rows.withColumns(texts)
    chosen = selected(rows, settings).withColumns(texts)
    counts = _by_column(chosen.groupBy(*_spellings([*texts])).count().collect(), [*texts])
    typed = _cast(rows.withColumns(texts), chosen, counts, settings)
    if "string" in (dict(typed.dtypes)[name] for name in texts) and not settings.bipartite:
        return typed.withColumns({name: column(name).cast("string") for name in ends})
    return typed


def _needs_parsing(kind: DataType, id_type: str) -> bool:
    if id_type == "integer":
        return isinstance(kind, StringType | DecimalType | DoubleType)
    if isinstance(kind, DecimalType):
        return kind.scale == 0 and (kind.precision > 18 or id_type == "string")
    return isinstance(kind, IntegralType) and id_type == "string"


def as_text(name: str, kind: DataType) -> Column:
    ids = column(name)
    if not isinstance(kind, DoubleType):
        return ids.cast("string")
    # Cast straight to text, a large whole number would have an exponent.
    is_whole = ids.between(-1e15, 1e15) & (ids % 1 == 0)
    return F.when(is_whole, ids.cast("long").cast("string")).when(~F.isnan(ids), ids.cast("string"))


def _ends(rows: DataFrame, settings: Settings) -> list[str]:
    return [
        require(rows, settings.src_col, "--src-col"),
        require(rows, settings.dst_col, "--dst-col"),
    ]


def _as_long(name: str) -> Column:
    return F.expr(f"try_cast({quoted(name)} as long)")


def _spelling(name: str) -> Column:
    cell = column(name)
    fits = _as_long(name).isNotNull()
    return (
        F.when(cell.isNull() | (cell == ""), _Spelling.NULL.value)
        .when(cell.rlike(INTEGER) & fits, _Spelling.INTEGER.value)
        .when(cell.rlike("^-?[0-9]+$"), _Spelling.DIGITS.value)
        .when(cell.rlike(r"^-?[0-9]+\.0+$"), _Spelling.WHOLE_FLOAT.value)
        .when(cell.isin(*NULL_MARKERS), _Spelling.NULL_MARKER.value)
        .otherwise(_Spelling.TEXT.value)
    )


def _spellings(names: Sequence[str]) -> list[Column]:
    return [_spelling(name).alias(f"spelling_{at}") for at, name in enumerate(names)]


def _by_column(groups: list[Row], names: Sequence[str]) -> dict[str, Counter[_Spelling]]:
    counts: dict[str, Counter[_Spelling]] = {name: Counter() for name in names}
    for group in groups:
        for at, name in enumerate(names):
            if group[f"spelling_{at}"] != _Spelling.NULL:
                counts[name][_Spelling(group[f"spelling_{at}"])] += group["count"]
    return counts


def _example(rows: DataFrame, name: str, condition: Column) -> str | None:
    found = rows.where(condition).select(column(name)).first()
    return found[0] if found else None


def _refuse_doubtful(
    rows: DataFrame, name: str, counts: Counter[_Spelling], settings: Settings
) -> None:
    """A null marker would become a hub, and one odd cell would turn every id to text."""
    numbers = counts[_Spelling.INTEGER] + counts[_Spelling.DIGITS] + counts[_Spelling.WHOLE_FLOAT]
    doubtful = [_Spelling.NULL_MARKER]
    if numbers > counts[_Spelling.TEXT]:
        doubtful += [_Spelling.TEXT, _Spelling.WHOLE_FLOAT]
    for spelling in filter(counts.get, doubtful):
        cell = str(_example(rows, name, _spelling(name) == spelling.value))
        is_marker = spelling == _Spelling.NULL_MARKER
        problem = "seem to hold nulls:" if is_marker else "are mostly integers, but"
        advice = ["--id-type string to keep each id as it is written"]
        if spelling == _Spelling.WHOLE_FLOAT:
            advice.insert(0, "--id-type integer to read them as whole numbers")
        elif "," not in cell:  # which would split the flag's value
            nulls = shlex.quote(",".join([*settings.null_values, cell]))
            joint = "=" if nulls.startswith("-") else " "
            advice.insert(0, f"--null-value{joint}{nulls} if it stands for no id")
        raise InputError(
            f"The ids in '{name}' {problem} {counts[spelling]:,} of {counts.total():,} "
            f"are like '{cell[:80]}'.\nMend them, or add {', or '.join(advice)}."
        )


def _cast(
    rows: DataFrame, surveyed: DataFrame, counts: dict[str, Counter[_Spelling]], settings: Settings
) -> DataFrame:
    """These columns of text as integers, where the settings or their spellings say so."""
    plain = [name for name, found in counts.items() if found.keys() <= {_Spelling.INTEGER}]
    if settings.id_type == "string":
        return rows
    if settings.id_type == "auto" and not settings.bipartite and len(plain) < len(counts):
        return rows
    digits = {name: column(name) for name in plain}
    for name in counts.keys() - plain if settings.id_type == "integer" else []:
        odd = (_spelling(name) > _Spelling.INTEGER.value) & ~column(name).rlike(WHOLE_FLOAT)
        if cell := _example(surveyed, name, odd):
            raise InputError(
                f"The id '{cell[:80]}' in '{name}' is not an exact 64-bit integer.\n"
                "Mend it, or add it to --null-value if it stands for no id."
            )
        digits[name] = F.substring_index(column(name), ".", 1)
    for name, cells in digits.items():
        rows = rows.withColumn(name, cells).withColumn(name, _as_long(name))
    return rows
