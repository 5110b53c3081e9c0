"""What the console is told beside the session's events, and what it says in a replay."""

from typing import Self

from labctl.archive.timeline import Leg
from labctl.config.protocol import Protocol
from labctl.config.rig import Source
from labctl.messages import Message, Record
from labctl.session.setup import Setup


class StepMark(Record):
    start: float
    stop: float
    title: str
    stimulated: bool


class Outline(Record):
    """A recorded session, on one clock over all its parts."""

    seconds: float
    steps: tuple[StepMark, ...]
    part_starts: tuple[float, ...]


class ConsoleConfig(Record):
    """An `outline` makes it a replay's console, which has a timeline in place of the commands."""

    title: str
    setup: Setup
    streams: dict[str, Source]
    outline: Outline | None = None
    covered_monitor: tuple[int, int] | None = None
    """The top left corner of the monitor that the participant's window fills."""


class PartBegins(Message):
    """The events that follow are this part's. `elapsed` is how long the earlier ones were."""

    number: int
    elapsed: float
    protocol: Protocol

    @classmethod
    def of(cls, leg: Leg) -> Self:
        return cls(number=leg.part.number, elapsed=leg.start, protocol=leg.part.header.setup.protocol)


class Rewind(Message):
    """In a replay, the events start again from the beginning."""


class Seek(Message):
    elapsed: float


class Pace(Message):
    """How a replay is to play, or how it does."""

    speed: float
    paused: bool = False
