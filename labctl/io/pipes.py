"""Pipes between labctl's processes, on which neither sending nor receiving can block the caller."""

import pickle
import threading
from collections.abc import Callable
from contextlib import suppress
from multiprocessing.context import BaseContext
from queue import SimpleQueue
from typing import Any

from labctl.messages import Message

BEAT_S = 0.1


class Beat(Message):
    """Says that its sender's main loop is running."""


class Closed:
    """Delivered last, when the other end has gone."""


class StopLine:
    """Carries STOP to the guard. Pressing it cannot block, and needs no other process to be alive.

    A press is counted before the bell is rung. So the guard's loop finds it ahead of anything that was sent after it,
    however late the thread that waits for the bell may wake.
    """

    def __init__(self, context: BaseContext) -> None:
        self._presses = context.Semaphore(0)
        self._bell = context.Semaphore(0)

    def press(self) -> None:
        self._presses.release()
        self._bell.release()

    def wait_for_bell(self) -> None:
        self._bell.acquire()

    def is_pressed(self) -> bool:
        """Look without taking the press. Only the one who takes presses may ask."""
        pressed = self._presses.acquire(block=False)
        if pressed:
            self._presses.release()
        return pressed

    def take_presses(self) -> bool:
        """Return whether there were any since the last call."""
        pressed = False
        while self._presses.acquire(block=False):
            pressed = True
        return pressed


class Link:
    """One end of a pipe. `deliver` is called from another thread with each thing that arrives."""

    def __init__(self, connection: Any, deliver: Callable[[Any], None]) -> None:
        self._connection, self._deliver = connection, deliver
        self._outbox: SimpleQueue[Any] = SimpleQueue()
        self._beaten = 0.0
        self._writing = threading.Lock()
        self._writer = threading.Thread(target=self._write, daemon=True)
        self._writer.start()
        threading.Thread(target=self._read, daemon=True).start()

    def send(self, item: Any) -> None:
        if self._writer.is_alive():
            self._outbox.put(item)

    def send_now(self, item: Any) -> None:
        """Send without waiting for the writer's thread to wake. This alone can block, if the other end is frozen."""
        with self._writing, suppress(OSError):
            self._connection.send_bytes(pickle.dumps(item))  # its own pickler is slow to set up

    def beat(self, now: float) -> None:
        """Call this from the main loop, as often as it turns."""
        if now - self._beaten >= BEAT_S and self._outbox.empty():
            self._beaten = now
            self.send(Beat())

    def close(self) -> None:
        """Say goodbye, giving what is queued a moment to leave."""
        self._outbox.put(Closed())
        self._writer.join(timeout=1.0)

    def _write(self) -> None:
        with suppress(OSError):
            while True:
                item = self._outbox.get()
                with self._writing:
                    self._connection.send(item)
                if isinstance(item, Closed):
                    return

    def _read(self) -> None:
        with suppress(EOFError, OSError):
            while not isinstance(item := self._connection.recv(), Closed):
                self._deliver(item)
        self._deliver(Closed())
