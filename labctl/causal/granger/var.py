"""Linear Granger causality: F-tests in a vector autoregression."""

from collections.abc import Iterator, Sequence

import numpy as np
from scipy import linalg
from scipy.special import fdtrc

from labctl.causal.granger.series import Series, Target
from labctl.causal.trends import Piece, without_trends
from labctl.errors import InputError

MAX_REGRESSORS = 5000
_LEAST_FREEDOM = 10
_ROWS = 2000


def f_tests(series: Series, targets: Sequence[Target], rows: np.ndarray, lags: int) -> tuple[np.ndarray, np.ndarray]:
    """Return strengths and p-values, each ``(n_targets, n_series)``.

    The strength is Geweke's: the log of the factor by which the error grows without that series. A state enters as
    indicators of its classes, and as a target is tested by Wald's statistic over all of them.
    """
    fit = _Autoregression(series, targets, rows, lags)
    gains = fit.gains()
    return np.log1p(gains), fit.p_values(gains)


def detrended_p_values(series: Series, targets: Sequence[Target], rows: np.ndarray, lags: int) -> np.ndarray:
    """Return the p-values of F-tests that allow for slow trends, outliers, and rows that vary more than others."""
    fit = _Autoregression(series, targets, rows, lags, series.pieces(rows, lags))
    return fit.p_values(fit.gains() / np.maximum(fit.unevenness(), 1))


class _Autoregression:
    """Least squares for every column, on the past of all the series, and on a trend in each of any `pieces`."""

    def __init__(
        self, series: Series, targets: Sequence[Target], rows: np.ndarray, lags: int, pieces: Sequence[Piece] = ()
    ) -> None:
        self._series = series
        self._targets = targets
        self._rows = rows
        self._lags = lags
        self._pieces = pieces
        self._columns = np.concatenate([series.target(name).columns for name in series.names])
        size = len(self._columns) * lags
        room = len(rows) - (sum(piece.terms for piece in pieces) or 1)
        if size > (most := min(MAX_REGRESSORS, room - _LEAST_FREEDOM)):
            remedy = "Use fewer lags, or 'cmlp'."
            raise InputError(f"'var' would need {size:,} weights, and can fit {max(most, 0):,} here. {remedy}")
        self._freedom = room - size

        products, sums = np.zeros((size + len(series.owner),) * 2), 0
        for block in self._blocks():
            products += block.T @ block
            sums += block.sum(axis=0)
        products -= np.outer(sums, sums) / len(rows)
        # The small ridge lets series that sum to a constant, or a class that a resample lacks, add nothing.
        ridge = 1e-9 * len(rows)
        self._inverse = linalg.inv(products[:size, :size] + ridge * np.eye(size), assume_a="pos")
        self._weights = self._inverse @ products[:size, size:]
        self._errors = products[size:, size:] - products[size:, :size] @ self._weights

        owner = np.repeat(series.owner[self._columns], lags)
        self._regressors = [np.flatnonzero(owner == index) for index in range(len(series.names))]
        # Each column's products with the part of one series' past that the other regressors do not explain.
        self._own_products = [
            np.linalg.solve(self._inverse[np.ix_(own, own)], self._weights[own]) for own in self._regressors
        ]

    def gains(self) -> np.ndarray:
        """Return ``(n_targets, n_series)``: the share by which the error grows without each series."""
        gains = np.empty((len(self._targets), len(self._regressors)))
        for place, target in enumerate(self._targets):
            picks = np.array(target.columns)
            precision = linalg.pinvh(self._errors[np.ix_(picks, picks)])
            for index, (own, products) in enumerate(zip(self._regressors, self._own_products, strict=True)):
                gains[place, index] = (self._weights[np.ix_(own, picks)].T @ products[:, picks] * precision).sum()
        return np.maximum(gains, 0)

    def p_values(self, gains: np.ndarray) -> np.ndarray:
        outputs = np.array([[len(target.columns)] for target in self._targets])
        tested = outputs * [len(own) for own in self._regressors]
        return fdtrc(tested, outputs * self._freedom, gains * self._freedom / tested)

    def unevenness(self) -> np.ndarray:
        """Return for each link the sandwich variance of its effect over the classical one. This needs `pieces`.

        It is about 1, unless the errors are largest where the effect is, as when two outliers meet. The errors are
        those without the link, which cannot have fitted such a meeting away.
        """
        size = len(self._inverse)
        picks = np.concatenate([target.columns for target in self._targets])
        together, effects, errors = np.zeros((3, len(self._regressors), len(picks)))
        for block in self._blocks():
            past, present = block[:, :size], block[:, size:]
            left, influence = present[:, picks] - past @ self._weights[:, picks], past @ self._inverse
            for index, (own, products) in enumerate(zip(self._regressors, self._own_products, strict=True)):
                effect = influence[:, own] @ products[:, picks]
                effect_squares, error_squares = effect**2, (left + effect) ** 2
                together[index] += (effect_squares * error_squares).sum(axis=0)
                effects[index] += effect_squares.sum(axis=0)
                errors[index] += error_squares.sum(axis=0)
        starts = np.cumsum([0, *(len(target.columns) for target in self._targets[:-1])])
        sandwich, classical = np.add.reduceat([together, effects * errors / len(self._rows)], starts, axis=2)
        return (sandwich / np.maximum(classical, np.finfo(float).tiny)).T

    def _blocks(self) -> Iterator[np.ndarray]:
        """Yield the regressors beside the present values, some rows at a time, so that memory stays bounded."""
        count = len(self._rows) // _ROWS + 1
        if not self._pieces:
            yield from map(self._block, np.array_split(self._rows, count))
            return
        for some in np.array_split(np.arange(len(self._pieces)), min(count, len(self._pieces))):
            pieces = [self._pieces[index] for index in some.tolist()]
            yield without_trends(self._block(np.concatenate([piece.rows for piece in pieces])), pieces)

    def _block(self, rows: np.ndarray) -> np.ndarray:
        past = self._series.lagged(rows, self._lags)[:, self._columns]
        return np.hstack([past.reshape(len(rows), -1), self._series.values[rows]], dtype=float)
