"""The quality gate: the verdict on a run's figures. docs/refreshing.md explains each check.

To add a check, put its figure in figures.py, and yield it in input_checks.py or model_checks.py.
"""

from dataclasses import asdict, replace

from line_spark.config import Settings
from line_spark.errors import GateError
from line_spark.log import log
from line_spark.store.check import FEWEST_EDGES_FOR_SHARES, Check
from line_spark.store.figures import GateReport
from line_spark.store.input_checks import edge_checks, feature_checks
from line_spark.store.model_checks import drift_check, model_checks


def checks(report: GateReport, settings: Settings) -> dict[str, list[Check]]:
    """All that the figures allow, passed or failed, by what they are about."""
    # A tiny parent has no space worth keeping.
    has_space = not report.graph or report.graph.before.edges >= FEWEST_EDGES_FOR_SHARES
    found = {"the edges": [*edge_checks(report, settings)]}
    for name, figures in report.models.items():
        found[name] = [*model_checks(name, figures, settings, has_space)]
    if features := report.features:
        found["the features"] = [
            *feature_checks(features, settings),
            *drift_check("the features' part", features.drift, settings, has_space),
        ]
    return {subject: its for subject, its in found.items() if its}


def judge(report: GateReport, settings: Settings) -> GateReport:
    """The report, with the failures that its figures give under these settings."""
    if settings.gate == "off":
        return replace(report, failures=[], breaks_space=False)
    failed = [each for its in checks(report, settings).values() for each in its if each.fails]
    failed.sort(key=lambda each: each.breaks_space)
    return replace(
        report,
        failures=[each.message for each in failed],
        breaks_space=any(each.breaks_space for each in failed),
    )


def require_sound_table(figures: GateReport, parent: str | None, settings: Settings) -> None:
    """The part of the gate that comes before training."""
    report = judge(figures, settings)
    if report.failures:
        log_figures(report)
        since = f"since the version '{parent}', " if parent else ""
        raise GateError(
            f"The quality gate failed: {since}{'; '.join(report.failures)}. Nothing was trained.\n"
            "If the table is right, raise that limit for one run, or add --from-scratch.",
            {"published": False, "gate": asdict(report)},
        )


def log_figures(report: GateReport) -> None:
    figures = [f"{name} {value}" for name, value in report.summary().items() if value != "-"]
    log.info("The gate's figures: %s.", ", ".join(figures) or "none")
