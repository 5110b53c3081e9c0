"""Whether a change in the brain carries stimulation's effect on behaviour (Mastakouri 2020, 5.4.4 to 5.4.6)."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy.special import stdtr
from scipy.stats import false_discovery_control

from labctl.causal import pair, permutation
from labctl.causal.checks import check_data
from labctl.errors import InputError

ASSUMPTIONS = (
    "Stimulation was randomised, its effect is over by the next block, and behaviour does not change the rest that "
    "follows it. A hidden common cause of the change and the effect cannot be ruled out, and with a study's few "
    "participants the pair tests are weak."
)
WITHOUT_ORDER = "The blocks' order is not allowed for, so an effect of time alone can pass for a mediator."
ALPHA = 0.05
MIN_PER_GROUP = 4
_RESPONDERS, _OTHERS, _DIFFERENCE = (1, 0), (0, 1), (1, -1)


class _Tests(NamedTuple):
    """For each feature: real less sham in the responders, and p-values.

    The first two are of real against sham in each group. `within` is of the responders' change under real
    stimulation, and `across` of its being larger than the others'. Both are one-sided, the way that `contrast` goes.
    """

    contrast: np.ndarray
    responders: np.ndarray
    others: np.ndarray
    within: np.ndarray
    across: np.ndarray


def mediation(
    real: np.ndarray,
    sham: np.ndarray,
    effect: np.ndarray,
    responder: np.ndarray,
    names: Sequence[str],
    *,
    real_first: np.ndarray | None = None,
    thesis: bool = False,
) -> list[dict[str, Any]]:
    """Test ``(n_participants, n_features)`` changes, after minus before each kind of block. Returns a row a feature.

    A feature is kept if its change differs between real and sham in either group, with false discoveries controlled
    over features. It is a mediator if it is kept in the responders, changes under their real stimulation, and changes
    more in them than in the others. The pair tests then ask whether a mediator (x) causes the effect (y); the
    `thesis` asks that of each kept feature.

    If everyone is faster in their second block, those who had real stimulation second look like responders, and
    whatever else changes with time looks like its mediator. `real_first` allows for that, which the `thesis` does not.
    """
    labels = [*(f"{name}, {kind}" for kind in ("real", "sham") for name in names), "the effect"]
    check_data(np.column_stack([real, sham, effect]), labels, least_rows=2 * MIN_PER_GROUP, method="Mediation")
    if min(responder.sum(), (~responder).sum()) < MIN_PER_GROUP:
        counts = f"{responder.sum()} responders and {(~responder).sum()} non-responders"
        raise InputError(f"Mediation needs at least {MIN_PER_GROUP} of each group, and there are {counts}.")

    tests = _by_permutation(real, sham, responder) if thesis else _by_regression(real, sham, responder, real_first)
    q_responders = false_discovery_control(tests.responders)
    q_others = false_discovery_control(tests.others)
    kept = np.minimum(q_responders, q_others) < ALPHA
    mediator = np.max([q_responders, tests.within, tests.across], axis=0) < ALPHA
    paired = kept
    outcomes = np.column_stack([real, effect])
    q_drift = None
    if not thesis:
        way = np.sign(tests.contrast)
        q_drift = _against_own_drift(way * real, way * sham, _design(responder, real_first), q_responders < ALPHA)
        mediator &= q_drift < ALPHA
        paired = mediator  # a drift links any other feature to the effect as well
        if real_first is not None:
            outcomes = _within_orders(outcomes, real_first)

    rows = []
    for index, name in enumerate(names):
        row = {
            "feature": name,
            "real_minus_sham": float(tests.contrast[index]),
            "q_responders": float(q_responders[index]),
            "q_others": float(q_others[index]),
            "p_within": float(tests.within[index]) if kept[index] else None,
            "p_across": float(tests.across[index]) if kept[index] else None,
            "q_drift": float(q_drift[index]) if q_drift is not None and q_responders[index] < ALPHA else None,
            "mediator": bool(mediator[index]),
        } | dict.fromkeys(pair.METHODS)
        if paired[index]:
            both = outcomes[:, [index, -1]]
            dependent = thesis or pair.p_dependence([both], in_time_order=False) < pair.ALPHA / paired.sum()
            row |= {one.method: one.direction for one in pair.directions(*both.T, dependent=dependent)}
        rows.append(row)
    return rows


def _by_permutation(real: np.ndarray, sham: np.ndarray, responder: np.ndarray) -> _Tests:
    differences = real - sham
    contrast = differences[responder].mean(axis=0)
    aligned = np.where(contrast < 0, -real, real)
    return _Tests(
        contrast,
        responders=permutation.sign_flips(differences[responder]),
        others=permutation.sign_flips(differences[~responder]),
        within=permutation.sign_flips(aligned[responder], one_sided=True),
        across=permutation.shuffles(aligned[responder], aligned[~responder], one_sided=True),
    )


def _by_regression(real: np.ndarray, sham: np.ndarray, responder: np.ndarray, real_first: np.ndarray | None) -> _Tests:
    design = _design(responder, real_first)
    contrast, responders = _estimate(real - sham, design, _RESPONDERS)
    _, others = _estimate(real - sham, design, _OTHERS)
    aligned = np.sign(contrast) * real
    _, within = _estimate(aligned, design, _RESPONDERS, one_sided=True)
    _, across = _estimate(aligned, design, _DIFFERENCE, one_sided=True)
    return _Tests(contrast, responders, others, within, across)


def _against_own_drift(real: np.ndarray, sham: np.ndarray, design: np.ndarray, candidates: np.ndarray) -> np.ndarray:
    """Return q-values of stimulation, and not a drift, having raised the `candidates` under real in the responders.

    Someone's own drift can make them a responder and move their EEG too. Randomisation makes it cancel in two places.
    Either is enough, at half the level. The first is the stronger if most people respond, and the second if few do.
    """
    # Over the whole cohort, a drift favours sham as often as real.
    everyone = np.column_stack([np.ones(len(design)), design[:, 2:]])
    _, p_cohort = _estimate(real - sham, everyone, (1,))

    # In one person, it sets real and sham apart by moving them in opposite ways, which leaves their sum alone.
    _, p_summed = _estimate(real + sham, design, _DIFFERENCE, one_sided=True)

    p_values = np.minimum(2 * np.minimum(p_cohort, p_summed), 1)
    q_values = np.ones(len(p_values))
    q_values[candidates] = false_discovery_control(p_values[candidates])
    return q_values


def _design(responder: np.ndarray, real_first: np.ndarray | None) -> np.ndarray:
    """Return a column for each group, and one of ±1 for the order. A group's weight is then its mean over orders."""
    columns = [responder, ~responder]
    if real_first is not None:
        columns.append(np.where(real_first, 1, -1))
    design = np.column_stack(columns).astype(float)
    if np.linalg.matrix_rank(design) < len(columns):
        raise InputError(
            "All responders had their blocks in one order, and so did all the others. "
            "An effect of stimulation cannot then be told from one of time."
        )
    return design


def _estimate(
    values: np.ndarray, design: np.ndarray, weights: Sequence[float], *, one_sided: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Return each column's weighted sum of the groups' means, and a t-test's p-value. Groups lead the design."""
    solver = np.linalg.pinv(design)
    shares = np.array(weights) @ solver[: len(weights)]  # each participant's part in the estimate
    squares = (values - design @ (solver @ values)) ** 2
    freedom = len(design) - design.shape[1]
    usual = (shares @ shares) * squares.sum(axis=0) / freedom
    # The usual variance is too small if a small group varies more, or has an outlier. This one (HC2) is not.
    leverage = np.einsum("ij,ji->i", design, solver)
    robust = (shares**2 / np.maximum(1 - leverage, 1e-9)) @ squares
    estimate = shares @ values
    larger = np.maximum(usual, robust)
    variance = np.maximum(larger, np.finfo(float).tiny)
    t = estimate / np.sqrt(variance)
    return estimate, stdtr(freedom, -t) if one_sided else 2 * stdtr(freedom, -np.abs(t))


def _within_orders(values: np.ndarray, real_first: np.ndarray) -> np.ndarray:
    """Take from each row the mean of those who had the same order."""
    means = np.where(real_first[:, None], values[real_first].mean(axis=0), values[~real_first].mean(axis=0))
    return values - means
