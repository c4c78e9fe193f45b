"""The quality gate: checks of the graph before training, and of the vectors after."""

from line_spark.errors import GateError
from line_spark.settings import Settings
from line_spark.store.version import Version
from line_spark.vectors.survey import Survey


def check_graph(totals: dict[str, float], parent: Version, settings: Settings) -> None:
    """Catch a table that was half written, or written twice."""
    failures = [
        f"{name} went from {parent.manifest[name]:,.0f} to {now:,.0f}"
        for name, now in totals.items()
        if max(now / parent.manifest[name], parent.manifest[name] / now) > settings.max_change
    ]
    if failures and settings.gate == "on":
        raise GateError(
            f"The quality gate failed: since the version '{parent.name}', {'; '.join(failures)}, "
            f"beyond a factor of {settings.max_change:g}. Nothing was trained.\n"
            "If the table is right, run again with a larger --max-change, or with --gate off."
        )


def check_vectors(surveys: dict[int, Survey], settings: Settings) -> list[str]:
    """What is wrong with the vectors. Where nearly all pairs are edges, all may rightly be alike."""
    failures = []
    for order, survey in surveys.items():
        if survey.auc is None or settings.gate == "off":
            continue
        if survey.spread < settings.min_spread:
            failures.append(
                f"order {order} has collapsed (spread {survey.spread:.2g}, --min-spread {settings.min_spread:g})"
            )
        if survey.auc < settings.min_auc:
            failures.append(
                f"order {order} does not tell edges from non-edges "
                f"(AUC {survey.auc:.3f}, --min-auc {settings.min_auc:g})"
            )
    return failures


def rejection(version: Version) -> GateError:
    store = str(version.folder).rsplit("/", 1)[0]
    return GateError(
        f"The quality gate failed: {'; '.join(version.manifest['gate']['failures'])}.\n"
        f"LATEST is unchanged, and the version is kept. To overrule the gate, run\n"
        f"  line-spark publish {store} {version.name}"
    )
