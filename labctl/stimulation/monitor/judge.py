"""Hold the monitor's samples against the plan.

Every 10 ms, the newest few cycles are measured. A window that straddles the edge of a train has an offset, and no
proper frequency. So most faults count only once they have lasted for longer than any edge could explain.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labctl.stimulation.monitor.plan import EARLY_S, LATE_S, Play
from labctl.stimulation.monitor.sines import Sine, cycles_in, fit_sine, frequency_near, size_of

MOST_DC_MA = 0.05
FLOOR_MA_PP = 0.05
"""A sine that is smaller than this is taken for none."""
TOO_HIGH = 1.15
"""Of the planned amplitude, so that a fifth too much is sure to be caught."""
TOO_LOW = 0.5
STEADY_HZ_TOLERANCE, RAMP_HZ_TOLERANCE = 0.05, 0.15
WINDOW_S = 0.1

_HOP_S = 0.01
_SLOW_WINDOW_S = 0.25  # of a slow wave's plateau, for which a whole cycle would take too long
_GLITCH_S = 0.02
_KEPT_S = 3.0
_SURE_GAP_S = LATE_S + EARLY_S  # more than stamps can jitter
_JUDGED_BETWEEN_STARTS_S = 5.0  # enough to prove a fault in the slowest wave
_PURE = 0.04  # the share of a sine's size that may be noise


class Finding(NamedTuple):
    """`text` may tell the condition."""

    kind: str
    text: str


_DIRECT = Finding("direct current", f"The monitor measured direct current of over {MOST_DC_MA * 1000:g} uA.")


class _Doubt(NamedTuple):
    """What is wrong with one window. It is a finding once it has lasted for `patience`, with one `sign`."""

    finding: Finding
    patience: float
    sign: bool = True


def _excess(size: float, most: float) -> Iterator[_Doubt]:
    if size > max(TOO_HIGH * most, most + FLOOR_MA_PP):
        text = f"The monitor measured {size:.2f} mApp, where at most {most:.2f} mApp was planned."
        yield _Doubt(Finding("too high", text), _GLITCH_S)


class Judge:
    def __init__(self, rate: float, plays: deque[Play]) -> None:
        """Its owner keeps `plays` up to date, in the order of time."""
        self._rate, self._plays = rate, plays
        self._hop = max(round(_HOP_S * rate), 1)
        self._values = np.empty(0)
        self._unjudged = 0
        self._newest = math.inf
        self._unbroken_from = -math.inf
        self._heard_since_start = math.inf
        self._since: dict[tuple[str, bool], float] = {}
        self._sizes: deque[tuple[float, float]] = deque(maxlen=round(_KEPT_S / _HOP_S))
        self.judged_until = -math.inf
        self.is_quiet = True
        """Whether the last window, if nothing was planned for it, had no current."""

    def hear(self, times: np.ndarray, milliamps: np.ndarray) -> Finding | None:
        """Take the next samples, and return the first fault that they prove."""
        findings, first = [], 0
        for index in np.flatnonzero(np.diff(times, prepend=self._newest) > _SURE_GAP_S).tolist():
            findings.append(self._hear_unbroken(times[first:index], milliamps[first:index]))
            self._start_afresh(float(times[index]))
            first = index
        findings.append(self._hear_unbroken(times[first:], milliamps[first:]))
        self._newest = float(times[-1]) if len(times) else self._newest
        return next(filter(None, findings), None)

    def _start_afresh(self, time: float) -> None:
        """Samples from before a gap would show real current where none is planned now, and so tell it from a sham.

        Each fresh start costs a window and a fault's patience. So gaps that come often are judged across, which may
        raise a false alarm, but hides nothing.
        """
        if self._heard_since_start >= _JUDGED_BETWEEN_STARTS_S * self._rate:
            self._values, self._since, self._unbroken_from = np.empty(0), {}, time
            self._heard_since_start = 0
            self._sizes.clear()

    def _hear_unbroken(self, times: np.ndarray, milliamps: np.ndarray) -> Finding | None:
        self._values = np.concatenate([self._values[-round(_KEPT_S * self._rate) :], milliamps])
        self._heard_since_start += len(times)
        before = len(self._values) - len(times)
        findings = [
            self._judge(self._values[: before + index + 1], float(times[index]))
            for index in range(self._hop - self._unjudged - 1, len(times), self._hop)
        ]
        self._unjudged = (self._unjudged + len(times)) % self._hop
        return next(filter(None, findings), None)

    def _judge(self, values: np.ndarray, time: float) -> Finding | None:
        self.judged_until = time
        showing = [play for play in self._plays if play.may_show(time - WINDOW_S, time)]
        doubts = [*(self._against(showing, values, time) if showing else self._against_silence(values, time))]
        doubts += self._shortfalls(time)
        keys = [(doubt.finding.kind, doubt.sign) for doubt in doubts]
        self._since = {key: self._since.get(key, time) for key in keys}
        proven = (doubt for doubt, key in zip(doubts, keys, strict=True) if time - self._since[key] >= doubt.patience)
        return next((doubt.finding for doubt in proven), None)

    def _against_silence(self, values: np.ndarray, time: float) -> Iterator[_Doubt]:
        window = values[-round(WINDOW_S * self._rate) :]
        offset, size = float(window.mean()), size_of(window)
        self._sizes.append((time, size))
        self.is_quiet = abs(offset) <= MOST_DC_MA and size <= FLOOR_MA_PP
        if abs(offset) > MOST_DC_MA:
            yield _Doubt(_DIRECT, _GLITCH_S, offset > 0)
        if size > FLOOR_MA_PP:
            finding = Finding("unplanned", f"The monitor measured {size:.2f} mApp, where no current was planned.")
            yield _Doubt(finding, _GLITCH_S)

    def _against(self, showing: list[Play], values: np.ndarray, time: float) -> Iterator[_Doubt]:
        play = showing[-1]
        hz, whole = play.wave.frequency, self._window(play)
        count = min(whole, round(_SLOW_WINDOW_S * self._rate))
        steady = play.is_steady(time - count / self._rate, time)
        count = count if steady else whole
        most = max(one.most(time) for one in showing)
        if len(values) < count:  # as after a gap. A part of a cycle fits no sine, but it can be too large
            yield from _excess(size_of(values), most)
            return
        window, seconds = values[-count:], count / self._rate
        sine = fit_sine(window, self._rate, hz)
        self._sizes.append((time, sine.size))
        edge_s = (min(seconds, WINDOW_S) if steady else seconds) + 3 * _HOP_S
        yield from _excess(sine.size, most)
        if abs(sine.offset_ma) > MOST_DC_MA:
            yield _Doubt(_DIRECT, edge_s, sine.offset_ma > 0)
        if sine.size > 2 * FLOOR_MA_PP and count == whole:
            yield from self._off_pitch(window, hz, sine, edge_s, steady=steady)

    def _off_pitch(self, window: np.ndarray, hz: float, sine: Sine, edge_s: float, *, steady: bool) -> Iterator[_Doubt]:
        found = frequency_near(window, self._rate, hz)
        error = found / hz - 1
        text = f"The monitor measured another frequency than {hz:g} Hz."
        is_off = abs(error) > (STEADY_HZ_TOLERANCE if steady else RAMP_HZ_TOLERANCE)
        # Three times the frequency would pass that test. A ramp's steps blur the fit, so this is for the plateau.
        if is_off or (steady and sine.other_ma_pp > sine.ma_pp):
            yield _Doubt(Finding("frequency", text), edge_s, is_off and error > 0)
        # A train of a few cycles is over before that has lasted. But no edge is a pure sine of any frequency.
        if abs(error) > RAMP_HZ_TOLERANCE:
            own = fit_sine(window, self._rate, found)
            if own.other_ma_pp < _PURE * sine.size:
                yield _Doubt(Finding("pure frequency", text), _GLITCH_S, error > 0)

    def _shortfalls(self, time: float) -> Iterator[_Doubt]:
        """Look back to a moment whose current must have shown by now, whatever the delay."""
        for play in self._plays:
            moment = time - LATE_S - self._window(play) / self._rate
            if (least := play.least(moment)) < 2 * FLOOR_MA_PP or moment - EARLY_S < self._unbroken_from:
                continue
            largest = max((size for stamp, size in self._sizes if stamp >= moment - EARLY_S), default=math.inf)
            if largest < TOO_LOW * least:
                text = f"The monitor measured {largest:.2f} mApp, where {least:.2f} mApp was planned."
                yield _Doubt(Finding("missing", text), _GLITCH_S)

    def _window(self, play: Play) -> int:
        """Return the samples of some whole cycles. They must fit well into a short train."""
        return cycles_in(min(WINDOW_S, play.wave.end / 3), self._rate, play.wave.frequency)
