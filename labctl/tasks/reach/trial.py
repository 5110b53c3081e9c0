"""One reaching trial: baseline, planning, go, and a score or the failure screen."""

import math

from labctl.session.context import Interrupted, Plan, Session
from labctl.session.stretches import Stretch
from labctl.tasks.reach import measures, scenes
from labctl.tasks.reach.judge import Goal, Verdict, judge
from labctl.tasks.reach.records import TrialEnded
from labctl.tasks.reach.settings import Reach, Task
from labctl.tasks.reach.workspace import Circle, Workspace


class Trial:
    def __init__(self, s: Session, step: Reach, task: Task, targets: Circle | Workspace, stretch: Stretch) -> None:
        self.s = s
        self.step = step
        self.task = task
        self.stretch = stretch
        self.tracker = s.tracker
        count = s.so_far.block(s.step)
        self.number = count.tried + 1
        rng = s.rng(self.number)
        self.target = targets.target(count.counted, rng)
        is_probe = task.no_cursor_every and (count.counted + 1) % task.no_cursor_every == 0
        self.goal = Goal(targets.home, self.target.place, task.rotation, cursor=task.cursor and not is_probe)
        self.planning_time = rng.uniform(*task.planning)
        self.start = s.now
        self.planning = math.inf
        self.go = math.inf
        self._displays_lost = s.displays_lost
        self._clock_jumps = s.tracker.jumps

    def run(self) -> Plan[None]:
        s = self.s
        try:
            yield from self._cue()
            verdict = yield from self._decide()
        except Interrupted:
            self._record(Verdict(s.now, "void", "interrupted"))
            raise
        ended = self._record(verdict)
        if verdict.outcome != "void" and not self.stretch.cut():
            shown = yield from s.show(scenes.result(ended, s.protocol.texts))
            yield from s.wait(min(shown + self.task.feedback, self.stretch.end), done=self.stretch.cut)

    def _cue(self) -> Plan[None]:
        """Both cues are timed from the trial's start, so that late frames do not add up."""
        s, end = self.s, self.stretch.end
        self.start = yield from self._show("baseline")
        planning_due = self.start + self.task.baseline
        if (yield from s.wait(min(planning_due, end), done=self._cut)):
            return
        self.planning = yield from self._show("planning")
        if (yield from s.wait(min(planning_due + self.planning_time, end), done=self._verdict)):
            return
        self.go = yield from self._show("go")
        yield from s.wait(end, done=self._verdict)

    def _show(self, kind: str) -> Plan[float]:
        return self.s.show(scenes.in_trial(kind, self.task, self.goal))

    def _decide(self) -> Plan[Verdict]:
        """Wait for the samples that could still change the outcome, or that the smoothing needs."""
        verdict = self._verdict()
        assert verdict
        if verdict.outcome == "void":
            yield from self.s.wait_for_hand(verdict.time)
            verdict = min(verdict, self._verdict() or verdict)
        if verdict.outcome == "reached":
            start, stop = measures.window(self.task, start=self.start, go=self.go, reached=verdict.time)
            arrived = yield from self.s.wait_for_hand(stop)
            gap = self.tracker.trace.first_gap(start, stop, self.task.max_gap)
            if not arrived or gap is not None or self.tracker.jumps != self._clock_jumps:
                return Verdict(verdict.time, "void", "hand lost")
        return verdict

    def _verdict(self) -> Verdict | None:
        if self.planning == math.inf:
            return self._cut()
        judged = judge(self.tracker.trace, self.goal, self.task, planning=self.planning, go=self.go)
        return min(filter(None, [judged, self._cut()]), default=None)

    def _cut(self) -> Verdict | None:
        if self.s.displays_lost != self._displays_lost:  # nobody knows since when, so nothing is kept
            return Verdict(self.start, "void", "display lost")
        if self.tracker.jumps != self._clock_jumps:
            return Verdict(self.start, "void", "clock jumped")
        lost = Verdict(max(self.start, self.tracker.trace.horizon), "void", "hand lost") if self.tracker.stale else None
        ended = Verdict(cut.time, "void", cut.reason) if (cut := self.stretch.cut()) else None
        return min(filter(None, [lost, ended]), default=None)

    def _record(self, verdict: Verdict) -> TrialEnded:
        s = self.s
        measured = measures.assess(self.tracker.trace, self.task, self.goal, verdict, start=self.start, go=self.go)
        ended = TrialEnded(
            time=verdict.time,
            step=s.step,
            attempt=s.so_far.repeats[s.step] + 1,
            trial=self.number,
            outcome=verdict.outcome,
            reason=verdict.reason,
            target=self.target.place.tolist(),
            target_angle_deg=self.target.angle,
            distance_m=self.goal.distance,
            rotation_deg=self.goal.rotation,
            cursor=self.goal.cursor,
            start=self.start,
            planning=self.planning if self.planning < math.inf else None,
            go=self.go if self.go < math.inf else None,
            kinematics=measured.kinematics,
            score=measured.score,
            hand_angle_deg=measured.hand_angle_deg,
            stimulation=self.stretch.label_since(self.start),
            ramp=self.stretch.ramps_between(self.start, verdict.time),
            block_time=self.step.duration - max(self.stretch.end - s.now, 0) if self.step.duration else 0.0,
        )
        s.emit(ended)
        return ended
