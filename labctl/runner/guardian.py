"""The runner's hold on the guard process: it beats, watches, and replaces it."""

import time
from collections.abc import Callable
from typing import Any

from labctl.errors import LabctlError
from labctl.messages import Message
from labctl.runner.children import SPAWN, Child
from labctl.session.inputs import Remark
from labctl.stimulation import requests
from labctl.stimulation.prescriber import Books

FROZEN_S = 3.0
"""Longer than the guard's slowest attempt to stop a device that does not answer."""
PREPARING_S = 90.0
RESTART_S = 1.0


class Guardian:
    """`deliver` gets the guard's replies, from another thread."""

    def __init__(self, books: Books, deliver: Callable[[Message], None]) -> None:
        self.stop_line = SPAWN.Semaphore(0)
        self._books, self._deliver = books, deliver
        self._start()

    def wait_until_open(self) -> requests.Stopped:
        """Return the guard's first reply, which says what device it found."""
        while not self._opened:
            if self.child.trouble(FROZEN_S) and not self._opened:
                raise LabctlError("The guard process failed to start.")
            time.sleep(0.01)
        return self._opened

    def send(self, request: requests.Request) -> None:
        self._preparing |= isinstance(request, requests.Prepare)
        self.child.link.send(request)

    def supervise(self, now: float) -> None:
        """Call this from the main loop: if that freezes, the beats must stop."""
        self.child.link.beat(now)
        trouble = self.child.trouble(PREPARING_S if self._preparing else FROZEN_S)
        if not trouble or (not self._served and time.monotonic() < self._started + RESTART_S):
            return
        self.child.kill()
        self._deliver(Remark(text=f"The guard {trouble}, and was replaced."))
        if not self._opened:
            self._deliver(requests.Stopped(time=now, cause="fault", confirmed=False, detail="No guard will start."))
        self._start()

    def close(self) -> None:
        self.child.close(grace=2 * FROZEN_S)

    def _start(self) -> None:
        self._opened: requests.Stopped | None = None
        self._preparing = self._served = False
        self._started = time.monotonic()
        self.child = Child("guard", "labctl.runner.guard_process:serve", (self._books, self.stop_line), self._receive)

    def _receive(self, item: Any) -> None:
        if isinstance(item, requests.Reply):
            self._preparing = False
            self._deliver(item)
            if not self._opened and isinstance(item, requests.Stopped):
                self._opened, self._served = item, item.cause == "opened"
