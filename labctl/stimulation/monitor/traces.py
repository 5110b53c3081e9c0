"""Measure a recorded current afterwards: its size, its ramps, and when it began and ended."""

import math
from typing import NamedTuple

import numpy as np

from labctl.stimulation.interface import Waveform
from labctl.stimulation.monitor.judge import FLOOR_MA_PP
from labctl.stimulation.monitor.sines import cycles_in, fit_sine, frequency_near

_WINDOW_S = 0.04
_MOST_WINDOWS = 4000
_PLATEAU = 0.95  # of the largest window
_RAMP_FROM, _RAMP_TO = 0.1, 0.9
_NEAR = 0.02
_FEWEST_FITTED = 8


class Shape(NamedTuple):
    """`hz` is None if there was no current to speak of. A ramp cannot be told finer than the `resolution`."""

    ma_pp: float
    hz: float | None
    offset_ma: float
    rise: float
    fall: float
    resolution: float


class Trace(NamedTuple):
    times: np.ndarray
    milliamps: np.ndarray
    rate: float

    def between(self, start: float, stop: float) -> Trace:
        first, last = self.times.searchsorted([start, stop])
        return Trace(self.times[first:last], self.milliamps[first:last], self.rate)

    @property
    def charge_mc(self) -> float:
        """Moved in either direction."""
        return float(np.abs(self.milliamps).sum() / self.rate)

    def shape(self, wave: Waveform) -> Shape | None:
        """Measure what should be this wave. Returns None if there are too few samples."""
        seconds = min(_WINDOW_S, wave.end / 3)
        shape = self._shape(wave.frequency, seconds)
        # Windows that hold no whole cycles would make a wrong frequency look nearer, and give it an offset.
        if shape and shape.hz and abs(shape.hz / wave.frequency - 1) > _NEAR:
            return self._shape(shape.hz, seconds) or shape
        return shape

    def _shape(self, hz: float, seconds: float) -> Shape | None:
        count = cycles_in(seconds, self.rate, hz)
        if len(self.times) < count:
            return None
        hop = max(count // 8, len(self.times) // _MOST_WINDOWS, 1)
        windows = np.lib.stride_tricks.sliding_window_view(self.milliamps, count)[::hop]
        sines = [fit_sine(window, self.rate, hz) for window in windows]
        sizes, offsets = np.array([(sine.size, sine.offset_ma) for sine in sines]).T
        resolution = max(count, hop) / self.rate
        if sizes.max() < 2 * FLOOR_MA_PP:
            return Shape(float(np.median(sizes)), None, float(np.median(offsets)), 0.0, 0.0, resolution)
        plateau = np.flatnonzero(sizes >= _PLATEAU * sizes.max())
        ma_pp = float(np.median(sizes[plateau]))
        found_hz = np.median([frequency_near(windows[index], self.rate, hz) for index in plateau])
        low, high = (np.flatnonzero(sizes >= share * ma_pp) * hop / self.rate for share in (_RAMP_FROM, _RAMP_TO))
        rise, fall = np.array([high[0] - low[0], low[-1] - high[-1]]) / (_RAMP_TO - _RAMP_FROM)
        return Shape(ma_pp, float(found_hz), float(np.median(offsets[plateau])), float(rise), float(fall), resolution)

    def beyond(self, least_ma: float, zero: float) -> np.ndarray:
        """Return the times at which it is further than this from `zero`."""
        return self.times[np.abs(self.milliamps - zero) > least_ma]

    def crest_near(self, time: float, hz: float) -> float | None:
        """Return the time of a sine's nearest peak or trough, to a fraction of a sample. It must go on for a cycle."""
        first = int(self.times.searchsorted(time - 0.1 / hz))
        count = max(round(0.7 * self.rate / hz), _FEWEST_FITTED)
        if first + count > len(self.times):
            return None
        sine = fit_sine(self.milliamps[first : first + count], self.rate, hz)
        if sine.ma_pp < FLOOR_MA_PP:
            return None
        phase_then = sine.phase + 2 * math.pi * hz * (time - self.times[first])
        return time - math.remainder(phase_then, math.pi) / (2 * math.pi * hz)
