"""The tables that are derived from a session's journal."""

from typing import Any

from labctl.archive.sessions import RecordedSession
from labctl.config.steps import Practice
from labctl.files import replace
from labctl.session import events
from labctl.tables import format_table

TRIAL_COLUMNS = """
    part step block attempt trial practice stimulation condition ramp outcome reason start planning go end
    target_right target_up target_forward distance_m duration_s mean_speed_m_s reaction_time_s
    movement_speed_m_s peak_speed_m_s path_length_m narj movement_narj sparc score
""".split()  # noqa: SIM905
_SINCE_REVISION = {"movement_narj": 4}
"""Columns that earlier engines did not fill. Their sessions' tables stay as they were written."""


def trial_rows(session: RecordedSession) -> list[dict[str, Any]]:
    """Return a row for each trial. `condition` is filled only if the protocol is not blinded."""
    steps = session.header.setup.protocol.steps
    conditions = {on.label: on.condition for on in session.messages(events.CurrentOn)}
    return [
        trial.model_dump()
        | (trial.kinematics.model_dump() if trial.kinematics else {})
        | dict(zip(("target_right", "target_up", "target_forward"), trial.target, strict=True))
        | {
            "part": part.number,
            "step": trial.step + 1,
            "block": steps[trial.step].name,
            "practice": isinstance(steps[trial.step], Practice),
            "condition": conditions.get(trial.stimulation or ""),
            "end": trial.time,
        }
        for part in session.parts
        for trial in part.messages(events.TrialEnded)
    ]


def trials_table(session: RecordedSession) -> bytes:
    revision = max(part.header.engine for part in session.parts)
    columns = [name for name in TRIAL_COLUMNS if _SINCE_REVISION.get(name, 0) <= revision]
    return format_table(columns, trial_rows(session))


def write_tables(session: RecordedSession) -> None:
    """Write ``trials.tsv``, and ``answers.tsv`` if there were questions."""
    replace(session.folder / "trials.tsv", trials_table(session))
    steps = session.header.setup.protocol.steps
    rows = [
        {"step": step + 1, "questionnaire": steps[step].name, "question": question, "answer": answer}
        for (step, question), answer in session.answers().items()
    ]
    if rows:
        replace(session.folder / "answers.tsv", format_table(list(rows[0]), rows))
