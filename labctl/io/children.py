"""Child processes, and noticing when one has died or frozen."""

import multiprocessing.connection
import os
import pickle
import pkgutil
import sys
import threading
import time
from collections.abc import Callable
from contextlib import closing
from typing import Any, Literal

from labctl.io import log, terminals
from labctl.io.pipes import Beat, Closed, Link, StopLine

SPAWN = multiprocessing.get_context("spawn")
STARTUP_S = 90.0
_LAST_LINES_S = 0.1
_PIPES_CLOSED_S = 2.0


def has_screen() -> bool:
    return sys.platform != "linux" or bool(os.environ.get("DISPLAY"))


class Child:
    """Runs ``target(connection, *args)``, where `target` is ``'module:function'``.

    The module is imported only in the child. `deliver` gets all that the child sends but its beats. What it logs
    goes into this process's log.

    Making one never waits for the process, which on Windows can take seconds to start. What is sent meanwhile is kept.
    """

    def __init__(self, name: str, target: str, args: tuple[Any, ...], deliver: Callable[[Any], None]) -> None:
        ours, theirs = SPAWN.Pipe()
        our_side_line, their_side_line = SPAWN.Pipe()
        self._name, self._deliver = name, deliver
        self._born = time.monotonic()
        self._heard: float | None = None
        self._gone = self._end_logged = False
        self._all_logged = threading.Event()
        self.link = Link(ours, self._receive)
        self._side_link = Link(our_side_line, self._log)

        # A stop line can only be inherited. The rest is sent, since Windows holds up a start whose arguments pass
        # 4 kB until the child has read them, and a child that hung before then could not be killed.
        stop_lines = {place: one for place, one in enumerate(args) if isinstance(one, StopLine)}
        self._side_link.send(pickle.dumps([None if place in stop_lines else one for place, one in enumerate(args)]))
        inherited = target, their_side_line, theirs, stop_lines
        self._process = SPAWN.Process(target=_enter, args=inherited, name=f"labctl {name}")
        self._starter = threading.Thread(target=self._start, args=(theirs, their_side_line))
        self._starter.start()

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
        if self._has_started():
            self._process.kill()

    def crash_children(self) -> None:
        import psutil

        for grandchild in psutil.Process(self._process.pid).children():
            grandchild.kill()

    def kill(self) -> None:
        """End the child now. When this returns, its ports and locks are free."""
        self._deliver = lambda item: None
        if self._has_started():
            self._process.kill()
            self._process.join()
        self.link.close()
        if not self._end_logged:
            self._end_logged = True
            self._all_logged.wait(_LAST_LINES_S)
            self._side_link.close()
            log.LOG.info("The %s has ended, with exit code %s.", self._name, self._process.exitcode)

    def abandon(self) -> None:
        """As `kill`, for a caller who cannot wait."""
        self._deliver = lambda item: None
        threading.Thread(target=self.kill).start()

    def close(self, grace: float) -> bool:
        """Return whether it left by itself, and in order."""
        self.link.close()
        if self._has_started():
            self._process.join(grace)
        left = self._process.exitcode == 0
        self.kill()
        return left

    def _start(self, *their_ends: Any) -> None:
        try:
            with terminals.deaf_to_terminal():
                self._process.start()
            log.LOG.info("Started the %s, as process %s.", self._name, self._process.pid)
            threading.Thread(target=self._notice_early_death, daemon=True).start()
        except OSError as error:
            log.LOG.error("The %s could not be started: %s", self._name, error)
        finally:
            for end in their_ends:  # so that the child's end, or its failure to start, closes the pipes
                end.close()

    def _notice_early_death(self) -> None:
        """On Windows, the pipes of a child that dies before it has taken them over stay open."""
        multiprocessing.connection.wait([self._process.sentinel])
        if not self._all_logged.wait(_PIPES_CLOSED_S) and self._heard is None:
            self._receive(Closed())

    def _has_started(self) -> bool:
        self._starter.join()
        return self._process.pid is not None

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


def _enter(target: str, side_line: Any, connection: Any, stop_lines: dict[int, StopLine]) -> None:
    """A child leaves when the runner has."""
    terminals.leave_to_parent()
    try:
        sent = side_line.recv()
    except EOFError, OSError:
        return
    with closing(Link(side_line, lambda item: None)) as link, log.forwarded(link.send):
        args = [stop_lines.get(place, one) for place, one in enumerate(pickle.loads(sent))]
        pkgutil.resolve_name(target)(connection, *args)
