"""Sanworks Bpod Analog Output Module with WavePlayer firmware 6, wired to a stimulator's analog input.

It loops one cycle from the device's RAM, on a lease: each time that the driver is tended, it moves the loop's end
a little further ahead. So the current ends by itself soon after the guard does, whatever became of the computer.
"""

import math
import struct
from dataclasses import replace
from typing import Annotated

import numpy as np
from pydantic import Field

from labctl.errors import DeviceError, InputError, LeaseError
from labctl.stimulation.interface import Capabilities, SourceSettings, Stimulator, Waveform
from labctl_drivers.staircase import DRIFT, LEVELS, VOLTS_A_CODE, ZERO, Staircase, peak_code

FIRMWARE = 6  # other versions lay out N, O, S and T differently
AHEAD_S = 1.1
"""How far each renewal reaches. An hour's drift must still leave it inside `LEASE_S`."""
UPLOAD_S = 0.9
"""After 1 s the firmware stops waiting, fills the slot with stale bytes, and acknowledges it all the same."""

_ACK, _HANDSHAKE, _GREETING = b"\x01", b"\xe3", b"\xe4"
_STOPS = b"X" * 40  # a command that was cut short takes up to 32 of them for its arguments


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
        leased=True,
        freezes=True,
        trains=True,
        smallest_volts_pp=2 * VOLTS_A_CODE,
        largest_volts_pp=2 * (ZERO - 1) * VOLTS_A_CODE,
    )

    @classmethod
    def achievable(cls, wave: Waveform) -> float:
        if not Staircase.of(wave).cycles:
            raise InputError("The WavePlayer plays whole cycles, and none fits. Lengthen the block, or a fade's ramp.")
        return 2 * peak_code(wave) * VOLTS_A_CODE

    @classmethod
    def first_peak(cls, wave: Waveform) -> float:
        return 0.0 if Staircase.of(wave).begins_at_peak else super().first_peak(wave)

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
        self._stairs = stairs = Staircase.of(wave)
        self._ramp = wave.ramp
        self._command(b"R\x03")  # ±5 V
        self._command(b"B\x00")  # P names channels and a slot
        self._command(b"T\x01")  # P replaces what is playing
        self._command(self._looping(False))
        self._handshake(b"S" + struct.pack("<f", stairs.period_us), maybe_ack=True)
        peak = 0 if wave.silent else peak_code(wave)
        for level in range(1, LEVELS + 1):
            self._upload(level, stairs.codes(peak, level))
        self.check()  # no stray reply is left over

    def start(self) -> None:
        self._began = self.clock.now()
        self._level = 0
        self._step_sent = self._step_answered = self._began
        self.lease_end = math.inf
        self.tend()

    def tend(self) -> None:
        """Take the step that is due, or else renew the lease.

        It goes on renewing after a fading sham has ended, so that a lapse is the same in both conditions.
        """
        self._require_lease()
        now, stairs = self.clock.now(), self._stairs
        cycle = math.floor((now - self._began) / stairs.cycle_s + 1e-6)
        level = stairs.level(cycle)
        until = min(now + AHEAD_S, self._began + stairs.cycles * stairs.cycle_s)
        if level and level != self._level:
            # The old length would count anew from this P. So looping is off until the new one is in place.
            play = b"P" + bytes([1 << (self.settings.channel - 1), level])
            self._command(self._looping(False) + play + self._loop_length(until - now) + self._looping(True), acks=3)
            self._level = level
            self._step_sent = now
            self._step_answered = self.clock.now()
        else:
            self._command(self._loop_length(until - self._step_answered))
        self._require_lease()  # this process may have stood still since it looked
        self.lease_end = now + AHEAD_S
        self.due = self._began + stairs.next_step(cycle) * stairs.cycle_s if level else math.inf

    def ramp_down(self) -> None:
        stairs = self._stairs
        seconds = self.clock.now() - self._began + self._ramp * (1 - DRIFT)
        self._stairs = replace(stairs, cycles=min(stairs.cycles, math.floor(seconds / stairs.cycle_s)))
        self.tend()

    def stop(self) -> None:
        """X has no reply. The handshake after it proves only that the firmware is alive and has read on.

        Two replies rule out one stale one.
        """
        self.line.discard_input()
        self._handshake(_STOPS)
        self._handshake(b"X")

    def check(self) -> None:
        self._require_greeting()

    def check_waiting(self) -> None:
        """Nothing tells what the output is, so it is set to zero again."""
        self._require_greeting(after=b"X")

    def _require_lease(self) -> None:
        """Once the lease may have run out, a step would start the current again, unarmed and with no ramp."""
        now = self.clock.now()
        # The loop's length counts from the last P, which arrived at some time between its sending and its answer.
        uncertainty = self._step_answered - self._step_sent + DRIFT * (now - self._step_sent)
        if now > self.lease_end - uncertainty:
            raise LeaseError("The lease was not renewed in time.")

    def _loop_length(self, seconds: float) -> bytes:
        """Return the command that ends the loop so long after the last P."""
        samples = max(math.floor(seconds * 1e6 / self._stairs.period_us + 1e-3), 0)
        return b"D" + struct.pack("<I", samples) * self._channels

    def _looping(self, on: bool) -> bytes:
        return b"O" + bytes(on and channel == self.settings.channel for channel in range(1, self._channels + 1))

    def _upload(self, slot: int, codes: np.ndarray) -> None:
        """The stops travel with the samples, so that whatever late ones do as commands is undone at once."""
        samples = b"L" + struct.pack("<BI", slot, len(codes)) + codes.tobytes()
        zero_volts = struct.pack("<H", ZERO)  # in case the last byte is run as "hold the next two"
        began = self.clock.now()
        self._command(samples + zero_volts + _STOPS, timeout=UPLOAD_S)
        if self.clock.now() - began > UPLOAD_S:
            raise DeviceError("An upload to the WavePlayer stalled.")

    def _command(self, command: bytes, *, acks: int = 1, **timeout: float) -> None:
        self.line.send(command)
        if (reply := self.line.receive(acks, **timeout)) != _ACK * acks:
            raise DeviceError(f"The WavePlayer answered {reply!r} to {command[:1]!r}.")

    def _require_greeting(self, after: bytes = b"") -> None:
        if self._handshake(after) != FIRMWARE:
            raise DeviceError("The WavePlayer's handshake was garbled.")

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
