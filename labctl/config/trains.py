"""Stimulation in trains, as a step describes it."""

import math
from typing import Annotated, Self

from pydantic import Field

from labctl.config.base import Settings, mistakes, rule, unless_given
from labctl.config.quantities import Delay, Duration
from labctl.errors import InputError

MOST_TRAINS = 10_000
USUAL_PAUSE_S = 1.0
SHORTEST_PAUSE_S = 0.1
_JITTER_S = 0.05  # a train that began late must not cost the next one its pause


class Trains(Settings):
    """Short stretches of current, under one arming. The guard enforces their length, pause and count."""

    at: str | None = None
    """A scene of the task, such as `go`, whose onset releases a train."""
    every: Duration | None = None
    """Or the time from the start of one train to that of the next."""
    locked: bool = unless_given(False)
    """Or the condition's phase of the protocol's `rhythm` releases each."""
    length: Duration
    """How long each train is, ramps included."""
    ramp: Delay | None = None
    """How long each train takes to rise, and to fall. By default the protocol's `ramp`."""
    pause: Annotated[Duration, Field(ge=SHORTEST_PAUSE_S)] | None = None
    """The least time from the end of one train to the next. By default 1 s, or half of a shorter gap."""
    count: Annotated[int, Field(ge=1, le=MOST_TRAINS)] | None = None
    """At most so many. By default one for each trial, or as many as fit."""

    @rule
    def _can_be_timed(self) -> Self:
        if [self.at is not None, self.every is not None, self.locked].count(True) != 1:
            raise InputError("Give either 'at', such as 'at: go', or 'every', such as 'every: 8 s', or 'locked: true'.")
        least = self.length + max(self.least_pause, SHORTEST_PAUSE_S) + _JITTER_S
        if self.every and self.every < least - 1e-9:
            raise mistakes([(("every",), f"This must be at least {least:g} s, for a train and the pause after it.")])
        return self

    @property
    def least_pause(self) -> float:
        gap = self.every - self.length if self.every else math.inf
        usual = USUAL_PAUSE_S if gap >= USUAL_PAUSE_S + 2 * _JITTER_S else gap / 2
        return self.pause or max(usual, SHORTEST_PAUSE_S)

    def most(self, *, duration: float | None, trials: int | None) -> int:
        """Return how many a block may have."""
        if duration is None:
            return self.count or trials or 0
        spacing = self.every or self.length + self.least_pause
        fitting = math.floor((duration - self.length - _JITTER_S) / spacing) + 1
        return max(min(self.count or MOST_TRAINS, fitting), 0)

    def __str__(self) -> str:
        trains = f"trains of {self.length:g} s"
        if self.locked:
            return f"{trains} locked to the rhythm"
        return f"{trains} at {self.at}" if self.at else f"{trains} every {self.every:g} s"
