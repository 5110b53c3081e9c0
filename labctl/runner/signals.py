"""What a terminal can do to the processes on it: interrupt, suspend, quit, or go away."""

import signal
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from labctl.io import terminals
from labctl.session.inputs import Operator

_ENDINGS = {
    "SIGQUIT": "Ctrl-\\",
    "SIGBREAK": "Ctrl-Break",
    "SIGHUP": "The terminal was closed.",
    "SIGTERM": "labctl was told to leave.",
}


@contextmanager
def taken_as_commands(command: Callable[[Operator], None], *, live: bool) -> Iterator[None]:
    """Each is STOP, and all but Ctrl-Z also end the session in order. A second Ctrl-C is the usual KeyboardInterrupt.

    Ctrl-Z does not suspend a `live` session, which would lose samples and leave nobody to press STOP.
    """
    if threading.current_thread() is not threading.main_thread():
        yield
        return

    def stop_and_end(reason: str) -> None:
        command(Operator(action="stop", text=reason))
        command(Operator(action="end", text=reason))

    def on_signal(number: int, frame: object) -> None:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        stop_and_end(_ENDINGS.get(signal.Signals(number).name, "Ctrl-C"))

    handlers: dict[str, Any] = {"SIGINT": on_signal}
    if live:
        handlers |= dict.fromkeys(_ENDINGS, on_signal)
        handlers["SIGTSTP"] = lambda *_: command(Operator(action="stop", text="Ctrl-Z"))
    numbers = {getattr(signal, name): handler for name, handler in handlers.items() if hasattr(signal, name)}
    if sys.platform != "win32" and signal.getsignal(signal.SIGHUP) == signal.SIG_IGN:  # as under nohup
        numbers.pop(signal.SIGHUP, None)
    before = {number: signal.signal(number, handler) for number, handler in numbers.items()}
    try:
        with terminals.when_closed(lambda: stop_and_end(_ENDINGS["SIGHUP"])):
            yield
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
