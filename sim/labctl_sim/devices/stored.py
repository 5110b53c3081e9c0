"""A stimulator that runs a stored program, and the trigger boxes that can start it."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from labctl_sim.devices.base import Current, Emulator

_PULSE_S = 0.008


@dataclass
class StoredStimulator(Emulator):
    """Worked from its front panel. In study mode, a code decides whether it stimulates for real."""

    ma_pp: float
    hz: float
    duration: float
    ramp: float
    codes: dict[str, str] = field(default_factory=dict)
    active: bool = True
    waiting: bool = False
    """Whether the operator has made it wait for its trigger. It goes on waiting after each run."""
    _started: float = -math.inf

    def enter_code(self, code: str) -> None:
        self.active = self.codes[code] == "real"

    def press_start(self, now: float) -> None:
        if now >= self._started + self.duration:
            self._started = now

    def reset(self) -> None:
        """Also what switching it off by hand does."""
        self._started, self.waiting = -math.inf, False

    def receive(self, data: bytes, now: float) -> bytes:
        return b""

    def _waveform(self, times: np.ndarray) -> np.ndarray:
        peaks = np.array([self._current(time).ma_pp / 2 for time in times])
        return peaks * np.sin(2 * np.pi * self.hz * self.speed * (times - self._started)) if peaks.any() else peaks

    def _current(self, now: float) -> Current:
        inside = min(now - self._started, self._started + self.duration - now)
        if inside < 0 or not self.active:
            return Current()
        return Current(self.ma_pp * min(1.0, inside / self.ramp if self.ramp else 1.0), self.hz * self.speed)


class TriggerBoxEmulator(Emulator):
    """`kind` is 'triggerbox', 'biosemi', or 'mmbt-s' with its switch at 'P' (pulse) or 'S' (latch).

    `codes` holds what an amplifier on its lines would note. A rising `start_line` starts a stimulator that waits
    for it. A TriggerBox rests with all lines high.
    """

    reset_drops_port = True

    def __init__(
        self, kind: str, stimulator: StoredStimulator | None = None, *, start_line: int = 8, switch: str = "S"
    ) -> None:
        self._kind = kind
        self.stimulator = stimulator
        self._start_bit = 1 << (start_line - 1)
        self._latches = kind == "triggerbox" or (kind == "mmbt-s" and switch == "S")
        self.codes: list[int] = []
        self._understands = True
        self.reset()

    def reset(self) -> None:
        self._lines, self._since = 0xFF if self._kind == "triggerbox" else 0, -math.inf

    def power_cycle(self, now: float) -> None:
        self._lines = 0
        if self._kind == "triggerbox":
            self._set_lines(0xFF, now)

    def use_from_another_program(self, now: float) -> None:
        """Do as the vendor's examples do: lower all lines on opening, and raise them on closing."""
        for code in (0x00, 0xFF):
            self._set_lines(code, now)

    def opened(self, options: dict[str, Any]) -> None:
        """At 1200 baud the MMBT-S enters its bootloader; at any wrong rate, nothing gets through."""
        wanted = {"triggerbox": 2_000_000, "mmbt-s": 9600, "biosemi": 115_200}[self._kind]
        self._understands = options.get("baudrate", 9600) == wanted

    def receive(self, data: bytes, now: float) -> bytes:
        for code in data if self._understands else b"":
            self._set_lines(code, now)
        return b""

    def develop(self, flaw: str, now: float) -> None:
        if self.stimulator:
            self.stimulator.develop(flaw, now)

    def mend(self) -> None:
        if self.stimulator:
            self.stimulator.mend()

    def _waveform(self, times: np.ndarray) -> np.ndarray:
        return self.stimulator.waveform(times) if self.stimulator else np.zeros(len(times))

    def _current(self, now: float) -> Current:
        return self.stimulator.current(now) if self.stimulator else Current()

    def _set_lines(self, code: int, now: float) -> None:
        before = self._lines if self._latches or now < self._since + _PULSE_S else 0
        if code and code != before:
            self.codes.append(code)
        if self.stimulator and self.stimulator.waiting and code & ~before & self._start_bit:
            self.stimulator.press_start(now)
        self._lines, self._since = code, now
