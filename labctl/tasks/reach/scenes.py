"""What the participant sees of the reaching task. `labctl.display.reach` draws it, and the simulated arm acts on it."""

import numpy as np

from labctl.config.texts import Texts
from labctl.session.events import Scene
from labctl.tasks.reach.geometry import apart, turned
from labctl.tasks.reach.judge import Goal
from labctl.tasks.reach.records import TrialEnded
from labctl.tasks.reach.settings import Task

CODES = {"hold": 3, "explore": 4, "return": 5, "baseline": 6, "planning": 7, "go": 8, "score": 9, "failure": 10}
"""For a trigger box."""
READY = "ready"
"""The kind of scene in which the hand waits at home for a block to begin."""
IN_THE_ROOM = "explore", READY, "return", "baseline", "planning", "go"
NEAR_HOME_M = 0.02
"""A hidden cursor shows this near to home, or nobody could come to rest there."""


def coming_home(task: Task, text: str) -> Scene:
    """Where direction is the point, the way back must teach nothing. So it shows only how far from home the hand is."""
    cursor = task.cursor and not (task.targets or task.no_cursor_every)
    return Scene(kind="return", text=text, radius=task.target_radius, flat=task.flat, cursor=cursor)


def ready(task: Task, text: str, until: float | None = None) -> Scene:
    """The hand and its home stay in view, or it would drift off."""
    return coming_home(task, text).model_copy(update={"kind": READY, "until": until})


def in_trial(kind: str, task: Task, goal: Goal) -> Scene:
    target = None if kind == "baseline" else goal.target.tolist()
    return Scene(
        kind=kind, target=target, radius=task.target_radius, flat=task.flat, cursor=goal.cursor, rotation=goal.rotation
    )


def result(trial: TrialEnded, texts: Texts) -> Scene:
    if trial.score is not None:
        return Scene(kind="score", text=str(trial.score))
    return Scene(kind="failure", text=texts.early if trial.outcome == "early" else texts.timeout)


def cursor_place(scene: Scene, hand: np.ndarray, home: np.ndarray) -> np.ndarray | None:
    """Return where a scene shows the hand, if it does."""
    if not scene.cursor and from_home(scene, hand, home) > NEAR_HOME_M:
        return None
    place = np.array([hand[0], home[1], hand[2]]) if scene.flat else hand
    return turned(place, home, scene.rotation)


def from_home(scene: Scene, hand: np.ndarray, home: np.ndarray) -> float:
    return float(apart(hand[None], home, flat=scene.flat)[0])
