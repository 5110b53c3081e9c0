"""The guard's dealings with the controller, which may ask once for each train that it is invited to."""

import math
import time
from collections.abc import Callable
from typing import Any, Protocol

from labctl.errors import InputError
from labctl.io.children import STARTUP_S, Child
from labctl.io.pipes import Closed
from labctl.phase.messages import Ask, Assignment, Engaged, Invitation
from labctl.stimulation.guard.states import Tally

FROZEN_S = 2.0
MOST_UNINVITED = 5
"""An answer to an invitation that was just withdrawn is no fault, but a run of them is."""


class ControllerLink(Protocol):
    """A controller, in a process of its own or not. Its asks reach the guard by another way."""

    def engage(self, assignment: Assignment) -> None:
        """Return once it follows the rhythm. Raises `InputError` if it cannot."""

    def invite(self, invitation: Invitation | None) -> None: ...

    def trouble(self) -> str | None:
        """Return what has become of it, such as 'died', if it is engaged and cannot ask."""

    def dismiss(self) -> None:
        """After this, nothing more is heard of it until it is engaged anew."""


class ControllerProcess:
    """`deliver` gets its asks, from another thread. `alive` is called while this waits."""

    def __init__(self, deliver: Callable[[Ask], None], alive: Callable[[], None]) -> None:
        self._deliver, self._alive = deliver, alive
        self._child: Child | None = None
        self._answer: Engaged | None = None

    def engage(self, assignment: Assignment) -> None:
        if self._child and self._child.trouble(FROZEN_S):
            self.dismiss()
        self._child = child = self._child or Child("controller", "labctl.phase.process:serve", (), self._receive)
        self._answer = None
        child.link.send(assignment)
        deadline = time.monotonic() + STARTUP_S / 2
        while self._answer is None and time.monotonic() < deadline:
            self._alive()
            time.sleep(0.01)
        if self._answer is None or self._answer.problem:
            problem = self._answer.problem if self._answer else "It did not answer."
            self.dismiss()
            raise InputError(f"The controller of the locked trains could not start. {problem}")

    def invite(self, invitation: Invitation | None) -> None:
        if self._child:
            self._child.link.send(invitation)

    def trouble(self) -> str | None:
        if self._answer and self._answer.problem:
            return "failed"
        return self._child.trouble(FROZEN_S) if self._child else "died"

    def dismiss(self) -> None:
        child, self._child = self._child, None
        if child:
            child.kill()

    def _receive(self, item: Any) -> None:
        if isinstance(item, Ask):
            self._deliver(item)
        elif isinstance(item, Engaged):
            self._answer = item
        elif isinstance(item, Closed):
            self._answer = self._answer or Engaged(problem="It died.")


class Invitations:
    """Keeps at most one open."""

    def __init__(self, controller: ControllerLink) -> None:
        self.controller = controller
        self._number = self._uninvited = 0
        self._is_open = False

    def offer(self, tally: Tally) -> None:
        """Invite the next train, unless that has been done."""
        budget = tally.budget
        if self._is_open or not budget.locking or tally.given >= len(budget.trains):
            return
        train = budget.trains[tally.given]
        self._number, self._uninvited, self._is_open = self._number + 1, 0, True
        earliest, clean_from = tally.last_end + budget.pause, tally.last_end + budget.locking.recovery
        self.controller.invite(Invitation(self._number, earliest, clean_from, math.radians(train.phase), train.lead))

    def withdraw(self) -> None:
        if self._is_open:
            self._is_open = False
            self.controller.invite(None)

    def accept(self, ask: Ask) -> bool:
        """Return whether this answers the open invitation, which it then closes."""
        is_invited = self._is_open and ask.number == self._number
        self._is_open &= not is_invited
        self._uninvited += not is_invited
        return is_invited

    @property
    def is_pestered(self) -> bool:
        return self._uninvited > MOST_UNINVITED
