"""Checks on a result: forecasts of unseen replicates, and runs on data whose links were broken (6.3 and 6.4)."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from labctl.causal.granger.inference import Links, Mapper, Problem, one_by_one
from labctl.causal.granger.series import most_likely
from labctl.errors import InputError


def validate(problem: Problem, run: Mapper = one_by_one) -> list[dict[str, Any]]:
    """Forecast each replicate from the others, without the target's own past, with and without the activation.

    A state is scored by balanced accuracy, and a continuous target by R². `p_value` is the paired t-test's.
    """
    from scipy.stats import ttest_rel

    if problem.settings.method not in ("cmlp", "gcmlp"):
        raise InputError("Validation compares an MLP with its linear form, so it needs 'cmlp' or 'gcmlp'.")
    problem, rows = problem.with_penalty(run), []
    folds = range(len(problem.series.units(problem.rows)))
    for target in problem.targets:
        work = partial(_left_out, replace(problem, targets=[target]))
        scores = np.array(run(f"Validating {target.name}", work, folds))
        scores = scores[np.isfinite(scores).all(axis=1)]
        if len(scores) < 2:
            raise InputError(f"'{target.name}' changes within too few replicates to be validated.")
        measure = "balanced accuracy" if target.classes else "R2"
        row: dict[str, Any] = {"target": target.name, "measure": measure, "folds": len(scores)}
        for kind, column in zip(("nonlinear", "linear"), scores.T, strict=True):
            row |= {kind: float(column.mean()), f"{kind}_sd": float(column.std(ddof=1))}
        rows.append(row | {"p_value": float(ttest_rel(*scores.T).pvalue) if np.diff(scores).std() else None})
    return rows


def _left_out(problem: Problem, fold: int) -> list[float]:
    from sklearn.metrics import r2_score, recall_score

    series, (target,) = problem.series, problem.targets
    held = series.units(problem.rows)[fold]
    inputs = series.values * (series.owner != target.series)
    truth, scores = series.values[:, target.columns][held], []
    if (truth == truth[0]).all():
        return [np.nan, np.nan]
    for linear in (False, True):
        (fit,) = problem.changed(linear=linear).train(np.setdiff1d(problem.rows, held), inputs=inputs)
        forecast = fit.forecast(held)[0]
        if target.classes:
            labels = most_likely(truth)
            scores.append(recall_score(labels, most_likely(forecast), labels=np.unique(labels), average="macro"))
        else:
            scores.append(r2_score(truth, forecast))
    return scores


def controls(problem: Problem, found: Links, analyse: Callable[[Problem], Links], runs: int) -> list[dict[str, Any]]:
    """Repeat the whole analysis on spoilt data, and count the false discoveries of each run.

    A surrogate target is the real one shifted round in time, so it keeps its autocorrelation and loses its links.
    With the other series permuted, the discovered causes are left alone, and `kept` counts those found again.
    """
    rng = np.random.default_rng(problem.seed)
    own = {target.series for target in problem.targets}

    def shifted(rows: np.ndarray) -> np.ndarray:
        return np.roll(rows, round(len(rows) * rng.uniform(0.1, 0.9)))

    others = set(np.flatnonzero(~found.discovered.any(axis=0)).tolist()) - own
    kinds: dict[str, tuple[set[int], Callable[[np.ndarray], np.ndarray]]] = {
        "permuted target": (own, rng.permutation),
        "surrogate target": (own, shifted),
        "other series permuted": (others, rng.permutation),
    }
    rows = []
    for kind, (spoilt, order) in kinds.items():
        broken = np.isin(np.arange(len(problem.series.names)), list(spoilt)) | (spoilt is own)
        for number in range(1, runs + 1) if spoilt else ():
            again = analyse(replace(problem, series=problem.series.reordered(sorted(spoilt), order))).discovered
            kept = None if spoilt is own else int((again & found.discovered).sum())
            rows.append(
                {"control": kind, "run": number, "false_discoveries": int(again[:, broken].sum()), "kept": kept}
            )
    return rows
