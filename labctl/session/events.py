"""What the engine says happened. Times are seconds on the recording's clock."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, ConfigDict, Field
from pydantic_core import to_jsonable_python

from labctl.config.base import unless_given
from labctl.messages import Message, Record
from labctl.phase.messages import FoundRhythm
from labctl.predictor.features import Features
from labctl.predictor.model import Prediction
from labctl.predictor.rest import RestData
from labctl.predictor.rhythms import own_frequency
from labctl.predictor.spec import FeatureSpec
from labctl.session.inputs import Action, Measured
from labctl.streams.marks import Marks

Point = tuple[float, float, float]
"""Metres to the participant's right, up and forward, from the tracker's origin."""


EYES_CLOSED = "eyes_closed"
"""A kind of scene. A tone sounds when any other follows it."""


class Scene(Record):
    """What the participant sees. A kind that the display has no picture for shows only its `text`."""

    kind: Annotated[str, Field(pattern=r"^[a-z][a-z_]{0,29}$")]
    text: str = ""
    code: Annotated[int, Field(ge=16, le=31)] | None = None
    """For a trigger box, if the kind is a lab's own. Higher ones would reach the lines that start a stimulator."""
    target: Point | None = None
    radius: float | None = None
    """Of the target."""
    flat: bool = False
    """It is seen from above, and height plays no part."""
    cursor: bool = True
    rotation: float = 0.0
    """Of the cursor round home, in degrees."""
    level: float | None = None
    """Of a feedback bar, from 0 to 1."""
    frozen: bool = False
    until: float | None = unless_given()
    """The screen counts down to this time."""
    question: str = unless_given("")
    """The id of a question that the participant can answer here, with one of `choices` or else with any text."""
    choices: tuple[str, ...] = unless_given(())


class Show(Message):
    """Asks the display for a scene, which it answers with a `Flip`."""

    number: int
    scene: Scene


@dataclass(frozen=True)
class Measure:
    """Asks for slow work to be done away from the engine. It holds samples, so it is not journalled."""

    number: int
    rest: RestData
    spec: FeatureSpec | None
    needed: bool
    peaks: dict[str, FeatureSpec]
    fit_rhythm: Callable[[], FoundRhythm] | None = None

    def run(self) -> Measured:
        features = self.rest.features(self.spec, needed=self.needed)
        peaks = {key: own_frequency(self.rest, spec) for key, spec in self.peaks.items()}
        rhythm = self.fit_rhythm() if self.fit_rhythm else None
        return Measured(number=self.number, features=features.model_copy(update={"peaks": peaks}), rhythm=rhythm)


class Event(Message):
    """A lab's own may subclass this. A field that it has not declared is an error, and is never silently dropped."""

    model_config = ConfigDict(extra="forbid")

    time: float = 0.0
    """Filled in when the event is emitted, unless it has a time of its own."""


class SessionStarted(Event):
    left_handed: bool


class SessionEnded(Event):
    outcome: Literal["completed", "ended", "excluded"]
    reason: str = ""


class StepStarted(Event):
    step: int
    title: str
    attempt: int


class StepEnded(Event):
    step: int
    outcome: Literal["done", "skip", "repeat", "end"]


class Countdown(Event):
    """The running step will be over at `until`, or None while its clock stands still."""

    until: float | None


class Onset(Event):
    """A scene appeared; `time` is that of the flip."""

    scene: Scene


class Trial(Event):
    """What the engine knows of any task's trial. A task's own record adds to it. A `void` one is replaced."""

    step: int
    attempt: int
    trial: int
    outcome: str
    reason: str = ""
    stimulation: str | None = None
    ramp: bool = False
    block_time: float


class Gamma(Event):
    """The predictor's features over the last seconds of a rest."""

    log_power: dict[str, float]


class RestEnded(Event):
    """`start_s` and `stop_s` count from the recording's first EEG sample, as `labctl features` does."""

    step: int
    first_sample: int
    start_s: float | None
    stop_s: float | None
    features: Features

    def marks(self) -> Marks:
        """Return what the session knew beyond the rest's samples.

        That is which channels the operator had marked, and that it had seen the flat ones alive before.
        """
        faults = self.features.bad_channels.items()
        return Marks(
            bad_channels=[label for label, fault in faults if fault == "marked"],
            not_reference=[label for label, fault in faults if fault == "flat"],
        )


class ChannelMarked(Event):
    """The operator marked an EEG channel as bad, or took that back. Each part begins with the marks that stand."""

    label: str
    bad: bool

    def __str__(self) -> str:
        return f"{self.label} is marked bad." if self.bad else f"{self.label} is no longer marked bad."


class Look(Event):
    """One of the predictions that policy `wait` makes as it goes."""

    result: Prediction


class Predicted(Event):
    step: int
    result: Prediction
    hidden: bool

    def __str__(self) -> str:
        concealed = self.hidden and self.result.prediction
        return "stored, and hidden until unblinding." if concealed else str(self.result)


class Answered(Event):
    step: int
    question: str
    answer: str
    by_participant: bool = unless_given(False)
    """They gave it on their own screen."""


def _as_json(values: Any) -> Any:
    return to_jsonable_python(values, fallback=lambda value: value.tolist())


class Logged(Event):
    """For a lab's own steps: any values that JSON can hold, and NumPy's."""

    name: str
    values: Annotated[dict[str, Any], BeforeValidator(_as_json)] = {}


class Armed(Event):
    """Current is about to start, unless the session pauses or the step ends first."""

    step: int
    label: str


class CurrentOn(Event):
    """`condition` is given only if the protocol is not blinded."""

    step: int
    label: str
    seconds: float
    condition: str | None
    in_trains: bool = unless_given(False)
    """If so, it is armed for `seconds`, and current flows only in each `Train`."""


class Train(Event):
    """One began. `condition` is given only if the protocol is not blinded."""

    step: int
    label: str
    seconds: float
    condition: str | None


class TrainMissed(Event):
    step: int
    why: str


class FrequencyChosen(Event):
    """A person's own, for the `peak` of this key. With no `hz`, the session has no current."""

    peak: str
    hz: float | None
    source: Literal["peak", "fallback", "kept", "none"]
    height_db: float | None = None

    def __str__(self) -> str:
        if self.hz is None:
            return f"No clear peak of {self.peak} was measured, and there is no fallback. So nothing is stimulated."
        whence = {
            "peak": f"the peak of {self.peak}, {self.height_db} dB over the 1/f fit",
            "fallback": f"the fallback, as no clear peak of {self.peak} was measured",
            "kept": "kept from an earlier session",
        }
        return f"Own frequency: {self.hz:g} Hz, {whence[self.source]}."


class RhythmFitted(Event):
    """With no model, the locked blocks have no current."""

    found: FoundRhythm

    def __str__(self) -> str:
        if not (model := self.found.model):
            return f"There is no rhythm to lock to, so the locked blocks have no current. {self.found.reason}"
        return f"The rhythm to lock to is at {model.hz:g} Hz, {model.height_db:.1f} dB over the 1/f fit."


class CurrentOff(Event):
    """`delivered` is the seconds that are known to have flowed, and `at_most` those that can have."""

    step: int
    cause: str
    confirmed: bool
    delivered: float
    at_most: float


class Masked(Event):
    """While `on`, nothing drawn from EEG may be shown to the operator."""

    on: bool


class Prompt(Event):
    """The session waits for one of `actions`. `unplanned` means that a fault brought it about.

    `topic` and `values` say what is asked. `text` is only how that was worded.
    """

    topic: Literal["arm", "started", "off", "paused", "rest", "calibration", "instructions", "question", "exclude"]
    text: str
    values: dict[str, Any] = {}
    actions: tuple[Action, ...]
    question: str = ""
    choices: tuple[str, ...] = ()
    harmless: tuple[str, ...] = ()
    """The choices that do not end the session."""
    unplanned: bool = False


class PromptClosed(Event):
    pass


OTHER_ALARMS = "hand", "display", "current", "stall", "mismatch"


class Alarm(Event):
    """`key` is a stream's name, or one of `OTHER_ALARMS`."""

    key: str
    text: str
    remedy: str


class AlarmCleared(Event):
    key: str


class Notice(Event):
    """A `hint` only answers the operator. The other topics are listed in the report."""

    topic: Literal["gap", "clock", "channel", "deviation", "note", "adverse", "hint"]
    text: str
    stream: str = ""
    """The one that had a gap, or whose clock jumped."""
