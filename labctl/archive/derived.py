"""The tables that are derived from a session's journal."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import revealed_order
from labctl.io.tables import format_table
from labctl.session import events
from labctl.tasks.reach import records
from labctl.tasks.reach.settings import Practice

Row = dict[str, Any]
TRIAL_COLUMNS = [
    "part",
    "step",
    "block",
    "attempt",
    "trial",
    "practice",
    "stimulation",
    "condition",
    "ramp",
    *records.COLUMNS,
]


def trial_rows(session: RecordedSession) -> list[Row]:
    """Return a row for each trial. `condition` is filled only if it may be known."""
    steps = session.header.setup.protocol.steps
    conditions = revealed_order(session) or {}
    return [
        trial.row()
        | {
            "part": part.number,
            "step": trial.step + 1,
            "block": steps[trial.step].name,
            "practice": isinstance(steps[trial.step], Practice),
            "condition": conditions.get(trial.stimulation or ""),
        }
        for part in session.parts
        for trial in part.messages(records.TrialEnded)
    ]


def trials_table(session: RecordedSession, *, as_if_blinded: bool = False) -> bytes:
    revision = max(part.header.engine for part in session.parts)
    columns = [name for name in TRIAL_COLUMNS if records.SINCE_REVISION.get(name, 0) <= revision]
    hidden = {"condition": None} if as_if_blinded else {}
    return format_table(columns, (row | hidden for row in trial_rows(session)))


def logged_rows(session: RecordedSession) -> dict[str, list[Row]]:
    """Return what a lab's own steps logged, by its name. Each row says where in the session it was."""
    steps = session.header.setup.protocol.steps
    tables = dict[str, list[Row]]()
    where = Row()
    for part in session.parts:
        for event in part.messages(events.Event):
            if isinstance(event, events.StepStarted):
                where = {"part": part.number, "step": event.step + 1, "block": steps[event.step].name}
                where["attempt"] = event.attempt
            elif isinstance(event, events.Logged):
                row = where | {"time": event.time}
                own = {f"logged_{key}" if key in row else key: value for key, value in event.values.items()}
                tables.setdefault(event.name, []).append(row | own)
    return tables


def table_files(session: RecordedSession) -> Iterator[tuple[Path, bytes]]:
    """Yield ``trials.tsv``, ``answers.tsv`` if there were questions, and ``log-NAME.tsv`` for all that was logged."""
    yield session.folder / "trials.tsv", trials_table(session)
    steps = session.header.setup.protocol.steps
    answers = [
        {"step": step + 1, "questionnaire": steps[step].name, "question": question, "answer": answer}
        for (step, question), answer in session.answers().items()
    ]
    tables = {"answers": answers} if answers else {}
    for name, rows in logged_rows(session).items():
        stem = "log-" + re.sub(r"\W+", "-", name).strip("-").lower()[:60]
        while stem in tables:  # two names may differ only in what a file's name cannot hold
            stem += "_"
        tables[stem] = rows
    for stem, rows in tables.items():
        columns = dict.fromkeys(column for row in rows for column in row)
        cells = ({column: _cell(value) for column, value in row.items()} for row in rows)
        yield session.folder / f"{stem}.tsv", format_table(list(columns), cells)


def _cell(value: Any) -> Any:
    return json.dumps(value, ensure_ascii=False) if isinstance(value, list | dict) else value
