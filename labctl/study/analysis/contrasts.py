"""The difference between two conditions, allowing for period and baseline. Arrays in, numbers out.

Each contrast is one regression with a row for each participant. In a crossover, the row is the difference between
their two values. So a person's level cancels, and no contrast borrows the variance of another, which would be wrong
wherever people respond to one condition and not to the next.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, stats

from labctl.causal import permutation
from labctl.config.design import Contrast
from labctl.errors import InputError
from labctl.study.analysis import statistics

_FIGURES = "estimate", "low", "high", "p_value", "p_holm", "p_randomisation", "n", "reference_mean", "baseline"
_SPARE_FOR_BASELINE = 3
"""Degrees of freedom. With fewer, a baseline would cost more than it can give."""


@dataclass(frozen=True)
class Cohort:
    """`values` and `baselines` are ``(n_people, n_conditions)``, with NaN for what is missing.

    They may have a first axis of many simulated studies. `periods` says when each value was measured, from 0.
    """

    conditions: tuple[str, ...]
    values: np.ndarray
    baselines: np.ndarray
    periods: np.ndarray
    strata: np.ndarray
    is_parallel: bool


class Regression(NamedTuple):
    """The contrast is the weight of `treated`. `people` are those who have a row."""

    people: np.ndarray
    response: np.ndarray
    treated: np.ndarray
    nuisance: np.ndarray
    has_baseline: bool

    @property
    def freedom(self) -> int:
        return len(self.people) - self.nuisance.shape[-1] - 1


def regression(cohort: Cohort, contrast: Contrast) -> Regression:
    """Raises `InputError` if these participants cannot give the contrast."""
    one, other = (cohort.conditions.index(name) for name in contrast)
    rows = _between_people if cohort.is_parallel else _within_people
    people, response, treated, factors, baseline = rows(cohort, one, other)
    nuisance = linalg.orth(factors) if len(people) else factors
    freedom = len(people) - nuisance.shape[1] - 1
    if freedom < 1:
        raise InputError(f"{len(people)} participant(s) are too few, with their periods or strata to allow for.")
    if np.allclose(_without(treated, nuisance), 0):
        same = "group" if cohort.is_parallel else "order"
        raise InputError(f"It cannot yet be told from the effect of period or stratum: too many had the same {same}.")
    nuisance = np.broadcast_to(nuisance, (*response.shape, nuisance.shape[1]))
    is_known = _in_every_study(~np.isnan(baseline))
    # By randomisation a baseline is alike in both conditions, so one that is missing may be filled in.
    is_worth_it = 2 * is_known.sum() > len(people) and freedom >= _SPARE_FOR_BASELINE
    has_baseline = bool(is_worth_it and np.ptp(baseline[..., is_known]) > 0)
    if has_baseline:
        usual = baseline[..., is_known].mean(axis=-1, keepdims=True) if cohort.is_parallel else 0.0
        nuisance = np.concatenate([nuisance, np.where(is_known, baseline - usual, 0.0)[..., None]], axis=-1)
    return Regression(people, response, treated, nuisance, has_baseline)


def _within_people(cohort: Cohort, one: int, other: int) -> tuple[np.ndarray, ...]:
    differences = cohort.values[..., one] - cohort.values[..., other]
    people = np.flatnonzero(_in_every_study(~np.isnan(differences)))
    in_period = np.eye(cohort.periods.max(initial=0) + 1)
    periods = in_period[cohort.periods[people, one]] - in_period[cohort.periods[people, other]]
    baseline = cohort.baselines[..., one] - cohort.baselines[..., other]
    return people, differences[..., people], np.ones(len(people)), periods, baseline[..., people]


def _between_people(cohort: Cohort, one: int, other: int) -> tuple[np.ndarray, ...]:
    in_one, in_other = (_in_every_study(~np.isnan(cohort.values[..., index])) for index in (one, other))
    people = np.flatnonzero(in_one | in_other)
    own = np.where(in_one, one, other)[people]
    strata = np.eye(cohort.strata.max(initial=0) + 1)[cohort.strata[people]]
    treated = np.where(own == one, 0.5, -0.5)
    return people, cohort.values[..., people, own], treated, strata, cohort.baselines[..., people, own]


def _in_every_study(marks: np.ndarray) -> np.ndarray:
    return marks.all(axis=tuple(range(marks.ndim - 1)))


def _without(values: np.ndarray, nuisance: np.ndarray) -> np.ndarray:
    """Return what the columns of `nuisance` leave of `values`. Either may have a first axis of many."""
    basis = np.linalg.qr(nuisance).Q
    return values - np.matvec(basis, np.vecmat(values, basis))


def t_values(model: Regression) -> np.ndarray:
    """Return the t of `treated`, for many simulated studies or many allocations at once."""
    response, treated = (_without(values, model.nuisance) for values in (model.response, model.treated))
    with np.errstate(divide="ignore", invalid="ignore"):
        explained = np.vecdot(response, treated) / np.linalg.norm(treated, axis=-1)
        return explained / np.sqrt(np.maximum(np.vecdot(response, response) - explained**2, 0) / model.freedom)


def p_values(model: Regression) -> np.ndarray:
    return 2 * stats.t.sf(np.abs(t_values(model)), model.freedom)


def fit(model: Regression) -> dict[str, float]:
    """Return the estimate, its 95 % interval and its p-value."""
    from statsmodels.regression.linear_model import OLS  # which takes a second to load

    fitted = OLS(model.response, np.column_stack([model.treated, model.nuisance])).fit()
    low, high = fitted.conf_int(statistics.ALPHA)[0]
    found = {"estimate": fitted.params[0], "low": low, "high": high, "p_value": fitted.pvalues[0]}
    return {key: float(value) for key, value in found.items()}


def randomisation_p(cohort: Cohort, model: Regression) -> float:
    """Allocate the two conditions anew, many times: within each person, or among the people of each stratum."""
    rng = np.random.default_rng(0)
    treated = np.tile(model.treated, (permutation.PERMUTATIONS, 1))
    if cohort.is_parallel:
        strata = cohort.strata[model.people]
        for stratum in np.unique(strata):
            treated[:, strata == stratum] = rng.permuted(treated[:, strata == stratum], axis=1)
    else:
        treated *= rng.choice([-1.0, 1.0], treated.shape)
    null = t_values(model._replace(treated=treated))
    observed = float(t_values(model)) * (1 - 1e-9)  # the allocation that was drawn must count, however it is rounded
    return float(permutation.p_value(null[~np.isnan(null)], observed))


def tested(cohort: Cohort, contrasts: Sequence[Contrast]) -> list[dict[str, Any]]:
    """Return a row for each contrast. One that cannot be estimated has a `reason`, and still counts for Holm."""
    rows: list[dict[str, Any]] = []
    for contrast in contrasts:
        row: dict[str, Any] = {"name": str(contrast)} | dict.fromkeys(_FIGURES) | {"reason": ""}
        try:
            model = regression(cohort, contrast)
        except InputError as error:
            rows.append(row | {"reason": str(error)})
            continue
        reference = cohort.values[model.people, cohort.conditions.index(contrast.reference)]
        row |= fit(model) | {"p_randomisation": randomisation_p(cohort, model), "n": len(model.people)}
        rows.append(row | {"reference_mean": float(np.nanmean(reference)), "baseline": model.has_baseline})
    corrected = statistics.holm([1.0 if row["p_value"] is None else row["p_value"] for row in rows])
    for row, p_holm in zip(rows, corrected, strict=True):
        row["p_holm"] = None if row["reason"] else float(p_holm)
    return rows


def gains(cohort: Cohort, contrast: Contrast) -> dict[int, float]:
    """Return how far each person's own contrast lies from the cohort's, by their index.

    In parallel groups nobody has one. Doing well in the first group counts as a gain, and so does doing badly in the
    other, so that what merely predicts doing well predicts no gain.
    """
    model = regression(cohort, contrast)
    residuals = _without(model.response, np.column_stack([model.treated, model.nuisance]))
    return dict(zip(model.people.tolist(), (residuals * np.sign(model.treated)).tolist(), strict=True))
