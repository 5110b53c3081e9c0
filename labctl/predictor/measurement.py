"""Band power at some channels of a screened rest, without its artefacts."""

from collections.abc import Iterable, Sequence

import numpy as np

from labctl.eeg import artefacts
from labctl.eeg.artefacts import Artefact
from labctl.eeg.names import find_channels, identify
from labctl.eeg.peaks import WINDOW_S, Spectrum, spectrum_of
from labctl.eeg.power import log_band_power, log_total_power
from labctl.errors import InputError
from labctl.predictor.features import Features
from labctl.predictor.screening import Screening
from labctl.predictor.spec import FeatureSpec
from labctl.predictor.unmixing import Unmixing

_PIECE = 500
_FAULTS = {
    "marked": "is marked bad. Mend it and mark it good, or choose another channel.",
    "flat": "is flat. Check its lead.",
    "clipped": "is clipped. Check its contact and the amplifier's range.",
    "noisy": "is noisy. Check its contact.",
    "muscle": "shows muscle activity. Ask the participant to relax jaw, neck and forehead.",
}


def mix(
    blocks: Iterable[np.ndarray],
    labels: Sequence[str],
    usable: np.ndarray,
    spec: FeatureSpec,
    unmixing: Unmixing | None,
) -> np.ndarray:
    """Return the spec's channels, referenced and cleaned, as ``(n_channels, n_times)``.

    Mixing down to the few channels first gives the same as filtering all, since both are linear.
    """
    if spec.ica:
        assert unmixing, "the features need the participant's components"
        weights = unmixing.weights(labels, usable, spec.channels)
    else:
        picks = list(find_channels(spec.channels, labels).values())
        weights = np.eye(len(labels))[:, picks] - (usable / max(usable.sum(), 1))[:, None]
    # In pieces that stay in the cache while they are in double precision.
    pieces = (block[first : first + _PIECE] for block in blocks for first in range(0, len(block), _PIECE))
    return np.concatenate([piece.astype(float) @ weights for piece in pieces]).T


def channel_problems(screening: Screening, picks: dict[str, int]) -> list[str]:
    status = {name: screening.status[index] for name, index in picks.items()}
    status |= {
        name: "muscle" for name, index in picks.items() if screening.tense[index] and status[name] not in _FAULTS
    }
    return [f"{name} {_FAULTS[fault]}" for name, fault in status.items() if fault in _FAULTS]


class Measurement:
    """Each channel loses only its own artefacts, so its value does not depend on which others are asked for."""

    def __init__(self, screening: Screening, spec: FeatureSpec, unmixing: Unmixing | None) -> None:
        self.screening = screening
        rest = screening.rest
        self._mains = () if spec.keep_mains else rest.mains
        self._picks = find_channels(spec.channels, screening.labels)
        mixed = mix(rest.all_blocks(), screening.labels, screening.usable, spec, unmixing)
        self._holes = {name: screening.own_holes(index) for name, index in self._picks.items()}
        self._channels = {
            name: artefacts.Channel(
                samples, screening.sfreq, self._mains, [*screening.holes, *self._holes[name]], screening.swinging
            )
            for name, samples in zip(spec.channels, mixed, strict=True)
        }
        self._found: dict[tuple[str, tuple[float, float]], list[Artefact]] = {}

    def features(self, band: tuple[float, float]) -> Features:
        screening = self.screening
        left_out: list[tuple[Artefact, str | None]] = [(hole, None) for hole in screening.holes]
        log_power, kept = {}, []
        for name, channel in self._channels.items():
            found = self._artefacts(name, band)
            left_out += [(artefact, name) for artefact in (*self._holes[name], *found)]
            kept.append(channel.kept(found))
            if np.isfinite(power := self._log_power(channel.samples, kept[-1], band)):
                log_power[name] = power
        quality = screening.describe(kept, left_out)
        problems = screening.faults or channel_problems(screening, self._picks) or [*quality.problems]
        if not screening.faults and (empty := screening.band_problem(band, list(self._picks.values()))):
            problems = [empty, *problems]
        if len(log_power) < len(self._channels) and not problems:
            problems = ["Nothing is left of the predictor's channels after cleaning."]
        notes = (*quality.notes, *self._notes())
        return quality.model_copy(update={"log_power": log_power, "problems": tuple(problems), "notes": notes})

    def log_totals(self, band: tuple[float, float]) -> np.ndarray:
        """Return what each channel's feature in this band is relative to, over the same seconds."""
        totals = []
        for name, channel in self._channels.items():
            kept = channel.kept(self._artefacts(name, band))
            fade = artefacts.fade(len(channel.samples), kept, self.screening.sfreq)
            totals.append(log_total_power(channel.samples[None], fade[None])[0])
        return np.array(totals)

    def spectra(self, band: tuple[float, float]) -> list[Spectrum]:
        """Return each channel's spectrum, without what would disturb a band. Raises `InputError` if one has none."""
        if problems := self.features(band).problems:
            raise InputError(" ".join(problems))
        spectra = []
        for name, channel in self._channels.items():
            kept = channel.kept(self._artefacts(name, band))
            spectrum = spectrum_of([channel.samples[first:last] for first, last in kept], self.screening.sfreq)
            if spectrum is None:
                raise InputError(f"{name} has no {WINDOW_S:g} s without an artefact.")
            spectra.append(spectrum)
        return spectra

    def _artefacts(self, name: str, band: tuple[float, float]) -> list[Artefact]:
        if (name, band) not in self._found:
            self._found[name, band] = self._channels[name].artefacts(band)
        return self._found[name, band]

    def _log_power(self, samples: np.ndarray, kept: list[tuple[int, int]], band: tuple[float, float]) -> float:
        sfreq = self.screening.sfreq
        fade = artefacts.fade(len(samples), kept, sfreq)
        with np.errstate(divide="ignore", invalid="ignore"):
            return float(log_band_power(samples[None], sfreq, band, mains=self._mains, fade=fade[None])[0])

    def _notes(self) -> list[str]:
        sites, notes = identify(self.screening.labels), []
        for name, channel in self._channels.items():
            if channel.hum:
                notes.append(f"Mains was {channel.hum:.0%} of the power at {name}, and was taken out.")
            if identify([name])[0].electrode and not sites[self._picks[name]].electrode:
                notes.append(f"This cap is numbered, so its {name} is not the {name} of the 10-5 system.")
        return notes
