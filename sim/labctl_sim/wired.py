"""An amplifier that is wired to the stimulator: it has a monitor channel, each train's artefact, and a hidden delay."""

import math

import numpy as np
from scipy import signal

from labctl.streams.header import Header
from labctl_sim.devices.base import Cable
from labctl_sim.scalp import RAIL_S, RAILS_AT_MA, RANGE_UV
from labctl_sim.sources import Chunk, Source

CHANNEL = "Monitor"
UV_PER_MA, ZERO_UV, NOISE_UV = 930.0, 35.0, 1.5
ARTEFACT_UV_PER_MA = 5000.0
"""At 1 mApp it is some 250 times the EEG."""
CHARGE_UV_PER_MA = 1000.0
"""Current also charges the electrodes, and that offset decays."""
DECAY_S = 0.06
RAILS_AFTER_S = 5.0
"""Current that lasts longer than a train leaves it at its rail."""
SLOW_RECOVERY_S = 3.0
"""With that fault, any current does, for so long."""


class WiredAmplifier(Source):
    """Adds all that to an amplifier's clean EEG. Its samples come `delay` late, and are stamped as if they did not."""

    def __init__(self, clean: Source, cable: Cable, delay: float, start: float, rng: np.random.Generator) -> None:
        own = clean.header
        channels = [*own.channels, {"label": CHANNEL, "type": "AUX", "unit": "microvolts"}]
        header = Header.create(own.name, own.type, rate=own.rate, channels=channels, source_id=own.source_id)
        super().__init__(header, start)
        self._clean, self._delay, self._rng = clean, delay, rng
        self._n_eeg = sum(channel["type"] == "EEG" for channel in own.channels)
        self._pattern = rng.uniform(0.5, 1.5, self._n_eeg) * rng.choice([-1, 1], self._n_eeg)
        self._probed = np.empty(0)
        """The current at each sample from the next one on."""
        self._charge = np.zeros(1)
        self._flowed_for, self._railed_until = 0.0, -math.inf
        self.connect(cable)

    def connect(self, cable: Cable) -> None:
        self._cable = cable
        cable.before_change = self._probe

    def fail(self, fault: str, now: float) -> None:
        if fault in (*self.FAULTS, "slow-recovery"):
            super().fail(fault, now)
        else:
            self._clean.fail(fault, now)

    def until(self, now: float) -> Chunk | None:
        self._cable.catch_up(now)
        self._probe(now + 1e-9)  # so that rounding leaves out no sample that is due
        chunk = super().until(now - self._delay)
        return (chunk[0] + self._delay, chunk[1]) if chunk else None

    def _probe(self, now: float) -> None:
        """The device knows only what it is playing now, so its output is noted before each change."""
        count = math.floor((now - self._next) * self._rate) + 1
        if count > len(self._probed):
            times = self._next + np.arange(len(self._probed), count) / self._rate
            self._probed = np.concatenate([self._probed, self._cable.device.waveform(times)])

    def _make(self, times: np.ndarray) -> np.ndarray:
        milliamps, self._probed = self._probed[: len(times)], self._probed[len(times) :]
        data = self._clean._make(times)
        if len(data):
            self._add_artefact(data[:, : self._n_eeg], times[: len(data)], milliamps[: len(data)])
        monitor = ZERO_UV + UV_PER_MA * milliamps + self._rng.normal(0, NOISE_UV, len(times))
        return np.column_stack([data, monitor[: len(data)]]).astype(np.float32)

    def _add_artefact(self, eeg: np.ndarray, times: np.ndarray, milliamps: np.ndarray) -> None:
        kept = math.exp(-1 / self._rate / DECAY_S)
        charge, self._charge = signal.lfilter([1 - kept], [1, -kept], np.abs(milliamps), zi=self._charge)
        artefact = ARTEFACT_UV_PER_MA * milliamps + CHARGE_UV_PER_MA * charge
        if np.abs(artefact).max() > 1e-3:
            eeg[:] = np.clip(eeg + np.outer(artefact, self._pattern), -RANGE_UV, RANGE_UV)
        if np.abs(milliamps).max() >= RAILS_AT_MA / 2:
            self._flowed_for += len(times) / self._rate
            after_a_train = SLOW_RECOVERY_S if "slow-recovery" in self._spans else 0.0
            self._railed_until = times[-1] + (RAIL_S if self._flowed_for > RAILS_AFTER_S else after_a_train)
        elif not milliamps.any():
            self._flowed_for = 0.0
            eeg[times < self._railed_until] = RANGE_UV
