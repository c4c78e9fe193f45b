"""Counting the rows that are dropped, and refusing a relation if too many are bad."""

from collections import Counter
from dataclasses import dataclass

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from line_spark.errors import InputError
from line_spark.inputs.relations import Edges
from line_spark.inputs.weights import HEAVIEST
from line_spark.preprocess.validate import DropReason, bad_weight_example, weight_source
from line_spark.relation_options import naming


@dataclass(frozen=True)
class RowCounts:
    rows: Counter[DropReason]
    examples: dict[DropReason, str]

    @classmethod
    def of(cls, rows: pa.Table) -> "RowCounts":
        reasons = rows["reason"].to_numpy()
        counts = np.bincount(reasons, rows["rows"].to_numpy(), len(DropReason))
        return cls(
            Counter({why: int(counts[why]) for why in DropReason}),
            {why: _example(rows, reasons == why) for why in DropReason if why and counts[why]},
        )

    @classmethod
    def joined(cls, parts: list["RowCounts"]) -> "RowCounts":
        examples = {why: text for each in parts for why, text in each.examples.items()}
        return cls(sum((each.rows for each in parts), Counter()), examples)

    @property
    def dropped(self) -> dict[str, int]:
        not_dropped = DropReason.NONE, DropReason.BAD_WEIGHT
        return {why.name.lower(): self.rows[why] for why in DropReason if why not in not_dropped}

    @property
    def reasons(self) -> str:
        return ", ".join(f"{count:,} {why}" for why, count in self.dropped.items() if count)


def _example(rows: pa.Table, chosen: np.ndarray) -> str:
    row = rows.slice(int(chosen.argmax()), 1)
    weight = pc.divide(row["weight"], row["rows"])[0].as_py()
    ends = f"{row['src'][0].as_py()!r} -> {row['dst'][0].as_py()!r}"
    return ends if weight is None else f"{ends} with weight {weight:g}"


def refuse_bad_rows(
    edges: Edges, relation: int, counts: RowCounts, blocked: pa.Table | None
) -> None:
    with naming(edges.schema.names[relation]):
        _refuse(edges, relation, counts, blocked)


def _refuse(edges: Edges, relation: int, counts: RowCounts, blocked: pa.Table | None) -> None:
    table = edges.table_of(relation)
    settings, weight = table.settings, weight_source(table.rows, table.settings).strip("`")
    rows, total, examples = counts.rows, counts.rows.total(), counts.examples
    if bad := rows[DropReason.BAD_WEIGHT]:
        raise InputError(
            f"'{weight}' is negative, NaN, infinite, above {HEAVIEST:g} or not a number in {bad:,} "
            f"of {total:,} rows, such as {bad_weight_example(edges, relation, blocked)}.\n"
            "Mend the rows, leave them out with --where, or weigh them with --weight-expr."
        )
    names = {
        DropReason.NULL_SOURCE: settings.src_col,
        DropReason.NULL_TARGET: settings.dst_col,
        DropReason.NULL_WEIGHT: weight,
    }
    nulls = {why: rows[why] for why in names if rows[why]}
    if sum(nulls.values()) > settings.max_null_share * total:
        found = "; ".join(
            f"'{names[why]}' in {count:,}, such as {examples[why]}" for why, count in nulls.items()
        )
        raise InputError(
            f"{sum(nulls.values()) / total:.1%} of {total:,} rows have a null or empty value: {found}.\n"
            "That is often a broken join upstream. To drop such rows, raise --max-null-share."
        )
    if not total:
        cuts = ["after --where"] if settings.where else []
        if settings.time_col:
            cuts.append(f"{f'in the {settings.window} ' if settings.window else ''}before --as-of")
        raise InputError(f"The edge table is empty {', '.join(cuts)}".strip() + ".")
    if not rows[DropReason.NONE]:
        raise InputError(f"The edge table is empty once rows are dropped: {counts.reasons}.")
