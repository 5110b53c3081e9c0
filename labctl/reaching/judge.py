"""Decide a trial from the hand's samples, in their own time, however late they came."""

from typing import Literal, NamedTuple

import numpy as np

from labctl.config.protocol import Task
from labctl.reaching.hand import Trace

Outcome = Literal["reached", "early", "timeout", "void"]


class Verdict(NamedTuple):
    time: float
    outcome: Outcome
    reason: str = ""


def judge(trace: Trace, target: np.ndarray, task: Task, *, planning: float, go: float) -> Verdict | None:
    """Return the first decisive thing since the `planning` onset, or None if the data show none yet.

    `go` is the onset of the go cue, or infinity while it has not been shown.
    """
    times, hand = trace.between(planning)
    cue, limit = np.searchsorted(times, (go, go + task.go))
    verdicts = []
    if (lost := first_gap(trace, planning, np.inf, task.max_gap)) is not None:
        verdicts.append(Verdict(lost, "void", "hand lost"))
    if (moved := _first(_distance(hand[:cue], hand[:1]) > task.hold_radius)) is not None:
        verdicts.append(Verdict(float(times[moved]), "early"))
    if (entered := _first(_distance(hand[cue:limit], target) <= task.target_radius)) is not None:
        verdicts.append(Verdict(float(times[cue + entered]), "reached"))
    if limit < len(times):
        verdicts.append(Verdict(go + task.go, "timeout"))
    return min(verdicts, default=None)


def first_gap(trace: Trace, start: float, stop: float, max_gap: float) -> float | None:
    """Return when the hand first vanished for more than `max_gap` between `start` and `stop`."""
    seen = np.concatenate([[start], trace.between(start, stop)[0], [min(trace.horizon, stop)]])
    index = _first(np.diff(seen) > max_gap)
    return None if index is None else float(seen[index])


def _distance(points: np.ndarray, other: np.ndarray) -> np.ndarray:
    offset = points - other
    return np.sqrt(np.einsum("ij,ij->i", offset, offset))


def _first(mask: np.ndarray) -> int | None:
    return int(mask.argmax()) if mask.any() else None
