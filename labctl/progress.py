"""Say on standard error how far long work has come. Outside `shown`, as in a script, nothing is said."""

import sys
import threading
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any

PATIENCE_S = 1.2
_REDRAW_S, _LOG_S = 0.2, 10.0


@dataclass(eq=False)
class Stage:
    title: str
    total: float
    done: float = 0


_stages: list[Stage] = []
_displays: list[_Display] = []


@contextmanager
def stage(title: str, total: float) -> Iterator[Stage]:
    """Name a piece of work, which then raises `done`. Of nested stages the outermost is shown."""
    _stages.append(own := Stage(title, total))
    try:
        yield own
    finally:
        _stages.remove(own)


def track[T](title: str, items: Iterable[T], total: int) -> Iterator[T]:
    with stage(title, total) as own:
        for item in items:
            yield item
            own.done += 1


@contextmanager
def shown(title: str = "Working") -> Iterator[None]:
    """Once the work has taken a moment, keep a line up to date in a terminal, or add one to a log now and then."""
    _displays.append(display := _Display(title))
    display.start()
    try:
        yield
    finally:
        display.finished.set()
        display.join()
        _displays.remove(display)


def make_way() -> None:
    """Call this before printing."""
    for display in _displays:
        display.hide()


class _Display(threading.Thread):
    def __init__(self, title: str) -> None:
        super().__init__(daemon=True)
        self.finished, self._lock = threading.Event(), threading.Lock()
        self._title, self._began = title, time.monotonic()
        self._due = self._began + PATIENCE_S
        self._status: Any = None

    def run(self) -> None:
        while not self.finished.wait(_REDRAW_S):
            with self._lock:
                if time.monotonic() >= self._due:
                    self._draw()
        self.hide()

    def hide(self) -> None:
        with self._lock:
            self._due = time.monotonic() + PATIENCE_S
            if self._status:
                self._status.stop()
                self._status = None

    def _draw(self) -> None:
        from rich.console import Console
        from rich.status import Status

        now, outermost = time.monotonic(), _stages[:1]
        what = next((f"{one.title}, {one.done / max(one.total, 1):.0%}" for one in outermost), self._title)
        text = f"{what} ({now - self._began:.0f} s)"
        if not sys.stderr.isatty():
            print(text, file=sys.stderr, flush=True)
            self._due = now + _LOG_S
        elif self._status:
            self._status.update(text)
        else:
            self._status = Status(text, console=Console(stderr=True))
            self._status.start()
