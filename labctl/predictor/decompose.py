"""From rests to a participant's components."""

import math
from collections.abc import Iterable, Iterator, Sequence
from itertools import pairwise

import numpy as np
from scipy import signal
from scipy.ndimage import binary_dilation

from labctl.eeg.artefacts import pieces
from labctl.eeg.components import propose
from labctl.eeg.montage import positions
from labctl.eeg.names import find_channels, identify
from labctl.eeg.power import highpass
from labctl.eeg.quality import hits_many
from labctl.eeg.sobi import sobi
from labctl.errors import InputError
from labctl.io.spool import Spool
from labctl.predictor.rest import RestData
from labctl.predictor.screening import Screening
from labctl.predictor.unmixing import EXCERPT_MOMENTS, EXCERPT_S, Component, Unmixing

MIN_CHANNELS, MIN_SECONDS = 8, 20.0
_SPECTRUM_S = 120
_SEGMENT_VALUES = 4_000_000
_SETTLING_S = 2.5  # by when the high-pass has forgotten an edge, to one part in a hundred million
_MOVING = 25.0  # times a channel's usual variance


def decompose(rests: Iterable[RestData], *, without: Sequence[str] = (), n_components: int = 64) -> Unmixing:
    """Fit SOBI to high-passed rests in the common average reference, and propose which components to keep.

    Channels that are marked, flat, clipped or noisy in any rest are left out, and so are those in `without`.
    Blinks and muscle stay in: separating them is what the components are for.
    """
    segments = _Segments()
    faults: list[str] = []
    sfreq = 0.0
    for rest in (rest for rest in rests if rest.epochs):
        screening = rest.screen()
        if segments and screening.sfreq != sfreq:
            raise InputError("The rests were recorded at different rates, so they cannot be fitted together.")
        faults += screening.faults
        if not screening.faults:
            sfreq, mains = screening.sfreq, rest.mains
            segments.add_rest(screening, without)
    if not segments or (seconds := sum(segments.lengths) / sfreq) < MIN_SECONDS:
        raise InputError(" ".join([f"Components need at least {MIN_SECONDS:g} s of usable rest.", *faults[:1]]))
    labels = segments.labels
    if len(positions(labels)) < MIN_CHANNELS:
        raise InputError(f"Components need at least {MIN_CHANNELS} usable channels with names of the 10-5 system.")

    mixing = sobi(segments, sfreq, n_components=min(n_components, len(labels) - 1))
    separating = np.linalg.pinv(mixing)
    length = round(max(_SPECTRUM_S / len(segments), 2) * sfreq)
    sampled, sum_of_squares = [], 0.0
    for segment in segments:
        sampled.append(separating @ segment[:, :length])
        sum_of_squares += np.einsum("ct,ct->", segment, segment, dtype=float)
    total_variance = sum_of_squares / sum(segments.lengths)
    excerpts = _excerpts(separating, segments[int(np.argmax(segments.lengths))], sfreq)
    sources = np.hstack(sampled)
    # One at a time, since Welch's method takes many times its input's memory.
    freqs = signal.welch(sources[0], sfreq, nperseg=round(sfreq))[0]
    spectra = np.array([signal.welch(source, sfreq, nperseg=round(sfreq))[1] for source in sources])
    components = [
        Component(
            keep=cortical,
            proposed=cortical,
            reason=reason,
            pattern=pattern.tolist(),
            spectrum=np.log10(spectrum[:200] + 1e-12).round(2).tolist(),
            variance=round(float(pattern @ pattern / total_variance), 5),
            excerpt=excerpt.tolist(),
        )
        for (cortical, reason), pattern, spectrum, excerpt in zip(
            propose(labels, mixing, freqs, spectra, mains), mixing.T, spectra, excerpts, strict=True
        )
    ]
    return Unmixing(labels=labels, sfreq=sfreq, seconds=seconds, components=tuple(components))


def _excerpts(separating: np.ndarray, segment: np.ndarray, sfreq: float) -> np.ndarray:
    """Return ``(n_components, n_moments, 2)`` from the middle of a stretch. A shorter one gives fewer moments."""
    size = round(EXCERPT_S * sfreq)
    first = max((segment.shape[1] - size) // 2, 0)
    sources = separating @ segment[:, first : first + size]
    starts = np.arange(EXCERPT_MOMENTS) * size // EXCERPT_MOMENTS
    extremes = [pick.reduceat(sources, starts[starts < sources.shape[1]], axis=1) for pick in (np.minimum, np.maximum)]
    return np.rint(10 * np.stack(extremes, axis=-1)).astype(int)


class _Segments:
    """The rests in high-passed segments of ``(n_channels, n_times)``, in the common average reference.

    They have the channels that are usable in every rest. Those of a long rest lie on the disk.
    """

    def __init__(self) -> None:
        self.labels: tuple[str, ...] = ()
        self.lengths: list[int] = []
        self._spool = Spool()
        self._own_labels: list[list[str]] = []

    def add_rest(self, screening: Screening, without: Sequence[str]) -> None:
        picks = _usable_channels(screening, without)
        own = [screening.labels[index] for index in picks]
        longest = max(_SEGMENT_VALUES // len(screening.labels), round(2 * EXCERPT_S * screening.sfreq))
        for first, last in _calm_stretches(screening) if picks else ():
            cuts = np.linspace(first, last, math.ceil((last - first) / longest) + 1).astype(int)
            for segment in pairwise(cuts):
                self.labels = tuple(label for label in self.labels if label in own) if self.lengths else tuple(own)
                self._spool.append(_highpassed(screening, picks, segment, (first, last)))
                self._own_labels.append(own)
                self.lengths.append(int(segment[1] - segment[0]))

    def __len__(self) -> int:
        return len(self.lengths)

    def __getitem__(self, index: int) -> np.ndarray:
        # By name, since a resumed session may have its channels in another order.
        segment = self._spool[index][[self._own_labels[index].index(label) for label in self.labels]]
        segment -= segment.mean(axis=0)
        return segment

    def __iter__(self) -> Iterator[np.ndarray]:
        return (self[index] for index in range(len(self)))


def _usable_channels(screening: Screening, without: Sequence[str]) -> list[int]:
    left_out = find_channels(without, screening.labels).values()
    return [
        index
        for index, (site, status) in enumerate(zip(identify(screening.labels), screening.status, strict=True))
        if site.kind == "scalp" and status in ("good", "mains", "muscle") and index not in left_out
    ]


def _calm_stretches(screening: Screening) -> list[tuple[int, int]]:
    """A moving head would take the strongest components."""
    variance = screening.rest.epochs.variance
    moving = hits_many(variance > _MOVING * np.median(variance, axis=0))
    holes = [*screening.holes, *screening.in_samples(binary_dilation(moving), "movement")]
    return pieces(screening.n_times, holes, screening.sfreq)


def _highpassed(
    screening: Screening, picks: list[int], segment: tuple[int, int], stretch: tuple[int, int]
) -> np.ndarray:
    """Return a segment as it would be if its whole stretch were filtered at once."""
    margin = round(_SETTLING_S * screening.sfreq)
    first, last = max(segment[0] - margin, stretch[0]), min(segment[1] + margin, stretch[1])
    recorded = screening.rest.stretch(first, last).T[picks]
    filtered = np.empty((len(picks), segment[1] - segment[0]), np.float32)
    for row, channel in enumerate(recorded):
        filtered[row] = highpass(channel.astype(float), screening.sfreq)[segment[0] - first : segment[1] - first]
    return filtered
