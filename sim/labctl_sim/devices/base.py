"""An emulated device, and the cable to it with all that can go wrong there."""

import math
from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from labctl.stimulation.interface import Clock

REMOTE_GAIN = 2.0
"""mA for each volt at the stimulator's analog input."""
BYTES_A_SECOND = 2.0**20  # a power of two, so that the times of writes add up to the same in any order
STALL_S = 1.2
_PACKET_BYTES = 64


class Current(NamedTuple):
    """What flows through the participant."""

    ma_pp: float = 0.0
    hz: float = 0.0
    ma_dc: float = 0.0

    @property
    def size(self) -> float:
        """The peak-to-peak of a sine with the same peak."""
        return self.ma_pp + 2 * abs(self.ma_dc)


class Emulator(ABC):
    FLAWS = ("gain-high", "dc-offset", "no-output", "wrong-frequency", "stop-ignored")
    """Faults of which the device's replies tell nothing."""

    scale = 1.0
    offset_ma = 0.0
    speed = 1.0
    """Of its clock."""
    ignores_stop = False
    gain = REMOTE_GAIN
    """Of the stimulator behind a waveform source. An attenuator lowers it."""
    card_works = True
    """Of a device with a memory card."""
    reset_drops_port = False
    """Whether the host loses its connection when the device loses power."""

    @abstractmethod
    def receive(self, data: bytes, now: float) -> bytes:
        """Take bytes from the host, which may be none, and return what the device has to say by now."""

    def current(self, now: float) -> Current:
        meant = self._current(now)
        return Current(meant.ma_pp * self.scale, meant.hz, meant.ma_dc * self.scale + self.offset_ma)

    def waveform(self, times: np.ndarray) -> np.ndarray:
        """Return the mA at each of these times, none of which is before its last command."""
        return self._waveform(times) * self.scale + self.offset_ma

    def develop(self, flaw: str, now: float) -> None:
        match flaw:
            case "gain-high":
                self.scale = 1.2
            case "no-output":
                self.scale = 0.0
            case "dc-offset":
                self.offset_ma = 0.06
            case "wrong-frequency":
                self.speed = 1.2
            case "stop-ignored":
                self.ignores_stop = True

    def mend(self) -> None:
        self.scale, self.offset_ma, self.speed, self.ignores_stop = 1.0, 0.0, 1.0, False

    @abstractmethod
    def _current(self, now: float) -> Current:
        """As it would be with no flaw in its output."""

    @abstractmethod
    def _waveform(self, times: np.ndarray) -> np.ndarray:
        """Likewise."""

    @abstractmethod
    def reset(self) -> None:
        """Lose power, and come back with the factory's settings."""

    def power_cycle(self, now: float) -> None:
        """Reset, with whatever that does to other devices."""
        self.reset()

    def hang(self, now: float) -> None:
        """Stop executing, with whatever that does to the output."""

    def opened(self, options: dict[str, Any]) -> None:
        """The host has opened the port with these pyserial options."""


class Cable:
    """Carries bytes both ways. Each fault from `reply-late` on spoils one exchange."""

    FAULTS = (
        "port-lost",
        "port-back",
        "device-hang",
        "device-reset",
        "card-failed",
        "reply-late",
        "reply-partial",
        "reply-garbled",
        "command-cut",
        "upload-stall",
    )

    def __init__(self, device: Emulator) -> None:
        self.device = device
        self.lost = self._hung = False
        self.connection = 0
        """Counts up when the host must open the port anew."""
        self.before_change: Callable[[float], None] = lambda now: None
        """Called before anything can change the output, for whoever records it."""
        self._spoil: str | None = None
        self._stalled: deque[tuple[float, bytes]] = deque()
        self._replies: deque[tuple[float, bytes]] = deque()

    def fail(self, fault: str, now: float) -> None:
        self.before_change(now)
        if fault in Emulator.FLAWS:
            self.device.develop(fault, now)
        elif fault in ("port-lost", "port-back"):
            self.lost = fault == "port-lost"
        elif fault == "device-hang":
            self._hung = True
            self.device.hang(now)
        elif fault == "device-reset":
            self._hung = False
            self._stalled.clear()
            self.connection += self.device.reset_drops_port
            self.device.power_cycle(now)
        elif fault == "card-failed":
            self.device.card_works = False
        else:
            self._spoil = fault

    def write(self, data: bytes, now: float) -> None:
        self.catch_up(now)
        if self._stalled:
            self._stalled.append((self._stalled[-1][0], data))
            return
        half = (len(data) - 1) // 2 or 1
        if self._spoil == "command-cut" and len(data) > 1:
            data, self._spoil = data[:half], None
        elif self._spoil == "upload-stall" and len(data) > _PACKET_BYTES:
            self._stalled.append((now + STALL_S, data[half:]))
            data, self._spoil = data[:half], None
        self._deliver(data, now)

    def catch_up(self, now: float) -> None:
        """Hand the device the bytes that a stall held back until now."""
        while self._stalled and self._stalled[0][0] <= now:
            due, data = self._stalled.popleft()
            self._deliver(data, due)

    @property
    def next_reply(self) -> float:
        return self._replies[0][0] if self._replies else math.inf

    def read(self, now: float) -> bytes:
        self.catch_up(now)
        self._deliver(b"", now)
        arrived = b""
        while self.next_reply <= now:
            arrived += self._replies.popleft()[1]
        return arrived

    def _deliver(self, data: bytes, now: float) -> None:
        if data:
            self.before_change(now)
        reply = b"" if self._hung else self.device.receive(data, now)
        if not reply:
            return
        if self._spoil == "reply-late":
            now, self._spoil = now + 0.8, None
        elif self._spoil == "reply-partial":
            reply, self._spoil = reply[: len(reply) // 2], None
        elif self._spoil == "reply-garbled":
            reply, self._spoil = bytes(byte ^ 0x55 for byte in reply), None
        self._replies.append((now, reply))


class VirtualPort:
    """The part of pyserial's interface that labctl uses, on a clock that waiting moves forward."""

    def __init__(self, cable: Cable, clock: Clock, *, timeout: float, **options: Any) -> None:
        self._cable, self._clock = cable, clock
        self._timeout, self._connection = timeout, cable.connection
        self._buffer = b""
        self._check()
        cable.device.opened(options)

    @property
    def timeout(self) -> float:
        return self._timeout

    @timeout.setter
    def timeout(self, seconds: float) -> None:
        """On Windows this sets the port up anew, which can spoil bytes that are on their way."""
        self._timeout = seconds
        self._cable.fail("command-cut", self._clock.now())

    def write(self, data: bytes) -> None:
        self._check()
        if len(data) > 1000:
            self._clock.sleep(len(data) / BYTES_A_SECOND)
        self._cable.write(data, self._clock.now())

    def read(self, size: int) -> bytes:
        return self.read_until(None, size)

    def read_until(self, ending: bytes | None, size: int) -> bytes:
        deadline = self._clock.now() + self.timeout
        while True:
            self._check()
            self._buffer += self._cable.read(now := self._clock.now())
            if ending and ending in self._buffer:
                size = min(size, self._buffer.index(ending) + len(ending))
            if len(self._buffer) >= size or now >= deadline - 1e-9:
                reply, self._buffer = self._buffer[:size], self._buffer[size:]
                return reply
            self._clock.sleep(max(min(deadline, self._cable.next_reply) - now, 1e-6))

    def reset_input_buffer(self) -> None:
        self._check()
        self._cable.read(self._clock.now())
        self._buffer = b""

    def close(self) -> None:
        pass

    def _check(self) -> None:
        if self._cable.lost or self._cable.connection != self._connection:
            raise OSError("The port is gone.")
