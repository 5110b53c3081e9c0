"""Child processes, and noticing when one has died or frozen."""

import multiprocessing
import os
import pkgutil
import signal
import sys
import time
from collections.abc import Callable
from typing import Any

from labctl.links import Beat, Closed, Link

SPAWN = multiprocessing.get_context("spawn")
STARTUP_S = 90.0


def has_screen() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


class Child:
    """Runs ``target(connection, *args)``, where `target` is ``'module:function'``.

    The module is imported only in the child. `deliver` gets all that the child sends but its beats.
    """

    def __init__(self, name: str, target: str, args: tuple[Any, ...], deliver: Callable[[Any], None]) -> None:
        ours, theirs = SPAWN.Pipe()
        self._deliver = deliver
        self._born = time.monotonic()
        self._heard: float | None = None
        self._gone = False
        self._process = SPAWN.Process(target=_enter, args=(target, theirs, *args), name=f"labctl {name}")
        self._process.start()
        theirs.close()
        self.link = Link(ours, self._receive)

    def trouble(self, patience: float) -> str | None:
        """Return 'died' or 'froze' if the child has gone, or has been silent for `patience` seconds."""
        if self._gone:
            return "died"
        deadline = self._born + STARTUP_S if self._heard is None else self._heard + patience
        return "froze" if time.monotonic() > deadline else None

    def forgive(self) -> None:
        """Start the child's silence afresh, as when it was this process that stood still."""
        self._heard = self._heard and time.monotonic()

    def crash(self) -> None:
        self._process.kill()

    def kill(self) -> None:
        """End the child now. When this returns, its ports and locks are free."""
        self._deliver = lambda item: None
        self._process.kill()
        self._process.join()
        self.link.close()

    def close(self, grace: float) -> None:
        self.link.close()
        self._process.join(grace)
        self.kill()

    def _receive(self, item: Any) -> None:
        self._heard = time.monotonic()
        if not isinstance(item, Beat):
            self._deliver(item)
        self._gone = isinstance(item, Closed)


def _enter(target: str, *args: Any) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the runner's to answer
    os.dup2(2, 1)  # standard output is kept for the command's result
    pkgutil.resolve_name(target)(*args)
