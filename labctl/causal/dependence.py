"""Tests of dependence between columns whose rows are in the order of time.

Such columns go together if they share a drift, or if both follow from the rows before. `fast_part` takes that out, and
the tests allow for what is left. Arrays are ``(n_rows, n_columns)``, and columns broadcast.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import fft, special, stats

from labctl.causal import kernels
from labctl.causal.checks import standardised

_MOST_REMEMBERED, _ROWS_PER_REMEMBERED = 2, 15
_LEAST_SLOW, _MOST_SLOW_SHARE = 4, 0.25
_DRIFT_LEFT = 3.0
"""A random walk or a step has fast parts too. One that two columns share, with about a third of their variance, leaves
them a correlation of this over the rows, which enough people would make significant."""
_MONOTONE_WEIGHT = 0.8
"""The rank correlation's part of a test's level. It is the stronger test of the usual link; HSIC finds any other."""


class Scores(NamedTuple):
    """Normal scores, and the degrees of freedom that are left in each column."""

    values: np.ndarray
    freedom: int

    @classmethod
    def of(cls, data: np.ndarray, freedom: int) -> Scores:
        """Ranks keep an outlier from deciding a test, and put everyone on one scale."""
        quantiles = stats.rankdata(data, axis=0) / (len(data) + 1)
        return cls(standardised(special.ndtri(quantiles)), freedom)


def fast_part(data: np.ndarray, remembered: np.ndarray, *, pooled_rows: int) -> Scores:
    """Return one person's columns, less their slow course and what the last rows of `remembered` foretell.

    The slow course is the slowest cosines. Unlike polynomials, they leave all rows about the same variance, and HSIC
    would take a shared pattern of variance for dependence. A test on more rows notices a smaller remnant of drift, so
    their number grows with `pooled_rows`, the rows of everyone in the test. All columns lose the same regressors,
    which keeps the linear links between them.
    """
    lags = min(_MOST_REMEMBERED, len(data) // _ROWS_PER_REMEMBERED)
    rows = len(data) - lags
    slow = min(math.isqrt(pooled_rows), int(_MOST_SLOW_SHARE * rows))
    slow = min(max(slow, _LEAST_SLOW), rows // 2)

    def without_slow(columns: np.ndarray) -> np.ndarray:
        cosines = fft.dct(standardised(columns), axis=0, norm="ortho")
        cosines[:slow] = 0
        return fft.idct(cosines, axis=0, norm="ortho")

    fast = without_slow(data[lags:])
    if lags:
        past = without_slow(np.column_stack([remembered[lags - lag : -lag] for lag in range(1, lags + 1)]))
        fast -= past @ np.linalg.lstsq(past, fast)[0]
    return Scores.of(fast, rows - slow - lags * remembered.shape[1])


def independent_rows(one: np.ndarray, other: np.ndarray, freedom: int) -> np.ndarray:
    """Return how many independent rows a correlation of standardised columns is worth.

    They are fewer the more the columns' spectra overlap (Bartlett's formula), and no more than the degrees of freedom.
    """
    powers, other_powers = (fft.dct(columns, axis=0, norm="ortho") ** 2 for columns in (one, other))
    overlap = (powers * other_powers).mean(axis=0)
    return len(one) / np.maximum(overlap, len(one) / freedom)


def factors(columns: np.ndarray) -> np.ndarray:
    """Return each column's kernel factor."""
    return kernels.factor(columns.T[:, :, None])


class Correlation(NamedTuple):
    """`z` is Fisher's, and standard normal without a link. A drift could move it by `z_drift`."""

    z: np.ndarray
    z_drift: np.ndarray

    @classmethod
    def between(cls, one: np.ndarray, other: np.ndarray, independent: np.ndarray) -> Correlation:
        """Correlate standardised columns that are worth this many `independent` rows."""
        correlation = np.clip((one * other).mean(axis=0), -1 + 1e-12, 1 - 1e-12)
        precision = np.sqrt(np.maximum(independent - 2, 0))
        return cls(np.arctanh(correlation) * precision, _DRIFT_LEFT / len(one) * precision)

    @classmethod
    def pooled(cls, people: Sequence[Correlation]) -> Correlation:
        """Join people by Stouffer's method."""
        return cls(*np.sum(people, axis=0) / math.sqrt(len(people)))

    def p_value(self, sign: np.ndarray | int | None = None) -> np.ndarray:
        """Test whether it is more than a drift could leave. With a `sign`, only a correlation of that sign counts."""
        if sign is not None:
            return special.ndtr(self.z_drift - sign * self.z)
        return special.ndtr(self.z_drift - np.abs(self.z)) + special.ndtr(-self.z_drift - np.abs(self.z))


class Link(NamedTuple):
    """Two tests of each dependence: a correlation, and a kernel test's p-value."""

    correlation: Correlation
    p_kernel: np.ndarray

    @classmethod
    def between(cls, one: np.ndarray, other: np.ndarray, their_factors: Sequence[np.ndarray], freedom: int) -> Link:
        independent = independent_rows(one, other, freedom)
        first, second = their_factors
        p_kernel = kernels.hsic_far_tail(first, second, independent)
        return cls(Correlation.between(one, other, independent), p_kernel)

    @classmethod
    def pooled(cls, people: Sequence[Link]) -> Link:
        """Correlations add up if people share their sign. The kernel tests, by Fisher's method, add up regardless."""
        correlations, p_values = zip(*people, strict=True)
        p_kernel = stats.combine_pvalues(np.maximum(p_values, np.finfo(float).tiny), axis=0).pvalue
        return cls(Correlation.pooled(correlations), p_kernel)

    @property
    def z(self) -> np.ndarray:
        return self.correlation.z

    def p_value(self, sign: np.ndarray | None = None) -> np.ndarray:
        """Join both tests by a weighted Bonferroni's rule. `sign` is for the correlation."""
        joined = np.minimum(self.correlation.p_value(sign) / _MONOTONE_WEIGHT, self.p_kernel / (1 - _MONOTONE_WEIGHT))
        return np.minimum(joined, 1)
