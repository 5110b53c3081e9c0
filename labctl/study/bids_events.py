"""A part's events as a BIDS events table."""

from typing import Any

import numpy as np

from labctl.archive.sessions import Part, RecordedSession
from labctl.archive.summary import revealed_order
from labctl.archive.tables import trial_rows
from labctl.predictor.screening import seconds_needed
from labctl.session import events
from labctl.streams.gaps import find_breaks

COLUMNS: dict[str, dict[str, Any]] = {
    "sample": {"Description": "Index of the nearest EEG sample, from 0."},
    "trial_type": {
        "Description": "A scene's onset, or a whole trial, rest or stimulation. BAD_gap follows lost samples, and "
        "BAD_incomplete covers a rest of which too little was recorded."
    },
    "step": {"Description": "The protocol's step, from 1."},
    "trial": {"Description": "The trial's number in its block."},
    "attempt": {"Description": "Above 1 if the block was repeated."},
    "practice": {"Description": "1 for a practice trial."},
    "outcome": {"Description": "reached, early, timeout, or void for a technical reason."},
    "target_right": {"Description": "The target, to the participant's right.", "Units": "m"},
    "target_up": {"Description": "The target, upwards.", "Units": "m"},
    "target_forward": {"Description": "The target, forwards.", "Units": "m"},
    "mean_speed_m_s": {"Description": "Mean hand speed from the go cue to the target.", "Units": "m/s"},
    "reaction_time_s": {"Description": "From the go cue to a tenth of peak speed.", "Units": "s"},
    "narj": {"Description": "Normalised average rectified jerk, from the go cue.", "Units": "m"},
    "movement_narj": {"Description": "The same, from the onset of movement.", "Units": "m"},
    "sparc": {"Description": "Spectral arc length of the speed."},
    "score": {"Description": "Shown to the participant, 0 to 100."},
    "stimulation": {"Description": "The block's label, A or B."},
    "ramp": {"Description": "1 if the trial overlapped a ramp."},
}
DOSE_COLUMNS: dict[str, dict[str, Any]] = {
    "condition": {"Description": "real or sham."},
    "amplitude_ma_pp": {"Description": "Requested current, peak to peak.", "Units": "mA"},
    "frequency_hz": {"Description": "Frequency of the current.", "Units": "Hz"},
}


def event_table(session: RecordedSession, part: Part, times: np.ndarray) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the columns' descriptions and the rows, given each EEG sample's time.

    BIDS counts time in samples, so each event goes to its nearest sample, across any gap or drift.
    """
    setup, end = part.header.setup, part.entries[-1].time
    spans: list[tuple[float, float, str, dict[str, Any]]] = [
        (onset.time, onset.time, onset.scene.kind, {}) for onset in part.messages(events.Onset)
    ]
    spans += [(row["start"], row["end"], "trial", row) for row in trial_rows(session) if row["part"] == part.number]
    for on in part.messages(events.CurrentOn):
        off = next((off.time for off in part.messages(events.CurrentOff) if off.time >= on.time), end)
        spans.append((on.time, off, "stimulation", {"step": on.step + 1, "stimulation": on.label}))
    for rest in part.messages(events.RestEnded):
        if rest.features.samples:
            first, last = (
                times[rest.first_sample],
                times[min(rest.first_sample + rest.features.samples, len(times) - 1)],
            )
            spans.append((first, last, "rest", {"step": rest.step + 1}))
            # With its gaps closed, it would pass for a shorter rest that is whole.
            if rest.features.seconds < seconds_needed(setup.protocol.steps[rest.step].seconds(setup.protocol.task)):
                spans.append((first, last, "BAD_incomplete", {"step": rest.step + 1}))

    order, stimulation = revealed_order(session), setup.protocol.stimulation
    doses = {
        label: {"condition": name, "amplitude_ma_pp": condition.amplitude, "frequency_hz": condition.frequency}
        for label, name in (order or {}).items()
        if stimulation and (condition := getattr(stimulation.conditions, name))
    }
    midpoints, rows = np.maximum.accumulate((times[1:] + times[:-1]) / 2), []
    for start, stop, kind, details in sorted(spans, key=lambda span: span[0]):
        first, last = (int(index) for index in midpoints.searchsorted([start, stop]))
        timing = {"onset": first / setup.eeg.sfreq, "duration": max(last - first, 0) / setup.eeg.sfreq, "sample": first}
        rows.append(details | doses.get(details.get("stimulation") or "", {}) | timing | {"trial_type": kind})
    for gap in find_breaks(times, setup.eeg.sfreq):
        rows.append({"onset": gap.index / setup.eeg.sfreq, "duration": 0, "sample": gap.index, "trial_type": "BAD_gap"})
    rows.sort(key=lambda row: row["sample"])
    return COLUMNS | (DOSE_COLUMNS if doses else {}), rows
