"""Agilent/Keysight 33250A over RS-232, wired to a stimulator's analog input.

A block is one finite burst, so it ends on time without the computer. It cannot ramp: changing the
amplitude switches attenuators, which glitches.
"""

import itertools
import math
from decimal import ROUND_DOWN, Context, Decimal
from typing import Any

from labctl.errors import DeviceError, InputError
from labctl.stimulation.interface import Capabilities, SourceSettings, Stimulator, Waveform

MAX_CYCLES = 1_000_000
HIGH_IMPEDANCE = 9.9e37


class KeysightSettings(SourceSettings):
    baud: int = 57600
    """As set on the generator's panel."""


class Keysight33250A(Stimulator):
    Settings = KeysightSettings
    can = Capabilities(
        ramp=False, stop=True, ends_alone=True, programmable=True, smallest_volts_pp=0.002, largest_volts_pp=20.0
    )

    @classmethod
    def serial_options(cls, settings: Any) -> dict[str, Any]:
        return {"baudrate": settings.baud, "dsrdtr": True}

    @classmethod
    def achievable(cls, wave: Waveform) -> float:
        if wave.cycles > MAX_CYCLES:
            longest = MAX_CYCLES / wave.frequency / 60
            raise InputError(f"A burst of the 33250A lasts at most {longest:.1f} min here. Split the block.")
        four_digits = Context(prec=4, rounding=ROUND_DOWN).create_decimal(f"{wave.volts_pp:.12g}")
        return float(four_digits.quantize(Decimal("0.0001"), ROUND_DOWN))

    def identify(self) -> str:
        self.line.discard_input()
        fields = self._query("*IDN?").split(",")
        if fields[1:2] != ["33250A"]:
            raise DeviceError(f"The device calls itself '{','.join(fields)}', not a 33250A.")
        return ",".join(fields)

    def prepare(self, wave: Waveform) -> None:
        self.stop()
        self._silent = wave.silent
        # The order matters. The default trigger would repeat the burst for ever, and the default load of
        # 50 ohms doubles the voltage and rescales any amplitude that was set before it.
        self._wanted: dict[str, str | float] = {
            "TRIG:SOUR": "BUS",
            "OUTP:LOAD": HIGH_IMPEDANCE,
            "FUNC": "SIN",
            "FREQ": wave.frequency,
            "VOLT:UNIT": "VPP",
            "VOLT": self.achievable(wave),
            "VOLT:OFFS": 0,
            "BURS:MODE": "TRIG",
            "BURS:NCYC": wave.cycles,
            "BURS:PHAS": 0,  # between bursts the output rests at this phase: any other would be DC
            "BURS:STAT": 1,
        }
        self._in_turn = itertools.cycle(self._wanted)
        self._send("*RST")
        self._query("*OPC?", timeout=5.0)  # safe only here: during a burst it would block until the end
        self._send("*CLS")
        self._no_errors()
        for name, value in self._wanted.items():
            self._set(name, value)
        self._read_back()

    def start(self) -> None:
        """A silent block switches the output on as well, since the relay can be heard. It is never triggered."""
        self._read_back()  # after a reset, the output would be an endless 1 kHz
        self._set("OUTP", 1)
        self._expect("BURS:STAT", 1)
        self.commanded = self.clock.now()
        self._send("*CLS" if self._silent else "*TRG")
        self._no_errors()

    def stop(self) -> None:
        """The leading line feed ends any command that was cut short. Two replies rule out one stale one."""
        self.line.discard_input()
        for _ in range(2):
            self._send("\nOUTP 0")
            self._expect("OUTP", 0)

    def check(self) -> None:
        """Someone may turn a knob. Reading all settings each time would keep STOP waiting, so they take turns."""
        self._expect("OUTP", 1)
        for name in ("VOLT", next(self._in_turn)):
            self._expect(name, self._wanted[name])

    def check_waiting(self) -> None:
        self._expect("OUTP", 0)

    def _set(self, name: str, value: str | float) -> None:
        """The reply also paces the commands: the input buffer is small, and pyserial ignores the call to wait."""
        self._send(f"{name} {'INF' if value == HIGH_IMPEDANCE else value}")
        self._expect(name, value)

    def _read_back(self) -> None:
        """One setting can change another, so all are read again."""
        for name, value in (self._wanted | {"OUTP": 0}).items():
            self._expect(name, value)
        self._no_errors()

    def _expect(self, name: str, wanted: str | float) -> None:
        reply = self._query(f"{name}?")
        try:
            same = reply == wanted if isinstance(wanted, str) else math.isclose(float(reply), wanted, rel_tol=1e-7)
        except ValueError:
            same = False
        if not same:
            raise DeviceError(f"The 33250A has {name} {reply}, where {wanted} was set.")

    def _no_errors(self) -> None:
        if (error := self._query("SYST:ERR?")).split(",")[0] not in ("0", "+0"):
            raise DeviceError(f"The 33250A reports {error}.")

    def _query(self, query: str, **timeout: float) -> str:
        self._send(query)
        return self.line.receive_line(**timeout)

    def _send(self, command: str) -> None:
        self.line.send(f"{command}\n".encode("ascii"))
