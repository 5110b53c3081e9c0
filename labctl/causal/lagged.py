"""Time series at each of their lags, and tests of whether one such term helps to explain the last series now."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import linalg
from scipy.special import stdtr

from labctl.causal import kernels
from labctl.causal.trends import Piece, without_trends

_NOTHING_LEFT = 1e-12  # of a series' variance


class Term(NamedTuple):
    """One series, so many steps ago."""

    series: int
    lag: int

    @property
    def earlier(self) -> Term:
        return Term(self.series, self.lag + 1)


class Lagged:
    """`windows` is ``(n_rows, n_series, n_lags)``, the latest first and the target last. Each piece loses its trend.

    The trend is fitted to each lag on its own, so every regression on these columns is one that includes the trend.
    With `robust`, the tests allow for outliers, and for rows that vary more than others.
    """

    def __init__(self, windows: np.ndarray, pieces: Sequence[Piece], *, robust: bool) -> None:
        flat = windows.reshape(len(windows), -1)
        self._values = np.asfortranarray(without_trends(flat, pieces))  # columns are picked far more often than rows
        self._scales = np.maximum(flat.std(axis=0), np.finfo(float).tiny)
        self._freedom = len(flat) - sum(piece.terms for piece in pieces)
        self._depth, self._robust = windows.shape[2], robust
        self.target = Term(windows.shape[1] - 1, 0)

    def columns(self, terms: Sequence[Term]) -> np.ndarray:
        """Return ``(n_rows, n_terms)``, in the data's units."""
        return self._values[:, self._places(terms)]

    def partial_correlations(self, terms: Sequence[Term], given: Sequence[Term]) -> tuple[np.ndarray, np.ndarray]:
        """Return the size of each term's correlation with the target, given some others, and its p-value."""
        left = self._residuals([*terms, self.target], given)
        products = left[:, :-1] * left[:, -1:]
        sizes = np.abs(products.sum(axis=0))
        freedom = max(self._freedom - len(given) - 1, 1)
        variances = np.maximum(1 - sizes**2, _NOTHING_LEFT) / freedom
        if self._robust:
            # A sum that rests on a few rows, as when two outliers meet, is as uncertain as those rows are large.
            variances = np.maximum(variances, (products**2).sum(axis=0) * len(left) / freedom)
        return sizes, 2 * stdtr(freedom, -sizes / np.sqrt(variances))

    def linear_p_value(self, term: Term, given: Sequence[Term]) -> float:
        return float(self.partial_correlations([term], given)[1][0])

    def kernel_p_value(self, term: Term, given: Sequence[Term]) -> float:
        return float(kernels.conditional_independence(*map(self.columns, ([term], [self.target], given))))

    def _places(self, terms: Sequence[Term]) -> list[int]:
        return [term.series * self._depth + term.lag for term in terms]

    def _unitless(self, terms: Sequence[Term]) -> np.ndarray:
        return self.columns(terms) / self._scales[self._places(terms)]

    def _residuals(self, terms: Sequence[Term], given: Sequence[Term]) -> np.ndarray:
        """Return what `given` leaves of each term, at unit length. Where it leaves only rounding, that is zero."""
        basis, values = linalg.orth(self._unitless(given)), self._unitless(terms)
        left = values - basis @ (basis.T @ values)
        squares = np.einsum("ij,ij->j", left, left)
        return left / np.sqrt(np.where(squares > _NOTHING_LEFT * len(left), squares, np.inf))
