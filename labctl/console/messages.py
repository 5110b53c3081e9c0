"""What the console is told, beside the session's events."""

from labctl.config.rig import Source
from labctl.messages import Message, Record
from labctl.session.setup import Setup


class ConsoleConfig(Record):
    """`replay_span` makes it a replay's console: a slider over those times, and no commands."""

    title: str
    setup: Setup
    streams: dict[str, Source]
    replay_span: tuple[float, float] | None = None
    covered_monitor: tuple[int, int] | None = None
    """The top left corner of the monitor that the participant's window fills."""


class Playhead(Message):
    """In a replay, the session's time. With `rewound`, the events start again from the beginning."""

    time: float
    rewound: bool = False


class Seek(Message):
    time: float
