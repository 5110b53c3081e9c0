"""A block of reaching trials. Pauses split it into stretches, and each stretch is armed on its own."""

import math

import numpy as np

from labctl.config.steps import Reach
from labctl.reaching.workspace import Workspace
from labctl.session import current, events
from labctl.session.context import WATCH_S, Plan, Session
from labctl.session.steps.predict import gated_out
from labctl.session.steps.trial import Stretch, Trial


def reach(s: Session, step: Reach) -> Plan[None]:
    home, found = s.progress.home, s.progress.workspace
    assert home and found and s.tracker
    workspace = Workspace(
        np.array(home.home), np.array(found.corners), min_distance=s.protocol.task.min_distance, seed=s.setup.seed
    )
    label = step.stimulation
    if label and gated_out(s):
        text = f"Block {label} runs without current: the participant was not predicted to respond."
        s.emit(events.Notice(topic="deviation", text=text))
        label = None
    over = False
    while not over:
        s.tracker.unfollow()
        yield from current.checkpoint(s)
        s.tracker.follow(home)
        if not (yield from _come_home(s, workspace, Stretch(s, math.inf))):
            continue
        if label:
            over = yield from _stimulated_stretch(s, step, workspace, label)
        else:
            left = (step.duration or math.inf) - s.progress.block(s.step).seconds
            over = yield from _trials(s, step, workspace, Stretch(s, s.now + left))


def _stimulated_stretch(s: Session, step: Reach, workspace: Workspace, label: str) -> Plan[bool]:
    """The guard keeps this block's time: it offers what is left of the dose, and ends it."""
    this = yield from current.switch_on(s, label)
    if this.started:
        yield from _trials(s, step, workspace, Stretch(s, this.started.onset + this.started.seconds, this, label))
    s.request_scene(events.Scene(kind="text"))
    assert s.tracker
    s.tracker.unfollow()
    yield from current.switch_off(s)
    return bool(this.stopped and this.stopped.cause in ("finished", "exhausted"))


def _trials(s: Session, step: Reach, workspace: Workspace, stretch: Stretch) -> Plan[bool]:
    """Run trials until the block is over, which returns True, or until it must pause."""
    block = s.progress.block(s.step)
    s.countdown(stretch.end if step.duration else None)
    while block.counted != step.trials and (yield from _come_home(s, workspace, stretch)):
        yield from Trial(s, step, workspace, stretch).run()
    if block.counted == step.trials:
        yield from _come_home(s, workspace, stretch)
    return block.counted == step.trials or s.now >= stretch.end


def _come_home(s: Session, workspace: Workspace, stretch: Stretch) -> Plan[bool]:
    """Wait, untimed, for the hand to be home with no alarm on. Returns False if the stretch ends first."""
    assert s.tracker
    tracker, radius = s.tracker, s.protocol.task.home_radius
    if s.pause or stretch.cut():
        return False
    since = yield from s.show(events.Scene(kind="return"))

    def home() -> bool:
        nonlocal since
        times, hand = tracker.trace.between(since)
        since = float(times[-1]) if len(times) else since
        tracker.trace.forget(before=since)
        return not s.alarms and bool((np.linalg.norm(hand - workspace.home, axis=1) <= radius).any())

    yield from s.wait(stretch.end, done=lambda: s.pause or stretch.cut() or home(), every=WATCH_S)
    return not s.pause and not stretch.cut()
