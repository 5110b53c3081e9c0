"""From rests to a participant's components."""

from collections.abc import Iterable, Sequence

import numpy as np
from scipy import signal

from labctl.eeg.components import propose
from labctl.eeg.montage import positions
from labctl.eeg.power import highpass
from labctl.eeg.quality import UNUSABLE
from labctl.eeg.sobi import sobi
from labctl.errors import InputError
from labctl.predictor.rest import RestData
from labctl.predictor.unmixing import Component, Unmixing

MIN_CHANNELS, MIN_SECONDS = 8, 20.0
_SPECTRUM_S = 120


def decompose(rests: Iterable[RestData], *, without: Sequence[str] = (), n_components: int = 64) -> Unmixing:
    """Fit SOBI to high-passed rests in the common average reference, and propose which components to keep.

    Channels that are flat, clipped or noisy in any rest are left out, and so are those in `without`.
    Muscle stays in: separating it is what the components are for.
    """
    segments, left_out = [], {name.casefold() for name in without}
    for rest in rests:
        faults = rest.features(None).bad_channels
        left_out |= {name.casefold() for name, fault in faults.items() if fault in UNUSABLE and fault != "muscle"}
        layout, mains, samples = rest.layout, rest.mains, rest.samples()
        segments.append(np.array([highpass(channel.astype(float), layout.sfreq) for channel in samples], np.float32))
    if not segments or (seconds := sum(segment.shape[1] for segment in segments) / layout.sfreq) < MIN_SECONDS:
        raise InputError(f"Components need at least {MIN_SECONDS:g} s of usable rest.")
    picks = [index for index, label in enumerate(layout.labels) if label.casefold() not in left_out]
    labels = tuple(layout.labels[index] for index in picks)
    if len(positions(labels)) < MIN_CHANNELS:
        raise InputError(f"Components need at least {MIN_CHANNELS} usable channels with names of the 10-5 system.")
    for index, segment in enumerate(segments):
        segments[index] = segment[picks] - segment[picks].mean(axis=0)

    mixing = sobi(segments, layout.sfreq, n_components=min(n_components, len(labels) - 1))
    stretch = round(_SPECTRUM_S * layout.sfreq / len(segments))
    sources = np.linalg.pinv(mixing) @ np.hstack([segment[:, :stretch] for segment in segments])
    freqs, spectra = signal.welch(sources, layout.sfreq, nperseg=round(layout.sfreq))
    components = [
        Component(
            keep=cortical,
            proposed=cortical,
            reason=reason,
            pattern=pattern.tolist(),
            spectrum=np.log10(spectrum[:200] + 1e-12).round(2).tolist(),
        )
        for (cortical, reason), pattern, spectrum in zip(
            propose(labels, mixing, freqs, spectra, mains), mixing.T, spectra, strict=True
        )
    ]
    return Unmixing(labels=labels, sfreq=layout.sfreq, seconds=seconds, components=tuple(components))
