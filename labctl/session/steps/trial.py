"""One reaching trial: baseline, planning, go, and a score or the failure screen."""

import math
from dataclasses import dataclass

import numpy as np

from labctl.config.steps import Reach
from labctl.reaching import kinematics
from labctl.reaching.judge import Verdict, first_gap, judge
from labctl.reaching.workspace import Workspace
from labctl.session import events
from labctl.session.context import Interrupted, Plan, Round, Session
from labctl.session.events import Scene


@dataclass
class Stretch:
    """An unbroken run of trials until `end`, under one round of current or none."""

    session: Session
    end: float
    round: Round | None = None
    label: str | None = None

    def cut(self) -> Verdict | None:
        """Return when and why the stretch ended, if it has."""
        if self.round and (stopped := self.round.stopped) and stopped.time < self.end:
            return Verdict(stopped.time, "void", "stimulation stopped")
        return Verdict(self.end, "void", "block ended") if self.session.now >= self.end else None

    def ramps_between(self, start: float, stop: float) -> bool:
        stimulation = self.session.protocol.stimulation
        if not (self.round and self.round.started and stimulation):
            return False
        rising, falling = self.round.started.onset + stimulation.ramp, self.end - stimulation.ramp
        return start < rising or stop > falling or self.round.halt_sent


class Trial:
    def __init__(self, s: Session, step: Reach, workspace: Workspace, stretch: Stretch) -> None:
        assert s.tracker
        self.s, self.step, self.stretch, self.task, self.tracker = (s, step, stretch, s.protocol.task, s.tracker)
        block = s.progress.block(s.step)
        self.number = block.tried + 1
        rng = s.rng(self.number)
        self.target = workspace.target(block.counted, rng)
        self.distance = float(np.linalg.norm(self.target - workspace.home))
        self.planning_time = rng.uniform(*self.task.planning)
        self.start, self.planning, self.go = s.now, math.inf, math.inf
        self._disturbances = s.displays_lost, s.tracker.jumps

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
            feedback = Scene(kind="failure") if ended.score is None else Scene(kind="score", text=str(ended.score))
            shown = yield from s.show(feedback)
            yield from s.wait(min(shown + self.task.feedback, self.stretch.end), done=self.stretch.cut)

    def _cue(self) -> Plan[None]:
        """Both cues are timed from the trial's start, so that late frames do not add up."""
        s, end, target = self.s, self.stretch.end, self.target.tolist()
        self.start = yield from s.show(Scene(kind="baseline"))
        planning_due = self.start + self.task.baseline
        if (yield from s.wait(min(planning_due, end), done=self._cut)):
            return
        self.planning = yield from s.show(Scene(kind="planning", target=target))
        if (yield from s.wait(min(planning_due + self.planning_time, end), done=self._verdict)):
            return
        self.go = yield from s.show(Scene(kind="go", target=target))
        yield from s.wait(end, done=self._verdict)

    def _decide(self) -> Plan[Verdict]:
        """Wait for the samples that could still change the outcome, or that the smoothing needs."""
        verdict = self._verdict()
        assert verdict
        if verdict.outcome == "void":
            yield from self.s.wait_for_hand(verdict.time)
            verdict = min(verdict, self._verdict() or verdict)
        if verdict.outcome == "reached":
            start, stop = kinematics.window(self.task, start=self.start, go=self.go, reached=verdict.time)
            arrived = yield from self.s.wait_for_hand(stop)
            gap = first_gap(self.tracker.trace, start, stop, self.task.max_gap)
            if not arrived or gap is not None or self.tracker.jumps != self._disturbances[1]:
                return Verdict(verdict.time, "void", "hand lost")
        return verdict

    def _verdict(self) -> Verdict | None:
        if self.planning == math.inf:
            return self._cut()
        judged = judge(self.tracker.trace, self.target, self.task, planning=self.planning, go=self.go)
        return min(filter(None, [judged, self._cut()]), default=None)

    def _cut(self) -> Verdict | None:
        if self.s.displays_lost != self._disturbances[0]:  # nobody knows since when, so nothing is kept
            return Verdict(self.start, "void", "display lost")
        if self.tracker.jumps != self._disturbances[1]:
            return Verdict(self.start, "void", "clock jumped")
        lost = Verdict(max(self.start, self.tracker.trace.horizon), "void", "hand lost") if self.tracker.stale else None
        return min(filter(None, [lost, self.stretch.cut()]), default=None)

    def _record(self, verdict: Verdict) -> events.TrialEnded:
        s, task, measures, score = self.s, self.task, None, None
        if verdict.outcome == "reached":
            trace = self.tracker.trace
            measures, score = kinematics.assess(trace, task, start=self.start, go=self.go, reached=verdict.time)
        ended = events.TrialEnded(
            time=verdict.time,
            step=s.step,
            attempt=s.progress.repeats[s.step] + 1,
            trial=self.number,
            outcome=verdict.outcome,
            reason=verdict.reason,
            target=self.target.tolist(),
            distance_m=self.distance,
            start=self.start,
            planning=self.planning if self.planning < math.inf else None,
            go=self.go if self.go < math.inf else None,
            kinematics=measures,
            score=score,
            stimulation=self.stretch.label,
            ramp=self.stretch.ramps_between(self.start, verdict.time),
            block_time=self.step.duration - max(self.stretch.end - s.now, 0) if self.step.duration else 0.0,
        )
        s.emit(ended)
        return ended
