"""An arm that watches the scene. Its path is a sum of minimum-jerk strokes."""

import itertools
import math
from typing import Any, NamedTuple

import numpy as np

from labctl.tasks.reach.geometry import turned
from labctl_sim.participant import Participant

HOME = np.array([0.25, 0.55, 0.10])
_COMFORT = np.array([(-0.33, 0.13), (0.02, 0.36), (0.02, 0.36)])  # right, up and forward of home
_SPEED_SPREAD = 0.26
"""The standard deviation of a block's mean speeds, as a share of their mean."""
_USUAL_M_S = 0.5
_FORM = {60.0: 0.045, 1.5: 0.035}
"""Speed wanders in two ways. For each, how many trials it lasts, and its standard deviation in log units.

As in real reaches, successive blocks then differ by about 4 %, and successive trials correlate by 0.1 to 0.2.
"""
_RETENTION, _LEARNING = np.array([0.75, 0.995]), np.array([0.15, 0.05])
"""A fast and a slow process adapt the aim. Each keeps this share from trial to trial, and learns this of an error."""
_USUAL_MISS_FROM_M = 0.15  # a shorter reach misses by less
_TREMOR_HZ = 5.0
_LIFT = np.array([0.0, 0.1, 0.0])


class _Form:
    """How well someone is reaching just now."""

    def __init__(self, rng: np.random.Generator) -> None:
        self._rng = rng
        self._kept = np.exp(-1 / np.array(list(_FORM)))
        self._spread = np.array(list(_FORM.values()))
        self._levels = rng.normal(0, self._spread)

    def next(self) -> float:
        """Return the factor on the next trial's speed."""
        fresh = self._rng.normal(0, self._spread * np.sqrt(1 - self._kept**2))
        self._levels = self._kept * self._levels + fresh
        return float(np.exp(self._levels.sum()))


class _Stroke(NamedTuple):
    start: float
    duration: float
    step: np.ndarray


class Arm:
    def __init__(self, person: Participant, rng: np.random.Generator) -> None:
        self._person, self._rng = person, rng
        self._side = np.ones(3)
        self._settled = HOME.copy()
        self._strokes: list[_Stroke] = []
        self._now = 0.0
        self._trials = 0
        self._mistake = ""
        self._phases = rng.uniform(0, 2 * np.pi, 3)
        self._form = _Form(rng.spawn(1)[0])
        self._adapted = np.zeros(2)
        """By how many degrees each process turns the aim."""

    def moving(self, now: float) -> float:
        """Return the speed of the strokes that are under way, against that of a usual reach."""
        under_way = [stroke for stroke in self._strokes if stroke.start <= now < stroke.start + stroke.duration]
        return sum(math.hypot(*stroke.step) / stroke.duration for stroke in under_way) / _USUAL_M_S

    def positions(self, times: np.ndarray) -> np.ndarray:
        """Return ``(n_times, 3)``. Times must not go back."""
        self._now = float(times[-1])
        places = self._settled + 5e-4 * np.sin(np.add.outer(2.1 * times, self._phases))  # sway
        if self._person.tremor:
            places[:, 1] += self._tremor(times)
        for stroke in self._strokes:
            if stroke.start < self._now:
                done = np.clip((times - stroke.start) / stroke.duration, 0, 1)
                places += np.outer(done**3 * (10 - 15 * done + 6 * done**2), stroke.step)
        while self._strokes and self._strokes[0].start + self._strokes[0].duration <= self._now:
            self._settled = self._settled + self._strokes.pop(0).step
        return places

    def _tremor(self, times: np.ndarray) -> np.ndarray:
        """Its phase and its size wander, as a real one's do."""
        slow, faster, waxing = np.sin(np.outer(2 * np.pi * np.array([0.13, 0.37, 0.21]), times) + self._phases[:, None])
        phase = 2 * np.pi * _TREMOR_HZ * times + 1.5 * slow + 0.6 * faster
        return self._person.tremor * (1 + 0.4 * waxing) * np.cos(phase)

    def use_left_hand(self) -> None:
        self._side = np.array([-1.0, 1.0, 1.0])
        self._move(HOME * self._side, self._now, 0.4)

    def see(self, scene: dict[str, Any], onset: float, ma_pp: float, brain_pace: float = 1.0) -> None:
        """React to a scene, under the current that acts at its onset, and any other factor on speed."""
        rng, home = self._rng, HOME * self._side
        self._strokes = [stroke for stroke in self._strokes if stroke.start <= self._now]  # drop old plans
        start = max(onset + 0.2, self._now)
        if scene["kind"] == "explore":
            corners = np.array(list(itertools.product(*_COMFORT)))[[7, 3, 1, 5, 4, 0, 2, 6]] * self._side
            for turn in range(200):
                self._move(home + corners[turn % 8] + rng.normal(0, 0.01, 3), start + 0.5 * turn, 0.6)
        elif scene["kind"] == "planning":
            self._mistake = rng.choice(["early", "lapse"], p=[0.7, 0.3]) if rng.random() < self._person.mistakes else ""
            if self._mistake == "early":
                self._move(home + 0.4 * (np.array(scene["target"]) - home), start - 0.1, 0.3)
        elif scene["kind"] == "go":
            self._reach(*self._aim(scene), onset, ma_pp, brain_pace)
        elif scene["kind"] == "cue":
            self._reach(home + _LIFT, home + _LIFT, onset, ma_pp, brain_pace)
        elif np.linalg.norm(self._goal() - home) > 0.008:
            self._move(home + rng.uniform(-0.003, 0.003, 3), start, 0.7)

    def _aim(self, scene: dict[str, Any]) -> tuple[np.ndarray, np.ndarray]:
        """Return where the hand sets out for, and where it ends. Only a cursor that is seen corrects it, or teaches."""
        home, target = HOME * self._side, np.array(scene["target"])
        rotation, seen = scene.get("rotation", 0.0), scene.get("cursor", True)
        aim = turned(target, home, self._adapted.sum())
        error = self._adapted.sum() + rotation if seen else 0.0
        self._adapted = _RETENTION * self._adapted - _LEARNING * error
        return aim, turned(target, home, -rotation) if seen else aim

    def _reach(self, aim: np.ndarray, end: np.ndarray, onset: float, ma_pp: float, brain_pace: float) -> None:
        rng, person = self._rng, self._person
        self._trials += 1
        practice = 1 - 0.08 * np.exp(-self._trials / 20)
        stimulation = 1 + person.effect * _SPEED_SPREAD * min(ma_pp, 1.0)
        pace = brain_pace * person.vigour * practice * self._form.next() * stimulation
        distance = float(np.linalg.norm(aim - self._goal()))
        reaction = 0.27 * rng.lognormal(0, 0.18) / pace
        miss = rng.normal(0, 0.016, 3) / practice * min(distance / _USUAL_MISS_FROM_M, 1.0)
        duration = (0.35 + 1.1 * distance) * rng.lognormal(0, 0.1) / pace
        if self._mistake != "lapse":
            start = max(onset + reaction, self._now)
            self._move(aim + miss, start, duration)
            self._move(end + miss / 8, start + 0.8 * duration, 0.35 / pace)

    def _goal(self) -> np.ndarray:
        return self._settled + sum(stroke.step for stroke in self._strokes)

    def _move(self, to: np.ndarray, start: float, duration: float) -> None:
        self._strokes.append(_Stroke(max(start, self._now), duration, to - self._goal()))
