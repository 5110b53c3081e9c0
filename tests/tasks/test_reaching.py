import json

import numpy as np
import pandas as pd
import pytest
from scipy.spatial import Delaunay

from helpers import CALIBRATE, HEAD, simulate
from labctl.errors import InputError
from labctl.reaching import hand
from labctl.reaching.kinematics import measure, sparc
from labctl.tasks.reach.judge import Goal, judge
from labctl.tasks.reach.measures import score
from labctl.tasks.reach.settings import Task
from labctl.tasks.reach.workspace import Workspace

TARGET = np.array([0.3, 0.0, 0.0])


def minimum_jerk(times, start, duration, step=TARGET):
    done = np.clip((times - start) / duration, 0, 1)
    return np.outer(10 * done**3 - 15 * done**4 + 6 * done**5, step)


@pytest.mark.parametrize("rate", [100, 960])
@pytest.mark.parametrize("duration", [0.8, 1.0, 1.5, 2.0])
def test_a_whole_minimum_jerk_reach_has_the_known_narj(duration, rate):
    times = np.linspace(0, duration, round(duration * rate) + 1)
    reach = measure(times, minimum_jerk(times, 0, duration), start=0, stop=duration)
    assert reach.narj == pytest.approx(23.09 * 0.3, rel=0.02)
    assert reach.mean_speed_m_s == pytest.approx(0.3 / duration, rel=0.005)
    assert reach.peak_speed_m_s == pytest.approx(1.875 * 0.3 / duration, rel=0.005)


def test_smoothing_keeps_tracker_noise_out():
    times = np.arange(-0.5, 2.8, 1 / 960)
    noisy = minimum_jerk(times, 0.3, 2) + np.random.default_rng(0).normal(0, 1e-4, (len(times), 3))
    assert measure(times, noisy, start=0.3, stop=2.3).narj == pytest.approx(6.9, rel=0.15)
    with_reaction = measure(times, noisy, start=0, stop=2.3)
    assert with_reaction.mean_speed_m_s == pytest.approx(0.3 / 2.3, rel=0.01)
    assert with_reaction.reaction_time_s == pytest.approx(0.3 + 0.087 * 2, abs=0.02)


def test_narj_from_the_onset_does_not_depend_on_the_reaction_time():
    times = np.arange(-0.5, 2.5, 1 / 960)
    quick, slow = (measure(times, minimum_jerk(times, wait, 0.6), start=0, stop=wait + 0.6) for wait in (0.2, 0.6))
    assert slow.narj > 2 * quick.narj
    assert slow.movement_narj == pytest.approx(quick.movement_narj, rel=0.01)


def test_on_real_reaches_only_narj_from_the_cue_follows_the_reaction_time(public):
    reaches = []
    for path in (path for path in (public / "reaching/optotrak_3d").iterdir() if path.stat().st_size):
        rows = np.loadtxt(path, delimiter=",")
        rows = rows[rows[:, 2:].any(axis=1)]  # zeros are a hidden marker
        times, places = rows[:, 0] - rows[0, 0], rows[:, 2:] / 1000
        arrived = np.linalg.norm(places - places[-1], axis=1) < Task().target_radius
        reaches.append(measure(times, places, start=0, stop=times[arrived.argmax()]).model_dump())
    with_reaction = pd.DataFrame(reaches).corr("spearman", numeric_only=True).reaction_time_s
    assert with_reaction.narj > 0.7 and abs(with_reaction.movement_narj) < 0.3


@pytest.mark.parametrize(("by", "best", "worst"), [("narj", 3, 100), ("movement_narj", 1, 20)])
def test_a_protocol_chooses_which_narj_is_scored(tmp_path, by, best, worst):
    head = HEAD.replace("go: 2 s,", f"go: 2 s, score_by: {by},")
    session = simulate(tmp_path, CALIBRATE, "reach: {trials: 6}", head=head)
    table = pd.read_csv(session.folder / "trials.tsv", sep="\t")
    assert (table.movement_narj < table.narj).all()
    assert table.score.tolist() == [score(value, best=best, worst=worst) for value in table[by]]
    assert 40 < table.score.median() < 80


def test_sparc_matches_its_published_value(public):
    published = json.loads((public / "reaching/smoothness_reference.json").read_text())["sparc"]
    assert sparc(np.exp(-5 * np.arange(-1, 1, 0.01) ** 2), 100) == pytest.approx(published, abs=1e-5)


def test_the_score_is_linear_in_log_narj_and_clipped():
    assert [score(narj, best=2, worst=200) for narj in (0, 2, 20, 200, 1e6)] == [100, 100, 50, 0, 0]


def test_losing_a_marker_does_not_move_the_hand():
    markers = np.array([[[0.03, 0, 0], [-0.02, 0.02, 0], [-0.01, -0.02, 0]]]) + np.array([1.0, 2, 3])
    later = np.repeat(markers + 0.1, 3, axis=0)
    later[1, :2] = later[2] = np.nan
    found = hand.locate(later, hand.marker_offsets(markers))
    assert found[:2] == pytest.approx(np.array([[1.1, 2.1, 3.1]] * 2))
    assert np.isnan(found[2]).all()


def verdict(start, *, hidden=(0, 0), step=TARGET, until=15):
    """Planning begins at 1 s and go at 4 s; the hand sets off at `start`."""
    times, trace = np.arange(0, until, 0.001), hand.Trace(1)
    places = minimum_jerk(times, start, 1, step)
    places[(times > hidden[0]) & (times < hidden[1])] = np.nan
    trace.extend(times, places)
    trace.horizon = times[-1]
    return judge(trace, Goal(np.zeros(3), TARGET), Task(), planning=1, go=4)


def test_each_outcome_is_decided_at_its_sample():
    entered = 4.3 + np.interp(0.265, minimum_jerk(np.linspace(0, 1, 9999), 0, 1)[:, 0], np.linspace(0, 1, 9999))
    assert verdict(4.3)[:2] == (pytest.approx(entered, abs=0.001), "reached")
    assert verdict(4.3, until=4.8) is None
    assert verdict(3.5).outcome == "early"
    assert verdict(3.9).outcome == "reached"  # under 4 cm by the cue
    assert verdict(4.3, step=TARGET * 0.88)[:2] == (14, "timeout")
    assert verdict(4.3, hidden=(4.5, 4.545)).outcome == "reached"
    assert verdict(4.3, hidden=(4.5, 4.56))[1:] == ("void", "hand lost")
    assert verdict(3.0, hidden=(4.5, 4.56)).outcome == "early"


def test_targets_lie_in_the_workspace_at_the_same_distances_in_each_block():
    home = np.array([0.2, 0.5, 0.1])
    moved = np.repeat(home + np.random.default_rng(0).uniform(-0.1, 0.4, (60, 3)), 15, axis=0)
    moved[100] = 5  # a glitch
    workspace = Workspace.from_movement(home, moved, min_distance=0.15, seed=3)
    one, other = (
        np.array([workspace.target(n, rng).place for n in range(30)]) for rng in map(np.random.RandomState, (1, 2))
    )
    distances = np.linalg.norm(one - home, axis=1)
    assert distances == pytest.approx(np.linalg.norm(other - home, axis=1))
    assert distances.min() == pytest.approx(0.15)
    assert not np.allclose(one, other)
    assert (Delaunay(np.vstack([np.delete(moved, 100, axis=0), home])).find_simplex(one) >= 0).all()


def test_too_small_a_workspace_is_refused():
    with pytest.raises(InputError, match="too small"):
        Workspace.from_movement(
            np.zeros(3), np.random.default_rng(0).uniform(0, 0.1, (900, 3)), min_distance=0.15, seed=0
        )
