"""One figure of the quality gate, beside its limit."""

from dataclasses import dataclass

FEWEST_EDGES_FOR_SHARES = 200  # below this, a few rows are a large share
LEAST_USEFUL_GAIN = 0.05  # in AUC over chance; below it, the graph's edges cannot be predicted


@dataclass(frozen=True)
class Check:
    name: str
    value: float
    form: str  # the format of the value and the limit
    message: str  # what is wrong, if it fails
    most: float | None = None
    least: float | None = None
    setting: str | None = None  # that sets the limit
    applies: bool = True  # if not, the figure is only shown
    breaks_space: bool = False  # if it fails

    @property
    def fails(self) -> bool:
        is_over = self.most is not None and self.value > self.most
        is_under = self.least is not None and self.value < self.least
        return self.applies and (is_over or is_under)
