"""Child processes, and noticing when one has died or frozen."""

import multiprocessing
import os
import pkgutil
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from typing import Any, Literal

from labctl.io import log
from labctl.io.pipes import Beat, Closed, Link

SPAWN = multiprocessing.get_context("spawn")
STARTUP_S = 90.0
_LAST_LINES_S = 0.1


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

    The module is imported only in the child. `deliver` gets all that the child sends but its beats. What it logs
    goes into this process's log.
    """

    def __init__(self, name: str, target: str, args: tuple[Any, ...], deliver: Callable[[Any], None]) -> None:
        ours, theirs = SPAWN.Pipe()
        log_from_child, log_to_parent = SPAWN.Pipe()
        self._name, self._deliver = name, deliver
        self._born = time.monotonic()
        self._heard: float | None = None
        self._gone = self._end_logged = False
        self._process = SPAWN.Process(target=_enter, args=(target, log_to_parent, theirs, *args), name=f"labctl {name}")
        with deaf_to_terminal():
            self._process.start()
        theirs.close()
        log_to_parent.close()
        self.link = Link(ours, self._receive)
        self._all_logged = threading.Event()
        self._log_link = Link(log_from_child, self._log)
        log.LOG.info("Started the %s, as process %s.", name, self._process.pid)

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

    def crash_children(self) -> None:
        import psutil

        for grandchild in psutil.Process(self._process.pid).children():
            grandchild.kill()

    def kill(self) -> None:
        """End the child now. When this returns, its ports and locks are free."""
        self._deliver = lambda item: None
        self._process.kill()
        self._process.join()
        self.link.close()
        if not self._end_logged:
            self._end_logged = True
            self._all_logged.wait(_LAST_LINES_S)
            self._log_link.close()
            log.LOG.info("The %s has ended, with exit code %s.", self._name, self._process.exitcode)

    def close(self, grace: float) -> bool:
        """Return whether it left by itself, and in order."""
        self.link.close()
        self._process.join(grace)
        left = self._process.exitcode == 0
        self.kill()
        return left

    def _log(self, line: str | Closed) -> None:
        if isinstance(line, Closed):
            self._all_logged.set()
        else:
            log.LOG.info("%s", line, extra={"source": self._name})

    def _receive(self, item: Any) -> None:
        self._heard = time.monotonic()
        if not isinstance(item, Beat):
            self._deliver(item)
        self._gone = isinstance(item, Closed)


def _enter(target: str, log_connection: Any, *args: Any) -> None:
    """What happens on the terminal is the runner's to answer. A child leaves when the runner has."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    if sys.platform != "win32":
        os.setsid()
    os.dup2(2, 1)  # standard output is kept for the command's result
    with closing(Link(log_connection, lambda item: None)) as link, log.forwarded(link.send):
        pkgutil.resolve_name(target)(*args)
