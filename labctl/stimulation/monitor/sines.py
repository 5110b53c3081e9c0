"""Measure a piece of current that should be a sine. Arrays of mA in, numbers out."""

import math
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from labctl.errors import InputError

SAMPLES_A_CYCLE = 3
_PP_PER_RMS = math.sqrt(8)


class Sine(NamedTuple):
    """`ma_pp` is the size of the sine that was looked for, and `other_ma_pp` that of all else but the offset."""

    offset_ma: float
    ma_pp: float
    other_ma_pp: float
    phase: float
    """In radians at the first sample, 0 being a positive peak."""

    @property
    def size(self) -> float:
        return math.hypot(self.ma_pp, self.other_ma_pp)


def require_rate(rate: float, hz: float) -> None:
    if rate < SAMPLES_A_CYCLE * hz:
        needed = f"a current of {hz:g} Hz needs {SAMPLES_A_CYCLE * hz:g} Hz"
        raise InputError(f"The monitor is sampled at {rate:g} Hz, and {needed}. Raise the amplifier's rate.")


def size_of(values: np.ndarray) -> float:
    """Return the peak-to-peak of a sine with the same power."""
    return _PP_PER_RMS * float(values.std())


def fit_sine(values: np.ndarray, rate: float, hz: float) -> Sine:
    return _fitted(values, *_least_squares(len(values), hz / rate))


def fit_sine_at(times: np.ndarray, values: np.ndarray, hz: float) -> Sine:
    """Fit to samples that need not be evenly spaced."""
    basis = _basis(2 * np.pi * hz * (times - times[0]))
    return _fitted(values, basis, np.linalg.pinv(basis))


def _fitted(values: np.ndarray, basis: np.ndarray, inverse: np.ndarray) -> Sine:
    weights = inverse @ values
    offset, cosine, sine = weights.tolist()
    return Sine(offset, 2 * math.hypot(cosine, sine), size_of(values - basis @ weights), math.atan2(-sine, cosine))


def frequency_near(values: np.ndarray, rate: float, hz: float) -> float:
    """Return the frequency of a sine, if it is under twice `hz`. It takes about one cycle.

    But for its offset, each value of a sine is a fixed multiple of the sum of its two neighbours, which tells the
    frequency. With neighbours a quarter of a cycle away, neither noise nor a jump in phase biases it.
    """
    lag = max(round(rate / hz / 4), 1)
    middle = values[lag:-lag] - values[lag:-lag].mean()
    cosine = middle @ (values[: -2 * lag] + values[2 * lag :]) / (2 * middle @ middle + 1e-30)
    return math.acos(min(max(cosine, -1.0), 1.0)) * rate / (2 * math.pi * lag)


def cycles_in(seconds: float, rate: float, hz: float) -> int:
    """Return the samples in the fewest whole cycles that last so long."""
    return round(max(math.ceil(seconds * hz - 1e-6), 1) * rate / hz)


@lru_cache(maxsize=16)
def _least_squares(count: int, cycles_a_sample: float) -> tuple[np.ndarray, np.ndarray]:
    basis = _basis(2 * np.pi * cycles_a_sample * np.arange(count))
    return basis, np.linalg.pinv(basis)


def _basis(angles: np.ndarray) -> np.ndarray:
    return np.column_stack([np.ones(len(angles)), np.cos(angles), np.sin(angles)])
