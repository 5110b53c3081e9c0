"""Any stimulator, worked by hand. labctl keeps the time and the dose, and the operator confirms each step."""

from labctl.config.rig import StimulatorSettings
from labctl.errors import DeviceError
from labctl.stimulation.interface import Capabilities, Stimulator, Waveform


class ManualSettings(StimulatorSettings):
    port: None = None
    """There is none."""


class Manual(Stimulator):
    Settings = ManualSettings
    can = Capabilities(ramp=True, stop=False, ends_alone=True, programmable=False, starts_by_hand=True)

    def identify(self) -> str:
        return "stimulator worked by hand"

    def prepare(self, wave: Waveform) -> None:
        """The operator enters the study code."""

    def start(self) -> None:
        """The operator presses start."""

    def stop(self) -> None:
        raise DeviceError("This stimulator can only be stopped by hand.")
