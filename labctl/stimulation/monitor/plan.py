"""What current there should be, and when. Neither its start nor the amplifier's delay is known exactly."""

import math
from dataclasses import dataclass

from labctl.stimulation.interface import Waveform

LATE_S, EARLY_S = 0.15, 0.03
"""By how much a sample's timestamp may follow the moment that it shows, or precede it."""
_STEP = 0.02
"""A ramp may be a staircase. That runs ahead of the line by a cycle, and by this share of the plateau."""


@dataclass
class Play:
    """One wave of `ma_pp`, which began between `earliest` and `latest`."""

    wave: Waveform
    ma_pp: float
    earliest: float
    latest: float = math.inf
    released: float = math.inf
    """From then on it need not flow, as when it is being ramped down."""
    stopped: float = math.inf
    """From then on it must not."""

    @property
    def cycle_s(self) -> float:
        return 1 / self.wave.frequency

    @property
    def end(self) -> float:
        """The latest at which it can flow."""
        return min(self.latest + self.wave.end, self.stopped)

    def may_show(self, first: float, last: float) -> bool:
        """Return whether samples with timestamps in this span can have any of it."""
        return last + EARLY_S >= self.earliest and first - LATE_S <= self.end

    def most(self, last: float) -> float:
        """Return the most mApp that it can have reached by a timestamp."""
        if not self.wave.ramp:
            return self.ma_pp
        risen = (last + EARLY_S + self.cycle_s - self.earliest) / self.wave.ramp + _STEP
        return self.ma_pp * min(risen, 1.0)

    def least(self, time: float) -> float:
        """Return the mApp that it surely has at a moment."""
        inside = self._inside(time, time)
        if inside <= 0:
            return 0.0
        return self.ma_pp * (min(inside / self.wave.ramp, 1.0) if self.wave.ramp else 1.0)

    def is_steady(self, first: float, last: float) -> bool:
        """Return whether samples with timestamps in this span surely show its plateau."""
        return self._inside(first - LATE_S, last + EARLY_S) > self.wave.ramp

    def _inside(self, start: float, stop: float) -> float:
        """Return the seconds from a span to the wave's nearer end, at the least. A device may drop its last cycle."""
        if stop + LATE_S >= self.released:
            return -math.inf
        return min(start - self.latest, self.earliest + self.wave.end - self.cycle_s - stop)
