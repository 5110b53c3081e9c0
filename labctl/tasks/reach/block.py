"""A block of reaching trials."""

import math

import numpy as np

from labctl.session import stimulation
from labctl.session.context import WATCH_S, Plan, Session
from labctl.session.stretches import Stretch, has_current, stimulate
from labctl.tasks.reach import scenes
from labctl.tasks.reach.geometry import apart
from labctl.tasks.reach.records import HomeFound, WorkspaceFound
from labctl.tasks.reach.settings import Reach
from labctl.tasks.reach.trial import Trial
from labctl.tasks.reach.workspace import Circle, Workspace


def reach(s: Session, step: Reach) -> Plan[None]:
    yield from _Block(s, step).run(stimulated=has_current(s, step))


class _Block:
    def __init__(self, s: Session, step: Reach) -> None:
        self.s, self.step = s, step
        self.task = step.own_task(s.protocol.task)
        calibration = s.so_far.latest(HomeFound)
        assert calibration
        self.marker_offsets = calibration.offsets
        self.home = np.array(calibration.home)
        self.targets = self._targets()

    def run(self, *, stimulated: bool) -> Plan[None]:
        s, over = self.s, False
        while not over:
            s.tracker.unfollow()
            yield from stimulation.checkpoint(s)
            s.tracker.follow(self.marker_offsets)
            if not (yield from self._come_home(Stretch(s, math.inf))):
                continue
            if stimulated:
                over = yield from stimulate(s, self.step, self._trials)
            else:
                left = (self.step.duration or math.inf) - s.so_far.block(s.step).seconds
                over = yield from self._trials(Stretch(s, s.now + left))

    def _targets(self) -> Circle | Workspace:
        s, task = self.s, self.task
        if task.targets:
            return Circle(self.home, task.targets, seed=s.setup.seed, step=s.step)
        explored = s.so_far.latest(WorkspaceFound)
        assert explored
        return Workspace(self.home, np.array(explored.corners), min_distance=task.min_distance, seed=s.setup.seed)

    def _trials(self, stretch: Stretch) -> Plan[bool]:
        """Run trials until the block is over, which returns True, or until it must pause."""
        s, step = self.s, self.step
        count = s.so_far.block(s.step)
        s.countdown(stretch.end if step.duration else None)
        while count.counted != step.trials and (yield from self._come_home(stretch)):
            yield from Trial(s, step, self.task, self.targets, stretch).run()
        if count.counted == step.trials:
            yield from self._come_home(stretch)
        return count.counted == step.trials if step.trials else s.now >= stretch.end

    def _come_home(self, stretch: Stretch) -> Plan[bool]:
        """Wait, untimed, for the hand to be home with no alarm on. Returns False if the stretch ends first."""
        s = self.s
        if s.pause or stretch.cut():
            return False
        since = yield from s.show(scenes.coming_home(self.task))

        def home() -> bool:
            nonlocal since
            times, hand = s.tracker.trace.between(since)
            since = float(times[-1]) if len(times) else since
            s.tracker.trace.forget(before=since)
            was_home = (apart(hand, self.home, flat=self.task.flat) <= self.task.home_radius).any()
            return bool(was_home) and not s.alarms

        yield from s.wait(stretch.end, done=lambda: s.pause or stretch.cut() or home(), every=WATCH_S)
        return not s.pause and not stretch.cut()
