"""A four-channel Bpod Analog Output Module with WavePlayer firmware 6. Channel 1 drives the stimulator."""

import struct
from dataclasses import dataclass

import numpy as np

from labctl_sim.devices.base import REMOTE_GAIN, Current, Emulator

CHANNELS, SLOTS = 4, 64
_RANGES = [(0, 5), (0, 10), (0, 12), (-5, 5), (-10, 10), (-12, 12)]
_ARGUMENT_BYTES = {"R": 1, "S": 4, "P": 2, "T": 1, "B": 1, "O": CHANNELS, "D": 4 * CHANNELS, "!": 3, "L": 5}
_ACK = b"\x01"


@dataclass
class _Wave:
    codes: np.ndarray

    def __post_init__(self) -> None:
        """Find the samples in a cycle, so that the amplitude can be read over just one."""
        loud = np.flatnonzero(self.codes != self.codes[:1])
        part = self.codes[loud[0] : loud[-1] + 1].astype(int) - int(self.codes[0]) if len(loud) else np.zeros(1)
        signs = np.sign(part[part != 0])
        self.cycle = len(part) / max((np.count_nonzero(np.diff(signs)) + 1) / 2, 1)


class WavePlayerEmulator(Emulator):
    """Like the firmware, it reads a command's arguments inside the playback interrupt. So while they are
    incomplete the output stands still, at whatever voltage it had.
    """

    def __init__(self, *, firmware: int = 6, acknowledges_period: bool = True) -> None:
        self._firmware, self._acknowledges_period = firmware, acknowledges_period
        self.uploads_while_playing = 0
        self.reset()

    def reset(self) -> None:
        self._pending = bytearray()
        self._waves: dict[int, _Wave] = {}
        self._range, self._period, self._mode = _RANGES[3], 100e-6, 0
        self._profiles = self._looping = False
        self._loop_length = 0
        self._playing: _Wave | None = None
        self._started = 0.0
        self._held: int | None = None
        self._stalled: float | None = None

    def hang(self, now: float) -> None:
        self._stalled = self._stalled or now

    def receive(self, data: bytes, now: float) -> bytes:
        self._pending += data
        reply = b""
        while self._pending:
            operation = chr(self._pending[0])
            size = 1 + (1 if operation == "P" and self._profiles else _ARGUMENT_BYTES.get(operation, 0))
            if operation == "L" and len(self._pending) >= size:
                size += 2 * int.from_bytes(self._pending[2:6], "little")
            if len(self._pending) < size:
                self.hang(now)
                break
            if self._stalled:
                self._started, self._stalled = self._started + now - self._stalled, None
            reply += self._execute(operation, bytes(self._pending[1:size]), now)
            del self._pending[:size]
        return reply

    def current(self, now: float) -> Current:
        index = self._position(self._stalled or now)
        if self._playing is None or index is None:
            return Current(ma_dc=0.0 if self._held is None else self._milliamps(self._held))
        codes, cycle = self._playing.codes, self._playing.cycle
        if self._stalled:
            return Current(ma_dc=self._milliamps(codes[index]))
        width = int(np.ceil(cycle)) + 1
        first = max(0, min(index - width // 2, len(codes) - width))
        low, high = (
            self._milliamps(codes[first : first + width].min()),
            self._milliamps(codes[first : first + width].max()),
        )
        swing = 2 * max(high, -low) if low <= 0 <= high else high - low
        return Current(swing, 1 / (cycle * self._period), 0.0 if low <= 0 <= high else (low + high) / 2)

    def _milliamps(self, code: int) -> float:
        low, high = self._range
        return REMOTE_GAIN * (low + (high - low) * int(code) / 65536)

    def _position(self, now: float) -> int | None:
        if self._playing is None or not len(self._playing.codes):
            return None
        index = max(int((now - self._started) / self._period), 0)
        length = self._loop_length if self._looping else len(self._playing.codes)
        return index % len(self._playing.codes) if index < length else None

    def _execute(self, operation: str, arguments: bytes, now: float) -> bytes:
        match operation:
            case "\xe3":
                return b"\xe4" + struct.pack("<I", self._firmware)
            case "H":
                return bytes([1, 4])
            case "N":
                return struct.pack("<BHB", CHANNELS, SLOTS, 64)
            case "X":
                self._playing = self._held = None
                return b""
            case "P":
                if not self._profiles and arguments[0] & 1:
                    self._trigger(arguments[1], now)
                return b""
            case "L":
                self.uploads_while_playing += self._position(now) is not None
                self._waves[arguments[0]] = _Wave(np.frombuffer(arguments[5:], "<u2"))
            case "R":
                self._range, self._playing, self._held = _RANGES[arguments[0] % len(_RANGES)], None, None
            case "S":
                self._period = max(struct.unpack("<f", arguments)[0], 1.0) * 1e-6
                return _ACK * self._acknowledges_period
            case "T":
                self._mode = arguments[0]
            case "B":
                self._profiles = bool(arguments[0])
            case "O":
                self._looping = bool(arguments[0])
            case "D":
                self._loop_length = int.from_bytes(arguments[:4], "little")
            case "!":
                if arguments[0] & 1:
                    self._playing, self._held = None, int.from_bytes(arguments[1:], "little")
            case _:
                return b""
        return _ACK

    def _trigger(self, slot: int, now: float) -> None:
        busy = self._position(now) is not None
        if busy and self._mode == 2:
            self._playing = None
        elif not busy or self._mode == 1:
            self._playing, self._started, self._held = self._waves.get(slot), now, None
