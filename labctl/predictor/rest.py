"""A rest's EEG and its features. Live sessions, replay, training and the command line all come here."""

import copy

import numpy as np

from labctl.eeg.names import find_channels
from labctl.eeg.power import band_bins, highpass, log_band_power
from labctl.eeg.quality import UNUSABLE, Epoch, Meter, judge_channels, one_shared_signal
from labctl.messages import Record
from labctl.predictor.spec import FeatureSpec
from labctl.predictor.unmixing import Unmixing
from labctl.streams.gaps import find_gaps
from labctl.streams.layouts import EegLayout

MIN_SECONDS = 2.0
MAX_VALUES = 1_000_000_000
"""Samples times channels. A rest is held in memory, at four bytes each."""
MAX_BAD_SHARE = 0.25
RUNNING_EPOCHS = 4
_SPECTRUM_TOP_HZ = 200
_EDGE_S = 0.1


class Features(Record):
    """What a rest gave. It must not be used for a prediction if there are `problems`."""

    log_power: dict[str, float] = {}
    problems: tuple[str, ...] = ()
    bad_channels: dict[str, str] = {}
    seconds: float = 0.0
    samples: int = 0
    spectrum: tuple[float, ...] = ()
    """Median over channels in log10 µV²/Hz, at about 0, 1, 2, ... Hz."""
    topography: dict[str, float] = {}
    """Power in the band at each usable channel, in log10 µV²/Hz."""


class RestData:
    """Collects the EEG from `start` to `stop`, and measures each second as it completes.

    With `mains` unknown, the harmonics of both 50 and 60 Hz are left out.
    """

    def __init__(
        self,
        layout: EegLayout,
        mains: float | None,
        *,
        start: float = 0,
        stop: float = np.inf,
        unmixing: Unmixing | None = None,
    ) -> None:
        self.layout, self._unmixing = layout, unmixing
        self.skipped = 0
        """How many samples were offered before the rest's first."""
        self.mains = (mains,) if mains else (50.0, 60.0)
        nearest = 0.49 / layout.sfreq  # just under half a sample, where round times would tie
        self._start, self._stop = start - nearest, stop - nearest
        self._meter = Meter(layout.sfreq, self.mains)
        self._power = np.zeros((len(self._meter.freqs), len(layout.labels)))
        self._times: list[np.ndarray] = []
        self._blocks: list[np.ndarray] = []
        self._tail = np.empty((0, len(layout.labels)), np.float32)
        self._broken = np.zeros(len(layout.labels), bool)
        self.epochs: list[Epoch] = []
        self.seconds = 0
        """How many whole seconds have come, forgotten ones included."""
        self.complete = False

    def extend(self, times: np.ndarray, data: np.ndarray) -> None:
        """Offer the next ``(n_times, n_channels)`` in µV. The rest is one unbroken run of what is offered."""
        if self.complete:
            return
        first = 0 if self._times else _first_index(times >= self._start)
        last = _first_index(times >= self._stop)
        self.complete = last < len(times)
        self.skipped += first
        if first >= last:
            return
        self._times.append(np.array(times[first:last]))
        pending = np.concatenate([self._tail, data[first:last]])
        if not np.isfinite(pending.sum()):
            self._broken |= ~np.isfinite(pending).all(axis=0)
            pending[~np.isfinite(pending)] = 0
        size = self._meter.n_times
        while len(pending) >= size:
            block, pending = pending[:size], pending[size:]
            epoch, power = self._meter.measure(block)
            self._blocks.append(block)
            self.epochs.append(epoch)
            self._power += power
            self.seconds += 1
        self._tail = pending

    @property
    def span(self) -> tuple[float, float] | None:
        """The time of the first sample, and of the one that would follow the last."""
        if not self._times:
            return None
        return float(self._times[0][0]), float(self._times[-1][-1]) + 1 / self.layout.sfreq

    def features(self, spec: FeatureSpec | None) -> Features:
        """Return the features of the whole rest, with its quality. With no `spec`, only the quality."""
        times = np.concatenate([[], *self._times])
        seconds = len(times) / self.layout.sfreq
        if not self.epochs:
            return Features(problems=("There is less than a second of EEG.",), seconds=seconds, samples=len(times))
        status = self._status(self.epochs)
        usable = np.isin(status, UNUSABLE, invert=True)
        log_power = self._log_power([*self._blocks, self._tail], status, spec) if spec else {}
        problems = [*self._timing_problems(times), *self._signal_problems(status, spec)]
        if spec and len(log_power) < len(spec.channels) and not problems:
            problems.append("Nothing is left of the predictor's channels after cleaning.")
        return Features(
            log_power=log_power,
            problems=tuple(problems),
            bad_channels={
                label: fault for label, fault in zip(self.layout.labels, status, strict=True) if fault != "good"
            },
            seconds=seconds,
            samples=len(times),
            spectrum=np.median(self._log_spectra()[:_SPECTRUM_TOP_HZ], axis=1).round(3).tolist(),
            topography=self._topography(spec or FeatureSpec(), usable),
        )

    def band_powers(self, spec: FeatureSpec, bands: list[tuple[float, float]]) -> np.ndarray:
        """Return ``(n_bands, n_channels)``: the features in each of several bands, in place of the spec's own."""
        return self._band_powers([*self._blocks, self._tail], self._status(self.epochs), spec, bands)

    def samples(self, picks: list[int] | slice = slice(None)) -> np.ndarray:
        """Return ``(n_channels, n_times)`` in µV, as recorded."""
        return np.concatenate([block[:, picks] for block in (*self._blocks, self._tail)]).T

    def slide(self, seconds: int) -> "RestData":
        """Forget all but the last whole `seconds`, and return them as a rest that will not grow."""
        del self._blocks[:-seconds], self.epochs[:-seconds]
        times = np.concatenate(self._times)[-(len(self._blocks) * self._meter.n_times + len(self._tail)) :]
        self._times = [times]
        window = copy.copy(self)
        window._blocks, window.epochs, window._times = list(self._blocks), list(self.epochs), [times]
        window._start, window._stop, window._power = times[0], np.inf, self._power[:0]
        return window

    def running(self, spec: FeatureSpec) -> dict[str, float]:
        """Return the features of the last four seconds."""
        status = self._status(self.epochs[-RUNNING_EPOCHS:])
        return self._log_power(self._blocks[-RUNNING_EPOCHS:], status, spec)

    def _status(self, epochs: list[Epoch]) -> list[str]:
        return np.where(self._broken, "noisy", judge_channels(epochs)).tolist()

    def _log_power(self, blocks: list[np.ndarray], status: list[str], spec: FeatureSpec) -> dict[str, float]:
        (powers,) = self._band_powers(blocks, status, spec, [spec.band])
        return {name: float(power) for name, power in zip(spec.channels, powers, strict=True) if np.isfinite(power)}

    def _band_powers(
        self, blocks: list[np.ndarray], status: list[str], spec: FeatureSpec, bands: list[tuple[float, float]]
    ) -> np.ndarray:
        """Mixing down to the few channels first gives the same as filtering all, since both are linear."""
        labels, usable = self.layout.labels, np.isin(status, UNUSABLE, invert=True)
        if usable.sum() < 2:  # such a rest has problems; its features are only for looking at
            usable = np.array(status) != "flat"
        if spec.ica:
            assert self._unmixing, "the features need the participant's components"
            weights = self._unmixing.weights(labels, usable, spec.channels)
        else:
            picks = [find_channels([name], labels)[name] for name in spec.channels]
            weights = np.eye(len(labels))[:, picks] - (usable / max(usable.sum(), 1))[:, None]
        mixed = np.concatenate([block.astype(float) @ weights for block in blocks]).T
        sfreq, mains = self.layout.sfreq, () if spec.keep_mains else self.mains
        with np.errstate(divide="ignore", invalid="ignore"):
            return log_band_power(highpass(mixed, sfreq), sfreq, bands, mains=mains)

    def _timing_problems(self, times: np.ndarray) -> list[str]:
        problems = []
        if len(times) < MIN_SECONDS * self.layout.sfreq - 1:
            problems.append(f"There is less than {MIN_SECONDS:g} s of EEG.")
        absent = sum(edge for edge in (times[0] - self._start, self._stop - times[-1]) if np.isfinite(edge))
        if absent > _EDGE_S + 3 / self.layout.sfreq:
            problems.append(f"The rest is incomplete: {absent:.1f} s of EEG are missing at its start or end.")
        if gaps := find_gaps(times, self.layout.sfreq):
            lost = sum(gap.seconds for gap in gaps)
            problems.append(f"The EEG has {len(gaps)} gap(s), {lost * 1000:.0f} ms in all.")
        return problems

    def _signal_problems(self, status: list[str], spec: FeatureSpec | None) -> list[str]:
        picks = find_channels(spec.channels if spec else (), self.layout.labels)
        problems = [f"{name} {_FAULTS[status[i]]}" for name, i in picks.items() if status[i] in UNUSABLE]
        bad = [fault for fault in status if fault in UNUSABLE]
        if len(bad) > MAX_BAD_SHARE * len(status):
            commonest = max(UNUSABLE, key=bad.count)
            problems.append(f"{len(bad)} of {len(status)} channels are unusable (mostly: {commonest}).")
        elif one_shared_signal(self.epochs):
            problems.append("All channels carry the same signal. Check the reference, and that this is no test signal.")
        return problems

    def _log_spectra(self) -> np.ndarray:
        return np.log10(self._power / len(self.epochs) + 1e-12)

    def _topography(self, spec: FeatureSpec, usable: np.ndarray) -> dict[str, float]:
        bins = band_bins(self._meter.freqs, spec.band, self.mains)
        if not bins.any() or not len(self._power):
            return {}
        levels = self._log_spectra()[bins].mean(axis=0).round(3)
        return {self.layout.labels[index]: float(levels[index]) for index in np.flatnonzero(usable)}


_FAULTS = {
    "flat": "is flat. Check its lead.",
    "clipped": "is clipped. Check its contact and the amplifier's range.",
    "noisy": "is noisy. Check its contact.",
    "muscle": "shows muscle activity. Ask the participant to relax jaw, neck and forehead.",
}


def _first_index(mask: np.ndarray) -> int:
    return int(mask.argmax()) if mask.any() else len(mask)
