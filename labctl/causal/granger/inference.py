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
from labctl.causal.granger.var import f_tests
from labctl.errors import InputError

if TYPE_CHECKING:
    from labctl.causal.granger.training import Fitted

ASSUMPTIONS = (
    "A cause is a series whose past helps to forecast the target, given the past of all the others. The links are the "
    "same in every replicate. A hidden common cause, noise in measuring, or two-sided smoothing can make one appear."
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
    """The targets to forecast, and how."""

    series: Series
    targets: list[Target]
    settings: Settings = Settings()
    seed: int = 0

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

    def train(self, rows: np.ndarray, number: int = 0, inputs: np.ndarray | None = None) -> Iterator["Fitted"]:
        from labctl.causal.granger.training import train

        return train(self.series, self.targets, rows, self.settings, seed=(self.seed << 20) + number, inputs=inputs)

    def changed(self, **settings: Any) -> "Problem":
        return replace(self, settings=replace(self.settings, **settings))

    def with_penalty(self, run: Mapper = one_by_one) -> "Problem":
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
    """
    from scipy.stats import false_discovery_control

    if threshold is not None and not resamples:
        raise InputError("A threshold applies to the intervals, so it needs resamples.")
    problem = problem.with_penalty(run)
    (strength, p_value), *resampled = run("Resampling", partial(_resample, problem), range(resamples + 1))
    low, high, q_value = np.full((3, *strength.shape), np.nan)
    if resamples:
        strengths, scores = np.array(resampled).swapaxes(0, 1)
        low, high = np.quantile(strengths, [0.05, 0.95], axis=0)
        if problem.settings.method != "var":
            p_value = ndtr(-scores.mean(axis=0))
    others = np.array([target.series for target in problem.targets])[:, None] != np.arange(strength.shape[1])
    if np.isfinite(p_value).all():
        q_value[others] = false_discovery_control(p_value[others])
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


def _resample(problem: Problem, number: int) -> tuple[np.ndarray, np.ndarray]:
    """Return strengths, with `var`'s p-values or a network's held-out z-scores. Number 0 is all the data."""
    series, rows, lags = problem.series, problem.rows, problem.settings.lags
    held, rng, units = rows[:0], np.random.default_rng([problem.seed, number]), series.units(rows)
    while number and not len(held):
        rows = np.concatenate([units[pick] for pick in rng.integers(len(units), size=len(units))])
        held = np.setdiff1d(problem.rows, rows)
    if problem.settings.method == "var":
        return f_tests(series, problem.targets, rows, lags)
    strengths, scores = np.zeros((2, len(problem.targets), len(series.names)))
    most = min(len(problem.rows) // 15, _MOST_TESTED)
    for place, fit in enumerate(problem.train(rows, number)):
        strengths[place], tested = fit.strengths, np.argsort(-fit.strengths)[:most]
        if number:
            own_past = series.lagged(held, lags, series.owner == fit.target.series).reshape(len(held), -1)
            truth = series.values[:, fit.target.columns][held]
            scores[place, tested] = held_out_scores(truth, own_past, fit.forecast(held, tested.tolist())[2])
    return strengths, scores if number else scores * np.nan
