"""What passes between the runner and the participant's window, beside scenes and flips."""

from typing import Self

from labctl.config.protocol import Protocol
from labctl.config.rig import Display, Source
from labctl.config.texts import Texts
from labctl.messages import Message, Record
from labctl.streams.layouts import TrackerLayout
from labctl.tasks.reach.settings import block_tasks


class DisplayConfig(Record):
    settings: Display
    target_radii: tuple[float, ...]
    """All that the session has, the usual one first."""
    circle_radius: float
    """Of the widest circle of fixed targets, or 0."""
    left_handed: bool
    tracker: tuple[Source, TrackerLayout] | None
    mouse: bool = False
    """The window itself is to send the tracker's stream."""
    has_tone: bool = False
    texts: Texts = Texts()

    @classmethod
    def of(
        cls,
        protocol: Protocol,
        settings: Display,
        *,
        tracker: tuple[Source, TrackerLayout] | None,
        left_handed: bool,
        mouse: bool = False,
    ) -> Self:
        tasks = block_tasks(protocol.steps, protocol.task).values()
        return cls(
            settings=settings,
            target_radii=tuple(dict.fromkeys(task.target_radius for task in (protocol.task, *tasks))),
            circle_radius=max((task.targets.distance for task in tasks if task.targets), default=0.0),
            left_handed=left_handed,
            tracker=tracker,
            mouse=mouse,
            has_tone=protocol.closes_eyes,
            texts=protocol.texts,
        )


class Playhead(Message):
    """In a replay, the time on the clock of the part that is playing."""

    time: float


class DisplayReady(Message):
    """A window is open. `synchronised` says whether its frames wait for the monitor."""

    refresh_rate: float = 0.0
    synchronised: bool = False
    has_sound: bool = False
    monitors: tuple[tuple[int, int], ...] = ()
    """The top left corner of each. If the participant's is not among them, their window has not opened."""
