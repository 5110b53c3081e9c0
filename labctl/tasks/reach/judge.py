"""Decide a trial from the hand's samples, in their own time, however late they came."""

from typing import NamedTuple

import numpy as np

from labctl.reaching.hand import Trace
from labctl.tasks.reach.geometry import apart, turned
from labctl.tasks.reach.records import Outcome
from labctl.tasks.reach.settings import Task


class Goal(NamedTuple):
    """What one trial asks for."""

    home: np.ndarray
    target: np.ndarray
    rotation: float = 0.0
    cursor: bool = True

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.target - self.home))

    def is_met(self, hand: np.ndarray, task: Task) -> np.ndarray:
        """Mark which of the hand's places end the reach. Nobody can steer a cursor that they do not see."""
        if not self.cursor:
            return apart(hand, self.home, flat=task.flat) >= self.distance - task.target_radius
        goal_of_hand = turned(self.target, self.home, -self.rotation)
        return apart(hand, goal_of_hand, flat=task.flat) <= task.target_radius


class Verdict(NamedTuple):
    time: float
    outcome: Outcome
    reason: str = ""


def judge(trace: Trace, goal: Goal, task: Task, *, planning: float, go: float) -> Verdict | None:
    """Return the first decisive thing since the `planning` onset, or None if the data show none yet.

    `go` is the onset of the go cue, or infinity while it has not been shown.
    """
    times, hand = trace.between(planning)
    cue, limit = np.searchsorted(times, (go, go + task.go))
    verdicts = []
    if (lost := trace.first_gap(planning, np.inf, task.max_gap)) is not None:
        verdicts.append(Verdict(lost, "void", "hand lost"))
    if (moved := _first(apart(hand[:cue], hand[:1], flat=task.flat) > task.hold_radius)) is not None:
        verdicts.append(Verdict(float(times[moved]), "early"))
    if (entered := _first(goal.is_met(hand[cue:limit], task))) is not None:
        verdicts.append(Verdict(float(times[cue + entered]), "reached"))
    if limit < len(times):
        verdicts.append(Verdict(go + task.go, "timeout"))
    return min(verdicts, default=None)


def _first(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None
