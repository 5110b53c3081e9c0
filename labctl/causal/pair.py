"""Which of two variables causes the other. Each method's score is positive for x → y."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from labctl.causal import dependence, kernels
from labctl.causal.checks import check_data, standardised
from labctl.causal.dependence import Link, Scores

ASSUMPTIONS = (
    "One variable causes the other, with no common cause. IGCI assumes an invertible function with little noise; ANM, "
    "noise that is added and independent; LiNGAM, a linear link and variables that are not Gaussian. Stability says "
    "that an answer does not rest on a few rows, not that it is right."
)
MIN_ROWS = 8
RESAMPLES = 100
ALPHA = 0.05
LEAST_STABILITY = 0.9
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


def p_dependence(people: Sequence[np.ndarray], *, in_time_order: bool = True) -> float:
    """Test whether two columns go together within people, by more than a drift that they share would make them."""
    pooled_rows, links = sum(map(len, people)), []
    for both in people:
        # Rows that were sorted by a column are not in the order of time, and its trend would be all of that column.
        if in_time_order and not _is_sorted(both):
            scores, freedom = dependence.fast_part(both, both, pooled_rows=pooled_rows)
        else:
            shuffled = np.random.default_rng(0).permutation(both)
            scores, freedom = Scores.of(shuffled, freedom=len(both) - 1)
        x, y = np.hsplit(scores, 2)
        links.append(Link.between(x, y, [dependence.factors(x), dependence.factors(y)], freedom))
    return Link.pooled(links).p_value().item()


def _is_sorted(columns: np.ndarray) -> bool:
    steps = np.diff(columns, axis=0)
    one_way = (steps >= 0).all(axis=0) | (steps <= 0).all(axis=0)
    # A column that changes only a few times, such as a block's number, may well do so in the order of time.
    return bool((one_way & (np.count_nonzero(steps, axis=0) >= MIN_ROWS - 1)).any())


@dataclass(frozen=True)
class Direction:
    """`stability` is the share of resamples that agree with the whole sample's `score`."""

    method: str
    direction: Literal["x->y", "y->x", "undecided"]
    score: float
    stability: float


def directions(
    x: np.ndarray, y: np.ndarray, names: Sequence[str] = ("x", "y"), *, dependent: bool | None = None, seed: int = 0
) -> list[Direction]:
    """Apply each method, and leave it undecided unless x and y are `dependent` and resampling seldom turns it round.

    The scores compare the shapes of distributions, so unrelated columns get stable ones too. By default dependence is
    tested here, with the rows as one person's. The thesis takes it for granted.

    The bootstrap draws half the rows without replacement. That varies as much as drawing all with replacement,
    whose repeated rows would distort spacings and kernels.
    """
    both = np.column_stack([x, y])
    check(both, names)
    if dependent is None:
        dependent = p_dependence([both]) < ALPHA
    rng, results = np.random.default_rng(seed), []
    halves = [rng.choice(len(x), len(x) // 2, replace=False) for _ in range(RESAMPLES)]
    halves = [rows for rows in halves if np.ptp(x[rows]) and np.ptp(y[rows])]
    for name, method in METHODS.items():
        score = method(x, y)
        stability = sum(method(x[rows], y[rows]) * score > 1e-18 for rows in halves) / RESAMPLES
        way: Literal["x->y", "y->x"] = "x->y" if score > 0 else "y->x"
        decided = dependent and stability >= LEAST_STABILITY
        results.append(Direction(name, way if decided else "undecided", score, stability))
    return results


def check(both: np.ndarray, names: Sequence[str]) -> None:
    check_data(both, names, least_rows=MIN_ROWS, method="A pair test")
