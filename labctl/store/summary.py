"""A session in a few numbers, for the terminal and the report."""

from statistics import fmean
from typing import Any

from labctl.config.steps import Reach
from labctl.session import events, inputs
from labctl.store.sessions import RecordedSession
from labctl.store.study import Study


def revealed_order(session: RecordedSession) -> dict[str, str] | None:
    """Return the conditions of blocks A and B, or None while they must stay hidden."""
    if session.header.setup.protocol.blinded:
        return Study(session.study_folder).orders().get(session.header.participant)
    return {on.label: on.condition for on in session.messages(events.CurrentOn) if on.condition}


def summarise(session: RecordedSession) -> dict[str, Any]:
    """Return the outcome, the blocks, the predictions that may be shown, and what limits the data's use."""
    order = revealed_order(session)
    frames = session.messages(inputs.Frames)
    predictions = [
        event if order is None else event.model_copy(update={"hidden": False})
        for event in session.messages(events.Predicted)
    ]
    return {
        "session": str(session.folder),
        "participant": session.header.participant,
        "protocol": session.header.setup.protocol.name,
        "simulated": session.header.simulated,
        "outcome": session.outcome,
        "reason": session.ending.reason if session.ending else "",
        "blinded": order is None,
        "blocks": (blocks := _blocks(session, order or {})),
        "predictions": [
            {"step": event.step + 1, "text": str(event)} | ({} if event.hidden else event.result.model_dump())
            for event in predictions
        ],
        "gaps": sum(notice.topic == "gap" for notice in session.messages(events.Notice)),
        "frames": sum(batch.drawn for batch in frames),
        "late_frames": sum(batch.late for batch in frames),
        "concerns": _concerns(session, blocks),
    }


def _blocks(session: RecordedSession, order: dict[str, str]) -> list[dict[str, Any]]:
    repeats, trials = session.progress().repeats, session.messages(events.TrialEnded)
    ledger = Study(session.study_folder).ledger(session.header.participant)
    protocol = session.header.setup.protocol
    rows = []
    for index, step in enumerate(protocol.steps):
        if isinstance(step, Reach):
            own = [trial for trial in trials if (trial.step, trial.attempt) == (index, repeats[index] + 1)]
            reached = [trial.kinematics for trial in own if trial.kinematics]
            last = [off for off in session.messages(events.CurrentOff) if off.step == index]
            given = ledger.in_block(protocol.name, index) if ledger.path.exists() else sum(o.delivered for o in last)
            rows.append(
                {
                    "step": index + 1,
                    "title": step.title,
                    "stimulation": step.stimulation,
                    "condition": order.get(step.stimulation or ""),
                    "planned_s": step.duration if step.stimulation else 0.0,
                    "delivered_s": given,
                    "reached": len(reached),
                    "failed": sum(trial.outcome in ("early", "timeout") for trial in own),
                    "void": sum(trial.outcome == "void" for trial in own),
                    "lost": sum(trial.outcome == "void" and trial.reason != "block ended" for trial in own),
                    "mean_speed_m_s": fmean(one.mean_speed_m_s for one in reached) if reached else None,
                }
            )
    return rows


def _concerns(session: RecordedSession, blocks: list[dict[str, Any]]) -> list[str]:
    """Return why the data may not be usable as they are. An empty list means that they are."""
    progress, steps = session.progress(), session.header.setup.protocol.steps
    concerns = [] if session.outcome == "completed" else [f"The session is not complete ({session.outcome})."]
    for ended in session.messages(events.StepEnded):
        if ended.outcome == "skip":
            concerns.append(f"Step {ended.step + 1}, {steps[ended.step].title}, was skipped.")
    for index, features in progress.rests.items():
        if features.problems:
            concerns.append(f"Step {index + 1}, {steps[index].title}: {' '.join(features.problems)}")
    for block in blocks:
        if block["step"] - 1 not in progress.finished:
            continue
        where, tried = (f"Step {block['step']}, {block['title']}", block["reached"] + block["failed"] + block["lost"])
        if block["reached"] <= tried / 2:
            concerns.append(f"{where}: only {block['reached']} of {tried} trials reached the target.")
        if block["delivered_s"] < 0.9 * block["planned_s"]:
            concerns.append(f"{where}: {block['delivered_s']:.0f} of {block['planned_s']:.0f} s were stimulated.")
    return concerns
