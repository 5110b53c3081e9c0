"""Child processes, and noticing when one has died or frozen."""

import multiprocessing
import os
import pkgutil
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, Literal

from labctl.links import Beat, Closed, Link

SPAWN = multiprocessing.get_context("spawn")
STARTUP_S = 90.0


def has_screen() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


@contextmanager
def deaf_to_terminal() -> Iterator[None]:
    """A process that is started in here does not hear the terminal's signals."""
    if sys.platform == "win32":
        yield
        return
    before = signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGTSTP, signal.SIGQUIT, signal.SIGHUP})
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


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
        with deaf_to_terminal():
            self._process.start()
        theirs.close()
        self.link = Link(ours, self._receive)

    def trouble(self, patience: float) -> Literal["died", "froze"] | None:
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

    def close(self, grace: float) -> bool:
        """Return whether it left by itself, and in order."""
        self.link.close()
        self._process.join(grace)
        left = self._process.exitcode == 0
        self.kill()
        return left

    def _receive(self, item: Any) -> None:
        self._heard = time.monotonic()
        if not isinstance(item, Beat):
            self._deliver(item)
        self._gone = isinstance(item, Closed)


def _enter(target: str, *args: Any) -> None:
    """What happens on the terminal is the runner's to answer. A child leaves when the runner has."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        os.setsid()
    os.dup2(2, 1)  # standard output is kept for the command's result
    pkgutil.resolve_name(target)(*args)
