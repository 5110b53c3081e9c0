"""Find artefacts in time, and choose those that would move a feature.

Real EEG is full of small oddities. Leaving them all out would cost data, and make the value depend on thresholds. So
whatever stands out is only a suspect, and the worst are left out until the others no longer matter.
"""

from typing import NamedTuple

import numpy as np
from scipy import fft, ndimage, signal

from labctl.eeg.power import band_bins, highpass
from labctl.eeg.presence import QUIETEST_UV
from labctl.eeg.quality import TENTHS, clear_of_mains

FRAME_S = 0.25
FADE_S = 0.1
STILL_S, STILL_UV = 0.1, 0.05
SHORTEST_S = 1.0
HARMLESS = 0.02
"""By how much the suspects that stay in may move the feature, together."""
HUM_SHARE = 0.4
"""Of a channel's variance. Ordinary rests have up to a quarter, and stored models were trained with that left in."""
SWING = 9.0  # times a channel's usual change within 0.2 s
_FLANK = 0.3  # of the way to a limit, from which a frame belongs to the artefact beside it
_SURE = 3.0  # standard errors, were frames independent
_TOP_HZ = 200.0
_ALPHA = (7.0, 14.0)


class _Rule(NamedTuple):
    """A frame is suspect if its power in the `band` is over `limit` times the channel's usual."""

    cause: str
    band: tuple[float, float]
    limit: float


# Each limit is passed by about one in a thousand frames of real rests. Alpha waxes and wanes far more than muscle.
_SLOW = _Rule("movement", (0, 7), 12.0)
_MIDDLE = _Rule("muscle", (14, 30), 10.0)
_WHOLE = _Rule("movement", (0, np.inf), 60.0)
_FAST = _Rule("muscle", (30, _TOP_HZ), 3.0)


class Artefact(NamedTuple):
    """Samples from `first` up to `last`."""

    first: int
    last: int
    cause: str


def runs(mask: np.ndarray) -> list[tuple[int, int]]:
    """Return the first index of each run of True, and the one after its last."""
    edges = np.flatnonzero(np.diff(mask, prepend=False, append=False))
    return list(zip(edges[::2].tolist(), edges[1::2].tolist(), strict=True))


def still_stretches(channel: np.ndarray, sfreq: float) -> list[Artefact]:
    """Return where a channel keeps one value: padding, a frozen amplifier, or its rail."""
    lag = max(round(STILL_S / 5 * sfreq), 1)  # not from one sample to the next, which at a high rate is always little
    change = channel[lag:] - channel[:-lag]
    still = np.abs(change) < STILL_UV
    least = round(STILL_S * sfreq)
    if still.sum() < least:
        return []
    return [Artefact(first, last + lag, "flat") for first, last in runs(still) if last - first >= least]


def pieces(n_times: int, holes: list[Artefact], sfreq: float) -> list[tuple[int, int]]:
    """Return the unbroken stretches between `holes` that are long enough to filter. A hole may have no length."""
    found, first = [], 0
    for hole in sorted([*holes, Artefact(n_times, n_times, "")]):
        if hole.first - first >= SHORTEST_S * sfreq - 1:
            found.append((first, hole.first))
        first = max(first, hole.last)
    return found


def fade(n_times: int, kept: list[tuple[int, int]], sfreq: float) -> np.ndarray:
    """Return 1 within `kept` and 0 elsewhere, with soft edges: a hard one would spread alpha into gamma."""
    gain = np.zeros(n_times)
    rise = np.sin(np.linspace(0, np.pi / 2, round(FADE_S * sfreq))) ** 2
    for first, last in kept:
        gain[first:last] = 1
        edge = rise[: last - first]
        if first > 0:
            gain[first : first + len(edge)] *= edge
        if last < n_times:
            gain[last - len(edge) : last] *= edge[::-1]
    return gain


def swings(tenths: np.ndarray) -> np.ndarray:
    """Mark the tenths of a second in which any of ``(n_tenths, n_channels)`` jumps, as eyes and movement make it."""
    marked = np.zeros(len(tenths), bool)
    if len(tenths) > 4:
        bends = np.abs(2 * tenths[2:-2] - tenths[:-4] - tenths[4:])
        usual = np.median(bends[:: len(bends) // 500 + 1], axis=0)
        marked[2:-2] = (bends > SWING * usual).any(axis=1)
    return marked


class Channel:
    """One referenced channel, high-passed between its `holes`, and its suspects.

    `swinging` is from `swings`: a blink is plain at the forehead, but lost among the rhythms of a distant channel.
    """

    def __init__(
        self, samples: np.ndarray, sfreq: float, mains: tuple[float, ...], holes: list[Artefact], swinging: np.ndarray
    ) -> None:
        self._sfreq = sfreq
        self._mains = mains
        self._hop = round(FRAME_S * sfreq)
        self._pieces = pieces(len(samples), holes, sfreq)
        self._fade = fade(len(samples), self._pieces, sfreq)
        self.samples = np.zeros(len(samples))
        for first, last in self._pieces:
            self.samples[first:last] = highpass(samples[first:last], sfreq)
        self._freqs = fft.rfftfreq(2 * self._hop, 1 / sfreq)
        self._power = self._frame_power()
        self._present = self._frames(self._fade).min(axis=1) > 0.999
        self.hum = self._remove_hum() if self._present.any() else 0.0
        """The share of its variance that was mains, if that was taken out."""
        self._gross = np.zeros(len(self._power), bool)
        self._suspects = self._find_suspects(swinging) if self._present.any() else []

    def artefacts(self, band: tuple[float, float]) -> list[Artefact]:
        """Return the suspects that must be left out of the feature in this band."""
        normal = self._present.copy()
        for suspect in self._suspects:
            normal[suspect.first : suspect.last] = False
        measures = [self._shifts(*measure, normal) for measure in self._measures(band) if normal.any()]
        lengths = np.array([suspect.last - suspect.first for suspect in self._suspects])
        left = np.ones(len(self._suspects), bool)
        for shifts, noise in measures * 2:  # twice, since what goes for one may have hidden something in the other
            # In a short rest, chance alone makes some frames stronger than others.
            while shifts[left].sum() > max(HARMLESS, _SURE * noise * np.sqrt(lengths[left].sum())):
                left[np.where(left, shifts, -np.inf).argmax()] = False
        return [
            Artefact(first * self._hop, min(last * self._hop, len(self.samples)), cause)
            for (first, last, cause), stays in zip(self._suspects, left, strict=True)
            if not (stays and measures)
        ]

    def kept(self, artefacts: list[Artefact]) -> list[tuple[int, int]]:
        """Return the stretches that are neither in a hole nor in one of these."""
        found = []
        for first, last in self._pieces:
            for artefact in (one for one in artefacts if one.last > first and one.first < last):
                found.append((first, artefact.first))
                first = artefact.last
            found.append((first, last))
        return [(first, last) for first, last in found if last - first > 2 * FADE_S * self._sfreq]

    def _measures(self, band: tuple[float, float]) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return bins, and the weight of each frame, for both parts of the feature: the variance and the band."""
        half_bin = self._freqs[1] / 2
        bins = band_bins(self._freqs, (band[0] - half_bin, band[1] + half_bin), ())
        clear = bins & clear_of_mains(self._freqs, self._mains)
        window = np.hamming(len(self._power)) ** 2
        return [(np.ones_like(bins), np.ones_like(window)), (clear if clear.any() else bins, window)]

    def _shifts(self, bins: np.ndarray, weights: np.ndarray, normal: np.ndarray) -> tuple[np.ndarray, float]:
        """Return about how far each suspect moves the log amplitude in these bins, and how far a normal frame does."""
        usual = self._power[:, bins].sum(axis=1)[normal].mean() + 1e-30
        # Alpha that happens to be strong during an artefact is none of its doing, unless it is beyond any brain's.
        in_alpha = band_bins(self._freqs, _ALPHA, ())
        other, alpha = (self._power[:, bins & part].sum(axis=1) for part in (~in_alpha, in_alpha))
        extra = other - other[normal].mean() + (alpha - alpha[normal].mean()) * self._gross
        shifts = extra / usual * weights / weights[self._present].sum() / 2
        return np.array([shifts[first:last].sum() for first, last, _ in self._suspects]), float(shifts[normal].std())

    def _frames(self, samples: np.ndarray) -> np.ndarray:
        """Return ``(n_frames, 2 hops)``. Frame k is centred on the samples from k hops up to k + 1."""
        before = self._hop // 2
        after = self._hop - before + -len(samples) % self._hop
        padded = np.pad(samples, (before, after), "reflect")
        return np.lib.stride_tricks.sliding_window_view(padded, 2 * self._hop)[:: self._hop]

    def _frame_power(self) -> np.ndarray:
        """Return ``(n_frames, n_freqs)`` in µV²/Hz."""
        window = signal.windows.hann(2 * self._hop, sym=False)
        window *= np.sqrt(2 / (self._sfreq * (window @ window)))
        spectra = fft.rfft((self._frames(self.samples * self._fade) * window).astype(np.float32))
        return spectra.real**2 + spectra.imag**2

    def _remove_hum(self) -> float:
        """The band leaves mains out, but the variance by which it is divided does not."""
        totals = self._power.sum(axis=1)
        usual = self._power[self._present & (totals <= 3 * np.median(totals[self._present]))].mean(axis=0)
        lines = [line for base in self._mains for line in np.arange(base, self._sfreq / 2 - 1, base)]
        shares = {line: usual[np.abs(self._freqs - line) < 3].sum() / (usual.sum() + 1e-30) for line in lines}
        if max(shares.values(), default=0) < HUM_SHARE:
            return 0.0
        strong = [line for line, share in shares.items() if share > 0.05 * (1 - min(sum(shares.values()), 0.99))]
        for first, last in self._pieces:
            for line in strong:
                self.samples[first:last] -= _hum(self.samples[first:last], line, self._sfreq)
        self._power = self._frame_power()
        return float(min(sum(shares[line] for line in strong), 1))

    def _usual_spectrum(self) -> np.ndarray:
        present = self._power[self._present]
        return np.median(present[:: len(present) // 200 + 1], axis=0)

    def _find_suspects(self, swinging: np.ndarray) -> list[Artefact]:
        """Return runs of frames. A frame's score is 0 at the usual power, and 1 at a rule's limit."""
        rules = [_SLOW, _MIDDLE, _WHOLE, _FAST]
        rises = [self._rise(rule) for rule in rules]
        # A burst of alpha brings its harmonics along. An artefact rises by more than alpha does.
        alpha = self._rise(_WHOLE._replace(band=_ALPHA))
        limits = [rule.limit if rule is _WHOLE else np.maximum(rule.limit, alpha) for rule in rules]
        scores = np.array([(rise - 1) / (limit - 1) for rise, limit in zip(rises, limits, strict=True)])
        self._gross = scores[rules.index(_WHOLE)] >= 1
        frames = ((np.flatnonzero(swinging) + 0.5) / TENTHS * round(self._sfreq) / self._hop).astype(int)
        peak = scores.max(axis=0)
        at_swings = np.maximum(peak[frames], 1)
        peak[frames] = at_swings
        suspects = []
        for first, last in runs(peak > _FLANK):
            if peak[first:last].max() >= 1:
                own = scores[:, first:last].max(axis=1)
                cause = rules[own.argmax()].cause if own.max() >= 1 else "blink or movement"
                suspects.append(Artefact(first, last, cause))
        return suspects

    def _rise(self, rule: _Rule) -> np.ndarray:
        """Return each frame's power in the rule's band, as a multiple of the usual."""
        bins = band_bins(self._freqs, rule.band, ()) & (self._freqs < 0.45 * self._sfreq)
        power = self._power[:, bins]
        if rule is _FAST:  # each frequency counts alike, or the lowest would drown the others
            power = power / np.maximum(self._usual_spectrum()[bins], QUIETEST_UV**2)
        power = power.sum(axis=1)
        present = power[self._present]
        # The median alone would take artefacts for the usual state, once they fill half of the rest.
        usual = np.median(present[present <= rule.limit * np.percentile(present, 20)]) + 1e-30
        return power / usual


def _hum(samples: np.ndarray, line: float, sfreq: float) -> np.ndarray:
    """Return the part within about half a hertz of `line`. Unlike a notch filter, this does not ring at the ends."""
    carrier = np.exp(2j * np.pi * line / sfreq * np.arange(len(samples)))
    envelope = samples * carrier.conj()
    for _ in range(2):
        envelope = ndimage.uniform_filter1d(envelope, round(sfreq), mode="reflect")
    return 2 * (envelope * carrier).real
