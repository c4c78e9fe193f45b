"""The gate's checks of a trained model. `name` is the model's, and begins each message."""

from collections.abc import Iterator

from line_spark.config import Settings
from line_spark.store.check import LEAST_USEFUL_GAIN, Check
from line_spark.store.figures import CHANCE, OrderFigures

_LEAST_MOVED = 0.5


def model_checks(
    name: str, model: OrderFigures, settings: Settings, has_space: bool
) -> Iterator[Check]:
    for check in (_undertrained, _collapsed, _held_out):
        yield from check(name, model, settings)
    # Where all vectors may rightly be alike, what tells them apart is noise, and may drift.
    yield from drift_check(name, model.drift, settings, has_space and bool(model.trained_auc))


def drift_check(
    name: str, drift: float | None, settings: Settings, applies: bool
) -> Iterator[Check]:
    if drift is not None:
        yield Check(
            "median drift",
            drift,
            "{:.3f}",
            f"{name} has left the parent's space (median drift {drift:.2f}, "
            f"--max-drift {settings.max_drift:g})",
            most=settings.max_drift,
            setting="max_drift",
            applies=applies,
            breaks_space=True,
        )


def _undertrained(name: str, model: OrderFigures, settings: Settings) -> Iterator[Check]:
    message = f"{name} left {1 - model.moved:.0%} of the vertices untrained (raise --samples)"
    yield Check("vertices trained", model.moved, "{:.1%}", message, least=_LEAST_MOVED)
    if auc := model.trained_auc:
        yield Check(
            "AUC of trained edges",
            auc.value,
            "{:.3f}",
            f"{name} does not tell its edges from non-edges "
            f"(AUC {auc.value:.3f}, --min-auc {settings.min_auc:g})",
            least=settings.min_auc,
            setting="min_auc",
        )


def _collapsed(name: str, model: OrderFigures, settings: Settings) -> Iterator[Check]:
    """Where nearly all pairs are edges, all vectors may rightly be alike."""
    yield Check(
        "spread",
        model.spread,
        "{:.4f}",
        f"{name} has collapsed (spread {model.spread:.2g}, --min-spread {settings.min_spread:g})",
        least=settings.min_spread,
        setting="min_spread",
        applies=bool(model.trained_auc),
    )


def _held_out(name: str, model: OrderFigures, settings: Settings) -> Iterator[Check]:
    """No floor suits every graph, since a tree's edges cannot be predicted. The parent sets one."""
    now, before = model.held_out_auc, model.parent_held_out_auc
    if not now:
        return
    message = f"{name} ranks held-out edges with an AUC of {now.value:.3f}"
    by_parent = before if before and before.least_gain > LEAST_USEFUL_GAIN else None
    if settings.min_held_out_auc or not by_parent:
        yield Check(
            "held-out AUC",
            now.value,
            "{:.3f}",
            f"{message} (--min-held-out-auc {settings.min_held_out_auc:g})",
            least=settings.min_held_out_auc,
            setting="min_held_out_auc",
            applies=settings.min_held_out_auc > 0,
        )
    if by_parent:
        # Half of the parent's gain, with the doubt in both figures in this version's favour.
        yield Check(
            f"held-out AUC (parent {by_parent.value:.3f})",
            now.value,
            "{:.3f}",
            f"{message}, where the parent had {by_parent.value:.3f}",
            least=CHANCE + by_parent.least_gain / 2 - 2 * now.error,
        )
