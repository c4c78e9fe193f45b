"""An evaluation's figures, for a terminal. They are ASCII, as a cluster's logs may be."""

from collections.abc import Sequence

from line_spark.analysis.scores import Estimate, LabelEvaluation, LinkEvaluation
from line_spark.cli.printing import print_table


def print_links(result: LinkEvaluation) -> None:
    k, users = result.k, _some(result.users, result.test_users, "test users", "--max-users")
    print(f"Scored {users}, with {result.links:,} links to {result.items:,} items.")
    if result.repeated_links:
        print(
            f"{result.repeated_links:,} links repeat an earlier row. {result.left_out_links:,} of "
            "those are left out of the ranking, and count as misses."
        )
    for each in result.coverage:
        print(
            f"{each.version} knows {each.users:.1%} of the users and {each.items:.1%} of the "
            f"items, and can rank {each.links:.1%} of the links."
        )
    _print_estimates(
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
        ]
    )


def print_labels(result: LabelEvaluation) -> None:
    vertices = _some(result.vertices, result.known_vertices, "labelled vertices", "--max-labelled")
    print(f"Scored {vertices}, with {result.labels:,} labels. The figures are percentages.")
    if unknown := result.labelled_vertices - result.known_vertices:
        print(f"{unknown:,} more labelled ids have no vector.")
    if result.positive_label is not None:
        print(f"ROC-AUC and average precision are those of {result.positive_label!a}.")
    _print_estimates(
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
        ]
    )


def _some(scored: int, total: int, what: str, flag: str) -> str:
    if scored == total:
        return f"all {total:,} {what}"
    return f"a sample of {scored:,} of the {total:,} {what} (see {flag})"


def _text(estimate: Estimate | None, digits: int, scale: int = 1) -> str:
    if estimate is None:
        return "-"
    error = "-" if estimate.error is None else f"{scale * estimate.error:.{digits}f}"
    return f"{scale * estimate.value:.{digits}f} ({error})"


def _print_estimates(rows: Sequence[dict[str, str]]) -> None:
    print("Standard errors are in brackets.\n")
    print_table(rows, str.rjust)
