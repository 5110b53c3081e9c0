"""What the participant sees of the reaching task. `labctl.display.reach` draws it, and the simulated arm acts on it."""

import numpy as np

from labctl.session.events import Scene
from labctl.tasks.reach.geometry import apart, turned
from labctl.tasks.reach.judge import Goal
from labctl.tasks.reach.settings import Task

CODES = {"hold": 3, "explore": 4, "return": 5, "baseline": 6, "planning": 7, "go": 8, "score": 9, "failure": 10}
"""For a trigger box."""
IN_THE_ROOM = "explore", "return", "baseline", "planning", "go"
NEAR_HOME_M = 0.02
"""A hidden cursor shows this near to home, or nobody could come to rest there."""


def coming_home(task: Task) -> Scene:
    """Where direction is the point, the way back must teach nothing. So it shows only how far from home the hand is."""
    cursor = task.cursor and not (task.targets or task.no_cursor_every)
    return Scene(kind="return", radius=task.target_radius, flat=task.flat, cursor=cursor)


def in_trial(kind: str, task: Task, goal: Goal) -> Scene:
    target = None if kind == "baseline" else goal.target.tolist()
    return Scene(
        kind=kind, target=target, radius=task.target_radius, flat=task.flat, cursor=goal.cursor, rotation=goal.rotation
    )


def result(score: int | None) -> Scene:
    return Scene(kind="failure") if score is None else Scene(kind="score", text=str(score))


def cursor_place(scene: Scene, hand: np.ndarray, home: np.ndarray) -> np.ndarray | None:
    """Return where a scene shows the hand, if it does."""
    if not scene.cursor and from_home(scene, hand, home) > NEAR_HOME_M:
        return None
    place = np.array([hand[0], home[1], hand[2]]) if scene.flat else hand
    return turned(place, home, scene.rotation)


def from_home(scene: Scene, hand: np.ndarray, home: np.ndarray) -> float:
    return float(apart(hand[None], home, flat=scene.flat)[0])
