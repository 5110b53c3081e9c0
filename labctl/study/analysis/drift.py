"""Whether two blocks of trials differ by more than blocks do anyway. Arrays in, numbers out.

People are faster in one block than in the next for no reason that an experiment controls. A test that shuffles
trials takes that for an effect, so here the yardstick is how much a cohort's unstimulated blocks differ.
"""

from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
from scipy import stats

MIN_PAIRS = 10
LONG_ENOUGH = 15
"""Trials in each block of a pair. Shorter blocks differ mostly by their trials' noise, which hides the drift."""
_MIN_PER_ORDER = 2


class Trials(NamedTuple):
    """The speed and target distance of each trial that counts."""

    speeds: np.ndarray
    distances: np.ndarray


class Change(NamedTuple):
    """The log ratio of two blocks' speeds, and the variance that it would have if their trials were independent."""

    size: float
    variance: float
    freedom: int


def change(first: Trials, second: Trials) -> Change:
    """Return how much faster the second is at the same distance. So a failed trial cannot tip the balance."""
    log_speed = np.log(np.concatenate([first.speeds, second.speeds]))
    log_distance = np.log(np.concatenate([first.distances, second.distances]))
    is_second = np.arange(len(log_speed)) >= len(first.speeds)
    columns = [is_second, np.ones(len(log_speed))]
    if np.ptp(log_distance) > 0.01:
        columns.append(log_distance)
    design = np.column_stack(columns)
    solver = np.linalg.pinv(design)
    weights = solver @ log_speed
    residuals = log_speed - design @ weights
    freedom = len(log_speed) - len(columns)
    variance = residuals @ residuals / freedom * (solver[0] @ solver[0])
    return Change(float(weights[0]), float(variance), freedom)


@dataclass(frozen=True)
class Drift:
    """The standard deviation of the log ratio between successive unstimulated blocks.

    `from_trials` is the part of its square that independent trials explain. `pairs` is 0 for the public figure.
    """

    spread: float
    from_trials: float
    freedom: int
    pairs: int = 0

    @classmethod
    def of_cohort(cls, changes: Sequence[Mapping[Hashable, Change]]) -> Drift:
        """Each participant's changes are keyed by which two blocks they are between.

        What all share between the same two blocks, such as learning, is no drift. With too few pairs to go by, the
        public figure stands in, unless the cohort's own is larger.
        """
        by_place: dict[Hashable, list[Change]] = {}
        for own in changes:
            for place, one in own.items():
                by_place.setdefault(place, []).append(one)
        shared = [place for place in by_place.values() if len(place) > 1]
        if not shared:
            return PUBLIC_DRIFT
        own_drift = cls._within(shared)
        return own_drift if own_drift.pairs >= MIN_PAIRS or own_drift.spread > PUBLIC_DRIFT.spread else PUBLIC_DRIFT

    @classmethod
    def _within(cls, places: list[list[Change]]) -> Self:
        pairs = sum(map(len, places))
        freedom = pairs - len(places)
        squares = sum(len(place) * np.var([one.size for one in place]) for place in places)
        from_trials = np.mean([one.variance for place in places for one in place])
        # A larger figure from a few pairs only widens the public one, and is as sure as that.
        freedom_of_test = freedom if pairs >= MIN_PAIRS else PUBLIC_DRIFT.freedom
        return cls(float(np.sqrt(squares / freedom)), float(from_trials), freedom_of_test, pairs)

    def p_value(self, found: Change, *, period: float = 0.0) -> float:
        """Test a change, two-sided. It must hold both as it is, and less the `period` effect, which is an estimate."""
        # Fewer or noisier trials than usual widen the yardstick. More do not narrow it, as longer blocks drift further.
        excess = max(found.variance - self.from_trials, 0.0)
        variance = self.spread**2 + excess
        freedom = variance**2 / (self.spread**4 / self.freedom + excess**2 / found.freedom)  # Satterthwaite
        low, high = sorted([found.size, found.size - period])
        nearest_zero = float(np.clip(0.0, low, high))
        return float(2 * stats.t.sf(abs(nearest_zero) / np.sqrt(variance), freedom))


PUBLIC_DRIFT = Drift(spread=0.04, from_trials=0.021**2, freedom=23)
"""Between blocks of 60 among 2,794 unstimulated reaches by 12 people (X. M. Wang's TAT-HUM data)."""


def period_effect(one_order: Sequence[float], other_order: Sequence[float]) -> float:
    """Return how much faster everyone is in their second block, from each order's changes from first to second.

    Stimulation cancels in the mean of two people with opposite orders. The median of all such means (Hodges and
    Lehmann) is hardly moved by a few strong responders.
    """
    if min(len(one_order), len(other_order)) < _MIN_PER_ORDER:
        return 0.0
    return float(np.median(np.add.outer(one_order, other_order)) / 2)
