"""From clean traces to the filter that forecasts their rhythm's phase.

The true phase needs half a second of signal that has not come yet. An autoregression forecasts that signal from the
past. Both steps are linear, so they fold into one filter on the past. Learning a causal copy of an acausal filter is
the idea of McIntosh and Sajda (2020).

All of it works on the *changes* from one bin to the next, which know nothing of an offset. A *state* is the changes
that a forecast reads: the rhythm's, oldest first, and then the helpers' newest, bin by bin.
"""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import linalg

from labctl.phase.model import LONGEST_HORIZON_S
from labctl.phase.truth import REACH_S, truth_weights

_HELPER_S = 0.12
_OWN_NOISE, _HELPER_NOISE = 0.004, 0.4
"""The strength of the ridge. Accuracy hardly depends on either."""
_DOUBLING_S = 0.05
"""At this age a bin's ridge has doubled. Older bins tell less, and so need more proof."""
_DEGREE = 3
_HORIZONS = np.linspace(0, LONGEST_HORIZON_S, 16)
_ROWS_AT_ONCE = 4096


class Autoregression:
    """Fitted to `runs` of ``(n_bins, n_traces)`` at `rate` bins a second, in which the rhythm's amplitude is about 1.

    A forecast reads `n_bins` of the rhythm.
    """

    def __init__(self, runs: list[np.ndarray], rate: float, n_bins: int) -> None:
        self._rate = rate
        self._n_helpers = runs[0].shape[1] - 1
        self._own_lags = n_bins - 1
        self._helper_lags = max(round(_HELPER_S * rate), 8)
        # For each place in the state: its trace, and how many bins old it is.
        helpers = np.arange(1, 1 + self._n_helpers)
        own_ages = np.arange(self._own_lags)[::-1]
        helper_ages = np.arange(self._helper_lags)[::-1]
        self._traces = np.concatenate([np.zeros(self._own_lags, int), np.tile(helpers, self._helper_lags)])
        self._ages = np.concatenate([own_ages, helper_ages.repeat(self._n_helpers)])

        size = len(self._ages)
        products = self._mean_products(runs)
        self._covariance = products[:size, :size] + self._ridge(sum(map(len, runs)) / rate)
        self._next_change = linalg.solve(self._covariance, products[:size, size:], assume_a="pos").T

    def taps(self, hz: float, delay: float, unwanted: tuple[float, ...]) -> tuple[np.ndarray, np.ndarray]:
        """Return the rhythm's ``(n_rows, n_bins)`` and the helpers' ``(n_rows, n_bins, n_helpers)``.

        The middle of the newest bin lies `delay` before the newest sample. The taps pass nothing at `unwanted` Hz.
        """
        n_ahead = int((REACH_S + LONGEST_HORIZON_S + delay) * self._rate) + 1
        changes = self._rhythm_from_state(n_ahead)
        times = np.arange(-self._own_lags, n_ahead + 1) / self._rate - delay
        # For each horizon, the weights that the truth gives to the changes, less the rhythm's steady turning.
        filters = []
        for horizon in _HORIZONS:
            on_bins = truth_weights(horizon - times, hz)
            on_changes = -on_bins.cumsum()[:-1]  # summation by parts
            filters.append(on_changes * np.exp(-2j * np.pi * hz * horizon))
        coefficients = np.polynomial.polynomial.polyfit(_HORIZONS / LONGEST_HORIZON_S, np.array(filters), _DEGREE)
        rows = np.array([part for one in coefficients for part in (one.real, one.imag)])
        rows = self._deafened(rows @ changes, unwanted)

        own = rows[:, : self._own_lags]
        helpers = rows[:, self._own_lags :].reshape(len(rows), self._helper_lags, self._n_helpers)
        return _on_bins(own), _on_bins(helpers)

    def _mean_products(self, runs: list[np.ndarray]) -> np.ndarray:
        """Return the covariance of a state followed by the next change of each trace."""
        size = len(self._ages) + 1 + self._n_helpers
        total, count = np.zeros((size, size)), 0
        for run in runs:
            changes = np.diff(run, axis=0)
            changes -= changes.mean(axis=0)  # drift
            windows = sliding_window_view(changes, self._own_lags + 1, axis=0).transpose(0, 2, 1)
            for first in range(0, len(windows), _ROWS_AT_ONCE):
                some = windows[first : first + _ROWS_AT_ONCE]
                helpers = some[:, -self._helper_lags - 1 : -1, 1:].reshape(len(some), -1)
                rows = np.hstack([some[:, :-1, 0], helpers, some[:, -1]])
                total += rows.T @ rows
                count += len(rows)
        return total / count

    def _ridge(self, seconds: float) -> np.ndarray:
        """Return the covariance that noise in the bins would add to a state, for so many `seconds` of data.

        Fitted as if that noise were there, the filter cannot lean on frequencies that the rest happened to lack.
        """
        same_trace = self._traces[:, None] == self._traces
        apart = np.abs(self._ages[:, None] - self._ages)
        # A change holds the noise of two bins, and shares each with a neighbour.
        white = same_trace * (2.0 * (apart == 0) - (apart == 1))
        noise = np.where(self._traces == 0, _OWN_NOISE, _HELPER_NOISE) * self._rate / seconds
        spread = np.sqrt(noise * (1 + self._ages / self._rate / _DOUBLING_S))
        return white * np.outer(spread, spread)

    def _rhythm_from_state(self, n_ahead: int) -> np.ndarray:
        """Return each of the rhythm's changes, past and to come, as a row of weights on the state."""
        size = len(self._ages)
        state = np.eye(size)
        changes = [state[: self._own_lags]]
        for _ in range(n_ahead):
            coming = self._next_change @ state
            own, helpers = state[: self._own_lags], state[self._own_lags :]
            state = np.vstack([own[1:], coming[:1], helpers[self._n_helpers :], coming[1:]])
            changes.append(coming[:1])
        return np.vstack(changes)

    def _deafened(self, rows: np.ndarray, unwanted: tuple[float, ...]) -> np.ndarray:
        """Return filters that pass no steady drift and no hum, and whose output on the rest differs least.

        Both may be far stronger later than they were in the rest.
        """
        turns = 2 * np.pi * self._ages / self._rate
        waves = [np.ones(len(turns))] + [wave(hz * turns) for hz in unwanted for wave in (np.cos, np.sin)]
        nuisances = np.array([wave * (self._traces == trace) for trace in range(1 + self._n_helpers) for wave in waves])
        cheapest = linalg.solve(self._covariance, nuisances.T, assume_a="pos")
        amounts = np.linalg.lstsq(nuisances @ cheapest, nuisances @ rows.T, rcond=1e-12)[0]
        return rows - (cheapest @ amounts).T


def _on_bins(on_changes: np.ndarray) -> np.ndarray:
    """Turn weights on changes, along the second axis, into weights on the bins between which they lie."""
    return -np.diff(on_changes, axis=1, prepend=0, append=0)
