"""Derive a session's results again from its samples, without the engine. So it works on sessions of any age."""

import math
from collections import deque
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from labctl.archive.codec import DEFINITIONS
from labctl.archive.samples import on_session_clock, read_rests
from labctl.archive.sessions import Part
from labctl.config.roles import TRACKER
from labctl.config.steps import Predict
from labctl.predictor import model
from labctl.reaching import hand
from labctl.session import events
from labctl.session.so_far import SoFar
from labctl.tasks.reach import measures
from labctl.tasks.reach.judge import Goal, judge
from labctl.tasks.reach.records import SINCE_REVISION, HomeFound, TrialEnded
from labctl.tasks.reach.settings import Task, block_tasks


class Result(NamedTuple):
    kind: str
    name: str
    recorded: Any
    derived: Any


def results(part: Part, so_far: SoFar) -> Iterator[Result]:
    """Yield each result whose definition is still the one that it was recorded by. `so_far` is of earlier parts."""
    unchanged = {kind for kind, revision in part.header.definitions.items() if DEFINITIONS.get(kind) == revision}
    trials: list[tuple[TrialEnded, HomeFound]] = []
    for event in part.messages(events.Event):
        if isinstance(event, TrialEnded) and event.outcome != "void" and (home := so_far.latest(HomeFound)):
            trials.append((event, home))
        elif isinstance(event, events.Predicted) and "prediction" in unchanged:
            yield from _prediction(part, event, so_far)
        so_far.apply(event)
    if trials and "trial" in unchanged:
        yield from _trials(part, deque(trials))
    if "rest" in unchanged:
        yield from _rests(part)


def _trials(part: Part, waiting: deque[tuple[TrialEnded, HomeFound]]) -> Iterator[Result]:
    layout, protocol = part.header.setup.tracker, part.header.setup.protocol
    assert layout
    tasks = block_tasks(protocol.steps, protocol.task)
    trace = hand.Trace(len(layout.markers), planar=layout.planar)
    for stream, stamps, data in on_session_clock(part):
        if stream != TRACKER or not waiting:
            continue
        trial, home = waiting[0]
        times, markers = trace.clean(stamps, layout.metres(data))
        trace.extend(times, hand.locate(markers, np.array(home.offsets)))
        trace.forget(before=trial.start)
        while waiting and trace.horizon >= waiting[0][0].time + measures.margin(tasks[waiting[0][0].step]):
            trial, home = waiting.popleft()
            yield _trial(part, trial, home, trace, tasks[trial.step])
    for trial, home in waiting:  # a failed trial needs no samples after its end
        if trace.horizon >= trial.time:
            yield _trial(part, trial, home, trace, tasks[trial.step])


def _trial(part: Part, trial: TrialEnded, home: HomeFound, trace: hand.Trace, task: Task) -> Result:
    planning, go = (math.inf if onset is None else onset for onset in (trial.planning, trial.go))
    goal = Goal(np.array(home.home), np.array(trial.target), trial.rotation_deg, trial.cursor)
    found: dict[str, Any] = dict.fromkeys(["outcome", "time", *measures.Measures._fields])
    if verdict := judge(trace, goal, task, planning=planning, go=go):
        found |= {"outcome": verdict.outcome, "time": verdict.time}
        found |= measures.assess(trace, task, goal, verdict, start=trial.start, go=go)._asdict()
    not_yet_measured = {name for name, revision in SINCE_REVISION.items() if revision > part.header.engine}
    left_out: dict[str, Any] = {"kinematics": not_yet_measured} | dict.fromkeys(not_yet_measured, True)
    recorded, derived = (
        one.model_dump(mode="json", include=set(found), exclude=left_out, warnings=False)
        for one in (trial, trial.model_copy(update=found))
    )
    return Result("trial", f"trial {trial.trial} of step {trial.step + 1}", recorded, derived)


def _rests(part: Part) -> Iterator[Result]:
    setup = part.header.setup
    if measured := [rest for rest in part.messages(events.RestEnded) if rest.features.log_power]:
        for ended, data in read_rests(part, measured, setup.unmixing):
            derived = data.features(setup.spec_of_rest(ended.step)).log_power
            yield Result("rest", f"the rest of step {ended.step + 1}, log_power", ended.features.log_power, derived)


def _prediction(part: Part, predicted: events.Predicted, so_far: SoFar) -> Iterator[Result]:
    """Policy 'wait' decides by a run of looks, which only the engine follows."""
    setup = part.header.setup
    step = setup.protocol.steps[predicted.step]
    assert isinstance(step, Predict)
    rest = setup.protocol.rest_read_by(predicted.step, step)
    if step.policy != "wait" and rest in so_far.rests:
        derived = model.predict(so_far.rests[rest], setup.models.get(predicted.step), left_handed=setup.left_handed)
        recorded, again = (one.model_dump(include={"prediction", "probability"}) for one in (predicted.result, derived))
        yield Result("prediction", f"the prediction of step {predicted.step + 1}", recorded, again)
