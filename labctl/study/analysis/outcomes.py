"""One participant's outcome under each of their labels. None of it needs the conditions."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from labctl.archive import verdict
from labctl.archive.derived import logged_rows
from labctl.archive.sessions import RecordedSession
from labctl.config.conditions import LABELS, MIXED
from labctl.config.outcomes import MIN_TRIALS, Outcome, Place, Reading, readings
from labctl.errors import InputError
from labctl.predictor.rhythms import band_level
from labctl.predictor.spec import FeatureSpec
from labctl.study.analysis.statistics import inliers
from labctl.study.members import rests_at, tried_trials


class Observed(NamedTuple):
    """One trial, or one whole rest."""

    value: float
    label: str | None = None
    distance: float = 0.0


class Value(NamedTuple):
    """`size` counts trials or rests. `period` is 0 for all the conditions of mixed blocks."""

    value: float
    baseline: float
    size: int
    period: int


@dataclass
class Values:
    by_label: dict[str, Value] = field(default_factory=dict)
    lacks: list[str] = field(default_factory=list)
    """Why a label has none."""


def observed(session: RecordedSession, outcome: Outcome, steps: Collection[int]) -> dict[int, list[Observed] | str]:
    """Return what each of these steps gave, or else why a rest gave nothing."""
    if outcome.band:
        return _rest_levels(session, FeatureSpec(band=outcome.band, channels=outcome.channels), steps)
    found: dict[int, list[Observed]] = {step: [] for step in steps}
    for row in _trial_rows(session, outcome):
        value = row.get(outcome.measure or "")
        if row["step"] in found and isinstance(value, int | float) and np.isfinite(value):
            found[row["step"]].append(Observed(value, row.get("stimulation"), row.get("distance_m", 0.0)))
    return dict(found)


def _trial_rows(session: RecordedSession, outcome: Outcome) -> list[dict[str, Any]]:
    if not outcome.logged:
        return [trial.row() for trial in tried_trials(session) if trial.outcome != "void"]
    repeats = session.so_far().repeats
    rows = [row | {"step": row["step"] - 1} for row in logged_rows(session).get(outcome.logged, ())]
    return [row for row in rows if row["attempt"] == repeats[row["step"]] + 1]


def _rest_levels(session: RecordedSession, spec: FeatureSpec, steps: Collection[int]) -> dict[int, Any]:
    found: dict[int, list[Observed] | str] = dict.fromkeys(steps, "It was not recorded to its end.")
    for _, ended, rest in rests_at(session, steps):
        try:
            own = spec.mirrored(rest.layout.labels) if session.header.setup.left_handed else spec
            found[ended.step] = [Observed(band_level(rest, own))]
        except InputError as error:
            found[ended.step] = str(error)
    return found


def without_outliers(trials: list[Observed]) -> list[Observed]:
    keep = inliers(np.array([trial.value for trial in trials]))
    return [trial for trial, kept in zip(trials, keep, strict=True) if kept]


def values_of(sessions: Sequence[RecordedSession], summaries: Sequence[dict[str, Any]], outcome: Outcome) -> Values:
    """A label that cannot be used is left out alone. The participant still counts in contrasts that do without it.

    `summaries` has that of each session.
    """
    protocols = [session.parts[-1].header.setup.protocol for session in sessions]
    values = Values()
    try:
        by_label = readings(protocols, outcome)
    except InputError as error:
        return Values(lacks=[str(error)])
    by_name = {protocol.name: one for protocol, one in zip(protocols, sessions, strict=True)}
    reader = _Reader(by_name, summaries, outcome)
    for label, reading in by_label.items():
        stimulation = next(one.stimulation for one in protocols if one.name == reading.stimulated[0].session)
        assert stimulation
        for own in stimulation.labels if label == MIXED else label:
            try:
                values.by_label[own] = reader.value(reading, own, is_mixed=label == MIXED)
            except InputError as error:
                values.lacks.append(f"block {own}: {error}")
    return values


class _Reader:
    """Reads each session once."""

    def __init__(
        self, sessions: dict[str, RecordedSession], summaries: Sequence[dict[str, Any]], outcome: Outcome
    ) -> None:
        self._sessions = sessions
        self._summaries = {summary["protocol"]: summary for summary in summaries}
        self._outcome = outcome
        self._observed: dict[str, dict[int, list[Observed] | str]] = {}

    def value(self, reading: Reading, label: str, *, is_mixed: bool) -> Value:
        for place in reading.stimulated:
            self._require_current(place, is_measured=place in reading.measured)
        values = [one.value for place in reading.measured for one in self._at(place, label if is_mixed else None)]
        if not self._outcome.band and len(values) < MIN_TRIALS:
            raise InputError(f"it has {len(values)} usable trials, and {MIN_TRIALS} are needed")
        before = [one.value for place in reading.subtracted for one in self._at(place)]
        change = np.mean(values) - (np.mean(before) if before else 0.0)
        baseline = [one.value for one in self._at(reading.baseline)] if reading.baseline else []
        enough = len(baseline) >= (1 if self._outcome.band else MIN_TRIALS)
        period = 0 if is_mixed else LABELS.index(label)
        return Value(float(change), float(np.mean(baseline)) if enough else np.nan, len(values), period)

    def _require_current(self, place: Place, *, is_measured: bool) -> None:
        """Reaches count only while there is current. Whatever is measured afterwards needs nearly the whole dose."""
        summary = self._summaries[place.session]
        if summary["damage"]:
            raise InputError(" ".join(summary["damage"]))
        block = next(block for block in summary["blocks"] if block["step"] == place.step + 1)
        if not block["delivered_s"]:
            raise InputError(f"step {place.step + 1} of {place.session} had no stimulation")
        counts_trial_by_trial = is_measured and block["is_reaching"]
        if not counts_trial_by_trial and (shortfall := verdict.dose_shortfall(block)):
            raise InputError(f"in step {place.step + 1} of {place.session}, {shortfall}")

    def _at(self, place: Place, label: str | None = None) -> list[Observed]:
        session = self._sessions[place.session]
        if place.session not in self._observed:
            steps = session.parts[-1].header.setup.protocol.steps
            wanted = [index for index, step in enumerate(steps) if self._outcome.is_measured_in(step)]
            self._observed[place.session] = observed(session, self._outcome, wanted)
        found = self._observed[place.session][place.step]
        if isinstance(found, str):
            raise InputError(f"the rest of step {place.step + 1} of {place.session} is not usable. {found}")
        return without_outliers([one for one in found if label in (None, one.label)])
