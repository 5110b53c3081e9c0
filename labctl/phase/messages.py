"""What the engine, the guard and the controller tell each other of a locked block."""

from pathlib import Path
from typing import NamedTuple

from labctl.config.rig import Source
from labctl.messages import Record
from labctl.phase.model import PhaseModel

LONGEST_WAIT_S = 0.025
"""How far ahead a train may be asked for."""


class FoundRhythm(Record):
    """An estimator for these channels of the rhythm's stream, or the `reason` why a rest gives none."""

    labels: tuple[str, ...] = ()
    model: PhaseModel | None = None
    reason: str = ""


class Lock(Record):
    """An estimator, and where its channels are in the stream as it is now. `source` is given of a further stream."""

    model: PhaseModel
    columns: tuple[int, ...]
    scales: tuple[float, ...]
    delay: float
    """From a command to the timestamp that the stream gives that moment."""
    source: Source | None = None


class Assignment(Record):
    """All that the controller is told of a block. `ranks` is the range of power, from 0 to 1."""

    lock: Lock
    source: Source
    ranks: tuple[float, float]
    log: Path
    part: int
    step: int


class Invitation(NamedTuple):
    """Lets the controller ask for one train, not before `earliest`, and from no sample before `clean_from`.

    The rhythm is to have `phase`, in radians, `lead` seconds after the command. That tells the condition.
    """

    number: int
    earliest: float
    clean_from: float
    phase: float
    lead: float


class Ask(NamedTuple):
    """Answers the invitation of this number. The train is to begin `at` that time."""

    number: int
    at: float


class Engaged(NamedTuple):
    """The controller reads its stream, unless there is a `problem`."""

    problem: str = ""


class Request(Record):
    """One line of the controller's log, from which a replay derives the request again.

    The newest sample had the source's timestamp `stamp`. A command at `time` would have shown `horizon` after it.
    `estimate` is the real and imaginary part of the forecast for `wait` later, when the train was to begin.
    """

    part: int
    step: int
    phase: float
    lead: float
    time: float
    stamp: float
    horizon: float
    reach: float
    wait: float
    estimate: tuple[float, float]
    rank: float
