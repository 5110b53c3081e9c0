"""SyPI: which time series cause a target series, with hidden series about (Mastakouri 2020, chapter 8)."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from labctl.causal import trends
from labctl.causal.checks import check_data
from labctl.causal.lagged import Lagged, Term

ASSUMPTIONS = (
    "Each candidate depends on its own last value, and the target causes none of them. Slow trends are taken out "
    "(not with --thesis), and a cause as slow as they are goes with them. Hidden series are allowed, but a hidden "
    "common cause with a memory of its own can make a false cause. A cause may be indirect. One that is added to "
    "noise with the same memory as its own looks like a hidden common cause, and is missed. Neighbouring electrodes "
    "share their sources, so a cause in scalp EEG is a region, not one electrode."
)
FALSE_ALARMS = 0.05
"""The most that any lag of any series is picked, where none is linked to the target."""
LASSO_PENALTY, LASSO_THRESHOLD = 0.001, 0.1
_COARSER = 6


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
    thesis: bool = False,
    dependent_below: float = 0.01,
    independent_above: float = 0.2,
) -> list[SeriesTests]:
    """Test each column of ``(n_times, n_series)`` against the last, the target. No lag spans two `segments`.

    Given the target's last value and the other series at their own lags, X is a cause if at one of its lags w,
    X(t-w) depends on Y(t), and X(t-w-1) does not once X(t-w) is given too.

    With `thesis`, no trend is removed, a series has only the lasso's least lag, and the others are given one step
    before theirs.
    """
    depth = max_lag + 2
    least = depth * len(segments) + max(30, 2 * (len(names) + depth))
    check_data(np.concatenate(segments), names, least_rows=least, method="SyPI")
    windows, lengths = _windows(segments, depth)
    if thesis:
        lagged = Lagged(windows, [trends.Piece(np.arange(len(windows)), terms=1)], robust=False)
        linked = _by_lasso(lagged, max_lag)
        entering = [term.earlier for term in linked]
    else:
        lagged, closely_detrended = _detrended(windows, lengths)
        search = _LagSearch(lagged, closely_detrended, max_lag)
        linked = search.linked(_by_lasso(lagged, max_lag) if lags == "lasso" else search.terms)
        # A series at lag 0 may be the effect of two others, and giving it would link them.
        entering = [term for term in linked if term.lag]

    p_value = lagged.kernel_p_value if test == "kernel" else lagged.linear_p_value

    def tested(term: Term) -> SeriesTests:
        given = [lagged.target.earlier, *(other for other in entering if other.series != term.series)]
        dependence, conditional = p_value(term, given), p_value(term.earlier, [term, *given])
        cause = dependence < dependent_below and conditional > independent_above
        return SeriesTests(names[term.series], term.lag, dependence, conditional, cause)

    results = []
    for series, name in enumerate(names[:-1]):
        # A cause with several lags passes only at the longest, and a hidden common cause may add a shorter one.
        tried = [tested(term) for term in sorted(linked) if term.series == series]
        passed = [one for one in tried if one.cause]
        results.append((passed or tried or [SeriesTests(name)])[0])
    return results


def _windows(segments: Sequence[np.ndarray], depth: int) -> tuple[np.ndarray, list[int]]:
    """Return ``(n_rows, n_series, depth)``, the latest first, and how many rows came from each segment that had any."""
    parts = [np.lib.stride_tricks.sliding_window_view(part, depth, axis=0) for part in segments if len(part) >= depth]
    return np.concatenate([part[:, :, ::-1] for part in parts], dtype=float), [len(part) for part in parts]


def _detrended(windows: np.ndarray, lengths: list[int]) -> tuple[Lagged, Lagged]:
    """Return the series less a coarse trend in each segment, and less a close one.

    The close one leaves next to nothing of a shared drift. But it also takes part of each series' own memory, on
    which SyPI's second condition rests, so the conditions are tested with the coarse one.
    """
    stretches = np.split(np.arange(len(windows)), np.cumsum(lengths)[:-1])
    spacing = trends.term_spacing(lengths)
    coarse = Lagged(windows, trends.in_pieces(stretches, _COARSER * spacing), robust=True)
    return coarse, Lagged(windows, trends.in_pieces(stretches, spacing), robust=True)


class _LagSearch:
    """Finds the lags in one regression on all the series, since another cause, left out, would show at lag 0.

    A term must be significant with either trend: a coarse one leaves some drift, and a close one biases the regression.
    """

    def __init__(self, coarse: Lagged, close: Lagged, max_lag: int) -> None:
        target = coarse.target.series
        self.terms = [Term(series, lag) for series in range(target) for lag in range(max_lag + 1)]
        self._own_past = [Term(target, lag) for lag in range(1, max_lag + 2)]
        self._versions = coarse, close

    def linked(self, candidates: list[Term]) -> list[Term]:
        """Pick terms from the past, and then those at lag 0 that add to them."""
        past = self._picked([term for term in candidates if term.lag], given=[])
        # Each must add to the past alone: given another at lag 0, which it may cause, it could only seem to.
        present = self._significant([term for term in candidates if not term.lag], past)
        return past + self._picked(present, given=past)

    def _picked(self, terms: list[Term], given: list[Term]) -> list[Term]:
        """Pick terms, the strongest first, for as long as one adds to the rest."""
        picked: list[Term] = []
        while strongest := self._significant(terms, given + picked)[:1]:
            picked += strongest  # given itself, a term is not significant again
        for term in picked.copy():  # an early pick may only have stood in for later ones
            others = [other for other in picked if other != term]
            if not self._significant([term], given + others):
                picked.remove(term)
        return picked

    def _significant(self, terms: list[Term], given: list[Term]) -> list[Term]:
        """Return those that pass Bonferroni's correction for every lag of every series, the strongest first."""
        tests = [version.partial_correlations(terms, self._own_past + given) for version in self._versions]
        sizes, p_values = zip(*tests, strict=True)
        passed = np.max(p_values, axis=0) < FALSE_ALARMS / len(self.terms)
        strongest_first = np.argsort(-np.array(sizes, float).min(axis=0), kind="stable").tolist()
        return [terms[index] for index in strongest_first if passed[index]]


def _by_lasso(lagged: Lagged, max_lag: int) -> list[Term]:
    """Return each series at its least lag by the thesis's rule: Lasso-Granger on that series and the target.

    Its threshold is in the data's units.
    """
    from sklearn.linear_model import LassoLars

    target = lagged.columns([lagged.target])[:, 0]
    own_past = [Term(lagged.target.series, lag) for lag in range(1, max_lag + 1)]
    found = []
    for series in range(lagged.target.series):
        terms = [Term(series, lag) for lag in range(max_lag + 1)]
        weights = LassoLars(LASSO_PENALTY).fit(lagged.columns(terms + own_past), target).coef_
        large = np.flatnonzero(np.abs(weights[: len(terms)]) > LASSO_THRESHOLD)
        found += [terms[index] for index in large[:1]]
    return found
