"""What a stimulator driver is. Only the guard calls one."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, ClassVar, Protocol

from labctl import plugins
from labctl.config.quantities import Gain
from labctl.config.rig import StimulatorSettings

if TYPE_CHECKING:
    from labctl.stimulation.line import Line


class Clock(Protocol):
    def now(self) -> float:
        """Steady seconds, on the session's clock."""

    def wall(self) -> float:
        """Unix seconds."""

    def boot(self) -> str:
        """Names this run of the computer, within which `now` can be compared. Empty if the system does not say."""

    def slept(self) -> float:
        """Seconds, so far, for which the computer was suspended and `now` stood still. A device goes on meanwhile."""

    def sleep(self, seconds: float) -> None: ...


@dataclass(frozen=True)
class Waveform:
    """A sine of whole cycles, so with no net charge, under a trapezoid.

    A `silent` one has the settings of a condition with current but must put out nothing. A driver should do
    the same work for it, so that neither time nor errors tell the conditions apart.
    """

    frequency: float
    volts_pp: float
    duration: float
    ramp: float
    fade: bool = False
    silent: bool = False

    @property
    def cycles(self) -> int:
        return math.floor((2 * self.ramp if self.fade else self.duration) * self.frequency + 1e-9)

    @property
    def end(self) -> float:
        """Seconds from the start until the output is zero for good."""
        return self.cycles / self.frequency

    def steady(self, earliest: float, latest: float) -> bool:
        """Return whether the output is at full amplitude all the time between these seconds."""
        return not self.silent and self.ramp <= earliest and latest <= self.end - self.ramp


@dataclass(frozen=True)
class Capabilities:
    """What a device can do. `labctl check` refuses a protocol that needs more."""

    ramp: bool
    """Its current can rise and fall gradually."""
    stop: bool
    """labctl can end the current, and have that confirmed."""
    ends_alone: bool
    """The current ends on time without the computer."""
    programmable: bool
    """labctl sets the waveform. Otherwise the device runs a program that is stored on it."""
    smallest_volts_pp: float = 0.0
    largest_volts_pp: float = math.inf
    starts_by_hand: bool = False
    waits_for_trigger: bool = False
    """Once the operator has readied it, any edge on its line starts it, whoever sends that."""
    leased: bool = False
    """The current ends within `requests.LEASE_S` of the last call of `tend`."""
    freezes: bool = False
    """While it does not answer, its output may stand still, which is direct current."""
    trains: bool = False
    """After `stop`, `start` plays what was prepared again, within a few milliseconds."""


class SourceSettings(StimulatorSettings):
    """A waveform source, wired to a stimulator's analog input."""

    port: str
    """A serial port, such as `COM3` or `/dev/ttyACM0`."""
    expected_gain: Gain = 2.0
    """What the stimulator and any attenuator should give. `labctl calibrate` checks against it."""


class Stimulator(ABC):
    """A driver. Each method raises if the device does not answer as it should."""

    Settings: ClassVar[type[StimulatorSettings]]
    can: ClassVar[Capabilities]

    due = math.inf
    """While it plays: when `tend` must be called next, if that is sooner than the guard's own round."""
    lease_end = math.inf
    """While it plays on a lease: when the output ends, unless it is tended before."""
    commanded: float | None = None
    """When the command that starts the output left, if `start` goes on talking to the device after it."""

    def __init__(self, settings: Any, line: Line, clock: Clock) -> None:
        self.settings, self.line, self.clock = settings, line, clock

    @classmethod
    def serial_options(cls, settings: Any) -> dict[str, Any]:
        """Return pyserial's options for the port."""
        return {}

    @classmethod
    def achievable(cls, wave: Waveform) -> float:
        """Return the volts peak-to-peak that `wave` would really have, never more than it asks for.

        Raises `InputError`, naming the ways out, if the device cannot play it.
        """
        return wave.volts_pp

    @classmethod
    def first_peak(cls, wave: Waveform) -> float:
        """Return the seconds from the start of `wave` to its first positive peak. By default it rises from zero."""
        return 0.25 / wave.frequency

    @abstractmethod
    def identify(self) -> str:
        """Return the device's identity, and raise if it is not one that the driver knows."""

    @abstractmethod
    def prepare(self, wave: Waveform) -> None:
        """Get ready to play `wave`, without putting out anything."""

    @abstractmethod
    def start(self) -> None:
        """Play what was prepared, once."""

    @abstractmethod
    def stop(self) -> None:
        """End the output now, from any state, even as the first call. Return only once that is confirmed."""

    def ramp_down(self) -> None:
        """Fall to zero over the ramp time. Called only while the output is steady."""
        self.stop()

    def check(self) -> None:
        """Raise if the device is no longer there, or no longer as it was set. Called while it plays."""
        self.identify()

    def tend(self) -> None:
        """Keep the output going, and check it. Called four times a second while it plays, and at `due`."""
        self.check()

    def check_waiting(self) -> None:
        """Raise unless the device is still there, and silent. Called between `prepare` and `start`."""
        self.identify()

    def mark(self, code: int) -> None:
        """Send an event code on lines that cannot start current. Only a shared trigger box does this."""
        raise NotImplementedError


def driver_for(settings: StimulatorSettings) -> type[Stimulator]:
    driver: type[Stimulator] = plugins.load("drivers", settings.driver)
    return driver
