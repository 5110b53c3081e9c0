"""A block as the WavePlayer plays it: one cycle of the sine at each of 50 levels, and which level each cycle has."""

import math
from dataclasses import dataclass
from functools import cache
from typing import Self

import numpy as np

from labctl.errors import InputError
from labctl.stimulation.interface import Waveform

LEVELS = 50
ZERO = 32768
VOLTS_A_CODE = 10 / 65536  # in the ±5 V range
DRIFT = 1e-4
"""The most by which the device's crystal and the computer's are taken to differ."""

_RAM_SAMPLES = 1280  # the rest of a longer slot comes from the memory card, whose errors give -5 V
_MAX_RATE = 10_000.0
_FINE_RAMP_CYCLES = 20

# If an upload stalls, its late bytes are run as commands. These would play or hold any voltage, change the range or the
# rate, or swallow the stop that follows them.
_HARMFUL = list(b"!>FLPRS")
# These hold the voltage of the next two bytes. That is harmless only in a sample's high byte, where those two are
# the next sample.
_HOLDS = list(range(0x81, 0x90))


@dataclass(frozen=True)
class Staircase:
    """Cycles count from 0, and levels from 1 to `LEVELS`. Level 0 is the end."""

    samples_a_cycle: int
    period_us: float
    cycles: int
    ramp_cycles: int

    @classmethod
    def of(cls, wave: Waveform) -> Self:
        samples, period_us = _sampling(wave.frequency)
        cycle_s = samples * period_us / 1e6
        # From the last step on, the device keeps the time by its own crystal, which may be slow.
        ramp_cycles = math.floor(wave.ramp / cycle_s)
        self_timed = wave.ramp if ramp_cycles else wave.duration
        seconds = (2 * wave.ramp if wave.fade else wave.duration) - DRIFT * self_timed
        return cls(samples, period_us, math.floor(seconds / cycle_s), ramp_cycles)

    @property
    def cycle_s(self) -> float:
        return self.samples_a_cycle * self.period_us / 1e6

    @property
    def begins_at_peak(self) -> bool:
        return self.ramp_cycles >= _FINE_RAMP_CYCLES

    def level(self, cycle: int) -> int:
        from_nearer_end = min(cycle + 1, self.cycles - cycle)
        return min(max(math.ceil(from_nearer_end * LEVELS / (self.ramp_cycles + 1)), 0), LEVELS)

    def next_step(self, cycle: int) -> int:
        """Return the first cycle after this one that has another level."""
        level, later = self.level(cycle), cycle + 1
        if level == LEVELS:
            later = max(later, self.cycles - self.ramp_cycles)
        while later < self.cycles and self.level(later) == level:
            later += 1
        return later

    def codes(self, peak: int, level: int) -> np.ndarray:
        """Return one cycle, whose halves mirror each other, so that it has no net charge.

        A step restarts the cycle, and never quite on time. Restarted at a zero crossing, an early and a late step both
        add charge of one sign. Restarted at a peak, they cancel, and the jump is smaller too. Only a ramp too coarse
        to begin gently at a peak begins at zero.
        """
        first_half = 2 * np.pi * np.arange(self.samples_a_cycle // 2) / self.samples_a_cycle
        shape = np.cos(first_half) if self.begins_at_peak else np.sin(first_half)
        swing = np.sign(shape) * _nearest_harmless(np.abs(shape) * peak * level / LEVELS)
        return (ZERO + np.concatenate([swing, -swing])).astype("<u2")


def peak_code(wave: Waveform) -> int:
    """Rounds down, so that the amplitude is never more than was asked for."""
    peak = math.floor(wave.volts_pp / 2 / VOLTS_A_CODE + 1e-9)
    if not 1 <= peak < ZERO:
        raise InputError("The amplitude is outside the WavePlayer's range.")
    sizes = _harmless_sizes()
    return int(sizes[sizes.searchsorted(peak, "right") - 1])


def _sampling(frequency: float) -> tuple[int, float]:
    """Return the samples in a cycle, and the µs of each, that come nearest to a frequency.

    The samples are a multiple of four, so that they hit both peaks. The period is whole quarters of a µs, which the
    timers of both hardware versions keep exactly: the lease is counted in periods.
    """
    most = min(_RAM_SAMPLES, int(_MAX_RATE / frequency)) // 4
    counts = [4 * quarter for quarter in range(most, math.ceil(0.75 * most) - 1, -1)]
    choices = [(count, round(4e6 / (frequency * count)) / 4) for count in counts]
    return min(choices, key=lambda choice: abs(choice[0] * choice[1] - 1e6 / frequency))


@cache
def _harmless_sizes() -> np.ndarray:
    """Return the distances from `ZERO` at which the codes on both sides would do no harm as commands."""
    sizes = np.arange(ZERO)
    codes = ZERO + np.array([sizes, -sizes])
    harmful = np.isin(codes % 256, _HARMFUL + _HOLDS) | np.isin(codes // 256, _HARMFUL)
    return sizes[~harmful.any(axis=0)]


def _nearest_harmless(sizes: np.ndarray) -> np.ndarray:
    allowed = _harmless_sizes()
    return allowed[((allowed[:-1] + allowed[1:]) / 2).searchsorted(sizes)]
