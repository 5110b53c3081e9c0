"""From rests to a participant's components."""

from collections.abc import Iterable, Sequence
from itertools import islice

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
from labctl.predictor.rest import RestData
from labctl.predictor.screening import Screening
from labctl.predictor.unmixing import EXCERPT_MOMENTS, EXCERPT_S, Component, Unmixing

MIN_CHANNELS, MIN_SECONDS = 8, 20.0
_SPECTRUM_S = 120
_MOVING = 25.0  # times a channel's usual variance


def decompose(rests: Iterable[RestData], *, without: Sequence[str] = (), n_components: int = 64) -> Unmixing:
    """Fit SOBI to high-passed rests in the common average reference, and propose which components to keep.

    Channels that are marked, flat, clipped or noisy in any rest are left out, and so are those in `without`.
    Blinks and muscle stay in: separating them is what the components are for.
    """
    stretches: list[dict[str, np.ndarray]] = []
    faults: list[str] = []
    sfreq = 0.0
    for rest in (rest for rest in rests if rest.epochs):
        screening = rest.screen()
        if stretches and screening.sfreq != sfreq:
            raise InputError("The rests were recorded at different rates, so they cannot be fitted together.")
        faults += screening.faults
        if not screening.faults:
            sfreq, mains = screening.sfreq, rest.mains
            stretches += _stretches(rest, screening, without)
    lengths = [len(channel) for stretch in stretches for channel in islice(stretch.values(), 1)]
    if not lengths or (seconds := sum(lengths) / sfreq) < MIN_SECONDS:
        raise InputError(" ".join([f"Components need at least {MIN_SECONDS:g} s of usable rest.", *faults[:1]]))
    # By name, since a resumed session may have its channels in another order.
    labels = tuple(label for label in stretches[0] if all(label in stretch for stretch in stretches))
    if len(positions(labels)) < MIN_CHANNELS:
        raise InputError(f"Components need at least {MIN_CHANNELS} usable channels with names of the 10-5 system.")
    segments = []
    while stretches:
        stretch = stretches.pop(0)
        segment = np.array([stretch.pop(label) for label in labels])
        segment -= segment.mean(axis=0)
        segments.append(segment)

    mixing = sobi(segments, sfreq, n_components=min(n_components, len(labels) - 1))
    length = round(max(_SPECTRUM_S / len(segments), 2) * sfreq)
    separating = np.linalg.pinv(mixing)
    sources = separating @ np.hstack([segment[:, :length] for segment in segments])
    total_variance = sum(np.einsum("ct,ct->", one, one, dtype=float) for one in segments) / sum(lengths)
    excerpts = _excerpts(separating, max(segments, key=np.size), sfreq)
    freqs, spectra = signal.welch(sources, sfreq, nperseg=round(sfreq))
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


def _stretches(rest: RestData, screening: Screening, without: Sequence[str]) -> list[dict[str, np.ndarray]]:
    """Return each unbroken stretch, high-passed, by channel. A moving head would take the strongest components."""
    labels, variance = screening.labels, screening.rest.epochs.variance
    left_out = find_channels(without, labels).values()
    picks = [
        index
        for index, (site, status) in enumerate(zip(identify(labels), screening.status, strict=True))
        if site.kind == "scalp" and status in ("good", "mains", "muscle") and index not in left_out
    ]
    moving = hits_many(variance > _MOVING * np.median(variance, axis=0))
    holes = [*screening.holes, *screening.in_samples(binary_dilation(moving), "movement")]
    unbroken = pieces(screening.n_times, holes, screening.sfreq)
    found: list[dict[str, np.ndarray]] = [{} for _ in unbroken]
    for index, channel in zip(picks, rest.samples(picks), strict=True):
        for stretch, (first, last) in zip(found, unbroken, strict=True):
            stretch[labels[index]] = highpass(channel[first:last].astype(float), screening.sfreq).astype(np.float32)
    return found
