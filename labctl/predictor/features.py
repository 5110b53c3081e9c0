"""What a rest gave."""

from collections.abc import Sequence
from typing import NamedTuple

from labctl.config.base import unless_given
from labctl.messages import Record

_MOST_LISTED = 8


class LeftOut(Record):
    """Seconds from the recording's first sample. With no `channels`, it is left out of all."""

    start_s: float
    stop_s: float
    cause: str
    channels: tuple[str, ...] = ()

    def __str__(self) -> str:
        when = f"{self.start_s:.2f}-{self.stop_s:.2f} s" if self.stop_s > self.start_s else f"at {self.start_s:.2f} s"
        where = f" at {', '.join(self.channels)}" if self.channels else ""
        return f"{when} ({self.cause}{where})"


class Observation(NamedTuple):
    """What a model sees of a rest. The fields are as in `Features`."""

    log_powers: Sequence[float]
    spectrum: Sequence[float]
    seconds: float


class FoundPeak(Record):
    """A person's own frequency, or the `reason` why a rest gives none. `height_db` is over the 1/f fit."""

    hz: float | None = None
    height_db: float | None = None
    reason: str = ""


class Features(Record):
    """`log_power` is relative to each channel's total. It must not be used for a prediction if there are `problems`."""

    log_power: dict[str, float] = {}
    problems: tuple[str, ...] = ()
    bad_channels: dict[str, str] = {}
    left_out: tuple[LeftOut, ...] = ()
    notes: tuple[str, ...] = ()
    """What was done to the data, beside leaving some out."""
    seconds: float = 0.0
    used_seconds: float | None = None
    """The least that any channel was measured on."""
    samples: int = 0
    spectrum: tuple[float, ...] = ()
    """Median over channels in log10 µV²/Hz, at about 0, 1, 2, ... Hz."""
    topography: dict[str, float] = {}
    """Power in the band at each usable channel, in log10 µV²/Hz."""
    peaks: dict[str, FoundPeak] = unless_given({})
    """Those that the protocol's conditions need, by their keys."""

    def observation(self) -> Observation:
        return Observation(list(self.log_power.values()), self.spectrum, self.used_seconds or self.seconds)

    def list_bad_channels(self) -> str:
        return ", ".join(f"{label} ({fault})" for label, fault in self.bad_channels.items())

    def remarks(self) -> list[str]:
        """Return in a few sentences what was left out, and the notes."""
        if not self.left_out:
            return list(self.notes)
        more = len(self.left_out) - _MOST_LISTED
        listed = "; ".join(map(str, self.left_out[:_MOST_LISTED])) + (f"; and {more} more" if more > 0 else "")
        return [f"Left out: {listed}.", *self.notes]
