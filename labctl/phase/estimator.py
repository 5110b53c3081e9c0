"""Forecast a rhythm's phase as its samples come. It needs only NumPy, so that a process starts fast."""

import cmath
import math
from bisect import bisect_right

import numpy as np

from labctl.phase.model import LONGEST_HORIZON_S, PhaseModel
from labctl.phase.screening import Measures, Screen, are_within

__all__ = ["LONGEST_HORIZON_S", "Estimator"]

_ROOM = 8  # the buffer holds so many memories, so that it is seldom moved
_quietly = np.errstate(invalid="ignore")  # an infinite sample becomes NaN, which is not clean and needs no warning


class Filter:
    """A model's numbers as arrays.

    `mixing` turns the model's channels into *signals*: the traces, and then each channel of the rhythm by itself,
    since one of a Laplacian's can fail while their sum looks well.
    """

    def __init__(self, model: PhaseModel) -> None:
        traces = np.array(model.mixing).T
        alone = np.eye(len(traces))[:, traces[:, 0] != 0]
        self.mixing = np.ascontiguousarray(np.hstack([traces, alone]))
        self.n_helpers = traces.shape[1] - 1
        self.own_taps = _blind_to_offset(np.array(model.own_taps)[:, :, None])[:, :, 0]
        helper_taps = np.array(model.helper_taps)
        if self.n_helpers:
            self.helper_taps = _blind_to_offset(helper_taps.reshape(len(helper_taps), -1, self.n_helpers))
        else:
            self.helper_taps = np.zeros((len(self.own_taps), 1, 0))
        self.memory = model.memory
        self.screen = Screen(self.memory, model.sfreq)

        any_size = [math.inf] * alone.shape[1]
        any_stillness = [0.0] * traces.shape[1]
        self.limits = Measures(
            swing=model.scale * np.array([*model.limits.swing, *any_size]),
            roughness=model.scale * np.array([*model.limits.roughness, *any_size]),
            stillness=model.scale * np.array([*any_stillness, *model.limits.stillness]),
        )
        self._sizes = model.scale * np.array(model.sizes)

    def sizes_at(self, horizon: float) -> np.ndarray:
        """Return evenly spaced quantiles of the size of the rest's forecasts."""
        place = share_of(horizon) * (len(self._sizes) - 1)
        below = min(int(place), len(self._sizes) - 2)
        return self._sizes[below] + (place - below) * (self._sizes[below + 1] - self._sizes[below])


class Estimator:
    """Every answer depends on the newest `memory` samples alone, however they were chunked."""

    def __init__(self, model: PhaseModel) -> None:
        self._filter = prepared = Filter(model)
        self.memory = prepared.memory
        self._mixing = prepared.mixing
        self._radians_per_s = 2 * math.pi * model.hz
        self._n_channels = model.n_channels
        self._channels = None if len(model.channels) == model.n_channels else np.array(model.channels)

        # Each bin's weight is shared among its samples, so that a forecast is two products with the buffer as it lies.
        n_rows, n_bins, n_helpers = prepared.helper_taps.shape
        helper_taps = np.zeros((n_rows, n_bins, self._mixing.shape[1]))
        helper_taps[:, :, 1 : 1 + n_helpers] = prepared.helper_taps
        self._own_taps = prepared.own_taps.repeat(model.step, axis=1) / model.step
        self._helper_taps = helper_taps.repeat(model.step, axis=1).reshape(n_rows, -1) / model.step

        # What has not come yet is unknown, and so is neither clean nor gives a forecast.
        self._signals = np.full((_ROOM * self.memory, self._mixing.shape[1]), np.nan)
        self._end = self.memory
        self._rhythm = self._signals[:, 0]
        self._flat = self._signals.reshape(-1)
        self._width = self._signals.shape[1]
        self._helper_values = self._helper_taps.shape[1]

    @_quietly
    def push(self, samples: np.ndarray) -> None:
        """Take in ``(n_times, n_channels)``."""
        count, n_channels = samples.shape
        if n_channels != self._n_channels:
            raise ValueError(f"The model is for {self._n_channels} channels, not {n_channels}.")
        if count > self.memory:
            samples, count = samples[-self.memory :], self.memory
        if self._channels is not None:
            samples = samples.take(self._channels, 1)  # a weight of zero would still let a NaN through
        start = self._end
        if start + count > len(self._signals):
            self._signals[: self.memory] = self._signals[start - self.memory : start]
            start = self.memory
        self._end = end = start + count
        samples.dot(self._mixing, self._signals[start:end])

    @_quietly
    def forecast(self, horizon: float) -> complex:
        """Return the analytic signal `horizon` seconds after the newest sample. Its angle is 0 at a positive peak.

        It is NaN until `memory` samples have come.
        """
        share = share_of(horizon)
        end = self._end
        last = end * self._width
        parts = self._own_taps.dot(self._rhythm[end - self.memory : end])
        parts += self._helper_taps.dot(self._flat[last - self._helper_values : last])
        # With its steady turning taken out, the forecast changes so slowly with the horizon that a cubic holds it.
        re0, im0, re1, im1, re2, im2, re3, im3 = parts.tolist()
        real = re0 + share * (re1 + share * (re2 + share * re3))
        imaginary = im0 + share * (im1 + share * (im2 + share * im3))
        return complex(real, imaginary) * cmath.rect(1.0, self._radians_per_s * horizon)

    def rank(self, estimate: complex, horizon: float) -> float:
        """Return the share of the rest's forecasts at that horizon that were smaller. It is 0 for NaN."""
        sizes = self._filter.sizes_at(horizon).tolist()
        size = abs(estimate)
        if not sizes[0] < size < math.inf:
            return 0.0
        if size >= sizes[-1]:
            return 1.0
        below = bisect_right(sizes, size) - 1
        return (below + (size - sizes[below]) / (sizes[below + 1] - sizes[below])) / (len(sizes) - 1)

    @_quietly
    def is_clean(self) -> bool:
        """Return whether `memory` samples have come, and hold no artefact by the standards of the rest."""
        measures = self._filter.screen.measure(self._signals[self._end - self.memory : self._end])
        return bool(are_within(measures, self._filter.limits))


def share_of(horizon: float) -> float:
    """Return a horizon as a share of the longest."""
    if not 0 <= horizon <= LONGEST_HORIZON_S:
        raise ValueError(f"A horizon must be from 0 to {LONGEST_HORIZON_S} s, not {horizon}.")
    return horizon / LONGEST_HORIZON_S


def _blind_to_offset(taps: np.ndarray) -> np.ndarray:
    """Make each trace's taps in ``(n_rows, n_bins, n_traces)`` sum to zero again, after they were rounded."""
    return taps - taps.mean(axis=1, keepdims=True)
