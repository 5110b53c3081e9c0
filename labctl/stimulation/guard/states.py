"""The guard's states.

A round goes from Idle through Ready, Armed and Starting to Playing, and perhaps RampingDown. From any of them, a stop
leads to Idle if it is confirmed, and to InDoubt if it is not. Current may flow only in a state that is `Flowing`.
A block of trains goes from Armed to Between, and from there to Playing and back for each train.
When the monitor disagrees, any state leads to Cut, and from there to a stop.
"""

import math
from dataclasses import dataclass

from labctl.stimulation.prescription import Budget, Flow, Prescription
from labctl.stimulation.requests import OUT_OF_PHASE_S, STALE_S, Cause, Withheld


class Idle:
    """No current flows, and nothing is prepared."""


@dataclass
class Ready:
    """A block is prepared, and waits to be armed."""

    prescription: Prescription


@dataclass
class Armed(Ready):
    """It may be started until then."""

    until: float


@dataclass
class Flowing:
    """A dose is open in the books. As a state of its own, it is one that this guard did not start, and must end."""

    flow: Flow


@dataclass
class Starting(Flowing):
    """The device is being told to start. Of a stored program, the operator has yet to confirm it."""

    prescription: Prescription


@dataclass(frozen=True)
class Tally:
    """How much of a budget has been used."""

    budget: Budget
    until: float
    given: int = 0
    last_end: float = -math.inf

    def objection(self, *, asked: float, now: float) -> Withheld | None:
        """Return why the next train may not begin."""
        if self.given >= len(self.budget.trains):
            return Withheld(why="none left")
        if now < self.last_end + self.budget.pause:
            return Withheld(why="too soon")
        if not 0 <= now - asked <= (OUT_OF_PHASE_S if self.budget.locking else STALE_S):
            return Withheld(why="too late")
        return Withheld(why="block ending") if now + self.budget.length > self.until else None


@dataclass
class Between(Flowing):
    """The block is armed for trains, and none is playing."""

    prescription: Prescription
    tally: Tally


@dataclass
class Playing(Flowing):
    prescription: Prescription
    onset: float
    end: float
    tended: float
    start_traffic: list[str]
    """Kept for the sealed log. Nothing is written while current flows: a slow disk would delay a stop."""
    tally: Tally | None = None
    """If this is a train. It is not yet counted there."""


class RampingDown(Playing):
    """It was halted, and ends early."""


@dataclass
class InDoubt:
    """A stop was not confirmed. Only the device or the operator can end this state."""

    cause: Cause


@dataclass
class FlowingInDoubt(Flowing, InDoubt):
    """The same, with its dose still open."""


@dataclass
class Cut(InDoubt):
    """The monitor's alarm has gone out, and the output is about to be cut."""

    detail: str
    finding: str
    """For the sealed log. `detail` is what the operator may know of it."""


@dataclass
class FlowingCut(Flowing, Cut):
    """The same, with a dose open."""


State = Idle | Ready | Flowing | InDoubt
