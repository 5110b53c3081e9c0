"""The runner's hold on the guard process: it beats, watches, and replaces it."""

import threading
import time
from collections.abc import Callable
from typing import Any

from labctl.errors import LabctlError
from labctl.io.children import SPAWN, Child
from labctl.io.pipes import StopLine
from labctl.io.terminals import deaf_to_terminal
from labctl.messages import Message
from labctl.stimulation import requests
from labctl.stimulation.emergency import cut_output
from labctl.stimulation.guard.process import MayFlow
from labctl.stimulation.interface import driver_for
from labctl.stimulation.prescription import Prescriber
from labctl.stimulation.requests import GuardLost
from labctl.streams.clock import LiveClock

IDLE_S = 3.0
PREPARING_S = 90.0
"""How long the guard may be silent while it reads the books or sets the device up. No current flows then."""
RESTART_S = 1.0


class GuardClient:
    """`deliver` gets the guard's replies, from another thread."""

    child: Child

    def __init__(
        self, prescriber: Prescriber, deliver: Callable[[Message], None], stop_line: StopLine | None = None
    ) -> None:
        with deaf_to_terminal():  # the first semaphore starts a process that tracks it
            self.stop_line = stop_line or StopLine(SPAWN)
        self._prescriber, self._deliver = prescriber, deliver
        self._patience = PREPARING_S
        self._start()

    def wait_until_open(self) -> requests.Stopped:
        """Return the guard's first reply, which says what device it found."""
        while not self._opened:
            if self.child.trouble(self._patience) and not self._opened:
                raise LabctlError("The guard process failed to start.")
            time.sleep(0.01)
        return self._opened

    @property
    def could_stop_current(self) -> bool:
        """Whether current may be flowing, from a device that labctl can stop."""
        assert self._prescriber.rig.stimulator
        return self._patience == requests.FROZEN_S and driver_for(self._prescriber.rig.stimulator).can.stop

    def send(self, request: requests.Request) -> None:
        if isinstance(request, requests.Prepare | requests.Start) and self._patience == IDLE_S:
            self._patience = PREPARING_S
        self.child.link.send(request)

    def supervise(self, now: float) -> None:
        """Call this from the main loop: if that freezes, the beats must stop."""
        self.child.link.beat(now)
        trouble = self.child.trouble(self._patience)
        if not trouble or (not self._served and time.monotonic() < self._started + RESTART_S):
            return
        self.child.kill()
        self.stop_line.take_presses()  # what follows is the answer to any STOP that it left unheard
        if self._served:
            threading.Thread(target=self._cut_output).start()
        self._deliver(GuardLost(how=trouble))
        if not self._opened:
            self._deliver(requests.Stopped(time=now, cause="fault", confirmed=False, detail="No guard will start."))
        self._start()

    def close(self) -> None:
        """A guard that does not leave by itself may have left the current on."""
        grace = requests.FROZEN_S if self.could_stop_current else 2 * IDLE_S
        if not self.child.close(grace) and self._served:
            self._cut_output()

    def _cut_output(self) -> None:
        assert self._prescriber.rig.stimulator
        cut_output(self._prescriber.rig.stimulator, LiveClock())

    def _start(self) -> None:
        self._opened: requests.Stopped | None = None
        self._patience, self._served = PREPARING_S, False
        self._started = time.monotonic()
        arguments = self._prescriber, self.stop_line
        self.child = Child("guard", "labctl.stimulation.guard.process:serve", arguments, self._receive)

    def _receive(self, item: Any) -> None:
        if isinstance(item, MayFlow) and self._opened:
            self._patience = requests.FROZEN_S
        elif isinstance(item, requests.Prepared | requests.Stopped):
            self._patience = IDLE_S
        if isinstance(item, requests.Reply):
            self._deliver(item)
            if not self._opened and isinstance(item, requests.Stopped):
                self._opened, self._served = item, item.cause == "opened"
