"""Fixed targets, a turned cursor, and trials without one."""

import numpy as np
import pytest

import labctl
from helpers import CALIBRATE, cli_json, protocol_file, simulate
from labctl.config.loading import load_settings
from labctl.config.protocol import Protocol
from labctl.errors import InputError
from labctl.reaching.hand import Trace
from labctl.runner import verify as verifying
from labctl.session.events import Onset, Scene
from labctl.tasks.reach import measures, scenes
from labctl.tasks.reach.judge import Goal, judge
from labctl.tasks.reach.settings import Task

CENTRE_OUT = {"targets": {"count": 4, "distance": "10 cm"}, "target_radius": "1 cm", "go": "2 s"}
HOME, AHEAD = np.zeros(3), np.array([0.0, 0.0, 0.1])


def trial(degrees, *, rotation=0.0, cursor=True, height=0.0, then=None):
    """The hand goes 10 cm in a direction, and `then` quickly to another. The target is straight ahead."""
    times = np.arange(0, 4, 0.002)

    def stroke(start, seconds, step):
        done = np.clip((times - start) / seconds, 0, 1)
        return np.outer(10 * done**3 - 15 * done**4 + 6 * done**5, step)

    def towards(angle):
        return np.array([0.1 * np.cos(np.radians(angle)), height, 0.1 * np.sin(np.radians(angle))])

    places = stroke(1.2, 0.5, towards(degrees))
    if then is not None:
        places += stroke(1.8, 0.2, towards(then) - towards(degrees))
    trace, task = Trace(1), Task.model_validate(CENTRE_OUT)
    trace.extend(times, places)
    trace.horizon = times[-1]
    goal = Goal(HOME, AHEAD, rotation, cursor)
    verdict = judge(trace, goal, task, planning=0.5, go=1)
    return verdict.outcome, measures.assess(trace, task, goal, verdict, start=0, go=1).hand_angle_deg


@pytest.mark.parametrize(
    ("reach", "outcome", "angle"),
    [
        ({"degrees": 90}, "reached", 0),
        ({"degrees": 90, "height": 0.05}, "reached", 0),
        ({"degrees": 90, "rotation": 30}, "timeout", 0),
        ({"degrees": 60, "rotation": 30}, "reached", -30),
        ({"degrees": 135, "rotation": -45}, "reached", 45),
        ({"degrees": 90, "rotation": 60, "then": 30}, "reached", 0),
        ({"degrees": 200, "cursor": False}, "reached", 110),
    ],
)
def test_the_cursor_must_hit_and_the_hands_first_direction_is_measured(reach, outcome, angle):
    assert trial(**reach) == (outcome, pytest.approx(angle, abs=0.5))


def test_the_cursor_is_drawn_where_it_is_judged_and_hidden_away_from_home():
    hand = 0.1 * np.array([np.cos(np.pi / 3), 0.4, np.sin(np.pi / 3)])
    assert scenes.cursor_place(Scene(kind="go", rotation=30, flat=True), hand, HOME) == pytest.approx(AHEAD)
    hidden = scenes.coming_home(Task.model_validate(CENTRE_OUT), "")
    assert scenes.cursor_place(hidden, hand, HOME) is None
    assert scenes.cursor_place(hidden, hand / 10, HOME) is not None


def test_the_bundled_experiment_goes_from_yaml_to_its_adaptation_curve(tmp_path, monkeypatch):
    simulator = labctl.Simulation(seed=1, channels=10)
    session = labctl.run("rotation", "P1", study=tmp_path, rig=simulator, options=labctl.Options(fast=True))
    trials = session.trials().query("outcome != 'void'")
    blocks = dict(list(trials.groupby("block")))
    assert all((block.target_angle_deg.value_counts() == len(block) / 8).all() for block in blocks.values())
    assert abs(blocks["baseline"].hand_angle_deg.mean()) < 4
    errors = blocks["rotated"].direction_error_deg
    assert errors[:3].mean() > 15 and 0 < errors[-24:].mean() < 8
    assert blocks["aftereffect"].hand_angle_deg.mean() < -15 and not blocks["aftereffect"].cursor.any()
    assert blocks["washout"].hand_angle_deg[-16:].mean() > -10
    assert 'alt="Adaptation curve' in (session.folder / "report.html").read_text(encoding="utf-8")
    assert "explore" not in {onset.scene.kind for onset in session.messages(Onset)}
    assert labctl.verify(session).identical
    monkeypatch.setattr(verifying, "REVISION", 0)  # as a later engine would check it
    later = labctl.verify(session)
    assert (later.identical, later.checked, later.trials) == (True, ["integrity", "results"], 160)


def test_a_block_has_its_own_settings_and_the_next_the_usual_ones(tmp_path):
    own = "{targets: {angles: [-45 deg, 90°], distance: 20 cm}, no_cursor_every: 3, baseline: 1 s}"
    session = simulate(tmp_path, CALIBRATE, f"reach: {{trials: 6, task: {own}}}", "reach: {trials: 2}")
    first, second = (block for _, block in labctl.open_session(session.folder).trials().groupby("step"))
    assert first.cursor.tolist() == [True, True, False] * 2 and set(first.target_angle_deg) == {-45, 90}
    assert (first.planning - first.start).to_numpy() == pytest.approx(1, abs=0.01)
    assert second.target_angle_deg.isna().all() and second.cursor.all()
    assert (second.planning - second.start).to_numpy() == pytest.approx(0.3, abs=0.01)
    assert cli_json("replay", session.folder, "--verify")["identical"]


@pytest.mark.parametrize(
    ("task", "message"),
    [
        ("{rotaton: 30 deg}", r":11: steps.reach.task.rotaton: Unknown key. Did you mean 'rotation'"),
        ("{rotation: 30}", "has no unit"),
        ("{rotation: 30 deg}", "needs fixed 'targets'"),
        ("{targets: {count: 8, distance: 10 m}}", "Check the unit"),
        ("{targets: {count: 8, distance: 5 cm}}", "'targets.distance' must exceed the three radii"),
        ("{targets: {distance: 10 cm}}", "either 'count' or 'angles'"),
        ("{}, rotation: 30 deg", "In a block, write 'task: {rotation"),
        ("{targets: 8}", "Write 'random', or fixed targets"),
        ("{max_gap: 1 s}", "holds for the whole session"),
    ],
)
def test_a_mistake_in_a_blocks_settings_is_named(tmp_path, task, message):
    with pytest.raises(InputError, match=message):
        load_settings(protocol_file(tmp_path, CALIBRATE, f"reach: {{trials: 1, task: {task}}}"), Protocol)
