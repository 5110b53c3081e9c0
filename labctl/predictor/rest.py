"""Collect a rest's EEG. Live sessions, replay, training and the command line all come here."""

import copy
from collections.abc import Iterable
from dataclasses import replace
from itertools import chain, compress

import numpy as np

from labctl.eeg.names import find_channels
from labctl.eeg.power import highpass, log_band_power
from labctl.eeg.quality import Epoch, Meter, judge_channels, stack
from labctl.io.spool import Spool
from labctl.predictor.features import Features
from labctl.predictor.measurement import Measurement, mix
from labctl.predictor.screening import Collected, Screening, in_average
from labctl.predictor.spec import FeatureSpec
from labctl.predictor.unmixing import Unmixing
from labctl.streams.layouts import EegLayout
from labctl.streams.marks import Marks

MAX_VALUES = 1_000_000_000
"""Samples times channels, at four bytes each. A session holds its rest in memory."""
RUNNING_EPOCHS = 4


class RestData:
    """Collects the EEG from `start` to `stop`, and measures each second as it completes.

    With `mains` unknown, the harmonics of both 50 and 60 Hz are left out. `planned` is how long the rest was meant to
    be, if `start` and `stop` do not say. One that `may_spill` keeps what is too much for memory on the disk.
    """

    def __init__(
        self,
        layout: EegLayout,
        mains: float | None,
        *,
        start: float = 0,
        stop: float = np.inf,
        planned: float = np.inf,
        marks: Marks | None = None,
        unmixing: Unmixing | None = None,
        may_spill: bool = False,
    ) -> None:
        self.layout = layout
        self._unmixing = unmixing
        self._marks = marks or Marks()
        self.skipped = 0
        """How many samples were offered before the rest's first."""
        self.mains = (mains,) if mains else (50.0, 60.0)
        self.origin = 0.0
        """The time of the recording's first sample, from which the seconds that are left out count."""
        self._start, self._stop = start, stop
        self._planned = planned if np.isfinite(planned) else stop - start
        self._meter = Meter(layout.sfreq, self.mains)
        self._log_sum = np.zeros((len(self._meter.freqs), len(layout.labels)))
        self._log_count = np.zeros(len(layout.labels))
        self._had_nan = np.zeros(len(layout.labels), bool)
        self._times: list[np.ndarray] = []
        self._stamps: list[np.ndarray] = []
        self._blocks = Spool() if may_spill else Spool(np.inf)
        self._second = np.empty((self._meter.n_times, len(layout.labels)), np.float32)
        self._filled = 0
        self.epochs: list[Epoch] = []
        self.seconds = 0
        """How many whole seconds have come, forgotten ones included."""
        self.complete = False

    def extend(self, times: np.ndarray, data: np.ndarray, stamps: np.ndarray | None = None) -> None:
        """Offer the next ``(n_times, n_channels)`` in µV. The rest is one unbroken run of what is offered.

        If `times` were corrected, give the source's own `stamps` too: a correction can make a gap, or hide one.
        """
        if self.complete:
            return
        nearest = 0.49 / self.layout.sfreq  # just under half a sample, where round times would tie
        first = 0 if self._times else _first_index(times >= self._start - nearest)
        last = _first_index(times >= self._stop - nearest)
        self.complete = last < len(times)
        self.skipped += first
        if first >= last:
            return
        self._times.append(np.array(times[first:last]))
        self._stamps.append(self._times[-1] if stamps is None else np.array(stamps[first:last]))
        offered = data[first:last]
        while len(offered):
            taken = offered[: len(self._second) - self._filled]
            offered = offered[len(taken) :]
            self._second[self._filled : self._filled + len(taken)] = taken
            self._filled += len(taken)
            if self._filled == len(self._second):
                self._add_second(self._second)
                self._second, self._filled = np.empty_like(self._second), 0

    @property
    def _tail(self) -> np.ndarray:
        """The samples of the second that is not complete."""
        return self._second[: self._filled]

    def mark_bad(self, labels: Iterable[str]) -> None:
        """Say which channels are marked as bad. That holds for the whole rest, and replaces what was said before."""
        self._marks = replace(self._marks, bad_channels=sorted(labels))

    @property
    def span(self) -> tuple[float, float] | None:
        """The time of the first sample, and of the one that would follow the last."""
        if not self._times:
            return None
        return float(self._times[0][0]), float(self._times[-1][-1]) + 1 / self.layout.sfreq

    def screen(self) -> Screening:
        """Judge the channels and the seconds. It needs a second of EEG."""
        # A mean of logarithms is hardly moved by artefacts. It lies under that of the powers by Euler's constant.
        log_density = self._log_sum / np.maximum(self._log_count, 1) + np.euler_gamma
        with_nan = compress(self.layout.labels, self._had_nan)
        collected = Collected(
            layout=self.layout,
            mains=self.mains,
            blocks=self._blocks,
            tail=_finite(self._tail),
            times=np.concatenate(self._times) - self.origin,
            stamps=np.concatenate(self._stamps),
            epochs=stack(self.epochs),
            freqs=self._meter.freqs,
            log_density=log_density,
            window=(self._start - self.origin, self._stop - self.origin),
            planned=self._planned,
            marks=replace(self._marks, not_reference=[*self._marks.not_reference, *with_nan]),
        )
        return Screening(collected)

    def measure(self, spec: FeatureSpec) -> Measurement:
        return Measurement(self.screen(), spec, self._unmixing)

    def features(self, spec: FeatureSpec | None, *, needed: bool = True) -> Features:
        """Return the features of the whole rest, with its quality. With no `spec`, only the quality.

        Unless they are `needed`, features that this rest cannot give are left out, and are no problem.
        """
        samples = sum(map(len, self._times))
        size = {"seconds": samples / self.layout.sfreq, "samples": samples}
        if not self.epochs:
            return Features(problems=("There is less than a second of EEG.",)).model_copy(update=size)
        screening = self.screen()
        features = Measurement(screening, spec, self._unmixing).features(spec.band) if spec else screening.features()
        if spec and features.problems and not needed and not (general := screening.features()).problems:
            note = f"It gives no relative power at {spec}. {' '.join(features.problems)}"
            features = general.model_copy(update={"notes": (*general.notes, note)})
        pictures = {
            "spectrum": screening.spectrum(),
            "topography": screening.topography((spec or FeatureSpec()).band),
        }
        return features.model_copy(update=size | pictures)

    def samples(self, picks: list[int]) -> np.ndarray:
        """Return ``(n_channels, n_times)`` in µV, as recorded."""
        return np.concatenate([block[:, picks] for block in chain(self._blocks, [_finite(self._tail)])]).T

    def slide(self, seconds: int) -> RestData:
        """Forget all but the last whole `seconds`, and return them as a rest that will not grow."""
        self._blocks = self._blocks.last(seconds)
        del self.epochs[:-seconds]
        count = len(self._blocks) * self._meter.n_times + len(self._tail)
        self._times, self._stamps = ([np.concatenate(parts)[-count:]] for parts in (self._times, self._stamps))
        window = copy.copy(self)
        window._blocks = self._blocks.last(seconds)
        for name in ("epochs", "_times", "_stamps", "_log_sum", "_log_count", "_had_nan"):
            setattr(window, name, copy.copy(getattr(self, name)))
        window._start = self._times[0][0]
        window._stop = np.inf
        window._planned = np.inf
        return window

    def running(self, spec: FeatureSpec) -> dict[str, float]:
        """Return the features of the last four seconds, artefacts and all. They are only for looking at."""
        labels, sfreq = self.layout.labels, self.layout.sfreq
        status = judge_channels(stack(self.epochs[-RUNNING_EPOCHS:]))
        for index in find_channels(self._marks.bad_channels, labels).values():
            status[index] = "marked"
        usable = in_average(labels, status)
        mixed = mix(self._blocks.last(RUNNING_EPOCHS), labels, usable, spec, self._unmixing)
        mains = () if spec.keep_mains else self.mains
        with np.errstate(divide="ignore", invalid="ignore"):
            powers = log_band_power(highpass(mixed, sfreq), sfreq, spec.band, mains=mains)
        return {name: float(power) for name, power in zip(spec.channels, powers, strict=True) if np.isfinite(power)}

    def _add_second(self, offered: np.ndarray) -> None:
        block = _finite(offered)
        epoch, power = self._meter.measure(block)
        if block is not offered:
            broken = (block != offered).any(axis=0)
            epoch.flat[broken] = True
            self._had_nan |= broken
        live = (power[1] > 0) & ~epoch.flat.all()
        power += 1e-30
        np.add(self._log_sum, np.log(power, out=power), out=self._log_sum, where=True if live.all() else live)
        self._log_count += live
        self._blocks.append(block)
        self.epochs.append(epoch)
        self.seconds += 1


def _finite(data: np.ndarray) -> np.ndarray:
    """Return it with zero for what is no number, or too large to be squared."""
    if not data.size or -1e12 < data.min() <= data.max() < 1e12:
        return data
    return np.where(np.abs(data) < 1e12, data, np.float32(0))


def _first_index(mask: np.ndarray) -> int:
    return int(mask.argmax()) if mask.any() else len(mask)
