"""Fit a `PhaseModel` to a rest."""

import math

import numpy as np

from labctl.config.rhythm import LOCKABLE_HZ
from labctl.eeg.peaks import CLEAR_DB, Summit, find_summit, spectrum_of
from labctl.errors import InputError
from labctl.phase.autoregression import Autoregression
from labctl.phase.bulk import evaluate, polynomials
from labctl.phase.helpers import find_helpers
from labctl.phase.model import LONGEST_HORIZON_S, Limits, PhaseModel, Rows
from labctl.phase.screening import WILD, Measures, Screen, are_within
from labctl.phase.truth import HALF_WIDTH_HZ, REACH_S, true_phase

LEAST_S = 20.0
"""The shortest rest that can be fitted."""
_LEAST_CLEAN_S = 15.0
_FASTEST_BINS_HZ = 260.0
_MUSCLE = 2.0
"""Helpers may be so many times rougher still. They often catch muscle, which hardly disturbs a forecast."""
_STILL = 0.02
"""A block with this share of the roughness of the rest's calm blocks is flat."""
_QUANTILES = np.linspace(0, 1, 51)
_HORIZONS = np.linspace(0, LONGEST_HORIZON_S, 7)
_DECIMALS = 6


def fit(
    pieces: list[np.ndarray],
    sfreq: float,
    weights: np.ndarray,
    band: tuple[float, float],
    mains: tuple[float, ...] = (),
) -> PhaseModel:
    """Learn to forecast the rhythm that ``samples @ weights`` has in `band`.

    `pieces` are unbroken runs of raw ``(n_times, n_channels)``, in any unit. Their artefacts are left out.
    """
    weights = np.asarray(weights, float)
    band = _within_reach(band, sfreq)
    rest = _Rest(pieces, sfreq)
    own = np.eye(len(weights))[weights != 0]
    if not len(own):
        raise InputError("The rhythm needs a channel, but all weights are zero.")

    # The rhythm alone decides whether there is anything to lock to, and which parts can tell about the other channels.
    runs, _ = rest.clean_runs(weights[None], own)
    rhythms = [_mixed(run, weights[None])[:, 0] for run in runs]
    summit = _clear_summit(rhythms, rest.rate, band, mains)
    scale = _usual_amplitude(rhythms, rest.rate, summit.hz)

    helpers = find_helpers(runs, weights, rest.rate, summit.hz).round(_DECIMALS)
    mixing = np.vstack([weights, helpers])
    runs, limits = rest.clean_runs(mixing, own)
    traces = [_mixed(run, mixing) / scale for run in runs]

    delay = (rest.step - 1) / 2 / sfreq
    hum = tuple(line for line in mains if line < sfreq / 2)
    own_taps, helper_taps = Autoregression(traces, rest.rate, rest.n_bins).taps(summit.hz, delay, hum)
    parts = np.hstack([polynomials(run, own_taps, helper_taps) for run in traces])
    sizes = [np.quantile(np.abs(evaluate(parts, horizon, summit.hz)), _QUANTILES) for horizon in _HORIZONS]

    channels = np.flatnonzero(mixing.any(axis=0))
    return PhaseModel(
        sfreq=sfreq,
        hz=summit.hz,
        height_db=round(summit.height_db, _DECIMALS),
        scale=scale,
        n_channels=len(weights),
        channels=tuple(channels.tolist()),
        mixing=tuple(map(tuple, mixing[:, channels].tolist())),
        step=rest.step,
        own_taps=_rounded(own_taps),
        helper_taps=_rounded(helper_taps.reshape(len(helper_taps), -1)),
        sizes=_rounded(np.array(sizes)),
        limits=Limits(
            swing=_significant(limits.swing[: len(mixing)] / scale),
            roughness=_significant(limits.roughness[: len(mixing)] / scale),
            stillness=_significant(limits.stillness[len(mixing) :] / scale),
        ),
    )


class _Rest:
    """The pieces of a rest, and their means over bins of `step` samples, which come at `rate`."""

    def __init__(self, pieces: list[np.ndarray], sfreq: float) -> None:
        self.step = math.ceil(sfreq / _FASTEST_BINS_HZ)
        self.rate = sfreq / self.step
        self.n_bins = math.ceil(REACH_S * self.rate) + 1
        memory = self.n_bins * self.step
        self._screen = Screen(memory, sfreq)
        self._pieces = [piece for piece in pieces if len(piece) > memory]
        seconds = sum(map(len, self._pieces)) / sfreq
        if round(seconds) < LEAST_S:
            raise InputError(f"Learning a rhythm takes {LEAST_S:g} s of signal or more, and there are {seconds:.1f} s.")
        self._bins = [self._binned(piece) for piece in self._pieces]

    def clean_runs(self, mixing: np.ndarray, own: np.ndarray) -> tuple[list[np.ndarray], Measures]:
        """Return the runs of bins in which the traces and the rhythm's `own` channels are clean, and the limits."""
        signals = np.vstack([mixing, own])
        measured = [self._screen.measure_all(_mixed(piece, signals), self.step) for piece in self._pieces]
        limits = _limits(Measures(*map(np.concatenate, zip(*measured, strict=True))), len(mixing))
        runs = []
        for bins, measures in zip(self._bins, measured, strict=True):
            edges = np.diff(are_within(measures, limits), prepend=False, append=False)
            windows = np.flatnonzero(edges).reshape(-1, 2)
            runs += [bins[first : stop - 1 + self.n_bins] for first, stop in windows if stop - first > 1]
        seconds = sum(map(len, runs)) / self.rate
        if seconds < _LEAST_CLEAN_S:
            raise InputError(
                f"Only {seconds:.1f} s of the signal are free of artefacts, and learning a rhythm takes "
                f"{_LEAST_CLEAN_S:g} s."
            )
        return runs, limits

    def _binned(self, piece: np.ndarray) -> np.ndarray:
        whole = piece[: len(piece) // self.step * self.step]
        with np.errstate(invalid="ignore"):
            bins = whole.reshape(-1, self.step, piece.shape[1]).mean(axis=1, dtype=float)
        bins[np.isinf(bins)] = np.nan
        return bins


def _mixed(samples: np.ndarray, mixing: np.ndarray) -> np.ndarray:
    """Return ``samples @ mixing.T``, without reading the channels that have no weight."""
    used = mixing.any(axis=0)
    samples = samples[:, used]
    return np.where(np.isinf(samples), np.nan, samples) @ mixing[:, used].T


def _limits(measures: Measures, n_traces: int) -> Measures:
    """Set limits from the usual window, which artefacts cannot move while they spoil less than half of the rest."""
    alive = (measures.roughness > 0).all(axis=1)
    if alive.mean() < 0.25:
        fault = "has no finite values" if np.isnan(measures.roughness).any(axis=1).mean() > 0.5 else "is flat"
        raise InputError(f"A channel of the rhythm {fault} for most of the time.")
    swing = WILD * np.median(measures.swing[alive], axis=0)
    roughness = WILD * np.median(measures.roughness[alive], axis=0)
    stillness = _STILL * np.quantile(measures.stillness[alive], 0.25, axis=0)
    roughness[1:] *= _MUSCLE
    # The rhythm's channels by themselves are only watched for going flat.
    swing[n_traces:] = roughness[n_traces:] = np.inf
    stillness[:n_traces] = 0
    return Measures(swing, roughness, stillness)


def _within_reach(band: tuple[float, float], sfreq: float) -> tuple[float, float]:
    """Return the part of a band that the sampling rate can show."""
    low, high = band
    lowest, highest = LOCKABLE_HZ
    if not lowest <= low < high <= highest:
        raise InputError(f"The band must be a range within {lowest:g}-{highest:g} Hz, such as 8-13 Hz.")
    fastest = 0.45 * sfreq - HALF_WIDTH_HZ
    if low >= fastest:
        raise InputError(f"{sfreq:g} samples a second are too few for a rhythm at {low:g}-{high:g} Hz.")
    return low, min(high, fastest)


def _clear_summit(
    rhythms: list[np.ndarray], rate: float, band: tuple[float, float], mains: tuple[float, ...]
) -> Summit:
    """Noise that is filtered looks like a rhythm, and can be forecast. Only the spectrum tells the two apart."""
    spectrum = spectrum_of(rhythms, rate)
    if spectrum is None:
        raise InputError("The signal is too broken to show a rhythm: no 2 s of it are free of gaps and artefacts.")
    summit = find_summit(spectrum, band, mains)
    if summit and summit.is_clear:
        return summit
    if summit is None or summit.height_db >= CLEAR_DB:
        found = "The spectrum has no clear peak there."
    else:
        found = f"Its best peak stands {summit.height_db:.1f} dB over the background, and {CLEAR_DB:g} dB are needed."
    raise InputError(f"The signal has no rhythm at {band[0]:g}-{band[1]:g} Hz to lock to. {found}")


def _usual_amplitude(rhythms: list[np.ndarray], rate: float, hz: float) -> float:
    amplitudes = np.concatenate([np.abs(true_phase(rhythm, rate, hz)) for rhythm in rhythms])
    return _significant(np.median(amplitudes, keepdims=True))[0]


def _rounded(rows: np.ndarray) -> Rows:
    return tuple(map(tuple, rows.round(_DECIMALS).tolist()))


def _significant(values: np.ndarray) -> tuple[float, ...]:
    return tuple(float(f"{value:.7g}") for value in values)
