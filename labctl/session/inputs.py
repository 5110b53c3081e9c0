"""What the engine is told, beside samples and the guard's replies. All of it goes into the journal."""

from typing import Literal

from labctl.config.base import unless_given
from labctl.messages import Message
from labctl.phase.messages import FoundRhythm
from labctl.predictor.features import Features

Action = Literal[
    "arm", "confirm", "continue", "answer", "pause", "stop", "repeat", "skip", "end", "note", "adverse", "bad", "good"
]


class Tick(Message):
    """Time has passed."""


class Flip(Message):
    """The scene with this number appeared on the screen at `onset`."""

    number: int
    onset: float


class Frames(Message):
    """How many frames the display drew since it last said, and how many of them were late.

    `sample_age` is the median time from a tracker sample's stamp to the start of the frame that drew it.
    """

    drawn: int
    late: int
    sample_age: float | None = None


class DisplayLost(Message):
    """The participant's window died or froze, and is being reopened."""


class ClockOffset(Message):
    stream: str
    offset: float


class Operator(Message):
    """A command. `text` is its reason, the note, the answer, or the channels to mark."""

    action: Action
    text: str = ""
    by: Literal["operator", "participant", "simulator", "labctl"] = "operator"
    question: str = unless_given("")
    """The id of the question that was on the screen. Two people can answer, so it may be gone by now."""


class Measured(Message):
    """The result of a `Measure`."""

    number: int
    features: Features
    rhythm: FoundRhythm | None = unless_given()


class Remark(Message):
    """Something that the runner did or saw, to be listed among the deviations."""

    text: str
