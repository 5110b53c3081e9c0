"""Which of two variables causes the other. Each method's score is positive for x → y."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from labctl.causal import kernels
from labctl.causal.checks import check_data, standardised

ASSUMPTIONS = (
    "One variable causes the other, with no common cause. IGCI assumes an invertible function with little noise; ANM, "
    "noise that is added and independent; LiNGAM, a linear link and variables that are not Gaussian."
)
MIN_ROWS = 8
RESAMPLES = 100
_ANM_ROWS = 1000


def igci(x: np.ndarray, y: np.ndarray) -> float:
    """Information-geometric causal inference (Daniušis et al. 2010): on a common range, the effect has less entropy."""

    def entropy(values: np.ndarray) -> float:
        distinct = np.unique(values)
        return float(np.log(np.diff(distinct) * (len(distinct) - 1) / np.ptp(distinct)).mean())

    return entropy(x) - entropy(y)


def anm(x: np.ndarray, y: np.ndarray) -> float:
    """Additive noise (Hoyer et al. 2009): only in the causal direction is the residual independent of the input."""
    rows = np.random.RandomState(0).permutation(len(x))[:_ANM_ROWS]
    both = standardised(np.stack([x[rows], y[rows]])[:, :, None], -2)
    inputs = kernels.factor(both)
    left = np.array([kernels.gp_residual(*way) for way in zip(both[::-1, :, 0], inputs, strict=True)])[:, :, None]
    (forwards, backwards), _ = kernels.hsic(inputs, kernels.factor(standardised(left, -2)))
    return float(np.log(backwards / forwards))


def lingam(x: np.ndarray, y: np.ndarray) -> float:
    """Pairwise LiNGAM (Hyvärinen and Smith 2013): the likelihood ratio, with their approximation of entropy."""

    def entropy(values: np.ndarray) -> float:
        u = standardised(values)
        log_cosh = np.logaddexp(u, -u) - np.log(2)
        return float(-79.047 * (log_cosh.mean() - 0.37457) ** 2 - 7.4129 * (u * np.exp(-(u**2) / 2)).mean() ** 2)

    x, y = standardised(x), standardised(y)
    slope = (x * y).mean()
    return entropy(y) + entropy(x - slope * y) - entropy(x) - entropy(y - slope * x)


METHODS: dict[str, Callable[[np.ndarray, np.ndarray], float]] = {"igci": igci, "anm": anm, "lingam": lingam}


@dataclass(frozen=True)
class Direction:
    """`confidence` is the share of resamples that agree with the whole sample's `score`."""

    method: str
    direction: Literal["x->y", "y->x", "undecided"]
    score: float
    confidence: float


def directions(
    x: np.ndarray, y: np.ndarray, names: Sequence[str] = ("x", "y"), *, least_confidence: float = 0.9, seed: int = 0
) -> list[Direction]:
    """Apply each method, and leave it undecided if resampling often turns it round.

    The bootstrap draws half the rows without replacement. That varies as much as drawing all with replacement,
    whose repeated rows would distort spacings and kernels.
    """
    check_data(np.column_stack([x, y]), names, least_rows=MIN_ROWS, method="A pair test")
    rng, results = np.random.default_rng(seed), []
    halves = [rng.choice(len(x), len(x) // 2, replace=False) for _ in range(RESAMPLES)]
    halves = [rows for rows in halves if np.ptp(x[rows]) and np.ptp(y[rows])]
    for name, method in METHODS.items():
        score = method(x, y)
        confidence = sum(method(x[rows], y[rows]) * score > 1e-18 for rows in halves) / RESAMPLES
        decided: Literal["x->y", "y->x"] = "x->y" if score > 0 else "y->x"
        results.append(Direction(name, decided if confidence >= least_confidence else "undecided", score, confidence))
    return results
