"""A part's events as a BIDS events table."""

import json
import re
from typing import Any

from labctl.archive.sessions import Part, RecordedSession
from labctl.archive.spans import Grid, Span, spans
from labctl.archive.summary import revealed_order
from labctl.config.conditions import Condition
from labctl.session import events
from labctl.tasks.reach import records

COLUMNS: dict[str, dict[str, Any]] = {
    "sample": {"Description": "Index of the nearest EEG sample, from 0. Without EEG, it counts milliseconds."},
    "trial_type": {
        "Description": "A scene's onset, or a whole trial, rest or stimulation. BAD_gap follows lost samples, and "
        "BAD_incomplete covers a rest of which too little was recorded. Any other name is that of a marker stream, "
        "or of what a lab's own step logged."
    },
    "step": {"Description": "The protocol's step, from 1."},
    "trial": {"Description": "The trial's number in its block. Its cues have it too, and its outcome."},
    "attempt": {"Description": "Above 1 if the block was repeated."},
    "practice": {"Description": "1 for a practice trial."},
    **records.DESCRIPTIONS,
    "stimulation": {"Description": "The label of the block or train: A, B and so on."},
    "ramp": {"Description": "1 if the trial overlapped a ramp."},
    "message": {"Description": "What a marker stream sent, or a lab's own step logged."},
}
DOSE_COLUMNS: dict[str, dict[str, Any]] = {
    "condition": {"Description": "The name of the condition."},
    "amplitude_ma_pp": {"Description": "Requested current, peak to peak.", "Units": "mA"},
    "frequency_hz": {"Description": "Frequency of the current.", "Units": "Hz"},
}
_CODE = re.compile(r"[A-Za-z]? *\d{1,5}")
"""A trigger's code, such as `S 12`. A longer number could be a date."""
Marker = tuple[float, str, str]
"""Its time, its stream's name, and its text."""


def event_table(
    session: RecordedSession, part: Part, grid: Grid, markers: list[Marker], gaps: list[int], *, only_numbers: bool
) -> tuple[dict[str, Any], list[dict[str, Any]]]:
    """Return the columns' descriptions and the rows. `gaps` are the samples that follow lost ones.

    BIDS counts time in samples, so each event goes to its nearest sample, across any gap or drift. With `only_numbers`,
    no message keeps any text.
    """
    kept = _numbers_in if only_numbers else dict
    logged = [(one.time, one.name, json.dumps(kept(one.values))) for one in part.messages(events.Logged)]
    if only_numbers:
        markers = [(time, name, text if _CODE.fullmatch(text) else "") for time, name, text in markers]
    found = spans(session, part, grid)
    for time, name, text in (*markers, *logged):
        sample = int(grid.nearest(time))
        found.append(Span(sample, sample, name, {"message": text}))
    found += [Span(sample, sample, "BAD_gap", {}) for sample in gaps]

    order, stimulation = revealed_order(session), part.header.setup.protocol.stimulation
    own = {key: hz for key, hz in session.so_far().frequencies.items() if hz}
    conditions = stimulation.tuned(own).conditions if stimulation else {}
    doses = {label: _dose(name, conditions[name]) for label, name in (order or {}).items() if name in conditions}
    rows = []
    for first, last, kind, details in sorted(found, key=lambda span: span.first):
        timing = {"onset": first / grid.sfreq, "duration": (last - first) / grid.sfreq, "sample": first}
        rows.append(details | doses.get(details.get("stimulation") or "", {}) | timing | {"trial_type": kind})
    return COLUMNS | (DOSE_COLUMNS if doses else {}), rows


def _numbers_in(values: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in values.items() if isinstance(value, int | float)}


def _dose(name: str, condition: Condition) -> dict[str, Any]:
    hz = condition.frequency if isinstance(condition.frequency, float) else None
    return {"condition": name, "amplitude_ma_pp": condition.amplitude, "frequency_hz": hz}
