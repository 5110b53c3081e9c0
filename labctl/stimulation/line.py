"""A serial connection that never waits without limit, and remembers what passed."""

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
    """Opens its port on first use, and again after `close`."""

    def __init__(self, port: str | None, options: dict[str, Any], opener: Opener = open_serial) -> None:
        self._open = lambda: opener(port, timeout=REPLY_S, write_timeout=REPLY_S, **options)
        self._serial: Any = None
        self.transcript: deque[str] = deque(maxlen=500)

    def send(self, data: bytes, *, timeout: float = REPLY_S) -> None:
        """Send a whole command in one write. That it was sent proves nothing: only replies do."""
        self.transcript.append(f"> {data[:_SHOWN_BYTES]!r}" + f" ({len(data)} bytes)" * (len(data) > _SHOWN_BYTES))
        self._port(timeout).write(data)

    def receive(self, count: int, *, timeout: float = REPLY_S) -> bytes:
        """Return exactly `count` bytes."""
        reply = self._port(timeout).read(count)
        return self._whole(reply, len(reply) == count)

    def receive_line(self, *, timeout: float = REPLY_S) -> str:
        """Return a line of text, without its ending."""
        reply = self._port(timeout).read_until(b"\n", 200)
        return self._whole(reply, reply.endswith(b"\n")).decode("ascii", errors="replace").strip()

    def discard_input(self) -> None:
        """Drop late replies to earlier commands."""
        self._port(REPLY_S).reset_input_buffer()

    def close(self) -> None:
        serial, self._serial = self._serial, None
        if serial is not None:
            with suppress(Exception):  # a lost port fails in many ways, and is closed all the same
                serial.close()

    def _whole(self, reply: bytes, complete: bool) -> bytes:
        self.transcript.append(f"< {reply!r}")
        if not complete:
            raise DeviceError(f"The device's reply was cut short: {reply!r}." if reply else "The device did not reply.")
        return reply

    def _port(self, timeout: float) -> Any:
        if self._serial is None:
            self._serial = self._open()
        if self._serial.timeout != timeout:
            self._serial.timeout = self._serial.write_timeout = timeout
        return self._serial
