"""Derive a session's results again from its samples, without the engine. So it works on sessions of any age."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from labctl.archive.codec import DEFINITIONS
from labctl.archive.samples import on_session_clock, read_rests
from labctl.archive.sessions import Part
from labctl.config.protocol import Task
from labctl.config.steps import Predict
from labctl.predictor import model
from labctl.reaching import hand, kinematics
from labctl.reaching.judge import judge
from labctl.session import events
from labctl.session.progress import Progress


class Result(NamedTuple):
    kind: str
    name: str
    recorded: Any
    derived: Any


def results(part: Part, progress: Progress) -> Iterator[Result]:
    """Yield each result whose definition is still the one that it was recorded by. `progress` is of earlier parts."""
    unchanged = {kind for kind, revision in part.header.definitions.items() if DEFINITIONS.get(kind) == revision}
    trials: list[tuple[events.TrialEnded, events.HomeFound]] = []
    for event in part.messages(events.Event):
        if isinstance(event, events.TrialEnded) and event.outcome != "void" and progress.home:
            trials.append((event, progress.home))
        elif isinstance(event, events.Predicted) and "prediction" in unchanged:
            yield from _prediction(part, event, progress)
        progress.apply(event)
    if trials and "trial" in unchanged:
        yield from _trials(part, deque(trials))
    if "rest" in unchanged:
        yield from _rests(part)


def _trials(part: Part, waiting: deque[tuple[events.TrialEnded, events.HomeFound]]) -> Iterator[Result]:
    layout, task = part.header.setup.tracker, part.header.setup.protocol.task
    assert layout
    trace = hand.Trace(len(layout.markers))
    for stream, stamps, data in on_session_clock(part):
        if stream == "tracker" and waiting:
            times, markers = trace.clean(stamps, layout.metres(data))
            trace.extend(times, hand.locate(markers, np.array(waiting[0][1].offsets)))
            trace.forget(before=waiting[0][0].start)
        while waiting and trace.horizon >= waiting[0][0].time + kinematics.margin(task):
            yield _trial(waiting.popleft()[0], trace, task)
    for trial, _ in waiting:  # a failed trial needs no samples after its end
        if trace.horizon >= trial.time:
            yield _trial(trial, trace, task)


def _trial(trial: events.TrialEnded, trace: hand.Trace, task: Task) -> Result:
    planning, go = (math.inf if onset is None else onset for onset in (trial.planning, trial.go))
    verdict = judge(trace, np.array(trial.target), task, planning=planning, go=go)
    derived: dict[str, Any] = {"outcome": None, "time": None, "kinematics": None, "score": None}
    if verdict:
        derived |= {"outcome": verdict.outcome, "time": verdict.time}
    if verdict and verdict.outcome == "reached":
        measures, score = kinematics.assess(trace, task, start=trial.start, go=go, reached=verdict.time)
        if trial.kinematics and trial.kinematics.movement_narj is None:  # it was not yet measured then
            measures = measures.model_copy(update={"movement_narj": None})
        derived |= {"kinematics": measures.model_dump(mode="json"), "score": score}
    recorded = trial.model_dump(mode="json", include=set(derived))
    return Result("trial", f"trial {trial.trial} of step {trial.step + 1}", recorded, derived)


def _rests(part: Part) -> Iterator[Result]:
    setup = part.header.setup
    if measured := [rest for rest in part.messages(events.RestEnded) if rest.features.log_power]:
        for ended, data in read_rests(part, measured, setup.unmixing):
            derived = data.features(setup.spec_of_rest(ended.step)).log_power
            yield Result("rest", f"the rest of step {ended.step + 1}, log_power", ended.features.log_power, derived)


def _prediction(part: Part, predicted: events.Predicted, progress: Progress) -> Iterator[Result]:
    """Policy 'wait' decides by a run of looks, which only the engine follows."""
    setup = part.header.setup
    step = setup.protocol.steps[predicted.step]
    assert isinstance(step, Predict)
    rest = setup.protocol.rest_read_by(predicted.step, step)
    if step.policy != "wait" and rest in progress.rests:
        derived = model.predict(progress.rests[rest], setup.models.get(predicted.step), left_handed=setup.left_handed)
        recorded, again = (one.model_dump(include={"prediction", "probability"}) for one in (predicted.result, derived))
        yield Result("prediction", f"the prediction of step {predicted.step + 1}", recorded, again)
