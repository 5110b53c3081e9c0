"""What `calibrate` and `selftest` work with: a guard with nobody under its electrodes, and the monitor's samples."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from queue import Empty, SimpleQueue

import numpy as np

from labctl.config.rig import Rig
from labctl.errors import DeviceError, InputError
from labctl.io.awake import kept_awake
from labctl.io.pipes import StopLine
from labctl.io.terminals import without_selecting
from labctl.messages import Message
from labctl.stimulation import requests
from labctl.stimulation.guard.client import PREPARING_S, GuardClient
from labctl.stimulation.prescription import Prescriber
from labctl.streams import loopback, lsl
from labctl.streams.clock import LiveClock
from labctl.streams.monitor import monitor_column

Ask = Callable[[str], str]
_PHRASE = "dummy load"
_SETTLING_S = 0.4


def require_dummy_load(ask: Ask, *, also: str = "") -> None:
    answer = ask(
        f"Take the electrodes off everyone. Connect a resistor of about 5 kOhm across the stimulator's output{also}."
        f"\nType '{_PHRASE}' when that is done"
    )
    if answer.strip().lower() != _PHRASE:
        raise InputError(f"This puts out current, so it needs '{_PHRASE}' typed in full. Nothing was played.")


class LoadGuard:
    """A guard's process, spoken to one request at a time."""

    def __init__(self, prescriber: Prescriber, stop_line: StopLine | None) -> None:
        self._replies: SimpleQueue[Message] = SimpleQueue()
        self.client = GuardClient(prescriber, self._replies.put, stop_line)
        self.device = ""

    def open(self) -> None:
        opened = self.expect(requests.Stopped)
        if opened.cause != "opened":
            raise DeviceError(f"The stimulator cannot be used: {opened.detail}")
        self.device = opened.device

    def send(self, request: requests.Request) -> None:
        self.client.send(request)

    def press_stop(self) -> None:
        self.client.stop_line.press()

    def next_reply(self) -> Message:
        try:
            return self._replies.get(timeout=PREPARING_S)
        except Empty:
            raise DeviceError("The guard did not answer.") from None

    def expect[R: requests.Reply](self, kind: type[R]) -> R:
        reply = self.next_reply()
        if not isinstance(reply, kind) or (isinstance(reply, requests.Stopped) and kind is not requests.Stopped):
            raise DeviceError(f"The test current was stopped. {getattr(reply, 'detail', '')} Nothing was saved.")
        return reply

    def start(self, step: int) -> requests.Reply:
        """Return Started, or of a stored program ConfirmStart."""
        self.send(requests.Prepare(step=step))
        self.expect(requests.Prepared)
        self.send(requests.Arm(step=step, by="operator"))
        self.send(requests.Start(step=step))
        return self.expect(requests.Reply)

    @contextmanager
    def playing(self, step: int) -> Iterator[None]:
        stored = isinstance(self.start(step), requests.ConfirmStart)
        yield
        if not self._replies.empty():
            raise DeviceError("The test current ended before the reading was entered. Calibrate again.")
        self.send(requests.Halt())
        if not self.expect(requests.Stopped).confirmed:
            if not stored:
                raise DeviceError("The stop could not be confirmed. Switch the stimulator off by hand.")
            self.send(requests.Confirm(state="off"))


@contextmanager
def guarded(prescriber: Prescriber, stop_line: StopLine | None = None) -> Iterator[LoadGuard]:
    """The heartbeat has a thread here, since the main one waits for the operator."""
    closing = threading.Event()
    guard = LoadGuard(prescriber, stop_line)

    def beat() -> None:
        while not closing.wait(0.05):
            guard.client.supervise(LiveClock.now())

    heart = threading.Thread(target=beat, daemon=True)
    heart.start()
    try:
        guard.open()
        with kept_awake(), without_selecting():
            yield guard
    finally:
        closing.set()
        heart.join()
        guard.client.close()


class Probe:
    """The monitor's channel, in its own units."""

    def __init__(self, rig: Rig) -> None:
        source = rig.monitor_source
        assert rig.monitor and source
        if rig.simulator_token:
            loopback.confine()
        directory = lsl.Directory()
        directory.wait_for([source])
        self._inlet = lsl.Connection(directory.one(source, "monitor" if source is rig.monitor else "eeg"))
        self.header = self._inlet.header
        self._column = monitor_column(self.header, rig.monitor)

    def pull(self) -> tuple[np.ndarray, np.ndarray]:
        """Return all that has come since the last call, with timestamps on this computer's clock."""
        times, data = self._inlet.pull()
        return times + self._inlet.clock_offset(), data[:, self._column].astype(float)

    def record(self, seconds: float) -> np.ndarray:
        """Return the next so many seconds, once those from before any change have come."""
        time.sleep(_SETTLING_S)
        self.pull()
        time.sleep(seconds)
        values = self.pull()[1]
        if len(values) < seconds * self.header.rate / 2 or not np.isfinite(values).all():
            raise DeviceError(f"The monitor's stream, '{self.header.name}', sends no samples, or too few. Start it.")
        return values

    def close(self) -> None:
        self._inlet.close()
