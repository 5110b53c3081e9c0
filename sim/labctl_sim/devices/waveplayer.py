"""A four-channel Bpod Analog Output Module with WavePlayer firmware 6. Channel 1 drives the stimulator."""

import math
import struct
from collections import deque
from dataclasses import dataclass

import numpy as np

from labctl_sim.devices.base import Current, Emulator

CHANNELS, SLOTS = 4, 64
RAM_SAMPLES = 1280
"""Of each slot. The rest is read from the memory card."""

_CHUNK_BYTES, _CHUNK_S = 32_000, 1.0
_TIMER_MHZ = 60
_RANGES = [(0, 5), (0, 10), (0, 12), (-5, 5), (-10, 10), (-12, 12)]
_SHORT_HOLDS = [chr(code) for code in range(0x81, 0x90)]  # "!", with the channels in the command's own byte
_ARGUMENT_BYTES = {
    **dict.fromkeys("RTB", 1),
    **dict.fromkeys(["P", *_SHORT_HOLDS], 2),
    **dict.fromkeys("OV>", CHANNELS),
    "!": 3,
    "S": 4,
    "L": 5,
    "D": 4 * CHANNELS,
    "F": SLOTS * CHANNELS,
}
_ACK = b"\x01"


@dataclass
class _Playback:
    """What one P set going. It ends after `length` samples, which later commands may change."""

    codes: np.ndarray
    started: float
    period: float
    length: int = 0

    def played(self, now: float) -> int:
        return min(max(int((now - self.started) / self.period), 0), self.length)


@dataclass
class _Upload:
    """An L that waits for its samples. At `deadline` it takes the chunk for whole, whatever has come."""

    slot: int
    size: int
    stored: bytes = b""
    filled: int = 0
    deadline: float = math.inf

    @property
    def chunk(self) -> int:
        return min(self.size - len(self.stored), _CHUNK_BYTES)


class WavePlayerEmulator(Emulator):
    """Like the firmware, it reads a command's arguments inside the playback interrupt. So while they are
    incomplete the output stands still, at whatever voltage it had. Its crystal is slow by `drift`.
    """

    reset_drops_port = True

    def __init__(self, *, firmware: int = 6, acknowledges_period: bool = True, drift: float = 30e-6) -> None:
        self._firmware, self._acknowledges_period, self._drift = firmware, acknowledges_period, drift
        self.uploads_while_playing = 0
        self.largest_held = 0.0
        """The most mA that it was ever told to hold, however briefly."""
        self._playbacks: deque[_Playback] = deque(maxlen=1000)
        self.reset()

    def reset(self) -> None:
        self._pending = bytearray()
        self._transfer = bytearray(_CHUNK_BYTES)
        self._upload: _Upload | None = None
        self._slots: dict[int, np.ndarray] = {}
        self._range = _RANGES[3]
        self._period = 100e-6
        self._mode = 0
        self._profiles = self._looping = False
        self._loop_length = 0
        self._playbacks.clear()
        self._held: int | None = None
        self._stalled: float | None = None

    def hang(self, now: float) -> None:
        self._stalled = self._stalled or now

    def receive(self, data: bytes, now: float) -> bytes:
        reply = b""
        if self._upload and now >= self._upload.deadline:
            reply += self._store_chunk(self._upload, self._upload.deadline)
        self._pending += data
        while self._pending:
            if self._upload:
                reply += self._take_samples(self._upload, now)
                continue
            operation = chr(self._pending[0])
            size = 1 + self._argument_bytes(operation)
            if len(self._pending) < size:
                self.hang(now)
                break
            self._wake(now)
            reply += self._execute(operation, bytes(self._pending[1:size]), now)
            del self._pending[:size]
        return reply

    def develop(self, flaw: str, now: float) -> None:
        before = self.speed
        super().develop(flaw, now)
        if self.speed != before and (playing := self._playing(now)):
            playing.started = now - (now - playing.started) * before / self.speed
            playing.period *= before / self.speed

    def _current(self, now: float) -> Current:
        now = self._stalled or now
        playing = self._playing(now)
        if playing is None:
            return Current(ma_dc=0.0 if self._held is None else self._milliamps(self._held))
        index = playing.played(now) % len(playing.codes)
        if self._stalled:
            return Current(ma_dc=self._milliamps(int(playing.codes[index])))
        first = index - index % RAM_SAMPLES
        return self._describe(playing.codes[first : first + RAM_SAMPLES], playing.period)

    def _waveform(self, times: np.ndarray) -> np.ndarray:
        resting = 0.0 if self._held is None else self._milliamps(self._held)
        if self._stalled or not self._playbacks:
            return np.full(len(times), self._current(times[-1]).ma_dc)
        last, (low, high) = self._playbacks[-1], self._range
        index = np.floor((times - last.started) / last.period).astype(int)
        volts = low + (high - low) / 65536 * last.codes[index % len(last.codes)]
        return np.where((index >= 0) & (index < last.length), self.gain * volts, resting)

    def output(self, now: float) -> np.ndarray:
        """Return the mA of each sample that it has played by now, in order."""
        pieces = [np.resize(playback.codes, playback.played(now)) for playback in self._playbacks]
        low, high = self._range
        return self.gain * (low + (high - low) * np.concatenate([np.empty(0), *pieces]) / 65536)

    def _describe(self, codes: np.ndarray, period: float) -> Current:
        mean = codes.mean()
        swing = self._milliamps(int(codes.max())) - self._milliamps(int(codes.min()))
        above = codes[codes != mean] > mean
        cycles = np.count_nonzero(above != np.roll(above, 1)) / 2
        return Current(swing, cycles / (len(codes) * period), self._milliamps(float(mean)))

    def _milliamps(self, code: float) -> float:
        low, high = self._range
        return self.gain * (low + (high - low) * code / 65536)

    def _playing(self, now: float) -> _Playback | None:
        last = self._playbacks[-1] if self._playbacks else None
        return last if last and last.played(now) < last.length else None

    def _wake(self, now: float) -> None:
        """Go on from the sample at which the output stood still."""
        if self._stalled and (playing := self._playing(self._stalled)):
            playing.started += now - self._stalled
        self._stalled = None

    def _argument_bytes(self, operation: str) -> int:
        if operation == "P" and self._profiles:
            return 1
        if operation == "L" and self._pending[1:2] >= bytes([SLOTS]):  # it gives up after a slot that it lacks
            return 1
        return _ARGUMENT_BYTES.get(operation, 0)

    def _execute(self, operation: str, arguments: bytes, now: float) -> bytes:
        match operation:
            case "\xe3":
                return b"\xe4" + struct.pack("<I", self._firmware)
            case "H":
                return bytes([1, 4])
            case "N":
                return struct.pack("<BHB", CHANNELS, SLOTS, 64)
            case "X":
                if not self.ignores_stop:
                    self._silence(now)
                return b""
            case "P" | ">":
                if operation == ">":
                    self._trigger(arguments[0], now)
                elif not self._profiles and arguments[0] & 1:
                    self._trigger(arguments[1], now)
                return b""
            case "L":
                return self._begin_upload(arguments, now) if arguments[0] < SLOTS else b""
            case "R":
                self._range = _RANGES[arguments[0] % len(_RANGES)]
                self._silence(now)
            case "S":
                ticks = round(max(struct.unpack("<f", arguments)[0], 1.0) * _TIMER_MHZ)
                self._period = ticks / _TIMER_MHZ * 1e-6
                return _ACK * self._acknowledges_period
            case "T":
                self._mode = arguments[0]
            case "B":
                self._profiles = bool(arguments[0])
            case "O":
                self._looping = bool(arguments[0])
                self._move_end(now)
            case "D":
                self._loop_length = int.from_bytes(arguments[:4], "little")
                self._move_end(now)
            case "!":
                self._hold(arguments[0], arguments[1:], now)
            case _ if operation in _SHORT_HOLDS:
                self._hold(ord(operation), arguments, now)
            case "V" | "F" | "Y":
                pass
            case _:
                return b""
        return _ACK

    def _silence(self, now: float) -> None:
        self._held = None
        if playing := self._playing(now):
            playing.length = playing.played(now)

    def _hold(self, channels: int, code: bytes, now: float) -> None:
        if channels & 1:
            self._silence(now)
            self._held = int.from_bytes(code, "little")
            self.largest_held = max(self.largest_held, abs(self._milliamps(self._held)))

    def _trigger(self, slot: int, now: float) -> None:
        busy = self._playing(now) is not None
        if busy and self._mode not in (1, 2):
            return
        self._silence(now)
        codes = self._slots.get(slot)
        if (busy and self._mode == 2) or codes is None or not len(codes):
            return
        if not self.card_works:  # its errors are ignored, and an empty buffer holds the lowest voltage
            codes = np.where(np.arange(len(codes)) < RAM_SAMPLES, codes, 0)
        length = self._loop_length if self._looping else len(codes)
        self._playbacks.append(_Playback(codes, now, self._period * (1 + self._drift) / self.speed, length))

    def _move_end(self, now: float) -> None:
        """A loop's length counts from the last P. What has ended stays ended."""
        if playing := self._playing(now):
            played = playing.played(now)
            end_of_pass = (played // len(playing.codes) + 1) * len(playing.codes)
            playing.length = max(self._loop_length, played) if self._looping else end_of_pass

    def _begin_upload(self, arguments: bytes, now: float) -> bytes:
        self.uploads_while_playing += self._playing(now) is not None
        slot, count = struct.unpack("<BI", arguments)
        self._upload = _Upload(slot, 2 * count)
        return self._next_chunk(self._upload, now)

    def _take_samples(self, upload: _Upload, now: float) -> bytes:
        taken = self._pending[: upload.chunk - upload.filled]
        del self._pending[: len(taken)]
        self._transfer[upload.filled : upload.filled + len(taken)] = taken
        upload.filled += len(taken)
        upload.deadline = min(upload.deadline, now + _CHUNK_S)
        return self._store_chunk(upload, now) if upload.filled == upload.chunk else b""

    def _store_chunk(self, upload: _Upload, now: float) -> bytes:
        """After a time-out, the chunk's end is whatever an earlier upload left in the buffer."""
        upload.stored += self._transfer[: upload.chunk]
        return self._next_chunk(upload, now)

    def _next_chunk(self, upload: _Upload, now: float) -> bytes:
        if upload.chunk:
            # A full chunk's second begins with its first byte, however long that takes to come.
            upload.filled = 0
            upload.deadline = math.inf if upload.chunk == _CHUNK_BYTES else now + _CHUNK_S
            return b""
        self._slots[upload.slot] = np.frombuffer(upload.stored, "<u2")
        self._upload = None
        return _ACK
