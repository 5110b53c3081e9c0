"""What passes between the runner and the participant's window, beside scenes and flips."""

from labctl.config.rig import Display
from labctl.messages import Message, Record
from labctl.streams.layouts import TrackerLayout


class StreamAddress(Record):
    """Finds again the very stream that the runner chose."""

    name: str
    source_id: str


class DisplayBrief(Record):
    settings: Display
    target_radius: float
    left_handed: bool
    tracker: tuple[StreamAddress, TrackerLayout] | None


class DisplayReady(Message):
    """A window is open. `synchronised` says whether its frames wait for the monitor."""

    refresh_rate: float = 0.0
    synchronised: bool = False
    monitors: tuple[tuple[int, int], ...] = ()
    """The top left corner of each. If the participant's is not among them, their window has not opened."""
