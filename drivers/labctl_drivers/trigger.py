"""Trigger boxes: event codes for an amplifier, and the edge that starts a stimulator's stored program."""

from typing import Annotated, Any

from pydantic import Field

from labctl import plugins
from labctl.config.rig import BoxName, StimulatorSettings
from labctl.errors import DeviceError
from labctl.stimulation.boxes import TriggerBox
from labctl.stimulation.interface import Capabilities, Stimulator, Waveform

TRIGGERBOX = TriggerBox("Brain Products TriggerBox", baud=2_000_000, latches=True)
# Its switch chooses between pulsing and latching, and cannot be read. At 1200 baud it enters its bootloader.
MMBT_S = TriggerBox("Neurospec MMBT-S", baud=9600, latches=True)
BIOSEMI = TriggerBox("BioSemi USB trigger", baud=115_200, latches=False)


class TriggerSettings(StimulatorSettings):
    port: str
    """The box's serial port."""
    box: BoxName
    """`triggerbox`, `mmbt-s` or `biosemi`."""
    start_line: Annotated[int, Field(ge=1, le=8)]
    """The line, from 1 to 8, that is wired to the stimulator's trigger input."""

    @property
    def wiring(self) -> str:
        return f"{super().wiring}, line {self.start_line}"


class TriggeredProgram(Stimulator):
    """No box replies and no edge stops a program, so the operator confirms both start and end.

    A TriggerBox rests with all lines high. `identify` lowers them, and they stay low while the port is held.
    """

    Settings = TriggerSettings
    can = Capabilities(ramp=True, stop=False, ends_alone=True, programmable=False, waits_for_trigger=True)

    @classmethod
    def serial_options(cls, settings: Any) -> dict[str, Any]:
        return {"baudrate": plugins.load("trigger_boxes", settings.box).baud}

    @property
    def _box(self) -> TriggerBox:
        box: TriggerBox = plugins.load("trigger_boxes", self.settings.box)
        return box

    @property
    def _start_bit(self) -> int:
        return 1 << (int(self.settings.start_line) - 1)

    def identify(self) -> str:
        self._box.lower(self.line, self.clock)
        return self._box.name

    def prepare(self, wave: Waveform) -> None:
        """The operator enters the study code."""

    def start(self) -> None:
        self._box.pulse(self.line, self.clock, self._start_bit)

    def mark(self, code: int) -> None:
        self._box.pulse(self.line, self.clock, code & 0xFF & ~self._start_bit)

    def stop(self) -> None:
        raise DeviceError("A stored program can only be stopped by hand.")
