"""What the guard may play, and whom it asks."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import NamedTuple

from labctl.config.rig import Rig
from labctl.phase.messages import Assignment
from labctl.stimulation.interface import Clock, Waveform
from labctl.stimulation.requests import Prepare


class Train(NamedTuple):
    """`condition` is given only if the protocol is not blinded.

    If it is locked, the rhythm is to have `phase` degrees `lead` seconds after its start.
    """

    wave: Waveform
    label: str
    condition: str | None
    phase: float = 0.0
    lead: float = 0.0


class Locking(NamedTuple):
    """For `recovery` seconds after each train, the controller must not use the samples."""

    assignment: Assignment
    recovery: float


@dataclass(frozen=True)
class Budget:
    """What one arming allows: these trains in order, for `window` seconds, with at least a `pause` between them."""

    trains: tuple[Train, ...]
    length: float
    pause: float
    window: float
    is_mixed: bool
    follows_others: bool
    """The block has had trains under an earlier arming. So the first of these waits for a pause too."""
    locking: Locking | None = None
    """If the controller asks for the trains, and not the engine."""


@dataclass(frozen=True)
class Prescription:
    """The operator may see all of it but its waves. With a `budget`, `wave` is that of the first train."""

    step: int
    wave: Waveform
    largest_ma_pp: float = 0.0
    """The most that the block could have, in whichever condition."""
    instruction: str = ""
    condition: str | None = None
    dose: str = ""
    """The name that it will have in the register."""
    place: int | None = None
    stays_off: bool = False
    """An open-label block without current, on a stimulator whose stored program labctl cannot silence."""
    budget: Budget | None = None
    decoys: tuple[Waveform, ...] = ()
    """A silent wave at each condition's frequency."""

    def to_load(self, wave: Waveform) -> list[Waveform]:
        """How long a wave takes to load can tell its frequency. So every other frequency is loaded before it."""
        return [*(decoy for decoy in self.decoys if decoy.frequency != wave.frequency), wave]

    @property
    def seconds(self) -> float:
        """Of current, at most."""
        return len(self.budget.trains) * self.budget.length if self.budget else self.wave.duration


@dataclass
class Flow:
    """A stretch of current that is not yet known to be over. `began` and `slept` are the clock's at its start."""

    dose: str
    began: float
    slept: float
    ceiling: float
    """The seconds that it cannot pass."""
    at_least: float = 0.0
    earlier: float = 0.0
    """The seconds of whole trains that came before it, under the same arming."""
    counts_whole: bool = False
    """A train that was cut short still uses up one of the budget's."""

    def at_most(self, clock: Clock) -> float:
        if self.counts_whole:
            return self.ceiling
        return min(self.ceiling, clock.now() - self.began + self.time_asleep(clock))

    def time_asleep(self, clock: Clock) -> float:
        seconds = clock.slept() - self.slept
        return seconds if seconds > 0.1 else 0.0  # less can be the time between reading two clocks


LONG_AGO = -math.inf
"""The start of a `Flow` by a clock that can no longer be trusted."""


class Prescriber(ABC):
    """Decides what the guard may play, and keeps the books. Each method raises `InputError` to refuse."""

    def __init__(self, rig: Rig, *, blinded: bool = False, simulated: bool = False) -> None:
        self.rig, self.blinded, self.simulated = rig, blinded, simulated

    @property
    def is_monitored(self) -> bool:
        """Whether the guard is to hold the current against the rig's monitor."""
        return False

    @abstractmethod
    def prescribe(self, request: Prepare, clock: Clock) -> Prescription | None:
        """Return what is left of a block, or None if nothing is."""

    def accept_device(self, identity: str) -> None:
        """Refuse unless current may flow through this device."""

    def intend(self, prescription: Prescription, clock: Clock) -> None:
        """Put the whole planned dose on disk. If this raises, no current may flow."""

    def settle(self, dose: str, *, at_least: float, at_most: float) -> None:
        """Note that a stretch is over."""

    def left_open(self, clock: Clock) -> Flow | None:
        """Return the session's last stretch, if an earlier guard never saw its end."""
        return None

    def seal(self, wall: float, what: str, **details: object) -> None:
        """Note something that may tell the condition."""
