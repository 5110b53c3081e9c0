"""A participant's first day as time series: band power, hand speed and the phase of the trial."""

import math

import numpy as np

from labctl.archive.samples import on_session_clock
from labctl.archive.sessions import Part
from labctl.config.roles import EEG, TRACKER
from labctl.errors import InputError
from labctl.reaching import hand
from labctl.session import events
from labctl.store.study import Study
from labctl.study.causal.bands import REACH_BANDS, BandMeter
from labctl.study.causal.data import Columns
from labctl.study.members import Member, counting_trials
from labctl.tasks.reach.records import HomeFound

STEP_S = 0.25
_PHASES = {kind: kind for kind in ("return", "baseline", "planning", "go")} | dict.fromkeys(
    ("score", "failure"), "result"
)
_SLICES = 5


def signal_columns(study: Study, member: Member, *, channels: str) -> Columns:
    """Return a row for each quarter of a second of the reaching blocks. One with NaN is a gap.

    Each value comes from its own row's samples alone, so that none knows the future.
    """
    meter, parts = BandMeter(study, member, channels, REACH_BANDS, STEP_S), []
    if not (blocks := {(trial.step, trial.attempt) for trial in counting_trials(meter.session)}):
        raise InputError("the first day has no reaches")
    offsets = np.array(meter.session.messages(HomeFound)[-1].offsets)
    for part in meter.session.parts:
        spans, powers, times, places = _read(part, meter, offsets)
        phase = _phases(part, blocks, spans[:, 1])
        seconds = meter.n_times / part.header.setup.required_eeg.sfreq
        unbroken = np.abs(np.diff(spans[:, 1], prepend=-math.inf) - seconds) < 0.05
        columns = dict(zip(meter.names, np.log(powers).T, strict=True))
        columns |= {"hand_speed": np.where(unbroken, _speeds(times, places, spans), np.nan), "phase": phase}
        wanted = (phase != "") | np.roll(phase != "", 1)  # one empty row after each block keeps it apart
        parts.append({name: values[wanted] for name, values in columns.items()})
    return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}


def _read(part: Part, meter: BandMeter, offsets: np.ndarray) -> list[np.ndarray]:
    """Return each epoch's first and last time, its powers, and the times and places at which the hand was seen."""
    setup, trace = part.header.setup, hand.Trace(len(offsets))
    assert setup.tracker
    spans, powers = [np.empty((0, 2))], [np.empty((0, len(meter.names)))]
    seen_at, places = [np.empty(0)], [np.empty((0, 3))]
    stamps, eeg = np.empty(0), np.empty((0, len(setup.required_eeg.labels)), np.float32)
    for stream, times, data in on_session_clock(part):
        if stream == TRACKER:
            times, markers = trace.clean(times, setup.tracker.metres(data))
            seen = ~np.isnan((located := hand.locate(markers, offsets))[:, 0])
            seen_at.append(times[seen])
            places.append(located[seen])
        if stream != EEG:
            continue
        stamps = np.concatenate([stamps, times])
        eeg = np.concatenate([eeg, setup.required_eeg.microvolts(data)])
        if whole := len(stamps) // meter.n_times * meter.n_times:
            spans.append(stamps[:whole].reshape(-1, meter.n_times)[:, [0, -1]])
            powers.append(meter.powers(eeg[:whole]))
            stamps, eeg = stamps[whole:], eeg[whole:]
    return [np.concatenate(pieces) for pieces in (spans, powers, seen_at, places)]


def _phases(part: Part, blocks: set[tuple[int, int]], times: np.ndarray) -> np.ndarray:
    """Return what the screen showed at each time, or nothing outside the `blocks`, given by step and attempt."""
    changes, counts = [(-math.inf, "")], False
    for event in part.messages(events.Event):
        if isinstance(event, events.StepStarted):
            counts = (event.step, event.attempt) in blocks
        elif isinstance(event, events.StepEnded):
            changes.append((event.time, ""))
        elif isinstance(event, events.Onset) and counts:
            changes.append((event.time, _PHASES.get(event.scene.kind, "")))
    onsets, phases = map(np.array, zip(*sorted(changes), strict=True))
    return phases[onsets.searchsorted(times, "right") - 1]


def _speeds(times: np.ndarray, places: np.ndarray, spans: np.ndarray) -> np.ndarray:
    """Return the speed along the mean places of each span's five slices. NaN where the hand missed a slice."""
    edges = times.searchsorted(np.linspace(spans[:, 0], spans[:, 1], _SLICES + 1, axis=1))
    totals = np.vstack([np.zeros(3), places.cumsum(axis=0)])[edges]
    counts = np.diff(edges)[..., None]
    means = np.diff(totals, axis=1) / np.where(counts > 0, counts, np.nan)
    return np.linalg.norm(np.diff(means, axis=1), axis=2).mean(axis=1) * _SLICES / (spans[:, 1] - spans[:, 0])
