"""The guard's states. A round goes from Idle through Ready, and for a stored program Starting, to Playing.

From any of them, a stop leads to Idle if it is confirmed, and to InDoubt if it is not.
"""

from dataclasses import dataclass, field

from labctl.stimulation.prescription import Prescription
from labctl.stimulation.requests import Cause


class Idle:
    """No current flows, and nothing is prepared."""


@dataclass
class Ready:
    """A block is prepared, and waits to be armed and started."""

    prescription: Prescription
    armed_until: float | None = None


@dataclass
class Starting:
    """A stored program should have started. The operator has yet to confirm it."""

    prescription: Prescription


@dataclass
class Playing:
    prescription: Prescription
    onset: float
    end: float
    tended: float
    ending: Cause = "finished"
    start_traffic: list[str] = field(default_factory=list)
    """Kept for the sealed log. Nothing is written while current flows: a slow disk would delay a stop."""


@dataclass
class InDoubt:
    """A stop was not confirmed. Only the device or the operator can end this state."""

    cause: Cause


State = Idle | Ready | Starting | Playing | InDoubt
