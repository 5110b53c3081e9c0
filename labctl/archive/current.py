"""All that the monitor and the controller recorded of a session, once its conditions may be known."""

from typing import NamedTuple

from labctl.archive.locked import LockedTrain, locked_trains
from labctl.archive.measured import MeasuredDose, measured_doses, monitor_trace
from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import revealed_order
from labctl.io.files import replace
from labctl.io.tables import format_table


class RecordedCurrent(NamedTuple):
    doses: list[MeasuredDose]
    trains: list[LockedTrain]


def recorded_current(session: RecordedSession) -> RecordedCurrent:
    """While the session is blinded, or if it had no monitor, this is empty, and no sample is read."""
    order = revealed_order(session)
    if not order:
        return RecordedCurrent([], [])
    traces = {part.number: trace for part in session.parts if (trace := monitor_trace(part))}
    return RecordedCurrent(measured_doses(session, traces, order), locked_trains(session, traces, order))


def write_trains_table(session: RecordedSession, trains: list[LockedTrain]) -> None:
    if trains:
        rows = (train._asdict() | {"step": train.step + 1} for train in trains)
        replace(session.folder / "trains.tsv", format_table(list(LockedTrain._fields), rows))
