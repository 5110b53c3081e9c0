"""An Agilent/Keysight 33250A, whose output drives the stimulator's high-impedance input."""

import math
from collections import deque

import numpy as np

from labctl_sim.devices.base import Current, Emulator

_INFINITE = 9.9e37
_NUMBERS = {"FREQ": 1e3, "VOLT": 0.1, "VOLT:OFFS": 0.0, "BURS:NCYC": 1.0, "BURS:PHAS": 0.0, "OUTP:LOAD": 50.0}
_WORDS = {"FUNC": "SIN", "VOLT:UNIT": "VPP", "BURS:MODE": "TRIG", "TRIG:SOUR": "IMM", "OUTP": "0", "BURS:STAT": "0"}
_SWITCH = {"ON": "1", "OFF": "0"}
_BUFFER_BYTES = 100
_BYTES_A_SECOND = 500  # at which it works through commands


class KeysightEmulator(Emulator):
    """With its input buffer full it asks the host to wait, by a line that pyserial ignores. More bytes are lost."""

    def __init__(self) -> None:
        self.clicks = 0
        """Of the output's relay, which can be heard."""
        self.reset()

    def reset(self) -> None:
        self._pending = b""
        self._busy_until = -math.inf
        self._errors: deque[str] = deque(maxlen=20)
        self._defaults()

    def receive(self, data: bytes, now: float) -> bytes:
        backlog = max(self._busy_until - now, 0) * _BYTES_A_SECOND
        data = data[: max(int(_BUFFER_BYTES - backlog), 0)]
        self._busy_until = now + (backlog + len(data)) / _BYTES_A_SECOND
        self._pending += data
        reply = ""
        while b"\n" in self._pending:
            line, later = self._pending.split(b"\n", 1)
            command = line.decode("ascii", errors="replace").strip().upper()
            if command in ("*OPC?", "*WAI") and now < self._burst_end:
                break  # and all that follows waits with it, even a stop
            self._pending = later
            if command and (answer := self._execute(*command.partition(" ")[::2], now)) is not None:
                reply += answer + "\n"
                self._busy_until = now  # it answers only when all that came before is done
        return reply.encode()

    def _waveform(self, times: np.ndarray) -> np.ndarray:
        during, after = self._current(times[0]), self._current(times[-1])
        phase = 2 * np.pi * during.hz * (times - self._burst_began) + math.radians(self._numbers["BURS:PHAS"])
        has_ended = (times >= self._burst_end) & (not after.ma_pp)
        return np.where(has_ended, after.ma_dc, during.ma_dc + during.ma_pp / 2 * np.sin(phase))

    def _current(self, now: float) -> Current:
        if self._words["OUTP"] != "1" and not (self.ignores_stop and now < self._burst_end):
            return Current()
        gain = self.gain * self._open_circuit(self._numbers["OUTP:LOAD"])
        swing, offset = self._numbers["VOLT"] * gain, self._numbers["VOLT:OFFS"] * gain
        if self._words["BURS:STAT"] == "0" or self._words["TRIG:SOUR"] == "IMM" or now < self._burst_end:
            return Current(swing, self._numbers["FREQ"] * self.speed, offset)
        return Current(ma_dc=offset + round(swing / 2 * math.sin(math.radians(self._numbers["BURS:PHAS"])), 12))

    @staticmethod
    def _open_circuit(load: float) -> float:
        """Return how much more than the displayed voltage a high-impedance input receives."""
        return (load + 50) / load

    def _defaults(self) -> None:
        self._numbers = dict(_NUMBERS)
        self._words = dict(_WORDS)
        self._burst_began = self._burst_end = 0.0

    def _execute(self, name: str, value: str, now: float) -> str | None:
        match name:
            case "*IDN?":
                return "Agilent Technologies,33250A,0,2.01-1.01-2.00-03-2"
            case "*OPC?":
                return "1"
            case "SYST:ERR?":
                return self._errors.popleft() if self._errors else '+0,"No error"'
            case "*RST":
                self._defaults()
            case "*CLS":
                self._errors.clear()
            case "*WAI":
                pass
            case "*TRG" if self._words["TRIG:SOUR"] == "BUS" and self._words["BURS:STAT"] == "1":
                if now >= self._burst_end:
                    self._burst_began = now
                    self._burst_end = now + self._numbers["BURS:NCYC"] / self._numbers["FREQ"]
            case "*TRG":
                self._errors.append('-211,"Trigger ignored"')
            case _ if name.startswith("APPL:"):
                self._words |= {"OUTP": "1", "BURS:STAT": "0"}
            case _ if name.endswith("?") and name[:-1] in self._numbers:
                return f"{self._numbers[name[:-1]]:+.13E}"
            case _ if name.endswith("?") and name[:-1] in self._words:
                return self._words[name[:-1]]
            case _ if name in self._words and value:
                value = _SWITCH.get(value, value)
                self.clicks += name == "OUTP" and value != self._words[name]
                self._words[name] = value
            case _ if name in self._numbers:
                self._set_number(name, value, now)
            case _:
                self._errors.append('-113,"Undefined header"')
        return None

    def _set_number(self, name: str, text: str, now: float) -> None:
        try:
            value = _INFINITE if text == "INF" else float(text)
        except ValueError:
            self._errors.append('-104,"Data type error"')
            return
        shown = 2 / self._open_circuit(self._numbers["OUTP:LOAD"])
        limits = {
            "VOLT": (0.001 * shown, 10 * shown),
            "BURS:NCYC": (1, 1e6),
            "FREQ": (1e-6, 8e7),
            "OUTP:LOAD": (1, _INFINITE),
        }
        low, high = limits.get(name, (-360, 360))
        if not low <= value <= high:
            value = min(max(value, low), high)
            self._errors.append('-222,"Data out of range"')
        if name == "OUTP:LOAD":  # the output stays as it is, and the displayed numbers change
            for voltage in ("VOLT", "VOLT:OFFS"):
                self._numbers[voltage] *= self._open_circuit(self._numbers[name]) / self._open_circuit(value)
        self._numbers[name] = value
        if name == "VOLT" and now < self._burst_end:
            self._burst_end = now + self._numbers["BURS:NCYC"] / self._numbers["FREQ"]
