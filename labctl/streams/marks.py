"""What a recording says about itself: bad spans and channels, cuts and filters."""

import math
import re
from dataclasses import dataclass, field
from typing import NamedTuple

# BrainVision's markers come with their type in front.
_CUT = re.compile(r"(comment/)?((bad|edge)[ _])?boundary|(comment/)?edge\b|new segment|dc correction", re.IGNORECASE)
_BAD = re.compile(r"(comment/)?bad", re.IGNORECASE)


class Span(NamedTuple):
    """In seconds from the first sample. One with no length is a cut. With no `channels`, it holds for all."""

    start: float
    stop: float
    cause: str
    channels: tuple[str, ...] = ()


@dataclass
class Marks:
    """`spans` and `notes` may grow as the recording is read, since damage shows only then."""

    spans: list[Span] = field(default_factory=list)
    bad_channels: list[str] = field(default_factory=list)
    not_reference: list[str] = field(default_factory=list)
    """Channels that have carried a signal, so that their silence is a fault."""
    lowpass: float = math.inf
    notes: list[str] = field(default_factory=list)
    by_operator: list[tuple[float, str, bool]] = field(default_factory=list)
    """In a session's recording: when, which channel, and whether it was marked bad or good again."""

    def bad_at(self, time: float) -> list[str]:
        """Return the channels that are bad throughout, and those that the operator had marked by then."""
        is_bad = {label: bad for when, label, bad in self.by_operator if when <= time}
        return [*self.bad_channels, *(label for label, bad in is_bad.items() if bad)]

    def add_annotation(self, onset: float, duration: float, text: str, channels: tuple[str, ...] = ()) -> None:
        """Keep it if it marks a cut or a bad span."""
        if _CUT.match(text):  # the duration of EEGLAB's boundary is that of what was removed
            self.spans.append(Span(onset, onset, "cut"))
        elif _BAD.match(text):
            self.spans.append(Span(onset, onset + duration, f"marked {text.removeprefix('Comment/'):.40}", channels))
