"""A block of reaching trials."""

import math
from collections.abc import Callable

import numpy as np

from labctl.session import stimulation
from labctl.session.context import WATCH_S, Plan, Session
from labctl.session.stretches import Stretch, announce_no_more_trains, has_current, stimulate
from labctl.session.trains import has_had_all_trains
from labctl.tasks.reach import scenes
from labctl.tasks.reach.geometry import apart
from labctl.tasks.reach.records import HomeFound, WorkspaceFound
from labctl.tasks.reach.settings import IN_A_TRIAL, Reach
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
            # From one block straight into the next, a countdown would give away that something changes.
            runs_on = s.shown and s.shown.scene.kind in ("return", *IN_A_TRIAL)
            s.tracker.follow(self.marker_offsets)
            if not (yield from self._come_home(Stretch(s, math.inf))):
                continue
            if has_had_all_trains(s):
                announce_no_more_trains(s, self.step)
            elif stimulated:
                s.request_scene(scenes.ready(self.task, s.protocol.texts.wait))
                over = yield from stimulate(s, self.step, self._trials, self._count_down)
                continue
            if not runs_on:
                yield from self._count_down(lambda: bool(s.pause))
            left = (self.step.duration or math.inf) - s.so_far.seconds_spent(s.step)
            over = yield from self._trials(Stretch(s, s.now + left))

    def _count_down(self, called_off: Callable[[], bool]) -> Plan[None]:
        s = self.s
        if self.task.countdown:
            until = s.now + self.task.countdown
            s.request_scene(scenes.ready(self.task, s.protocol.texts.ready, until))
            yield from s.wait(until, done=called_off)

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

        def has_all_trials() -> bool:
            """An amendment may have lowered their number under those that are done."""
            return step.trials is not None and count.counted >= step.trials

        while not has_all_trials() and (yield from self._come_home(stretch)):
            yield from Trial(s, step, self.task, self.targets, stretch).run()
        if has_all_trials():
            yield from self._come_home(stretch)
        return has_all_trials() if step.trials else s.now >= stretch.end

    def _come_home(self, stretch: Stretch) -> Plan[bool]:
        """Wait, untimed, for the hand to be home with no alarm on. Returns False if the stretch ends first."""
        s = self.s
        if s.pause or stretch.cut():
            return False
        since = yield from s.show(scenes.coming_home(self.task, s.protocol.texts.home))

        def home() -> bool:
            nonlocal since
            times, hand = s.tracker.trace.between(since)
            since = float(times[-1]) if len(times) else since
            s.tracker.trace.forget(before=since)
            was_home = (apart(hand, self.home, flat=self.task.flat) <= self.task.home_radius).any()
            return bool(was_home) and not s.alarms

        yield from s.wait(stretch.end, done=lambda: s.pause or stretch.cut() or home(), every=WATCH_S)
        return not s.pause and not stretch.cut()
