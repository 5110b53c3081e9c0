"""``report.html``: a session on one page. It reads only the journal until its conditions may be known."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from labctl.archive.current import RecordedCurrent
from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import dose_text, summarise
from labctl.io.files import replace
from labctl.report import figures, locking, reach
from labctl.report.page import image, render
from labctl.session import events
from labctl.tasks.reach.records import TrialEnded


def write_report(session: RecordedSession, current: RecordedCurrent) -> Path:
    setup = session.header.setup
    summary = summarise(session)
    so_far = session.so_far()
    steps, history = setup.protocol.steps, list(_on_one_clock(session))
    trials = [trial for trial in session.messages(TrialEnded) if trial.attempt == so_far.repeats[trial.step] + 1]
    blocks = {
        " ".join(filter(None, [f"{block['step']}", block["title"], block["stimulation"], block["condition"]])): [
            trial for trial in trials if trial.step == block["step"] - 1
        ]
        for block in summary["blocks"]
        if block["is_reaching"]
    }
    rests = {f"{index + 1} {steps[index].name or 'rest'}": features for index, features in sorted(so_far.rests.items())}
    spec = setup.spec_of_rest(-1)
    spans = _step_spans(history, session)
    locked = locking.by_condition(current.trains)
    page = render(
        "session.html",
        header=session.header,
        summary=summary,
        protocol=setup.protocol,
        parts=session.parts,
        spec=spec,
        steps=spans,
        rests=[
            (part.number, rest, steps[rest.step]) for part in session.parts for rest in part.messages(events.RestEnded)
        ],
        answers=session.answers(),
        dose_text=dose_text,
        measured=current.doses,
        findings=current.findings,
        rhythm=so_far.latest(events.RhythmFitted),
        locked={name: locking.accuracy(trains) for name, trains in locked.items()},
        phases=image(locking.polar_plots(locked)),
        log=[
            (time, event)
            for time, event in history
            if isinstance(event, events.Notice | events.Alarm) and getattr(event, "topic", "") != "hint"
        ],
        timeline=image(
            figures.timeline(spans, _current_spans(history), [t for t, e in history if isinstance(e, events.Alarm)])
        ),
        trajectories=image(reach.trajectories(blocks)),
        adaptation=image(reach.adaptation(blocks)),
        by_trial=image(reach.by_trial(blocks, setup.protocol.task.score_by)),
        spectra=image(figures.spectra(rests, spec.band if spec else None)),
        topographies=image(figures.topographies(rests)),
    )
    replace(path := session.folder / "report.html", page)
    return path


def _on_one_clock(session: RecordedSession) -> Iterator[tuple[float, events.Event]]:
    """Yield events with the seconds of recording before them, the parts laid end to end."""
    before = 0.0
    for part in session.parts:
        if part.entries:
            start = part.entries[0].time
            yield from ((before + event.time - start, event) for event in part.messages(events.Event))
            before += part.entries[-1].time - start


def _step_spans(history: list[tuple[float, events.Event]], session: RecordedSession) -> list[dict[str, Any]]:
    spans: list[dict[str, Any]] = []
    for time, event in history:
        if spans and spans[-1]["outcome"] == "interrupted":
            spans[-1]["stop"] = max(spans[-1]["stop"], time)
        if isinstance(event, events.StepStarted):
            kind = session.header.setup.protocol.steps[event.step].kind
            spans.append(
                {
                    "step": event.step + 1,
                    "title": event.title,
                    "kind": kind,
                    "start": time,
                    "stop": time,
                    "outcome": "interrupted",
                }
            )
        elif isinstance(event, events.StepEnded):
            spans[-1]["outcome"] = {"done": "done", "skip": "skipped", "repeat": "repeated", "end": "ended"}[
                event.outcome
            ]
    return spans


def _current_spans(history: list[tuple[float, events.Event]]) -> list[tuple[float, float]]:
    endings = [time for time, event in history if isinstance(event, events.CurrentOff | events.SessionStarted)]
    return [
        (time, next((end for end in endings if end > time), history[-1][0]))
        for time, event in history
        if isinstance(event, events.CurrentOn)
    ]
