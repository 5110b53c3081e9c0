"""Stimulating at the right time: policy `wait`, and feedback."""

import pytest

from helpers import CALIBRATE, ROOT, simulate, since_start
from labctl.runner.verify import verify
from labctl.session import events
from labctl_sim.scalp import Scalp

MODEL = ROOT / "protocols/demo-model.json"
WAIT = f"predict: {{model: {MODEL}, policy: wait, window: 10 s, every: 2 s, timeout: 60 s, looks: 3}}"
BLOCK = "reach: {duration: 5 s, stimulation: A}"


def gamma_rises(monkeypatch, after, low, high):
    make = Scalp._make_block

    def rising(scalp):
        scalp._gamma = high if scalp._made / 500 >= after else low
        make(scalp)

    monkeypatch.setattr(Scalp, "_make_block", rising)


def test_waiting_ends_when_the_state_has_stayed_favourable(tmp_path, monkeypatch):
    gamma_rises(monkeypatch, after=36, low=-3, high=4)
    session = simulate(tmp_path, CALIBRATE, WAIT, BLOCK)
    looks = [(look.result.probability or 0) >= 0.8 for look in session.messages(events.Look)]
    assert looks[-4:] == [False, True, True, True] and len(looks) > 10
    (predicted,) = session.messages(events.Predicted)
    assert predicted.result.prediction == "responder" and 40 < since_start(session, predicted) < 52
    assert session.messages(events.CurrentOn)
    assert verify(session.folder).identical


@pytest.mark.parametrize(
    ("gamma", "faults", "prediction"), [(-3, [], "non-responder"), (4, ["muscle@7"], None), (4, ["eeg-stop@7"], None)]
)
def test_when_time_runs_out_no_current_flows(tmp_path, gamma, faults, prediction):
    session = simulate(tmp_path, CALIBRATE, WAIT, BLOCK, traits={"gamma": gamma}, faults=faults)
    (predicted,) = session.messages(events.Predicted)
    assert (predicted.result.prediction, since_start(session, predicted)) == (prediction, pytest.approx(66, abs=0.2))
    assert not session.messages(events.CurrentOn)


def test_feedback_follows_gamma_and_freezes_under_muscle(tmp_path, monkeypatch):
    gamma_rises(monkeypatch, after=20, low=0, high=2)
    session = simulate(tmp_path, "feedback: 50 s", traits={"muscle": 0.5}, faults=["muscle@40"])
    shown = [(since_start(session, onset), onset.scene) for onset in session.messages(events.Onset)]

    def between(start, stop):
        return [scene for time, scene in shown if start < time < stop and scene.kind == "feedback"]

    assert all(abs(scene.level - 0.5) < 0.2 for scene in between(0, 20))
    assert min(scene.level for scene in between(32, 40)) > 0.8
    assert not all(scene.frozen for scene in between(26, 40))
    assert len(between(41.5, 50)) > 6 and all(scene.frozen for scene in between(41.5, 50))
    assert len({scene.level for scene in between(39.5, 50)}) == 1
    assert verify(session.folder).identical
