"""Try the phase estimator on a recording: fit it to the beginning, and forecast the remainder as if it were live."""

import io
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd

from labctl.config.rig import Amplifier
from labctl.eeg.names import find_channels
from labctl.eeg.peaks import spectrum_of
from labctl.errors import InputError, suggest
from labctl.io.outputs import OutputFolder
from labctl.phase.accuracy import Accuracy, accuracy_of, errors_of
from labctl.phase.bulk import estimate_all
from labctl.phase.fit import LEAST_S, fit
from labctl.phase.model import LONGEST_HORIZON_S, PhaseModel
from labctl.phase.recording import Recording, column_of, read_recording
from labctl.streams.gaps import RATE_TOLERANCE, true_rate
from labctl.study.blinding import refuse_blinded_eeg

_USUAL_CHANNELS = ("POz", "Pz", "Oz")
_FILTERED_DB = 40.0
"""A spectrum that falls so far, from 20 Hz to 100 Hz at most, was filtered. Raw EEG falls by about 10 dB."""

_FEWEST_SCORED_S = 20.0


@dataclass(frozen=True)
class PhaseResult:
    """`table` has `time`, `phase` and `confidence` for each sample after the training span."""

    table: pd.DataFrame
    accuracy: Accuracy
    model: PhaseModel
    channel: str
    around: tuple[str, ...]
    clean_share: float
    looks_filtered: bool
    notes: tuple[str, ...]


def estimate_phase(
    path: str | Path,
    *,
    channel: str | None = None,
    around: Sequence[str] = (),
    band: tuple[float, float] = (8.0, 13.0),
    train: float = 60.0,
    horizon: float = 0.02,
    start: float = 0.0,
    stop: float | None = None,
    mains: float | None = None,
    source: Amplifier | None = None,
    out: str | Path | None = None,
) -> PhaseResult:
    """Fit on `train` seconds from `start`, and at each later sample forecast the phase `horizon` seconds ahead.

    The rhythm is `channel` as recorded, less the mean of any channels `around` it. The table is also written to `out`.
    """
    path, out = Path(path), Path(out) if out else None
    if not 0 <= horizon <= LONGEST_HORIZON_S:
        raise InputError(f"The horizon must be from 0 to {LONGEST_HORIZON_S * 1000:g} ms, not {horizon * 1000:g} ms.")
    if not train >= LEAST_S:
        raise InputError(f"Learning a rhythm takes {LEAST_S:g} s or more, but the training span is {train:g} s.")
    if out:
        OutputFolder(out.parent).require_free([out.name])
    refuse_blinded_eeg(path, start, stop)

    recording = read_recording(path, source or Amplifier(), start, stop)
    weights = _weights(recording.labels, channel, around)
    own = [recording.labels[column] for column in np.flatnonzero(weights)]
    first = _first_after(recording.times, start, train)
    sfreq, notes = _rate(recording, first)
    notes += recording.marks.notes
    marked = recording.marks.bad_at(start + train)
    notes += [f"The recording marks {name} as bad." for name in own if name in marked]
    pieces = recording.pieces(sfreq, set(own))

    # No stamp or mark after the training span may change the fit.
    beginning = recording._replace(times=recording.times[:first])
    training = [recording.samples[piece.start : piece.stop].copy() for piece in beginning.pieces(sfreq, set(own))]
    unfit = [label in marked and label not in own for label in recording.labels]
    for samples in training:
        samples[:, unfit] = np.nan  # so that the fit takes none of them as a helper
    line = mains or recording.mains
    model = fit(training, sfreq, weights, band, (line,) if line else (50.0, 60.0))

    estimates = estimate_all(model, recording.samples, horizon)
    rhythm = _rhythm(recording.samples, weights)
    errors = np.full(len(rhythm), np.nan)
    is_unbroken = np.zeros(len(rhythm), bool)
    for piece in pieces:
        span = slice(piece.start, piece.stop)
        errors[span] = errors_of(estimates.forecast[span], rhythm[span], sfreq, model.hz, horizon)
        is_unbroken[piece.start + model.memory - 1 : piece.stop] = True
    is_clean = estimates.is_clean & is_unbroken
    # An artefact makes a large forecast, which would otherwise pass for the most confident of all.
    confidence = np.where(is_clean, estimates.rank, 0.0)

    if (scored_s := np.count_nonzero(np.isfinite(errors[first:]) & is_clean[first:]) / sfreq) < _FEWEST_SCORED_S:
        notes.append(f"Only {scored_s:.1f} s of clean signal follow the training, so the accuracy says little.")
    columns = {"time": recording.times, "phase": np.angle(estimates.forecast), "confidence": confidence}
    table = pd.DataFrame({name: values[first:] for name, values in columns.items()})
    if out:
        OutputFolder(out.parent).write({out.name: _as_text(table)})
    centre = recording.labels[weights.argmax()]
    return PhaseResult(
        table=table,
        accuracy=accuracy_of(errors[first:], confidence[first:]),
        model=model,
        channel=centre,
        around=tuple(name for name in own if name != centre),
        clean_share=float(is_clean[first:].mean()),
        looks_filtered=_looks_filtered(rhythm[:first], sfreq),
        notes=tuple(notes),
    )


def _weights(labels: tuple[str, ...], channel: str | None, around: Sequence[str]) -> np.ndarray:
    usual = labels if len(labels) == 1 else tuple(find_channels(_USUAL_CHANNELS, labels))
    if not channel and not usual:
        raise InputError(f"Name the rhythm's channel with --channel. {suggest('', labels)}")
    centre = column_of(channel or usual[0], labels)
    neighbours = {column_of(name, labels) for name in around}
    if centre in neighbours:
        raise InputError(f"{labels[centre]} cannot lie around itself. Leave it out of --around.")
    weights = np.zeros(len(labels))
    weights[centre] = 1
    for neighbour in neighbours:
        weights[neighbour] = -1 / len(neighbours)
    return weights


def _first_after(times: np.ndarray, start: float, train: float) -> int:
    """Return the index of the first sample after the training span."""
    later = np.flatnonzero(times >= start + train - 1e-9)  # a stamp may be rounded down
    if not len(later):
        raise InputError(
            f"The recording ends at {times[-1]:.1f} s, which leaves nothing after {train:g} s of training. "
            f"--train can be as short as {LEAST_S:g} s."
        )
    if later[0] < LEAST_S:  # not even one a second
        raise InputError(f"The recording has next to no samples in the {train:g} s from {start:g} s on.")
    return int(later[0])


def _rate(recording: Recording, n_times: int) -> tuple[float, list[str]]:
    """Return the rate at which the first samples came, and a note if the stream states another."""
    measured = true_rate(recording.times[:n_times], recording.sfreq)
    if not math.isfinite(measured) or abs(measured / recording.sfreq - 1) <= RATE_TOLERANCE:
        return recording.sfreq, []
    return measured, [f"The stream says {recording.sfreq:g} Hz, but runs at {measured:.1f} Hz, which was used."]


def _rhythm(samples: np.ndarray, weights: np.ndarray) -> np.ndarray:
    own = samples[:, weights != 0]
    return np.where(np.isfinite(own), own, np.nan) @ weights[weights != 0]


def _looks_filtered(rhythm: np.ndarray, sfreq: float) -> bool:
    """An amplifier's own filter sets in near half its rate, so the top of the spectrum does not count."""
    spectrum = spectrum_of([rhythm[np.isfinite(rhythm)]], sfreq)
    top = min(100, 0.4 * sfreq)
    if spectrum is None or top < 45:
        return False
    beta = np.median(spectrum.density[np.abs(spectrum.freqs - 20) < 5])
    fast = np.median(spectrum.density[(spectrum.freqs > top - 10) & (spectrum.freqs < top)])
    return bool(fast < beta * 10 ** (-_FILTERED_DB / 10))


def _as_text(table: pd.DataFrame) -> bytes:
    """An hour has millions of rows, too many to format cell by cell."""
    text = io.BytesIO()
    np.savetxt(text, table.to_numpy(), "%.10g", "\t", header="\t".join(table.columns), comments="")
    return text.getvalue().replace(b"nan", b"n/a")
