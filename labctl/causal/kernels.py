"""Kernel tests of independence, on low-rank factors so that their cost is linear in the rows.

Arrays are ``(..., n_rows, n_dimensions)``. Leading axes are separate tests, and broadcast: a target that many
candidates share is factored once.
"""

import numpy as np
from scipy.special import gammaincc

from labctl.causal.checks import standardised

_RIDGE = 1e-3
_WIDTH_ROWS = 100


def factor(data: np.ndarray, *, landmarks: int = 30, rank: int | None = None) -> np.ndarray:
    """Return centred Φ with Φ Φᵀ close to the Gaussian kernel matrix (Nyström's method).

    The kernel is exp(-0.7 d²), with distances in units of their median. That lies between the widths that the median
    rule and Zhang's rule give, so the tests agree with both.
    """
    order = np.random.RandomState(0).permutation(data.shape[-2])
    marks = data[..., order[:landmarks], :]
    squares = (data**2).sum(-1)[..., None] + (marks**2).sum(-1)[..., None, :] - 2 * data @ marks.swapaxes(-1, -2)
    sample = squares[..., order[-_WIDTH_ROWS:], :].reshape(*squares.shape[:-2], -1)
    typical = np.median(sample, axis=-1)
    typical = np.where(typical > 1e-9, typical, np.maximum(sample.mean(axis=-1), 1e-9))  # mostly ties
    kernel = np.exp(squares * (-0.7 / typical)[..., None, None])
    values, vectors = np.linalg.eigh(kernel[..., order[:landmarks], :])
    useful = values > 1e-9 * values[..., -1:]
    features = kernel @ (vectors * np.where(useful, 1 / np.sqrt(np.abs(values) + 1e-300), 0)[..., None, :])
    features -= features.mean(axis=-2, keepdims=True)
    return features if rank is None else _leading(features, rank)


def residual(values: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Return what kernel ridge regression on the factor `given` leaves of `values`."""
    across = given.swapaxes(-1, -2)
    return values - given @ np.linalg.solve(across @ given + _RIDGE * np.eye(given.shape[-1]), across @ values)


def gp_residual(values: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Return what a Gaussian process on one factor leaves of ``(n_rows,)``, at the likeliest level of noise."""
    strengths, axes = np.linalg.eigh(given.T @ given)
    noise, along = np.logspace(-4, 3, 29)[:, None], values @ given @ axes
    weights = along / (strengths + noise)
    misfit = np.maximum(values @ values - weights @ along, 1e-9)
    likeliest = np.argmin(len(values) * np.log(misfit) + np.log1p(strengths / noise).sum(axis=1))
    return values - given @ (axes @ weights[likeliest])


def hsic(one: np.ndarray, other: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Test two factors for independence (Gretton et al. 2005). Returns the statistic over its null mean, and p."""
    n = one.shape[-2]
    first, second = one.swapaxes(-1, -2) @ one, other.swapaxes(-1, -2) @ other
    mean = np.einsum("...ii", first) * np.einsum("...ii", second) / n
    statistic = _squared(one.swapaxes(-1, -2) @ other)
    return statistic / mean, _gamma_tail(statistic, mean, 2 * _squared(first) * _squared(second) / n**2)


def hsic_far_tail(one: np.ndarray, other: np.ndarray, independent: np.ndarray) -> np.ndarray:
    """Return HSIC's p-value, for rows that are worth this many `independent` ones.

    `hsic` matches two moments of the null distribution, which makes the smallest p-values too small for a correction
    over many tests. This matches the third too.
    """
    first, second = (np.linalg.eigvalsh(each.swapaxes(-1, -2) @ each) for each in (one, other))
    sums, squares, cubes = ((first**power).sum(axis=-1) * (second**power).sum(axis=-1) for power in (1, 2, 3))
    statistic = independent * _squared(one.swapaxes(-1, -2) @ other)
    freedom = squares**3 / cubes**2
    chi_square = freedom + (statistic - sums) * np.sqrt(freedom / squares)
    return gammaincc(freedom / 2, np.maximum(chi_square, 0) / 2)


def independence(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    """Return HSIC's p-value for x and y being independent."""
    return hsic(factor(standardised(x, -2)), factor(standardised(y, -2)))[1]


def conditional_independence(x: np.ndarray, y: np.ndarray, given: np.ndarray) -> np.ndarray:
    """Return the p-value for x and y being independent given the third (Zhang et al. 2012)."""
    x, y, given = (standardised(data, -2) for data in (x, y, given))
    n, dimensions = given.shape[-2:]
    condition = factor(given, landmarks=min(30 * dimensions, 150, n // 2))
    one = _leading(residual(factor(np.concatenate([x, given / 2], axis=-1)), condition), 8)
    other = _leading(residual(factor(y, rank=8), condition), 5)
    products = (one[..., :, None] * other[..., None, :]).reshape(*one.shape[:-1], -1)
    covariance = products.swapaxes(-1, -2) @ products
    # The regression has used up some rows' worth of freedom, which the residuals' spread does not show.
    strengths = np.linalg.eigvalsh(condition.swapaxes(-1, -2) @ condition)
    statistic = (products.sum(axis=-2) ** 2).sum(axis=-1) * (1 - (strengths / (strengths + _RIDGE)).sum(axis=-1) / n)
    return _gamma_tail(statistic, np.einsum("...ii", covariance), 2 * _squared(covariance))


def _leading(features: np.ndarray, rank: int) -> np.ndarray:
    return features @ np.linalg.eigh(features.swapaxes(-1, -2) @ features)[1][..., -rank:]


def _squared(matrices: np.ndarray) -> np.ndarray:
    return np.einsum("...ij,...ij->...", matrices, matrices)


def _gamma_tail(statistic: np.ndarray, mean: np.ndarray, variance: np.ndarray) -> np.ndarray:
    return gammaincc(mean**2 / variance, statistic * mean / variance)
