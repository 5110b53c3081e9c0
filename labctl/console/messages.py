"""What the console is told beside the session's events, and what it says in a replay."""

from typing import Self

from labctl.archive.doses import Delivered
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
    delivered: tuple[float, float]
    """The seconds of current in the earlier parts, at least and at most. After a crash only the books know them."""

    @classmethod
    def of(cls, leg: Leg, doses: list[Delivered]) -> Self:
        return cls.after(doses, number=leg.part.number, elapsed=leg.start, protocol=leg.part.header.setup.protocol)

    @classmethod
    def after(cls, doses: list[Delivered], *, number: int, elapsed: float, protocol: Protocol) -> Self:
        earlier = [dose for dose in doses if dose.part < number]
        delivered = sum(dose.at_least for dose in earlier), sum(dose.at_most for dose in earlier)
        return cls(number=number, elapsed=elapsed, protocol=protocol, delivered=delivered)


class Rewind(Message):
    """In a replay, the events start again from the beginning."""


class Seek(Message):
    elapsed: float


class Pace(Message):
    """How a replay is to play, or how it does."""

    speed: float
    paused: bool = False
