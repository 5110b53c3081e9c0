"""SyPI: which time series cause a target series, with hidden series about (Mastakouri 2020, chapter 8)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np
from scipy.special import stdtr

from labctl.causal import kernels
from labctl.causal.checks import check_data
from labctl.errors import InputError

ASSUMPTIONS = (
    "The series are stationary, each candidate depends on its own last value, and the target causes none of them. "
    "Hidden series are allowed. A cause may be indirect, and one that acts at several lags may be missed."
)
LAG_ALPHA = 0.01
LASSO_PENALTY, LASSO_THRESHOLD = 0.001, 0.1


@dataclass(frozen=True)
class SeriesTests:
    """A series with no `lag` shows no link to the target, and is not tested."""

    name: str
    lag: int | None = None
    p_dependence: float | None = None
    p_conditional: float | None = None
    cause: bool = False


def sypi(
    segments: Sequence[np.ndarray],
    names: Sequence[str],
    *,
    max_lag: int = 5,
    test: Literal["linear", "kernel"] = "linear",
    lags: Literal["test", "lasso"] = "test",
    dependent_below: float = 0.01,
    independent_above: float = 0.2,
) -> list[SeriesTests]:
    """Test each column of ``(n_times, n_series)`` against the last, the target. No lag spans two `segments`.

    With X at its least lag w, and given the target's last value and each other series one step before its own
    lag, X is a cause if X(t-w) depends on Y(t), and X(t-w-1) does not once X(t-w) is given too.
    """
    depth, count = max_lag + 2, len(names)
    least = depth * len(segments) + max(30, 2 * (count + depth))
    check_data(np.concatenate(segments), names, least_rows=least, method="SyPI")
    windows = [np.lib.stride_tricks.sliding_window_view(part, depth, axis=0) for part in segments if len(part) >= depth]
    lagged = np.concatenate(windows)[:, :, ::-1].reshape(-1, count * depth)  # column: series × depth + lag
    lagged = lagged - lagged.mean(axis=0)
    moments, target = _Moments(lagged), (count - 1) * depth
    if lags == "test":
        found = [moments.least_lag(range(k * depth, k * depth + max_lag + 1), target) for k in range(count - 1)]
    else:
        found = [
            _lasso_lag(lagged[:, k * depth : k * depth + max_lag + 1], lagged[:, target]) for k in range(count - 1)
        ]

    def p_value(column: int, given: list[int]) -> float:
        if test == "linear":
            return float(moments.p_values([column, *given], target)[0])
        return float(kernels.conditional_independence(lagged[:, [column]], lagged[:, [target]], lagged[:, given]))

    entering = {series: series * depth + lag + 1 for series, lag in enumerate(found) if lag is not None}
    results = [SeriesTests(name) for name in names[:-1]]
    for series, earlier in entering.items():
        given = [target + 1, *(column for other, column in entering.items() if other != series)]
        try:
            dependence, conditional = p_value(earlier - 1, given), p_value(earlier, [earlier - 1, *given])
        except np.linalg.LinAlgError:
            raise InputError(f"'{names[series]}' is a copy or a sum of other series. Leave one out.") from None
        cause = dependence < dependent_below and conditional > independent_above
        results[series] = SeriesTests(names[series], found[series], dependence, conditional, cause)
    return results


class _Moments:
    """Every linear test comes from one correlation matrix, so the rows are read once, and units cannot matter."""

    def __init__(self, centred: np.ndarray) -> None:
        products = centred.T @ centred
        scales = np.sqrt(np.maximum(np.diag(products), np.finfo(float).tiny))
        self._correlations, self._rows = products / np.outer(scales, scales), len(centred)

    def p_values(self, columns: list[int], target: int) -> np.ndarray:
        """Test each column's partial correlation with the target, given the other columns."""
        picks = np.array([*columns, target])
        precision = np.linalg.inv(self._correlations[picks[:, None], picks] + 1e-12 * np.eye(len(picks)))
        share = precision[-1, :-1] ** 2 / (precision[-1, -1] * np.diag(precision)[:-1])
        freedom = self._rows - len(picks)
        return 2 * stdtr(freedom, -np.sqrt(freedom * share / np.maximum(1 - share, 1e-15)))

    def least_lag(self, columns: range, target: int) -> int | None:
        """Return the least lag that matters in a regression on one series' lags and the target's last value."""
        p_values = self.p_values([*columns, target + 1], target)[:-1]
        return _first(p_values < LAG_ALPHA / len(columns))


def _lasso_lag(lags: np.ndarray, target: np.ndarray) -> int | None:
    """The thesis's rule. Its threshold is in the data's units."""
    from sklearn.linear_model import LassoLars

    return _first(np.abs(LassoLars(LASSO_PENALTY).fit(lags, target).coef_) > LASSO_THRESHOLD)


def _first(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None
