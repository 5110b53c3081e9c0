"""Which of a rest's channels and seconds hold EEG, whatever is to be measured in it."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from labctl.eeg import artefacts, presence, quality
from labctl.eeg.artefacts import Artefact
from labctl.eeg.names import find_channels, identify
from labctl.eeg.power import band_bins
from labctl.eeg.quality import UNUSABLE, Epoch
from labctl.eeg.reference import is_reference
from labctl.io.spool import Spool
from labctl.predictor.features import Features, LeftOut
from labctl.streams.gaps import RATE_TOLERANCE, find_breaks, true_rate
from labctl.streams.layouts import EegLayout
from labctl.streams.marks import Marks

MIN_SECONDS = 2.0
ENOUGH_S = 20.0
_EDGE_S = 0.1
_REFERENCE_EPOCHS = 20
_SPECTRUM_TOP_HZ = 200
_HOLLOW = 0.1  # of the usual channel's power
_RATE_KNOWN_S = 5.0


def seconds_needed(planned: float) -> float:
    """Return how much of a rest must be left: half, and of a short one three quarters."""
    return max(planned / 2, min(0.75 * planned, ENOUGH_S))


def in_average(labels: Sequence[str], status: Sequence[str]) -> np.ndarray:
    """Mark the channels that make up the common average."""
    scalp = np.array([site.kind == "scalp" for site in identify(labels)])
    steady = scalp & np.isin(status, ("good", "mains"))
    # Without two of those a rest has problems, and its features are only for looking at.
    return steady if steady.sum() > 1 else scalp & (np.array(status) != "flat")


@dataclass(frozen=True, kw_only=True)
class Collected:
    """A rest's samples, in `blocks` of a second and a shorter `tail`. `epochs` has the measures of the blocks."""

    layout: EegLayout
    mains: tuple[float, ...]
    blocks: Spool
    tail: np.ndarray
    times: np.ndarray
    stamps: np.ndarray
    epochs: Epoch
    freqs: np.ndarray
    log_density: np.ndarray
    """``(n_freqs, n_channels)``, in ln µV²/Hz."""
    window: tuple[float, float]
    planned: float
    marks: Marks

    def all_blocks(self) -> Iterator[np.ndarray]:
        yield from self.blocks
        yield self.tail

    def stretch(self, first: int, last: int) -> np.ndarray:
        """Return ``(n_times, n_channels)``, from sample `first` up to `last`."""
        size = len(self.blocks[0])
        numbers = range(first // size, (last - 1) // size + 1)
        joined = np.concatenate([self.blocks[one] if one < len(self.blocks) else self.tail for one in numbers])
        return joined[first % size :][: last - first]


class Screening:
    """`holes` are left out of every channel, and nothing is filtered across one.

    `faults` say why the rest holds no EEG to speak of.
    """

    def __init__(self, rest: Collected) -> None:
        self.rest = rest
        self.sfreq = rest.layout.sfreq
        self.labels = rest.layout.labels
        self.n_times, self._epoch_size = len(rest.times), len(rest.blocks[0])
        self.notes = list(dict.fromkeys(rest.marks.notes))
        self.references: list[int] = []
        is_long = max(self.n_times / self.sfreq, rest.stamps[-1] - rest.stamps[0]) >= _RATE_KNOWN_S
        self._rate = true_rate(rest.stamps, self.sfreq) if is_long else self.sfreq
        self.holes = [*self._marked_spans(None), *self._gaps()]
        self._epochs = self._unmarked_epochs()
        self.status = self._judge_channels()
        self.usable = in_average(self.labels, self.status)
        self.holes += self._dead_stretches()
        self.faults = [fault for fault in (self._rate_fault(), self._signal_fault()) if fault]

    def features(self) -> Features:
        """Return the quality alone."""
        return self.describe([self.pieces], [(hole, None) for hole in self.holes])

    def describe(self, kept: list[list[tuple[int, int]]], left_out: list[tuple[Artefact, str | None]]) -> Features:
        """Return the quality, given the stretches `kept` of each channel, and what was left out of which."""
        used = min(sum(last - first for first, last in own) for own in kept) / self.sfreq
        spans = sorted([*self._missing_ends(), *self._spans(left_out)], key=lambda span: span.start_s)
        return Features(
            problems=tuple(self.faults or filter(None, [self._shortage(used, spans)])),
            bad_channels={
                label: fault for label, fault in zip(self.labels, self.status, strict=True) if fault != "good"
            },
            left_out=tuple(spans),
            notes=tuple(self.notes),
            used_seconds=used,
        )

    @property
    def pieces(self) -> list[tuple[int, int]]:
        """The unbroken stretches between the holes."""
        return artefacts.pieces(self.n_times, self.holes, self.sfreq)

    @cached_property
    def swinging(self) -> np.ndarray:
        """Marks the tenths of a second in which any usable channel jumps."""
        tenths = self.rest.epochs.tenths.reshape(-1, len(self.labels))[:, self.usable]
        return artefacts.swings(tenths - tenths.mean(axis=1, keepdims=True)) if tenths.size else np.zeros(0, bool)

    @cached_property
    def tense(self) -> np.ndarray:
        """Marks the channels that have too much muscle to be measured, though they may not spoil the average."""
        return quality.tense_channels(self._epochs)

    def own_holes(self, index: int) -> list[Artefact]:
        """Return where one channel alone is marked, flat or clipped."""
        marked, epochs = self._marked_spans(self.labels[index]), self.rest.epochs
        if index in self.references:
            return marked
        return marked + self._failures(self._column(index), epochs.flat[:, index], epochs.clipped[:, index])

    def in_samples(self, epochs: np.ndarray, cause: str) -> list[Artefact]:
        size = self._epoch_size
        return [Artefact(first * size, last * size, cause) for first, last in artefacts.runs(epochs)]

    def band_problem(self, band: tuple[float, float], picks: list[int]) -> str:
        """Return why these channels hold nothing to measure in a band, if so."""
        rest = self.rest
        own, overall = self._density(picks), self._density([])
        bins = band_bins(rest.freqs, band, rest.mains)
        # Unless these channels stand out in the band, all together show the spectrum's shape more surely.
        density = own if own[bins].sum() > presence.STANDS_OUT * overall[bins].sum() else overall
        at_floor = presence.floor_problem(rest.freqs, density, band, rest.mains, len(rest.epochs.flat))
        return self.filter_problem(band, picks) or at_floor or self._hollow_reference(bins, picks)

    def _hollow_reference(self, bins: np.ndarray, picks: list[int]) -> str:
        """A channel of zeros has only what the average gives it, which may be enough in one band and not in another."""
        levels = np.exp(self.rest.log_density[bins]).sum(axis=0)
        for index in set(picks) & set(self.references):
            if levels[index] < _HOLLOW * np.median(levels[self.usable]):
                return f"{self.labels[index]} is flat in this band, even against the average. Check its lead."
        return ""

    def filter_problem(self, band: tuple[float, float], picks: list[int]) -> str:
        rest = self.rest
        return presence.filter_problem(rest.freqs, self._density(picks), band, rest.mains, rest.marks.lowpass)

    def _density(self, picks: list[int]) -> np.ndarray:
        """Return the spectrum of those of `picks` that are usable, or else of all that are."""
        sound = [index for index in picks if self.status[index] not in UNUSABLE] or np.flatnonzero(self.usable)
        return np.exp(self.rest.log_density[:, sound].mean(axis=1))

    def spectrum(self) -> tuple[float, ...]:
        """Return the median over channels, in log10 µV²/Hz."""
        levels = np.median(self.rest.log_density[:_SPECTRUM_TOP_HZ], axis=1) / np.log(10)
        return tuple(levels.round(3).tolist())

    def topography(self, band: tuple[float, float]) -> dict[str, float]:
        bins = band_bins(self.rest.freqs, band, self.rest.mains)
        if not bins.any():
            return {}
        levels = (self.rest.log_density[bins].mean(axis=0) / np.log(10)).round(3)
        return {self.labels[index]: float(levels[index]) for index in np.flatnonzero(self.usable)}

    def _column(self, index: int) -> np.ndarray:
        # A view would keep each block in memory.
        return np.concatenate([block[:, index].copy() for block in self.rest.all_blocks()])

    def _marked_spans(self, label: str | None) -> list[Artefact]:
        """Return those of one channel alone, or with None those of all."""
        found = []
        for span in (span for span in dict.fromkeys(self.rest.marks.spans) if label in (span.channels or [None])):
            # Formats put a cut on the sample that follows it, or halfway there.
            first, last = self._rising_times.searchsorted(np.array([span.start, span.stop]) - 0.25 / self.sfreq)
            if last > 0 and first < self.n_times:
                found.append(Artefact(int(first), int(last), span.cause))
        return found

    @cached_property
    def _rising_times(self) -> np.ndarray:
        return np.maximum.accumulate(self.rest.times)

    def _gaps(self) -> list[Artefact]:
        rate = self._rate if self._rate_fault() and np.isfinite(self._rate) else self.sfreq
        return [Artefact(gap.index, gap.index, "gap") for gap in find_breaks(self.rest.stamps, rate)]

    def _unmarked_epochs(self) -> Epoch:
        """What the recording itself calls bad must not count against a channel."""
        unmarked = np.ones(len(self.rest.epochs.flat), bool)
        for hole in self.holes:
            unmarked[hole.first // self._epoch_size : -(-hole.last // self._epoch_size)] = False
        unmarked &= ~self.rest.epochs.flat.all(axis=1)
        return Epoch(*(values[unmarked] for values in self.rest.epochs)) if unmarked.any() else self.rest.epochs

    def _judge_channels(self) -> list[str]:
        status = quality.judge_channels(self._epochs)
        for index in find_channels(self.rest.marks.bad_channels, self.labels).values():
            status[index] = "marked"
        for label in {label for span in self.rest.marks.spans for label in span.channels}:
            marked = sum(last - first for first, last, _ in self._marked_spans(label))
            if marked > quality.UNSTEADY_SHARE * self.n_times and status[self.labels.index(label)] not in UNUSABLE:
                status[self.labels.index(label)] = "unsteady"
        silent = [index for index in quality.silent_channels(self._epochs) if status[index] != "marked"]
        for index in silent:
            status[index] = "flat"
        fitting = [index for index in silent if self._fits_as_reference(index, status)]
        if len(fitting) == 1:
            self.references = fitting
            status[fitting[0]] = "good"
            self.notes.append(f"{self.labels[fitting[0]]} recorded nothing, and was taken for the reference.")
        return status

    def _fits_as_reference(self, index: int, status: list[str]) -> bool:
        # A channel at its rail is silent too, but not at zero. And the reference never had a signal of its own.
        always_zero = np.percentile(np.abs(self._epochs.tenths[:, :, index]), 99) < quality.FLAT_UV
        if not always_zero or self.labels[index] in self.rest.marks.not_reference:
            return False
        picks = [index, *np.flatnonzero(in_average(self.labels, status))]
        by_size = np.argsort(self.rest.epochs.variance[:, picks].max(axis=1))
        calmest = [epoch for epoch in by_size if not self.rest.epochs.flat[epoch].all()][:_REFERENCE_EPOCHS]
        data = np.array([self.rest.blocks[epoch][:, picks] for epoch in calmest])
        return is_reference(0, data, [self.labels[pick] for pick in picks], self.sfreq)

    def _dead_stretches(self) -> list[Artefact]:
        """Return where the amplifier as a whole gave one value, or was at its limits."""
        live = [index for index in np.flatnonzero(self.usable) if index not in self.references]
        if not live:
            return []
        epochs = self.rest.epochs
        flat, clipped = (quality.hits_many(failing[:, live]) for failing in (epochs.flat, epochs.clipped))
        # Two channels that are still at once stand for all.
        return self._failures(self._column(int(live[0])) + 1j * self._column(int(live[-1])), flat, clipped)

    def _failures(self, samples: np.ndarray, flat: np.ndarray, clipped: np.ndarray) -> list[Artefact]:
        """Stillness is found to the sample, and the rest by the epoch."""
        still = artefacts.still_stretches(samples, self.sfreq)
        clipped = clipped.copy()
        for first, last, _ in still:  # padding also keeps to one extreme
            clipped[first // self._epoch_size : -(-last // self._epoch_size)] = False
        return [*still, *self.in_samples(flat, "flat"), *self.in_samples(clipped, "clipped")]

    def _rate_fault(self) -> str:
        if abs(self._rate / self.sfreq - 1) <= RATE_TOLERANCE:
            return ""
        rates = f"The EEG says {self.sfreq:g} Hz but runs at {self._rate:.0f} Hz"
        return f"{rates}, so every frequency would be wrong. Correct the rate in its connector."

    def _signal_fault(self) -> str:
        if wrong_size := presence.size_problem(self._epochs):
            return f"{wrong_size} Check the unit."
        usual = np.exp(np.median(self.rest.log_density, axis=1))
        if wrong_mains := presence.mains_problem(self.rest.freqs, usual, self.rest.mains):
            return wrong_mains
        scalp = [fault for fault, site in zip(self.status, identify(self.labels), strict=True) if site.kind == "scalp"]
        bad = [fault for fault in scalp if fault in UNUSABLE]
        if len(bad) > quality.MANY_CHANNELS * len(scalp) or not self.usable.any():
            commonest = max(UNUSABLE, key=bad.count)
            advice = " Check their contact, and the unit." if commonest == "noisy" else ""
            return f"{len(bad)} of {len(scalp)} channels are unusable (mostly: {commonest}).{advice}"
        return presence.brain_problem(self._epochs, self.usable)

    def _shortage(self, used: float, spans: list[LeftOut]) -> str:
        recorded = self.n_times / self.sfreq
        planned = self.rest.planned if np.isfinite(self.rest.planned) else recorded
        if recorded < MIN_SECONDS - 1 / self.sfreq:
            return f"There is less than {MIN_SECONDS:g} s of EEG."
        if used >= seconds_needed(planned):
            return ""
        causes = ", ".join(dict.fromkeys(span.cause for span in spans)) or "incomplete"
        needed = f"{seconds_needed(planned):.3g} s are needed"
        return f"Too little is left: {used:.1f} s of {planned:.0f} s, and {needed} ({causes})."

    def _missing_ends(self) -> Iterable[LeftOut]:
        (start, stop), times = self.rest.window, self.rest.times
        for first, last in ((start, times[0]), (times[-1] + 1 / self.sfreq, stop)):
            if _EDGE_S < last - first < np.inf:
                yield LeftOut(start_s=round(first, 3), stop_s=round(last, 3), cause="incomplete")

    def _spans(self, left_out: list[tuple[Artefact, str | None]]) -> Iterable[LeftOut]:
        """Join what overlaps, under the cause of its longest part."""
        groups: list[list[tuple[Artefact, str | None]]] = []
        for part in sorted(left_out, key=lambda part: (part[0].first, part[0].cause == "gap")):
            if groups and part[0].first <= max(one.last for one, _ in groups[-1]):
                groups[-1].append(part)
            else:
                groups.append([part])
        for group in groups:
            first, last = group[0][0].first, max(one.last for one, _ in group)
            longest = max((one for one, _ in group), key=lambda one: one.last - one.first)
            is_gap = any(one.cause == "gap" for one, _ in group)
            channels = [name for _, name in group]
            # It runs from the end of the sample before it to the start of the one after, which takes in any gap.
            start = self.rest.times[first - 1] + 1 / self.sfreq if first else self.rest.times[0]
            stop = self.rest.times[last] if last < self.n_times else self.rest.times[-1] + 1 / self.sfreq
            yield LeftOut(
                start_s=round(start, 3),
                stop_s=round(max(stop, start), 3),
                cause=f"gap, {longest.cause}" if is_gap and longest.cause != "gap" else longest.cause,
                channels=() if None in channels else tuple(dict.fromkeys(filter(None, channels))),
            )
