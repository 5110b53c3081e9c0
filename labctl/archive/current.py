"""All that the monitor and the controller recorded of a session, once its conditions may be known."""

import datetime
from typing import NamedTuple

from labctl.archive.locked import LockedTrain, locked_trains
from labctl.archive.measured import MeasuredDose, measured_doses, monitor_trace
from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import revealed_order
from labctl.io.files import read_lines
from labctl.io.tables import format_table
from labctl.stimulation.allocation import SealedEntry


class RecordedCurrent(NamedTuple):
    doses: list[MeasuredDose]
    trains: list[LockedTrain]
    findings: list[str]
    """Why the monitor raised each alarm."""


def recorded_current(session: RecordedSession) -> RecordedCurrent:
    """While the session is blinded, or if it had no monitor, this is empty, and no sample is read."""
    order = revealed_order(session)
    if order is None:
        return RecordedCurrent([], [], [])
    traces = {part.number: trace for part in session.parts if (trace := monitor_trace(part))}
    doses, trains = measured_doses(session, traces, order), locked_trains(session, traces, order)
    return RecordedCurrent(doses, trains, _findings(session) if traces else [])


def _findings(session: RecordedSession) -> list[str]:
    entries = read_lines(session.study.sealed.log(session.header.session), SealedEntry)
    return [
        f"{datetime.datetime.fromtimestamp(entry.wall):%Y-%m-%d %H:%M:%S}: {entry.details['finding']}"
        for entry in entries
        if entry.what == "monitor"
    ]


def trains_table(trains: list[LockedTrain]) -> bytes:
    rows = (train._asdict() | {"step": train.step + 1} for train in trains)
    return format_table(list(LockedTrain._fields), rows)
