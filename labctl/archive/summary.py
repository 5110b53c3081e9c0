"""A session in a few numbers, for the terminal and the report."""

from statistics import fmean
from typing import Any

from labctl.archive import verdict
from labctl.archive.doses import delivered_doses
from labctl.archive.sessions import RecordedSession
from labctl.config.quantities import clock_text
from labctl.session import events, inputs
from labctl.tasks.reach.records import TrialEnded
from labctl.tasks.reach.settings import Reach

_HIDDEN = dict.fromkeys(["trains", "delivered_s", "at_most_s"])


def revealed_order(session: RecordedSession) -> dict[str, str] | None:
    """Return the condition of each label, or None while they must stay hidden."""
    if session.header.setup.protocol.blinded:
        return registered[0].order if (registered := session.registered) else None
    return session.open_label_order()


def summarise(session: RecordedSession, *, for_analysis: bool = False) -> dict[str, Any]:
    """Return the outcome, the blocks, the predictions that may be shown, and what limits the data's use.

    Only a summary `for_analysis` has the figures of a block whose dose is hidden.
    """
    order = revealed_order(session)
    frames = session.messages(inputs.Frames)
    predictions = [
        event if order is None else event.model_copy(update={"hidden": False})
        for event in session.messages(events.Predicted)
    ]
    blocks = _blocks(session, order)
    return {
        "session": str(session.folder),
        "participant": session.participant,
        "protocol": session.header.setup.protocol.name,
        "simulated": session.header.simulated,
        "outcome": session.outcome,
        "reason": session.ending.reason if session.ending else "",
        "blinded": order is None,
        "blocks": [block if for_analysis or not block["dose_hidden"] else block | _HIDDEN for block in blocks],
        "predictions": [
            {"step": event.step + 1, "text": str(event)} | ({} if event.hidden else event.result.model_dump())
            for event in predictions
        ],
        "frequencies": [
            one.model_dump(exclude={"time"}) | {"text": str(one)} for one in session.messages(events.FrequencyChosen)
        ],
        "rhythm": next((str(fitted) for fitted in reversed(session.messages(events.RhythmFitted))), None),
        "gaps": sum(notice.topic == "gap" for notice in session.messages(events.Notice)),
        "frames": sum(batch.drawn for batch in frames),
        "late_frames": sum(batch.late for batch in frames),
        "late": verdict.lateness(session),
        "damage": verdict.damage(session),
        "concerns": verdict.concerns(session, blocks),
        "remarks": verdict.remarks(session, blocks),
    }


def dose_text(block: dict[str, Any]) -> str:
    """Return what a block of the summary delivered, such as ``14:55 (at most 15:00)``."""
    if block["dose_hidden"]:
        return "(dose hidden)"
    at_least, at_most = clock_text(block["delivered_s"]), clock_text(block["at_most_s"])
    text = at_least if block["at_most_s"] - block["delivered_s"] < 1 else f"{at_least} (at most {at_most})"
    return text if block["trains"] is None else f"{block['trains']} trains, {text}"


def _blocks(session: RecordedSession, order: dict[str, str] | None) -> list[dict[str, Any]]:
    so_far, trials = session.so_far(), session.messages(TrialEnded)
    protocol, doses = session.header.setup.protocol, delivered_doses(session)
    rows = []
    for index, step in enumerate(protocol.steps):
        if isinstance(step, Reach) or step.stimulation:
            own = [trial for trial in trials if (trial.step, trial.attempt) == (index, so_far.repeats[index] + 1)]
            reached = [trial.kinematics for trial in own if trial.kinematics]
            given = [dose for dose in doses if dose.step == index and dose.at_most]
            rows.append(
                {
                    "step": index + 1,
                    "title": step.title,
                    "stimulation": step.stimulation,
                    "condition": (order or {}).get(step.stimulation or ""),
                    "dose_hidden": order is None and protocol.hides_dose_of(index),
                    "planned_s": step.seconds_of_current if step.stimulation else 0.0,
                    "trains": so_far.trains[index] if step.trains else None,
                    "missed_trains": sum(one.step == index for one in session.messages(events.TrainMissed)),
                    "is_reaching": isinstance(step, Reach),
                    "delivered_s": sum(dose.at_least for dose in given),
                    "at_most_s": sum(dose.at_most for dose in given),
                    "pieces": max(len(given), _pieces(session, own)),
                    "reached": len(reached),
                    "failed": sum(trial.outcome in ("early", "timeout") for trial in own),
                    "void": sum(trial.outcome == "void" for trial in own),
                    "lost": sum(trial.outcome == "void" and trial.reason != "block ended" for trial in own),
                    "mean_speed_m_s": fmean(one.mean_speed_m_s for one in reached) if reached else None,
                }
            )
    return rows


def _pieces(session: RecordedSession, trials: list[TrialEnded]) -> int:
    """Count the runs of these trials between which the session was paused, or resumed."""
    own = {id(trial) for trial in trials}
    pieces = 0
    broken = True
    for event in session.history():
        if id(event) in own:
            pieces += broken
            broken = False
        elif isinstance(event, events.SessionStarted) or (isinstance(event, events.Prompt) and event.topic == "paused"):
            broken = True
    return pieces
