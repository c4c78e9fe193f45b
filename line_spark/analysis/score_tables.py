"""An evaluation's figures as text. It is ASCII, as a cluster's logs may be."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from line_spark.printing import format_table

if TYPE_CHECKING:
    from line_spark.analysis.scores import (
        Estimate,
        HeldOutEvaluation,
        LabelEvaluation,
        LinkEvaluation,
    )


def link_table(result: "LinkEvaluation") -> str:
    k, users = result.k, _some(result.users, result.test_users, "test users", "--max-users")
    lines = [f"Scored {users}, with {result.links:,} links to {result.items:,} items."]
    if result.repeated_links:
        lines.append(
            f"{result.repeated_links:,} links repeat an earlier row. {result.left_out_links:,} of "
            "those are left out of the ranking, and count as misses."
        )
    for each in result.coverage:
        lines.append(
            f"{each.version} knows {each.users:.1%} of the users and {each.items:.1%} of the "
            f"items, and can rank {each.links:.1%} of the links."
        )
    return _with_estimates(
        lines,
        [
            {
                "score": each.name,
                "AUC": _text(each.auc, 4),
                f"hits@{k}": _text(each.hits, 4),
                f"recall@{k}": _text(each.recall, 4),
                "MRR": _text(each.mrr, 4),
                f"NDCG@{k}": _text(each.ndcg, 4),
                "catalogue": f"{each.catalogue:.1%}",
            }
            for each in filter(None, [*result.scores, result.difference, *result.baselines])
        ],
    )


def label_table(result: "LabelEvaluation") -> str:
    vertices = _some(result.vertices, result.known_vertices, "labelled vertices", "--max-labelled")
    lines = [f"Scored {vertices}, with {result.labels:,} labels. The figures are percentages."]
    if unknown := result.labelled_vertices - result.known_vertices:
        lines.append(f"{unknown:,} more labelled ids have no vector.")
    if result.positive_label is not None:
        lines.append(f"ROC-AUC and average precision are those of {result.positive_label!a}.")
    return _with_estimates(
        lines,
        [
            {
                "labelled": f"{share.labelled:g}",
                "score": each.name,
                "Micro-F1": _text(each.micro_f1, 2, 100),
                "Macro-F1": _text(each.macro_f1, 2, 100),
                "ROC-AUC": _text(each.roc_auc, 2, 100),
                "avg precision": _text(each.average_precision, 2, 100),
            }
            for share in result.shares
            for each in filter(None, [*share.scores, share.difference, *share.baselines])
        ],
    )


def held_out_table(result: "HeldOutEvaluation") -> str:
    lines = [
        f"How often one of {result.edges:,} edges held out of training scores above a non-edge.",
        "The non-edges are between vertices of like degree, so guessing gives 0.5.",
    ]
    rows = [{"score": name, "AUC": _text(auc, 4)} for name, auc in result.auc.items()]
    return _with_estimates(lines, rows)


def _some(scored: int, total: int, what: str, flag: str) -> str:
    if scored == total:
        return f"all {total:,} {what}"
    return f"a sample of {scored:,} of the {total:,} {what} (see {flag})"


def _text(estimate: "Estimate | None", digits: int, scale: int = 1) -> str:
    if estimate is None:
        return "-"
    error = "-" if estimate.error is None else f"{scale * estimate.error:.{digits}f}"
    return f"{scale * estimate.value:.{digits}f} ({error})"


def _with_estimates(lines: list[str], rows: Sequence[dict[str, str]]) -> str:
    return "\n".join(
        [*lines, "Standard errors are in brackets.", "", format_table(rows, str.rjust)]
    )
