"""A session's diagnostic log: one file, for all its processes. Nothing that tells a condition may go into it."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

LOG = logging.getLogger("labctl")
LOG.addHandler(logging.NullHandler())
_MOST_LINES = 20_000
"""Of one run. A fault that repeats must not fill the disk that the recording needs."""


class _SessionLog(logging.Handler):
    """Holds lines until the session has a folder, which is only once preflight has passed."""

    def __init__(self) -> None:
        super().__init__()
        self.setFormatter(logging.Formatter("%(asctime)s %(source)s: %(message)s", defaults={"source": "runner"}))
        self.path: Path | None = None
        self._waiting: list[str] = []
        self._count = 0

    def emit(self, record: logging.LogRecord) -> None:
        self._count += 1
        if self._count <= _MOST_LINES:
            self._waiting.append(f"{self.format(record)}\n")
        if self.path and self._waiting:
            with suppress(OSError), self.path.open("a", encoding="utf-8", errors="replace") as file:
                file.writelines(self._waiting)  # on a full disk, the recorder speaks up
                self._waiting.clear()


class _Forwarder(logging.Handler):
    def __init__(self, send: Callable[[str], None]) -> None:
        super().__init__()
        self._send = send

    def emit(self, record: logging.LogRecord) -> None:
        self._send(self.format(record))


@contextmanager
def collected() -> Iterator[None]:
    """In the runner: collect what is logged, for `keep_in`."""
    with _handled_by(_SessionLog()):
        yield


@contextmanager
def forwarded(send: Callable[[str], None]) -> Iterator[None]:
    """In a child: send what is logged to the runner. `send` must not block."""
    with _handled_by(_Forwarder(send)):
        yield


def keep_in(path: Path) -> None:
    """Append what has been collected to a file, and from now on each line."""
    for handler in LOG.handlers:
        if isinstance(handler, _SessionLog):
            handler.path = path


@contextmanager
def _handled_by(handler: logging.Handler) -> Iterator[None]:
    """Errors that nobody catches are logged too, in any thread."""
    usual_hook, usual_level = threading.excepthook, LOG.level

    def thread_failed(failure: threading.ExceptHookArgs) -> None:
        LOG.error("A thread failed.", exc_info=failure.exc_value)
        usual_hook(failure)

    LOG.addHandler(handler)
    LOG.setLevel(logging.INFO)
    threading.excepthook = thread_failed
    try:
        yield
    except Exception, KeyboardInterrupt:
        LOG.exception("It failed.")
        raise
    finally:
        threading.excepthook = usual_hook
        LOG.setLevel(usual_level)
        LOG.removeHandler(handler)
