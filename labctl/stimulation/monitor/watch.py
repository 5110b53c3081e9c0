"""The monitor as the guard uses it. The guard says what it plays, and asks what is wrong."""

import math
from collections import deque
from collections.abc import Callable
from typing import Protocol

import numpy as np

from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.stimulation.interface import Clock, Waveform, driver_for
from labctl.stimulation.limits import gain_of
from labctl.stimulation.monitor.judge import WINDOW_S, Finding, Judge
from labctl.stimulation.monitor.plan import EARLY_S, LATE_S, Play
from labctl.streams.header import Header
from labctl.streams.monitor import MonitorLayout, monitor_layout

LOOK_S = 0.04
BLIND_S = 1.0
"""For how long current may flow while the monitor has nothing new."""
BLIND = Finding(
    "blind",
    "The monitor's stream has stopped or frozen, loses most samples, or has a wrong clock. Check the amplifier.",
)

_CONNECTING_S = 8.0
_PLAYS_KEPT = 4
_STORED_EARLY_S = 1.0
"""A stored program may be so much shorter than its block."""
_BY_HAND_LATE_S, _TRIGGERED_LATE_S = 2.0, 0.5
"""An operator may confirm before they start it, and a stimulator may take a moment over its trigger."""


class Samples(Protocol):
    """A stream that can be read without waiting, with timestamps on the guard's clock."""

    @property
    def header(self) -> Header | None: ...

    def pull(self) -> tuple[np.ndarray, np.ndarray] | None: ...


class Plan:
    """What the guard has told the device. On a rig with no monitor, that is all there is to a watch."""

    due = math.inf
    """When to `look` next."""

    def __init__(self, rig: Rig) -> None:
        assert rig.stimulator
        self._gain = gain_of(rig)
        can = driver_for(rig.stimulator).can
        self._early = self._late = 0.0
        if not can.programmable:
            self._early = _STORED_EARLY_S
            self._late = _BY_HAND_LATE_S if can.starts_by_hand else _TRIGGERED_LATE_S
        self.plays: deque[Play] = deque(maxlen=_PLAYS_KEPT)

    def starting(self, wave: Waveform, now: float) -> None:
        if not wave.silent:
            self.plays.append(Play(wave, wave.volts_pp * self._gain, now - self._early))

    def started(self, now: float) -> None:
        for play in self.plays:
            play.latest = min(play.latest, now + self._late)

    def stopping(self, now: float) -> None:
        for play in self.plays:
            play.released = min(play.released, now)

    def stopped(self, now: float) -> None:
        for play in self.plays:
            play.stopped = min(play.stopped, now)

    def look(self, *, needed: bool) -> Finding | None:
        return None

    def require_sight(self) -> None:
        pass

    def confirms_silence(self) -> bool:
        return True

    @property
    def is_blind(self) -> bool:
        return False


class Watch(Plan):
    """`alive` is called while it waits."""

    def __init__(self, rig: Rig, samples: Samples, clock: Clock, alive: Callable[[], None] = lambda: None) -> None:
        super().__init__(rig)
        self._rig, self._samples, self._clock, self._alive = rig, samples, clock, alive
        self._layout: MonitorLayout | None = None
        self._judge: Judge | None = None
        self._last_sample: np.ndarray | None = None
        self._answerable_from = math.inf
        """Earlier samples may show what another guard played."""
        self.due = clock.now()

    def look(self, *, needed: bool) -> Finding | None:
        """Judge what has come. If the monitor is `needed`, its silence is a finding too."""
        self.due = self._clock.now() + LOOK_S
        finding = self._read()
        return finding or (BLIND if needed and self.is_blind else None)

    def require_sight(self) -> None:
        """Wait for a guard's first samples, or refuse."""
        if not self._wait(lambda: not self.is_blind, _CONNECTING_S):
            raise InputError(BLIND.text)

    def confirms_silence(self) -> bool:
        """Wait for samples from after the last stop, and say whether they have no current.

        That takes as long in every condition. If none come, nothing is confirmed.
        """
        needed = self._clock.now() + LATE_S

        def has_seen() -> bool:
            return bool(self._judge and self._judge.judged_from > needed)

        self._wait(lambda: has_seen() or self.is_blind, LATE_S + WINDOW_S + BLIND_S)
        return bool(self._judge and has_seen() and self._judge.is_quiet)

    @property
    def is_blind(self) -> bool:
        judge = self._judge
        return not judge or judge.judged_until <= self._clock.now() - BLIND_S or judge.is_patchy

    def _wait(self, done: Callable[[], bool], seconds: float) -> bool:
        """A fault that these samples prove, and that lasts, is found again by the next look."""
        deadline = self._clock.now() + seconds
        self._read()
        while not done() and self._clock.now() < deadline:
            self._alive()
            self._clock.sleep(LOOK_S / 2)
            self._read()
        return done()

    def _read(self) -> Finding | None:
        self._answerable_from = min(self._answerable_from, self._clock.now() + LATE_S)
        if not (chunk := self._samples.pull()) or not (header := self._samples.header):
            return None
        if not (self._layout and self._judge):
            try:
                self._layout = monitor_layout(header, self._rig, stream="")
            except InputError:  # preflight says what the stream lacks, and here that is as if it sent nothing
                return None
            self._judge = Judge(header.rate, self.plays)
        times, milliamps = chunk[0], self._layout.milliamps(chunk[1])
        # After a jump of its clock, real current would seem unplanned and a sham would not. So none is judged.
        age = self._clock.now() - times
        usable = np.isfinite(milliamps) & (age > -EARLY_S) & (age < 2 * BLIND_S) & (times > self._answerable_from)
        usable &= ~self._repeats(chunk[1])
        return self._judge.hear(times[usable], milliamps[usable])

    def _repeats(self, samples: np.ndarray) -> np.ndarray:
        """Mark the samples of a frozen amplifier, which would pass for a sham, and for a fault in real current.

        Live EEG is never the same twice in every channel. A converter with a stream of its own may well be.
        """
        assert self._rig.monitor
        if self._rig.monitor.is_given:
            return np.zeros(len(samples), bool)
        before = np.zeros((1, samples.shape[1]), samples.dtype) if self._last_sample is None else self._last_sample
        joined = np.concatenate([before, samples])
        self._last_sample = joined[-1:]
        return (joined[1:] == joined[:-1]).all(axis=1)
