"""Hold the monitor's samples against the plan.

Every 10 ms, the newest few cycles are measured. A window that straddles the edge of a train has an offset, and no
proper frequency. So most faults count only once they have lasted for longer than any edge could explain.

Lost samples tear a wave, but leave a sham as it is. An alarm that they raised would therefore tell the condition.
So a window with a gap is held against all the time that it spans, and fitted by its timestamps.
"""

import math
from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from labctl.stimulation.monitor.plan import EARLY_S, LATE_S, Play
from labctl.stimulation.monitor.sines import Sine, cycles_in, fit_sine, fit_sine_at, frequency_near, size_of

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
_BETTER_FIT = 0.8  # if timestamps shrink a fit's residue to this share, they show a gap and not their own jitter
_NEWEST_S, _NEWEST_WITHIN_S = 0.5, 2.0  # a stream is patchy if so much of its samples took longer than this to come
_ON_PITCH = 0.1  # the share of a sine's size that a fit by timestamps may leave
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


def _sure_excess(size: float, values: np.ndarray, most: float) -> Iterator[_Doubt]:
    """A gap can inflate the `size` of some samples, but cannot widen their range."""
    return _excess(min(size, float(np.ptp(values))), most)


def _out_of_bounds(sine: Sine, most: float, edge_s: float) -> Iterator[_Doubt]:
    yield from _excess(sine.size, most)
    if abs(sine.offset_ma) > MOST_DC_MA:
        yield _Doubt(_DIRECT, edge_s, sine.offset_ma > 0)


class Judge:
    def __init__(self, rate: float, plays: deque[Play]) -> None:
        """Its owner keeps `plays` up to date, in the order of time."""
        self._rate, self._plays = rate, plays
        self._hop = max(round(_HOP_S * rate), 1)
        self._times, self._values = np.empty(0), np.empty(0)
        self._unjudged = 0
        self._lasted: dict[tuple[str, bool], int] = {}
        """For how many samples each doubt has held. The time of a gap proves nothing."""
        self._sizes: deque[tuple[float, float]] = deque(maxlen=round(_KEPT_S / _HOP_S))
        self.judged_from = self.judged_until = -math.inf
        """The span of the last window."""
        self.is_quiet = True
        """Whether the last window, if nothing was planned for it, had no current."""

    @property
    def is_patchy(self) -> bool:
        """Whether so many samples are being lost that a fault would take too long to prove."""
        newest = self._times[-round(_NEWEST_S * self._rate) :]
        return bool(len(newest) and newest[-1] - newest[0] > _NEWEST_WITHIN_S)

    def hear(self, times: np.ndarray, milliamps: np.ndarray) -> Finding | None:
        """Take the next samples, and return the first fault that they prove."""
        kept = round(_KEPT_S * self._rate)
        self._times = np.concatenate([self._times[-kept:], times])
        self._values = np.concatenate([self._values[-kept:], milliamps])
        first_end = len(self._values) - len(times) + self._hop - self._unjudged
        findings = [
            self._judge(self._times[:end], self._values[:end])
            for end in range(first_end, len(self._values) + 1, self._hop)
        ]
        self._unjudged = (self._unjudged + len(times)) % self._hop
        return next(filter(None, findings), None)

    def _judge(self, times: np.ndarray, values: np.ndarray) -> Finding | None:
        count = round(WINDOW_S * self._rate)
        self.judged_from, self.judged_until = self._start_of(times, count), float(times[-1])
        if showing := [play for play in self._plays if play.may_show(self.judged_from, self.judged_until)]:
            doubts = [*self._against(showing, times, values)]
        else:
            doubts = [*self._against_silence(values[-count:], self.judged_until)]
        doubts += self._shortfalls(times)
        keys = [(doubt.finding.kind, doubt.sign) for doubt in doubts]
        self._lasted = {key: self._lasted[key] + self._hop if key in self._lasted else 0 for key in keys}
        for doubt, key in zip(doubts, keys, strict=True):
            if self._lasted[key] / self._rate >= doubt.patience:
                return doubt.finding
        return None

    def _start_of(self, times: np.ndarray, count: int) -> float:
        """Return when the newest `count` samples began. A gap among them makes that earlier."""
        return min(float(times[-count:][0]), float(times[-1]) - count / self._rate)

    def _against_silence(self, window: np.ndarray, time: float) -> Iterator[_Doubt]:
        offset, size = float(window.mean()), size_of(window)
        self._sizes.append((time, size))
        self.is_quiet = abs(offset) <= MOST_DC_MA and size <= FLOOR_MA_PP
        if abs(offset) > MOST_DC_MA:
            yield _Doubt(_DIRECT, _GLITCH_S, offset > 0)
        if size > FLOOR_MA_PP:
            finding = Finding("unplanned", f"The monitor measured {size:.2f} mApp, where no current was planned.")
            yield _Doubt(finding, _GLITCH_S)

    def _against(self, showing: list[Play], times: np.ndarray, values: np.ndarray) -> Iterator[_Doubt]:
        play, time = showing[-1], float(times[-1])
        hz, whole = play.wave.frequency, self._window(play)
        count = min(whole, round(_SLOW_WINDOW_S * self._rate))
        steady = play.is_steady(self._start_of(times, count), time)
        count = count if steady else whole
        most = max(one.most(time) for one in showing)
        if len(values) < count:  # the stream has just begun. A part of a cycle fits no sine, but it can be too large
            yield from _sure_excess(size_of(values), values, most)
            return
        window, seconds = values[-count:], count / self._rate
        sine = fit_sine(window, self._rate, hz)
        self._sizes.append((time, sine.size))
        edge_s = (min(seconds, WINDOW_S) if steady else seconds) + 3 * _HOP_S
        has_pitch = sine.size > 2 * FLOOR_MA_PP and count == whole
        off_pitch = self._off_pitch(window, hz, sine, edge_s, steady=steady) if has_pitch else ()
        across = self._fit_across_gap(times[-count:], window, hz, sine)
        if not across:
            yield from _out_of_bounds(sine, most, edge_s)
            yield from off_pitch
            return
        doubts = [*_out_of_bounds(across, most, edge_s)]
        if across.other_ma_pp > _ON_PITCH * across.ma_pp:
            doubts += off_pitch
        # Timestamps jitter, so even that fit may be off until the gap has left the window.
        for doubt in doubts:
            yield doubt._replace(patience=doubt.patience + seconds)
        yield from _sure_excess(across.size, window, most)  # which need not wait

    def _fit_across_gap(self, times: np.ndarray, window: np.ndarray, hz: float, as_unbroken: Sine) -> Sine | None:
        """Return the fit by timestamps, if the window has a gap."""
        if np.diff(times).max() < 1.5 / self._rate:
            return None
        sine = fit_sine_at(times, window, hz)
        fits_better = sine.other_ma_pp < _BETTER_FIT * as_unbroken.other_ma_pp
        return sine if fits_better or self._lost(times) > _SURE_GAP_S else None

    def _lost(self, times: np.ndarray) -> float:
        """Return the seconds that are missing between these samples."""
        return max(float(times[-1] - times[0]) - (len(times) - 1) / self._rate, 0.0)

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

    def _shortfalls(self, times: np.ndarray) -> Iterator[_Doubt]:
        """Look back to a moment whose current must have shown by now, whatever the delay."""
        for play in self._plays:
            count = self._window(play)
            moment = float(times[-1]) - LATE_S - count / self._rate
            if play.least(moment) < 2 * FLOOR_MA_PP:
                continue
            # A gap may have swallowed that moment. So the current must be sure for as long on either side of it.
            lost = self._lost(times[-count - round((LATE_S + EARLY_S) * self._rate) :])
            least = min(play.least(moment - lost), play.least(moment + lost))
            if least < 2 * FLOOR_MA_PP:
                continue
            largest = max((size for stamp, size in self._sizes if stamp >= moment - EARLY_S), default=math.inf)
            if largest < TOO_LOW * least:
                text = f"The monitor measured {largest:.2f} mApp, where {least:.2f} mApp was planned."
                yield _Doubt(Finding("missing", text), _GLITCH_S)

    def _window(self, play: Play) -> int:
        """Return the samples of some whole cycles. They must fit well into a short train."""
        return cycles_in(min(WINDOW_S, play.wave.end / 3), self._rate, play.wave.frequency)
