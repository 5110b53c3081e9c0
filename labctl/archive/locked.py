"""The phase that each of a session's locked trains met. That tells the conditions."""

import cmath
import math
from collections.abc import Iterator
from typing import NamedTuple

from labctl.archive.measured import tuned_stimulation
from labctl.archive.requests import estimators_at, lock_of, locked_events, request_for, requests_of
from labctl.archive.samples import on_session_clock
from labctl.archive.sessions import Part, RecordedSession
from labctl.phase.estimator import LONGEST_HORIZON_S
from labctl.stimulation.monitor.traces import Trace

MARGIN_S = 0.01
"""An amplifier's filter lets an artefact show a little before its onset."""


class LockedTrain(NamedTuple):
    """Phases are in degrees, at the current's first positive peak. `timed_by` is 'monitor' or 'command'."""

    part: int
    step: int
    time: float
    label: str
    condition: str
    aimed_deg: float
    met_deg: float
    power_percentile: float
    timed_by: str


def locked_trains(session: RecordedSession, traces: dict[int, Trace], order: dict[str, str]) -> list[LockedTrain]:
    """Estimate each train's phase from all samples before its artefact, which the controller did not yet have."""
    return [train for part in session.parts for train in _of_part(session, part, traces.get(part.number), order)]


def _of_part(session: RecordedSession, part: Part, trace: Trace | None, order: dict[str, str]) -> Iterator[LockedTrain]:
    setup = part.header.setup
    rhythm = setup.protocol.rhythm
    if not (rhythm and trace and setup.monitor and (lock := lock_of(part))):
        return
    requests = requests_of(session, part)
    conditions = tuned_stimulation(session, part).conditions
    asked = [(train, request) for train in locked_events(part) if (request := request_for(train, requests))]
    onsets = []
    for train, request in asked:
        condition, expected = conditions[order[train.label]], train.time + lock.delay
        shows = condition.amplitude and rhythm.stream == setup.monitor.stream
        crest = trace.crest_near(expected + request.lead, condition.hz) if shows else None
        onsets.append((expected, "command") if crest is None else (crest - request.lead, "monitor"))
    estimators = estimators_at(lock, rhythm.stream, on_session_clock(part), [onset - MARGIN_S for onset, _ in onsets])
    for (train, request), (onset, timed_by), (estimator, newest) in zip(asked, onsets, estimators, strict=False):
        if onset - newest > LONGEST_HORIZON_S or cmath.isnan(estimate := estimator.forecast(onset - newest)):
            continue
        met = cmath.phase(estimate) + 2 * math.pi * lock.model.hz * request.lead
        yield LockedTrain(
            part=part.number,
            step=train.step,
            time=train.time,
            label=train.label,
            condition=order[train.label],
            aimed_deg=math.degrees(request.phase) % 360,
            met_deg=math.degrees(met) % 360,
            power_percentile=100 * request.rank,
            timed_by=timed_by,
        )
