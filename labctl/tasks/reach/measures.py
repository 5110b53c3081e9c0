"""What a trial gives: its kinematics, its score and its direction."""

from typing import NamedTuple

import numpy as np

from labctl.reaching.hand import Trace
from labctl.reaching.kinematics import Kinematics, Motion, measure_motion, smoothed
from labctl.tasks.reach.geometry import LEVEL, angle_between
from labctl.tasks.reach.judge import Goal, Verdict
from labctl.tasks.reach.settings import Task


class Measures(NamedTuple):
    """The fields are as in the trial's record."""

    kinematics: Kinematics | None = None
    score: int | None = None
    hand_angle_deg: float | None = None


def score(narj: float, *, best: float, worst: float) -> int:
    """Map log NARJ linearly from 100 at `best` to 0 at `worst`."""
    return round(float(np.interp(np.log(max(narj, best)), np.log([best, worst]), [100, 0])))


def margin(task: Task) -> float:
    """Return the seconds of data that are needed beyond each end of a reach."""
    return max(task.padding, task.max_gap)


def window(task: Task, *, start: float, go: float, reached: float) -> tuple[float, float]:
    """Return the span of samples from which a reach is measured, in a trial that began at `start`."""
    return max(start, go - margin(task)), reached + margin(task)


def assess(trace: Trace, task: Task, goal: Goal, verdict: Verdict, *, start: float, go: float) -> Measures:
    """A reach that missed has a direction too. Without those, a new rotation's errors would look too small."""
    if verdict.outcome not in ("reached", "timeout"):
        return Measures()
    first, last = window(task, start=start, go=go, reached=verdict.time)
    if verdict.outcome == "timeout":
        last = verdict.time  # nothing later has been waited for
    times, hand = trace.between(first, last)
    if not len(times):
        return Measures()
    motion = smoothed(times, hand, start=go, stop=verdict.time, cutoff=task.smoothing)
    angle = _hand_angle(motion, goal)
    if verdict.outcome == "timeout":
        return Measures(hand_angle_deg=angle)
    kinematics = measure_motion(motion, verdict.time - go)
    points = score(getattr(kinematics, task.score_by), best=task.best_narj, worst=task.worst_narj)
    return Measures(kinematics, points, angle)


def _hand_angle(motion: Motion, goal: Goal) -> float | None:
    """Return the hand's direction at peak speed on its way out, less the target's. Both start where the hand did."""
    places, speed, _ = motion
    steps = places.T - places[:, 0]
    lengths = np.linalg.norm(steps, axis=1)
    to_target = goal.target - places[:, 0]
    hardly_moved = lengths.max() < goal.distance / 3
    too_steep = np.linalg.norm(to_target[LEVEL]) < goal.distance / 2
    if hardly_moved or too_steep:
        return None
    # What follows the way out is a correction, and may be faster still.
    way_out = slice(int(np.argmax(lengths >= min(0.8 * goal.distance, lengths.max()))) + 1)
    return angle_between(steps[speed[way_out].argmax()], to_target)
