"""A serial connection that never waits without limit, and remembers what passed."""

import math
import tempfile
from collections import deque
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from labctl.config.rig import port_key
from labctl.errors import DeviceError, InputError

REPLY_S = 0.5
_SHOWN_BYTES = 48
_LONGEST_LINE = 200

Opener = Callable[..., Any]
"""Takes a port's name and pyserial's options, and returns something like `serial.Serial`."""


def open_serial(port: str, **options: Any) -> Any:
    import serial

    return serial.serial_for_url(port, exclusive=True, **options)


def claim_port(port: str) -> FileLock:
    """Return a held lock that keeps other labctl processes off a port, even between its reconnections."""
    lock = FileLock(Path(tempfile.gettempdir()) / f"labctl-{port_key(port)}.lock", mode=0o666, thread_local=False)
    try:
        lock.acquire(timeout=2)
    except Timeout:
        raise InputError(f"Another labctl is using {port}. Wait until it has finished.") from None
    return lock


class Line:
    """Opens its port on first use, and again after `close`.

    The port's time-outs are set once. On Windows, changing them spoils bytes that are still leaving an adapter.
    `alive` is called before each wait, so that waiting for a device can be told from being frozen.
    """

    def __init__(
        self,
        port: str | None,
        options: dict[str, Any],
        opener: Opener = open_serial,
        alive: Callable[[], None] = lambda: None,
    ) -> None:
        self._open = lambda: opener(port, **{"write_timeout": REPLY_S, **options, "timeout": REPLY_S})
        self._alive = alive
        self._serial: Any = None
        self.transcript: deque[str] = deque(maxlen=500)

    def send(self, data: bytes) -> None:
        """Send a whole command in one write. That it was sent proves nothing: only replies do."""
        self.transcript.append(f"> {data[:_SHOWN_BYTES]!r}" + f" ({len(data)} bytes)" * (len(data) > _SHOWN_BYTES))
        self._port().write(data)

    def receive(self, count: int, *, timeout: float = REPLY_S) -> bytes:
        """Return exactly `count` bytes. `timeout` is rounded up to a multiple of `REPLY_S`."""
        return self._collect(
            lambda begun: self._port().read(count - len(begun)), lambda reply: len(reply) == count, timeout
        )

    def receive_line(self, *, timeout: float = REPLY_S) -> str:
        """Return a line of text, without its ending."""
        line = self._collect(
            lambda begun: self._port().read_until(b"\n", _LONGEST_LINE), lambda reply: reply.endswith(b"\n"), timeout
        )
        return line.decode("ascii", errors="replace").strip()

    def discard_input(self) -> None:
        """Drop late replies to earlier commands."""
        self._port().reset_input_buffer()

    def close(self) -> None:
        serial, self._serial = self._serial, None
        if serial is not None:
            self._alive()
            with suppress(Exception):  # a lost port fails in many ways, and is closed all the same
                serial.close()

    def _collect(self, read_more: Callable[[bytes], bytes], whole: Callable[[bytes], bool], timeout: float) -> bytes:
        reply = b""
        for _ in range(math.ceil(timeout / REPLY_S)):
            reply += read_more(reply)
            if whole(reply):
                break
        self.transcript.append(f"< {reply!r}")
        if not whole(reply):
            raise DeviceError(f"The device's reply was cut short: {reply!r}." if reply else "The device did not reply.")
        return reply

    def _port(self) -> Any:
        self._alive()
        if self._serial is None:
            self._serial = self._open()
        return self._serial
