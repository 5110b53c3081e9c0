"""The study's statistics (Mastakouri 2020, 6.3.2 and 6.3.5). Arrays in, numbers out."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from labctl.causal import permutation

ALPHA = 0.05
OUTLIER_SD = 3.0


class Comparison(NamedTuple):
    """`effect_size` is the difference of the means over the standard deviation of the second sample."""

    difference: float
    effect_size: float
    p_value: float


def inliers(speeds: np.ndarray) -> np.ndarray:
    """Mark the values within three standard deviations of the mean, in one pass."""
    if len(speeds) < 2:
        return np.ones(len(speeds), bool)
    return np.abs(speeds - speeds.mean()) <= OUTLIER_SD * speeds.std(ddof=1)


def effect_size(first: np.ndarray, second: np.ndarray) -> float:
    """Return the difference of the means over the standard deviation of the second sample."""
    return _ratio(first.mean() - second.mean(), second)


def compare(first: np.ndarray, second: np.ndarray, *, one_sided: bool = False, seed: int = 0) -> Comparison:
    """Test the difference of two means by permutation. `one_sided` asks whether the first is larger."""
    difference = first.mean() - second.mean()
    p_value = permutation.shuffles(first, second, one_sided=one_sided, seed=seed)
    return Comparison(float(difference), _ratio(difference, second), float(p_value))


def is_responder(p_value: float, difference: float) -> bool:
    """Significantly faster under real stimulation. Those who are slower count as non-responders."""
    return p_value < ALPHA and difference > 0


def group_effect(effect_sizes: np.ndarray, *, seed: int = 0) -> dict[str, float]:
    """Return the mean effect size, the mean over the standard deviation, and a two-sided sign-flipping p-value."""
    mean = float(effect_sizes.mean())
    p_value = float(permutation.sign_flips(effect_sizes, seed=seed))
    return {"n": len(effect_sizes), "mean": mean, "standardised": _ratio(mean, effect_sizes), "p_value": p_value}


def interval_of_mean(values: np.ndarray) -> tuple[float, float]:
    """Return the 95 % interval by Student's t."""
    from scipy.special import stdtrit

    half = stdtrit(len(values) - 1, 1 - ALPHA / 2) * values.std(ddof=1) / np.sqrt(len(values))
    return float(values.mean() - half), float(values.mean() + half)


def holm(p_values: Sequence[float] | np.ndarray) -> np.ndarray:
    return _step_down(p_values, lambda p_value, tests: p_value * tests)


def holm_sidak(p_values: Sequence[float]) -> np.ndarray:
    return _step_down(p_values, lambda p_value, tests: 1 - (1 - p_value) ** tests)


def _step_down(
    p_values: Sequence[float] | np.ndarray, correct: Callable[[np.ndarray, np.ndarray], np.ndarray]
) -> np.ndarray:
    """Correct the smallest p-value for all the tests, the next for one fewer, and so on, keeping their order.

    Many studies can be corrected at once, each along the last axis.

    statsmodels does the same, but collects garbage in each call, which takes longer than the rest of the tests.
    """
    order = np.argsort(p_values, axis=-1)
    tests_left = np.arange(order.shape[-1], 0, -1)
    rising = np.maximum.accumulate(correct(np.sort(p_values, axis=-1), tests_left), axis=-1)
    return np.take_along_axis(np.minimum(rising, 1), np.argsort(order, axis=-1), axis=-1)


def bang_index(correct: int, wrong: int, total: int) -> dict[str, float]:
    """Return Bang's blinding index for one arm, with its 95 % interval. `total` includes 'don't know'."""
    right, mistaken = correct / total, wrong / total
    spread = 1.96 * float(np.sqrt((right * (1 - right) + mistaken * (1 - mistaken) + 2 * right * mistaken) / total))
    index = right - mistaken
    return {"n": total, "index": index, "low": max(index - spread, -1.0), "high": min(index + spread, 1.0)}


def _ratio(value: float, sample: np.ndarray) -> float:
    spread = sample.std(ddof=1) if len(sample) > 1 else 0.0
    return float(value / spread) if spread else float("nan")
