"""What the engine and the guard say to each other.

One round runs Prepare, Prepared, Arm, Start, Started, and ends with Stopped. Whatever goes wrong on the
way, the answer is Stopped, after which nothing is prepared or armed. None of it names the condition
while the protocol is blinded. In a block of trains, each Release after Started is answered by Released or Withheld.
If they are locked, the controller asks for them, and the engine hears only of those that were Released.
"""

from typing import Literal

from labctl.config.base import unless_given
from labctl.messages import Message
from labctl.phase.messages import Lock

ARMING_S = 30.0
HEARTBEAT_S = 1.25
"""For how long the guard lets current flow while the runner is silent."""
LEASE_S = 1.5
"""The longest that a device with a lease may play on after it was last tended."""
STALE_S = 0.1
"""A train that cannot begin this soon after it was asked for would belong to no event."""
OUT_OF_PHASE_S = 0.003
"""A locked train that cannot begin this near to its time would miss its phase."""
FROZEN_S = 1.5
"""For how long the runner lets current flow while the guard is silent."""

Cause = Literal[
    "finished",
    "halted",
    "exhausted",
    "expired",
    "opened",
    "stop",
    "silence",
    "refused",
    "fault",
    "monitor",
    "controller",
]


class Request(Message):
    """From the engine to the guard."""


class Prepare(Request):
    step: int
    frequencies: dict[str, float] = unless_given({})
    """The person's own, by the keys of their peaks."""
    elapsed: float = unless_given(0.0)
    """How much of a block of trains is over."""
    lock: Lock | None = unless_given()
    """For locked trains."""


class Arm(Request):
    step: int
    by: Literal["operator", "simulator"]


class Start(Request):
    step: int


class Release(Request):
    """Asks for one train, at once."""

    time: float


class Halt(Request):
    """End the round, with a ramp where the device has one."""


class Confirm(Request):
    """The operator has seen the stimulator start, or has seen that it is off."""

    state: Literal["on", "off"]


class Mark(Request):
    code: int


class GuardLost(Message):
    """The guard's process is being replaced."""

    how: Literal["died", "froze"]


class Reply(Message):
    """From the guard to the engine."""


class Prepared(Reply):
    """With `dose`, `place` and `leased`, the journal can stand in for a register that was lost."""

    step: int
    seconds: float
    largest_ma_pp: float = 0.0
    instruction: str = ""
    condition: str | None = None
    dose: str = ""
    place: int | None = None
    leased: bool = False
    confirms_start: bool = unless_given(False)
    """The device cannot report that it started, so Start may be answered by `ConfirmStart`."""


class ConfirmStart(Reply):
    """The device cannot report that it started, so the operator must."""

    instruction: str


class Started(Reply):
    """`seconds` is for how long current may flow from now on.

    `commanded` is when the command left, if the driver took a while after that to confirm it.
    """

    onset: float
    seconds: float
    commanded: float | None = unless_given()


class Released(Reply):
    onset: float
    label: str
    condition: str | None


class Withheld(Reply):
    """No train came, and the block goes on."""

    why: Literal["too soon", "too late", "none left", "block ending"]


class Mismatch(Reply):
    """The monitor did not show what was planned, and the output is being cut. Stopped follows."""

    text: str


class Stopped(Reply):
    """If not `confirmed`, current may still flow. If `stalled`, the output may have stood still until the stop.

    `delivered` is the seconds that are known to have flowed, and `at_most` those that can have.
    """

    time: float
    cause: Cause
    confirmed: bool = True
    delivered: float = 0.0
    at_most: float = 0.0
    stalled: bool = False
    detail: str = ""
    device: str = ""
