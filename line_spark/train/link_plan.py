"""Choosing the link model's samples, rate and temperature. docs/method.md gives the reasons."""

import math
from dataclasses import dataclass

LINK_NEGATIVES = 128
COLD_RATE = 3.0  # over the root of a row's steps
SHARE_OF_SAMPLES = 0.25  # of an order's


@dataclass(frozen=True)
class LinkPlan:
    samples: int
    cold_samples: int  # what it would have with no parent
    rate: float
    temperature: float

    def rate_on(self, shards: int) -> float:
        """Where shards agree, a merge takes the mean of their steps, so each must go further."""
        return self.rate * min(2, shards**0.2)


def choose_temperature(vertices: int, arcs: int) -> float:
    """A sharp softmax learns few edges by heart, but a soft one cannot tell many vertices apart."""
    softest = min(0.3, 1.5 / math.log(vertices))
    return round(max(0.095, min(0.095 * (1.5e6 / arcs) ** 0.2, softest)), 3)
