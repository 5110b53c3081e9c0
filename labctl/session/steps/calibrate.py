"""Calibration: the hand's home, its markers' offsets, and the space that it reaches."""

import numpy as np

from labctl.config.steps import Calibrate
from labctl.errors import InputError
from labctl.reaching.hand import marker_offsets
from labctl.reaching.workspace import Workspace
from labctl.session import events
from labctl.session.context import Interrupted, Plan, Session
from labctl.session.events import Scene

_MIN_SAMPLES = 10


def calibrate(s: Session, step: Calibrate) -> Plan[None]:
    try:
        home = yield from _find_home(s, step)
        yield from _find_workspace(s, step, home)
    except InputError as error:
        s.emit(events.Notice(topic="deviation", text=f"Calibration failed. {error}"))
        text = f"Calibration failed. {error} Continue to try again."
        yield from s.ask(events.Prompt(topic="calibration", text=text, actions=("continue",), unplanned=True))
        raise Interrupted("repeat") from None


def _find_home(s: Session, step: Calibrate) -> Plan[events.HomeFound]:
    tracker = s.tracker
    assert tracker
    batches = [(np.empty(0), np.empty((0, len(tracker.layout.markers), 3)))]
    tracker.listener = lambda times, data: batches.append(tracker.markers(times, data))
    start = yield from s.show(Scene(kind="hold", text=step.hold_text))
    s.countdown(start + step.hold + step.explore)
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
    found = events.HomeFound(home=home.tolist(), offsets=marker_offsets(whole).tolist())
    s.emit(found)
    return found


def _find_workspace(s: Session, step: Calibrate, home: events.HomeFound) -> Plan[None]:
    assert s.tracker
    s.tracker.follow(home)
    start = yield from s.show(Scene(kind="explore", text=step.explore_text))
    yield from s.wait_for_hand(start + step.explore)
    _, hand = s.tracker.trace.between(start, start + step.explore)
    workspace = Workspace.from_movement(
        np.array(home.home), hand, min_distance=s.protocol.task.min_distance, seed=s.setup.seed
    )
    s.emit(events.WorkspaceFound(corners=workspace.corners.tolist()))
