"""Calibration: the hand's home, its markers' offsets, and the space that it reaches."""

import numpy as np

from labctl.errors import InputError
from labctl.reaching.hand import marker_offsets
from labctl.session import events
from labctl.session.context import Interrupted, Plan, Session
from labctl.session.events import Scene
from labctl.tasks.reach.records import HomeFound, WorkspaceFound
from labctl.tasks.reach.settings import EXPLORE_TEXT, HOLD_TEXT, Calibrate, block_tasks
from labctl.tasks.reach.workspace import Workspace

_MIN_SAMPLES = 10
_IN_A_PLANE = {HOLD_TEXT: "Rest your hand in the middle and keep it still.", EXPLORE_TEXT: "Draw wide circles."}
"""What stands in for the usual texts, with a tablet or a mouse."""


def calibrate(s: Session, step: Calibrate) -> Plan[None]:
    tasks = list(block_tasks(s.protocol.steps, s.protocol.task).values()) or [s.protocol.task]
    least_distances = [task.min_distance for task in tasks if not task.targets]
    try:
        home = yield from _find_home(s, step, then=step.explore if least_distances else 0.0)
        if least_distances:
            yield from _find_workspace(s, step, home, max(least_distances))
    except InputError as error:
        s.emit(events.Notice(topic="deviation", text=f"Calibration failed. {error}"))
        text = f"Calibration failed. {error} Continue to try again."
        s.request_waiting()
        yield from s.ask(events.Prompt(topic="calibration", text=text, actions=("continue",), unplanned=True))
        raise Interrupted("repeat") from None


def _scene(s: Session, kind: str, text: str) -> Scene:
    return Scene(kind=kind, text=_IN_A_PLANE.get(text, text) if s.tracker.layout.planar else text)


def _find_home(s: Session, step: Calibrate, *, then: float) -> Plan[HomeFound]:
    tracker = s.tracker
    batches = [(np.empty(0), np.empty((0, len(tracker.layout.markers), 3)))]
    tracker.listener = lambda times, data: batches.append(tracker.markers(times, data))
    start = yield from s.show(_scene(s, "hold", step.hold_text))
    s.countdown(start + step.hold + then)
    yield from s.wait_for_hand(start + step.hold)
    times, markers = (np.concatenate(column) for column in zip(*batches, strict=True))
    markers = markers[(times >= start + step.hold / 2) & (times < start + step.hold)]
    whole = markers[~np.isnan(markers).any(axis=(1, 2))]
    if len(whole) < max(_MIN_SAMPLES, len(markers) / 2):
        raise InputError(f"Not all of {', '.join(tracker.layout.markers)} were in view while the hand rested.")
    centres = whole.mean(axis=1)
    home = np.median(centres, axis=0)
    if np.percentile(np.linalg.norm(centres - home, axis=1), 90) > s.protocol.task.home_radius:
        raise InputError("The hand did not keep still.")
    found = HomeFound(home=home.tolist(), offsets=marker_offsets(whole).tolist())
    s.emit(found)
    return found


def _find_workspace(s: Session, step: Calibrate, home: HomeFound, min_distance: float) -> Plan[None]:
    s.tracker.follow(home.offsets)
    start = yield from s.show(_scene(s, "explore", step.explore_text))
    yield from s.wait_for_hand(start + step.explore)
    _, hand = s.tracker.trace.between(start, start + step.explore)
    workspace = Workspace.from_movement(np.array(home.home), hand, min_distance=min_distance, seed=s.setup.seed)
    s.emit(WorkspaceFound(corners=workspace.corners.tolist()))
