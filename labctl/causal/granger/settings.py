"""Which model forecasts the targets, and how it is trained."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

from labctl.errors import InputError

Method = Literal["cmlp", "gcmlp", "gclstm", "var"]


def default_method(thesis: bool) -> Method:
    return "gcmlp" if thesis else "cmlp"


@dataclass(frozen=True)
class Settings:
    """Zero leaves a size to the method. With no `penalty`, the one that forecasts held-out data best is chosen.

    `hidden` units are in each series' own layers, and `joint` in the layer that joins them. `linear` takes the
    activation out of a network.
    """

    method: Method = "cmlp"
    lags: int = 5
    penalty: float | None = None
    hidden: int = 0
    joint: int = 0
    batch: int = 0
    epochs: float = 0
    class_weights: tuple[tuple[str, float], ...] = ()
    linear: bool = False

    def __post_init__(self) -> None:
        numbers = (self.penalty or 0, self.hidden, self.joint, self.batch, self.epochs, self.lags - 1)
        if not all(0 <= number < math.inf for number in numbers):
            raise InputError("Lags must be 1 or more, and the penalty and the network's sizes 0 or more.")
        if stray := [name for name, weight in self.class_weights if not 0 < weight < math.inf]:
            raise InputError(f"The weight of class '{stray[0]}' must be a number above zero.")

    def sized(self, rows: int) -> Self:
        """Fill in what was left to the method. The thesis's networks take one pass, in at most 5,000 steps."""
        if self.method == "cmlp":
            hidden = 0
            joint = 16
            batch = 128
            epochs = max(300 * 128 / rows, 4)
        else:
            hidden = 30
            joint = 50
            batch = math.ceil(rows / 5000)
            epochs = 1
        return replace(
            self,
            hidden=self.hidden or hidden,
            joint=self.joint or joint,
            batch=self.batch or batch,
            epochs=self.epochs or epochs,
        )

    def penalties(self, rows: int) -> list[float]:
        """Return those to choose from, the lightest first."""
        if self.method == "cmlp":
            return [factor / math.sqrt(rows) for factor in (1, 2, 4, 8)]
        return [0.001, 0.01, 0.1]
