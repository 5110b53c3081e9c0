"""Strengths, their intervals, and which links count as discoveries (the thesis's sections 4.3, 4.4 and 6.4)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import ndtr

from labctl.causal.granger.evidence import held_out_scores
from labctl.causal.granger.series import Series, Target
from labctl.causal.granger.settings import Settings
from labctl.causal.granger.var import detrended_p_values, f_tests
from labctl.errors import InputError

if TYPE_CHECKING:
    from labctl.causal.granger.training import Fitted

ASSUMPTIONS = (
    "A cause is a series whose past helps to forecast the target, given the past of all the others. The links are the "
    "same in every replicate. Discoveries allow for slow trends (not with --keep-trends, --threshold or --thesis), so "
    "a cause as slow as they are is missed; strengths do not allow for them. A faster hidden common cause, noise in "
    "measuring, or two-sided smoothing can make a false link, or turn one round. Scalp EEG always has the first two, "
    "since volume conduction brings each source to many electrodes: a link between channels is not one between "
    "regions. The command to move is a hidden common cause too: EEG that only changes with movement forecasts the "
    "hand's speed."
)
RESAMPLES = 30
FALSE_DISCOVERIES = 0.05
MIN_ROWS = 50
_MOST_TESTED = 256

Mapper = Callable[[str, Callable[[Any], Any], Sequence[Any]], list[Any]]
"""Takes a title, some work and its items, and returns the results in order."""


def one_by_one(title: str, work: Callable[[Any], Any], items: Sequence[Any]) -> list[Any]:
    return [work(item) for item in items]


@dataclass(frozen=True)
class Links:
    """Arrays are ``(n_targets, n_series)``. Those that need resamples are NaN without them."""

    targets: list[Target]
    settings: Settings
    strength: np.ndarray
    low: np.ndarray
    high: np.ndarray
    q_value: np.ndarray
    discovered: np.ndarray


@dataclass(frozen=True)
class Problem:
    """The targets to forecast, and how. With `keep_trends`, a drift that two series share counts as evidence."""

    series: Series
    targets: list[Target]
    settings: Settings = Settings()
    seed: int = 0
    keep_trends: bool = False

    def __post_init__(self) -> None:
        if len(self.series.names) < 2:
            raise InputError("Granger causality needs at least two series.")
        if len(self.rows) < MIN_ROWS:
            need = f"at least {MIN_ROWS} rows that each follow {self.settings.lags} others without a gap"
            raise InputError(f"Granger causality needs {need}, and there are {len(self.rows)}.")
        if self.settings.method != "var" and not (find_spec("jax") and find_spec("optax")):
            remedy = 'Use --method var, or in labctl\'s folder, run: pip install ".[granger]"'
            raise InputError(f"'{self.settings.method}' needs JAX and optax. {remedy}")
        known = {name for target in self.targets for name in target.classes}
        if stray := [name for name, _ in self.settings.class_weights if name not in known]:
            raise InputError(f"No target has a class '{stray[0]}' to weigh. They have: {', '.join(known) or 'none'}.")

    @property
    def rows(self) -> np.ndarray:
        return self.series.rows(self.settings.lags)

    def train(self, rows: np.ndarray, number: int = 0, inputs: np.ndarray | None = None) -> Iterator[Fitted]:
        from labctl.causal.granger.training import train

        return train(self.series, self.targets, rows, self.settings, seed=(self.seed << 20) + number, inputs=inputs)

    def changed(self, **settings: Any) -> Problem:
        return replace(self, settings=replace(self.settings, **settings))

    def with_penalty(self, run: Mapper = one_by_one) -> Problem:
        """Choose the heaviest penalty that forecasts a held-out fifth within a standard error of the best."""
        if self.settings.penalty is not None or self.settings.method == "var":
            return self
        choices = self.settings.penalties(len(self.rows))
        losses = np.array(run("Choosing the penalty", partial(_held_out_loss, self), choices))
        best = losses[losses[:, 0].argmin()]
        return self.changed(penalty=choices[np.flatnonzero(losses[:, 0] <= best.sum())[-1]])


def infer(
    problem: Problem, *, resamples: int = RESAMPLES, threshold: float | None = None, run: Mapper = one_by_one
) -> Links:
    """Fit all the data for the strengths, and resampled replicates for their 90 % intervals.

    Each resample's network is tested on the replicates that it did not draw, and a link's z-scores are averaged.
    Discoveries are then those of Benjamini and Hochberg at 5 %. With a `threshold` they are the thesis's: links whose
    interval lies above it.

    A link is tested twice, without and with a trend, and the larger p-value counts. The first test alone would take a
    shared drift for a link. The second alone is biased, since a trend is fitted to the future as well as the past.
    """
    from scipy.stats import false_discovery_control

    if threshold is not None and not resamples:
        raise InputError("A threshold applies to the intervals, so it needs resamples.")
    problem = problem.with_penalty(run)
    (strength, p_values), *resampled = run("Resampling", partial(_resample, problem), range(resamples + 1))
    low, high, q_value = np.full((3, *strength.shape), np.nan)
    if resamples:
        strengths, scores = zip(*resampled, strict=True)
        low, high = np.quantile(strengths, [0.05, 0.95], axis=0)
        if problem.settings.method != "var":
            p_values = ndtr(-np.mean(scores, axis=0))
    others = np.array([target.series for target in problem.targets])[:, None] != np.arange(strength.shape[1])
    if p_values is not None:
        q_value[others] = false_discovery_control(p_values.max(axis=0)[others])
    discovered = others & (q_value < FALSE_DISCOVERIES if threshold is None else low >= threshold)
    return Links(problem.targets, problem.settings, strength, low, high, q_value, discovered)


def _held_out_loss(problem: Problem, penalty: float) -> tuple[float, float]:
    """Return the mean over targets of the log loss, and its standard error."""
    units = problem.series.units(problem.rows)
    held = np.concatenate(units[2::5])
    fits = problem.changed(penalty=penalty).train(np.setdiff1d(problem.rows, held))
    losses = np.array([fit.forecast(held)[1] for fit in fits]) + 1e-9
    means = losses.mean(axis=1, keepdims=True)
    return float(np.log(means).mean()), float((losses / means).mean(axis=0).std() / np.sqrt(len(held)))


def _resample(problem: Problem, number: int) -> tuple[np.ndarray, np.ndarray | None]:
    """Return strengths, with any of `var`'s p-values or a network's held-out z-scores. Number 0 is all the data.

    Those are ``(n_tests, n_targets, n_series)``: the test without a trend, and then any with one.
    """
    rng = np.random.default_rng([problem.seed, number])
    units = problem.series.units(problem.rows)
    rows, held = problem.rows, problem.rows[:0]
    while number and not len(held):
        rows = np.concatenate([units[pick] for pick in rng.integers(len(units), size=len(units))])
        held = np.setdiff1d(problem.rows, rows)
    if problem.settings.method == "var":
        return _by_var(problem, rows, tested=not number)
    return _by_networks(problem, rows, held, number)


def _by_var(problem: Problem, rows: np.ndarray, *, tested: bool) -> tuple[np.ndarray, np.ndarray | None]:
    arguments = problem.series, problem.targets, rows, problem.settings.lags
    strengths, p_values = f_tests(*arguments)
    if not tested:
        return strengths, None
    with_trend = [] if problem.keep_trends else [detrended_p_values(*arguments)]
    return strengths, np.array([p_values, *with_trend])


def _by_networks(
    problem: Problem, rows: np.ndarray, held: np.ndarray, number: int
) -> tuple[np.ndarray, np.ndarray | None]:
    fits = problem.train(rows, number)
    if not len(held):
        return np.array([fit.strengths for fit in fits], float), None
    series, lags = problem.series, problem.settings.lags
    trends = [[]] if problem.keep_trends else [[], series.pieces(held, lags)]
    strengths = np.zeros((len(problem.targets), len(series.names)))
    scores = np.zeros((len(trends), *strengths.shape))
    most = min(len(problem.rows) // 15, _MOST_TESTED)
    for place, fit in enumerate(fits):
        strengths[place], tested = fit.strengths, np.argsort(-fit.strengths)[:most]
        own_past = series.lagged(held, lags, series.owner == fit.target.series).reshape(len(held), -1)
        truth = series.values[:, fit.target.columns][held]
        contributions = fit.forecast(held, tested.tolist())[2]
        scores[:, place, tested] = [held_out_scores(truth, own_past, contributions, pieces) for pieces in trends]
    return strengths, scores
