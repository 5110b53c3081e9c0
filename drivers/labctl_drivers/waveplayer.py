"""Sanworks Bpod Analog Output Module with WavePlayer firmware 6, wired to a stimulator's analog input.

A block is one waveform that holds both ramps, so it ends gently and on time even if the computer dies.
"""

import math
import struct
from typing import Annotated

import numpy as np
from pydantic import Field

from labctl.errors import DeviceError, InputError
from labctl.stimulation.interface import Capabilities, SourceSettings, Stimulator, Waveform

FIRMWARE = 6  # other versions lay out N, O, S and T differently
MAX_SAMPLES = 1_000_000
MAX_RATE = 10_000.0
MIN_SAMPLES_A_CYCLE = 8
ZERO = 32768
VOLTS_A_CODE = 10 / 65536  # in the ±5 V range
UPLOAD_S = 30.0

_ACK, _HANDSHAKE, _GREETING = b"\x01", b"\xe3", b"\xe4"
_BLOCK, _RAMP_DOWN = 0, 1


class WavePlayerSettings(SourceSettings):
    channel: Annotated[int, Field(ge=1, le=8)] = 1
    """The output that is wired to the stimulator."""

    @property
    def wiring(self) -> str:
        return f"{super().wiring}, channel {self.channel}"


class WavePlayer(Stimulator):
    Settings = WavePlayerSettings
    can = Capabilities(
        ramp=True,
        stop=True,
        ends_alone=True,
        programmable=True,
        smallest_volts_pp=2 * VOLTS_A_CODE,
        largest_volts_pp=2 * (ZERO - 1) * VOLTS_A_CODE,
    )

    @classmethod
    def achievable(cls, wave: Waveform) -> float:
        longest = MAX_SAMPLES / (MIN_SAMPLES_A_CYCLE * wave.frequency)
        if wave.duration > longest:
            raise InputError(
                f"The WavePlayer holds {longest / 60:.1f} min at {wave.frequency:g} Hz. "
                "Split the block, lower the frequency, or use 'keysight33250a'."
            )
        return 2 * _peak_code(wave) * VOLTS_A_CODE

    def identify(self) -> str:
        self.line.discard_input()
        if (version := self._handshake()) != FIRMWARE:
            raise InputError(f"The WavePlayer has firmware {version}; labctl drives only {FIRMWARE}. Update it.")
        self.line.send(b"H")
        hardware, _ = self.line.receive(2)
        self.line.send(b"N")
        self._channels = self.line.receive(4)[0]
        if self._channels not in (4, 8):
            raise DeviceError(f"The WavePlayer reports {self._channels} channels.")
        if self.settings.channel > self._channels:
            raise InputError(f"The WavePlayer has {self._channels} channels. Correct 'stimulator.channel'.")
        return f"Bpod WavePlayer, firmware {version}, hardware {hardware}, {self._channels} channels"

    def prepare(self, wave: Waveform) -> None:
        self.stop()  # X is not read during an upload, so nothing may be playing
        # The rate depends on the duration alone, so that both conditions take as long to upload.
        period_us = float(np.float32(max(1e6 / MAX_RATE, 1e6 * wave.duration / MAX_SAMPLES)))
        self._command(b"R\x03")  # ±5 V
        self._command(b"B\x00")  # P names channels and a slot
        self._command(b"T\x01")  # P replaces what is playing
        self._command(b"O" + bytes(self._channels))  # no looping
        self._handshake(b"S" + struct.pack("<f", period_us), maybe_ack=True)

        def times(seconds: float) -> np.ndarray:
            return np.arange(min(MAX_SAMPLES, max(1, math.floor(seconds * 1e6 / period_us)))) * period_us / 1e6

        block, ramp = times(wave.duration), max(wave.ramp, 1e-9)
        self._upload(_BLOCK, wave, block, np.minimum(block, wave.end - block) / ramp)
        fall = times(wave.ramp)
        self._upload(_RAMP_DOWN, wave, fall, 1 - fall / ramp)

    def start(self) -> None:
        self._play(_BLOCK)

    def ramp_down(self) -> None:
        self._play(_RAMP_DOWN)

    def stop(self) -> None:
        """X has no reply. The handshake after it proves only that the firmware is alive and has read on.

        It goes twice, since a command that was cut short can take the first X for its argument.
        """
        self.line.discard_input()
        self._handshake(b"X")
        self._handshake(b"X")

    def check(self) -> None:
        if self._handshake() != FIRMWARE:
            raise DeviceError("The WavePlayer's handshake was garbled.")

    def _play(self, slot: int) -> None:
        self._handshake(b"P" + bytes([1 << (self.settings.channel - 1), slot]))

    def _upload(self, slot: int, wave: Waveform, times: np.ndarray, envelope: np.ndarray) -> None:
        peak = 0 if wave.silent else _peak_code(wave)
        swing = np.rint(peak * np.clip(envelope, 0, 1) * np.sin(2 * np.pi * wave.frequency * times))
        codes = (ZERO + np.clip(swing, -peak, peak)).astype("<u2")
        self._command(b"L" + struct.pack("<BI", slot, len(codes)) + codes.tobytes(), timeout=UPLOAD_S)

    def _command(self, command: bytes, **timeout: float) -> None:
        self.line.send(command, **timeout)
        if (reply := self.line.receive(1, **timeout)) != _ACK:
            raise DeviceError(f"The WavePlayer answered {reply!r} to {command[:1]!r}.")

    def _handshake(self, after: bytes = b"", *, maybe_ack: bool = False) -> int:
        """Send a command that has no reply of its own, and return the firmware version.

        Some builds of the firmware acknowledge S and some do not, hence `maybe_ack`.
        """
        self.line.send(after + _HANDSHAKE)
        first = self.line.receive(1)
        if maybe_ack and first == _ACK:
            first = self.line.receive(1)
        if first != _GREETING:
            raise DeviceError(f"The device answered {first!r} to the WavePlayer's handshake.")
        return int.from_bytes(self.line.receive(4), "little")


def _peak_code(wave: Waveform) -> int:
    """Rounds down, so that the amplitude is never more than was asked for."""
    peak = math.floor(wave.volts_pp / 2 / VOLTS_A_CODE + 1e-9)
    if not 1 <= peak < ZERO:
        raise InputError("The amplitude is outside the WavePlayer's range.")
    return peak
