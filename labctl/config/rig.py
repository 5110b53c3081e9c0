"""A rig: what is in the room, and limits that no protocol can raise."""

import datetime
import re
from os.path import realpath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, PlainValidator, SerializeAsAny, model_validator

from labctl import plugins
from labctl.config.base import Names, Settings, mistakes, rule, unless_given
from labctl.config.quantities import (
    LENGTH,
    POTENTIAL,
    Band,
    Current,
    Delay,
    Density,
    Dimension,
    Duration,
    Frequency,
    Gain,
    Lag,
)
from labctl.errors import InputError

CEILING_MA_PP = 4.0
CEILING_HZ = (0.5, 300.0)
CEILING_DAILY_S = 3600.0
LONGEST_DELAY_S = 0.1
"""From a command to its sample. A phase cannot be forecast much further ahead."""


def unit_size(unit: str, dimension: Dimension) -> float:
    """Return the size of a unit (``mm``) or of a step (``0.1 uV``)."""
    return dimension.factor(unit) or dimension.parse(unit)


def _unit_of(dimension: Dimension) -> AfterValidator:
    def check(unit: str) -> str:
        if not unit_size(unit, dimension):
            raise InputError("This must be more than zero.")
        return unit

    return AfterValidator(check)


class Source(Settings):
    """Picks one LSL stream. All that is given must match."""

    type: str | None = None
    """The stream's type, in any letter case."""
    name: str | None = None
    """The stream's name."""
    source_id: str | None = None
    """Tells apart two streams with one name."""

    @property
    def is_given(self) -> bool:
        return bool(self.name or self.type or self.source_id)


class Recorded(Source):
    """More to record. Every stream that matches is."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _says_which(self) -> Self:
        if not self.is_given:
            raise InputError("Give a stream's 'name', 'type' or 'source_id'.")
        return self


class AmplifierFacts(Settings):
    """What no stream tells reliably. They only describe the recording, in a BIDS export."""

    maker: str | None = unless_given()
    """Who made the amplifier. This and the keys down to `notch` only describe it, in a BIDS export."""
    model: str | None = unless_given()
    """Which amplifier it is."""
    reference: str | None = unless_given()
    """Where the reference is, such as `FCz`."""
    ground: str | None = unless_given()
    """Where the ground electrode is."""
    highpass: Frequency | None = unless_given()
    """The cut-off of the amplifier's own high-pass filter."""
    lowpass: Frequency | None = unless_given()
    """The cut-off of the amplifier's own low-pass filter."""
    notch: Frequency | None = unless_given()
    """The frequency of its notch filter, if it filters mains out."""

    @rule
    def _filters_leave_something(self) -> Self:
        if self.highpass and self.lowpass and self.highpass >= self.lowpass:
            raise mistakes([(("highpass",), "This must be below 'lowpass'. Are the two swapped?")])
        return self


class Amplifier(AmplifierFacts, Source):
    """The EEG stream."""

    type: str = "EEG"
    """The stream's type, in any letter case."""
    unit: Annotated[str, _unit_of(POTENTIAL)] | None = None
    """Overrides the stream's own, and is needed if it states none: `uV`, `V`, or a step such as `0.1 uV`."""
    labels: Names = ()
    """Names for all channels in order, if the stream has none or only numbers."""
    exclude: Names = ()
    """Channels that are recorded but are not EEG, such as those under stimulation electrodes."""


Axis = Literal["x", "y", "z", "-x", "-y", "-z"]


class Axes(Settings):
    """Which of the tracker's axes point to the participant's right, up and forward."""

    right: Axis = "x"
    """Towards their right hand."""
    up: Axis | Literal["none"] = "y"
    """Towards the ceiling. `none` for a tracker of one plane, such as a tablet."""
    forward: Axis = "-z"
    """Towards the screen."""

    @model_validator(mode="after")
    def _distinct(self) -> Self:
        if len({self.right[-1], self.up[-1], self.forward[-1]}) < 3:
            raise InputError("Use each of x, y and z once.")
        return self


class Tracker(Source):
    """The motion stream."""

    type: str = "Mocap"
    """The stream's type, in any letter case."""
    markers: Names = ()
    """The markers or rigid body on the hand. Needed if the stream has more than three."""
    unit: Annotated[str, _unit_of(LENGTH)] | None = None
    """Overrides the stream's own, and is needed if it states none: `m`, `cm` or `mm`."""
    axes: Axes = Field(default_factory=Axes)
    """How the tracker is turned."""


class Display(Settings):
    """The participant's screen."""

    screen: Annotated[int, Field(ge=1)] = 1
    """Which monitor, from 1."""
    fullscreen: bool = True
    """Fill that monitor."""
    size: tuple[Annotated[int, Field(ge=200, le=8000)], Annotated[int, Field(ge=200, le=8000)]] = (1280, 720)
    """Pixels, when not full screen."""
    refresh_rate: Annotated[Frequency, Field(ge=20, le=1000)] = 60.0
    """The monitor's frames per second. Preflight warns if it measures another rate."""
    font: str = "DejaVu Sans"
    """An installed font that has the letters of the protocol's language."""
    photodiode: bool = False
    """Draw a patch, bottom left, that turns from black to white or back at each onset."""


class StimulatorSettings(Settings):
    """The device that the guard talks to. A driver subclasses this for its own options."""

    driver: str
    """`waveplayer`, `keysight33250a`, `trigger`, `manual`, or a lab's own."""
    port: str | None = None
    """A serial port, such as `COM3` or `/dev/ttyACM0`."""

    @property
    def wiring(self) -> str:
        """What a calibration is tied to: the settings that decide which output carries the current."""
        return f"{self.driver} on {self.port}" if self.port else self.driver


def _read_stimulator(data: Any) -> StimulatorSettings:
    if not isinstance(data, dict) or not isinstance(data.get("driver"), str):
        return StimulatorSettings.model_validate(data)
    try:
        driver = plugins.load("drivers", data["driver"])
    except InputError as error:
        raise mistakes([(("driver",), str(error))]) from None
    return driver.Settings.model_validate(data)


class Monitor(Source):
    """A channel that carries the stimulator's output signal, or the waveform source's. By default of the EEG stream."""

    channel: str
    """Its label, or its number from 1."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"channel": data} if isinstance(data, str) else data

    @property
    def wiring(self) -> str:
        """What its calibration is tied to."""
        return f"{self.channel} of {self.source_id or self.name or self.type or 'the EEG stream'}"


class MonitorCalibration(Settings):
    """How the monitor's channel reads a current, in the channel's own units."""

    wiring: str
    """The channel and stream that were measured."""
    per_ma: Annotated[float, Field(gt=0)]
    """By how much it changes for each mA."""
    zero: float
    """What it reads with no current."""


class Calibration(Settings):
    """What `labctl calibrate` measured on a dummy load."""

    wiring: str
    """The driver, port and output that were measured."""
    device: str
    """How the device identified itself."""
    date: datetime.date
    """The day on which it was made."""
    gain: Gain | None = None
    """For a waveform source: current out for volts in."""
    amplitude: Current | None = None
    """For a stored program: its measured current."""
    duration: Duration | None = None
    """For a stored program: its measured length."""
    monitor: MonitorCalibration | None = None
    """If the rig has a monitor."""


class SelfTest(Settings):
    """What `labctl selftest` found on a dummy load."""

    wiring: str
    """The output and the monitor that were tested."""
    rate: Frequency
    """The sampling rate of the monitor's stream. An amplifier's delay depends on it."""
    date: datetime.date
    """The day on which it was made."""
    passed: bool
    """Unless it did, the rig does not stimulate."""
    delay: Lag | None = None
    """From a command to the timestamp of the sample that shows its current."""
    jitter: Delay | None = None
    """The standard deviation of that delay."""
    report: str = ""
    """The name of its report, beside the rig file."""


class Limits(Settings):
    """The most that the lab's ethics approval allows."""

    amplitude: Current
    """The strongest current. At most 4 mApp."""
    current_density: Density
    """The most current for each square centimetre of the smallest electrode, such as `0.2 mApeak/cm2`."""
    frequency: Band
    """The range of frequencies, within 0.5-300 Hz."""
    block_duration: Duration
    """The longest block of stimulation."""
    daily_duration: Duration
    """The most stimulation in a day, for one participant over all sessions of the study. At most 60 min."""

    @model_validator(mode="after")
    def _under_the_ceilings(self) -> Self:
        over = {
            "amplitude": self.amplitude > CEILING_MA_PP and "4 mApp",
            "frequency": (self.frequency[0] < CEILING_HZ[0] or self.frequency[1] > CEILING_HZ[1]) and "0.5-300 Hz",
            "daily_duration": self.daily_duration > CEILING_DAILY_S and "60 min",
        }
        if any(over.values()):
            text = "This passes labctl's built-in ceiling of {}."
            raise mistakes([((key,), text.format(ceiling)) for key, ceiling in over.items() if ceiling])
        return self


def _installed_box(name: str) -> str:
    plugins.load("trigger_boxes", name)
    return name


BoxName = Annotated[str, AfterValidator(_installed_box)]


class MarkerBox(Settings):
    """A trigger box that sends event codes to the amplifier."""

    box: BoxName
    """`triggerbox`, `mmbt-s` or `biosemi`."""
    port: str
    """Its serial port."""


def same_port(one: str | None, other: str | None) -> bool:
    """Return whether two port names could mean one device."""
    return bool(one and other and port_key(one) == port_key(other))


def port_key(port: str) -> str:
    """Return one spelling for the names of a port, following symbolic links."""
    name = realpath(port) if port.startswith("/") else port.replace("localhost", "127.0.0.1")
    return re.sub(r"\W+", "-", name).strip("-").lower()


def _no_amplifier(value: Any) -> Any:
    """A key that is left empty means the defaults, as in any other section."""
    return None if str(value).lower() == "none" and value is not None else value or {}


class Rig(Settings):
    """A whole room."""

    stray_key_advice = "To record another stream, list it under 'record'."

    name: str = "rig"
    """A name for the room. labctl does nothing with it."""
    mains: Annotated[Frequency, Field(ge=45, le=65)]
    """The frequency of the power supply: 50 Hz or 60 Hz."""
    eeg: Annotated[
        Amplifier | None, BeforeValidator(_no_amplifier, json_schema_input_type=Amplifier | Literal["none"] | None)
    ] = Field(default_factory=Amplifier)
    """The amplifier's stream, or `none`."""
    tracker: Tracker = Field(default_factory=Tracker)
    """The tracker's stream. Looked for only if a step needs it."""
    record: Annotated[tuple[Recorded, ...], Field(max_length=32)] = ()
    """Other streams to record."""
    display: Display = Field(default_factory=Display)
    """The participant's screen."""
    stimulator: Annotated[SerializeAsAny[StimulatorSettings], PlainValidator(_read_stimulator)] | None = None
    """Needed to stimulate."""
    limits: Limits | None = None
    """Required with a stimulator."""
    calibration: Calibration | None = None
    """Written by `labctl calibrate`. Without it the rig does not stimulate."""
    monitor: Monitor | None = None
    """Where the current is measured."""
    selftest: SelfTest | None = None
    """Written by `labctl selftest`."""
    delays: dict[str, Lag] = {}
    """By a stream's name in the session, how late its timestamps are. For a rhythm outside the monitor's stream."""
    marker_box: MarkerBox | None = None
    """Optional hardware markers."""
    simulator_token: str | None = None
    """Written by `labctl sim`. It counts only while that simulator runs."""

    @property
    def shares_box(self) -> bool:
        """Whether markers and the start line leave through one box."""
        return bool(self.marker_box and self.stimulator and same_port(self.marker_box.port, self.stimulator.port))

    @property
    def monitor_source(self) -> Source | None:
        """The stream that has the monitor's channel."""
        if not self.monitor:
            return None
        return self.monitor if self.monitor.is_given else self.eeg

    @property
    def tested_wiring(self) -> str:
        """What a self-test is tied to."""
        return "; monitor ".join(part.wiring for part in (self.stimulator, self.monitor) if part)

    @model_validator(mode="after")
    def _safe_to_wire(self) -> Self:
        if self.monitor and not self.monitor_source:
            raise mistakes([(("monitor",), "The rig has no EEG, so give the 'name' of the monitor's stream.")])
        for stream, delay in self.delays.items():
            if abs(delay) > LONGEST_DELAY_S:
                raise mistakes([(("delays", stream), f"This must be at most {LONGEST_DELAY_S * 1000:g} ms.")])
        if self.stimulator and not self.limits:
            keys = ", ".join(Limits.model_fields)
            raise mistakes([(("stimulator",), f"A rig with a stimulator needs 'limits': {keys}.")])
        if self.shares_box and getattr(self.stimulator, "start_line", 0) < 6:
            advice = "Give markers their own box, or use the 'trigger' driver with 'start_line' 6, 7 or 8."
            raise mistakes([(("marker_box", "port"), f"A marker on this port could start current. {advice}")])
        return self
