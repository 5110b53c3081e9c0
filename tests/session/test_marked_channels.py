"""A channel that the operator marks as bad is logged, and left out wherever EEG is measured."""

import numpy as np
import pytest

import labctl
from helpers import HEAD, cli_json, options, saying, simulate, since_start
from labctl.runner import launch
from labctl.session import events
from labctl.store.study import Study
from labctl.study.causal.bands import BandMeter
from labctl.study.members import Member, unstimulated_rests
from locked_trains import LOCKED, before, locked_block

RESTS = [f"rest: {{name: {name}, duration: 6 s}}" for name in ("one", "two", "three")]


def features_of(session, rest, *more):
    span = "--start", rest.start_s, "--stop", rest.stop_s
    return cli_json("features", session.folder / "recording.xdf", *span, *more)


def test_it_leaves_the_average_from_the_rest_in_which_it_is_marked_until_it_is_marked_good(tmp_path):
    with saying((10, "bad", "cz, F3"), (13, "good", "Cz"), (14, "bad", "C99"), (14, "bad", "")):
        session = simulate(tmp_path, *RESTS, report=True)
    rests = session.messages(events.RestEnded)
    marked = [[label for label, fault in rest.features.bad_channels.items() if fault == "marked"] for rest in rests]
    assert marked == [[], ["F3", "Cz"], ["F3"]]
    hints = [notice.text for notice in session.messages(events.Notice)]
    assert "no channel 'C99'" in hints[0] and "Name the channel" in hints[1]

    live = rests[1].features.log_power
    assert features_of(session, rests[1], "--exclude", "Cz,F3")["log_power"] == pytest.approx(live, abs=1e-3)
    for rest, (_, _, read_again) in zip(rests, unstimulated_rests(session), strict=True):
        assert features_of(session, rest)["log_power"] == pytest.approx(rest.features.log_power, abs=1e-6)
        assert read_again.features(session.header.setup.spec_of_rest(0)).log_power == pytest.approx(
            rest.features.log_power
        )
    unmarked = simulate(tmp_path / "unmarked", *RESTS[:2]).messages(events.RestEnded)[1].features.log_power
    assert live != pytest.approx(unmarked, abs=1e-3)

    assert labctl.open_session(session.folder).to_mne().info["bads"] == ["F3"]
    assert labctl.verify(session.folder).identical
    for file in ("report.html", "session.log"):
        assert "Cz is no longer marked bad." in (session.folder / file).read_text()


def test_a_mark_outlasts_a_resume_and_a_marked_channel_gives_no_prediction(tmp_path):
    with saying((1, "bad", "Pz"), (2, "end", "")):
        ended = simulate(tmp_path, "break: 5 s", RESTS[0], "predict", head=HEAD)
    session = launch.resume(ended.folder, options=options())
    (predicted,) = session.messages(events.Predicted)
    assert predicted.result.prediction is None and "Pz is marked bad" in predicted.result.reason
    assert cli_json("features", session.folder / "recording-2.xdf", "--start", 6)["bad_channels"] == {"Pz": "marked"}


def test_the_causal_methods_neither_measure_it_nor_average_it(tmp_path):
    with saying((1, "bad", "C3")):
        simulate(tmp_path, "break: 2 s", channels=16)
    study = Study(tmp_path / "study")
    meter = BandMeter(study, Member.open(study, "P1"), "C3|C4", {"beta": (12, 25)})
    eeg = np.random.default_rng(0).normal(0, 10, (500, 16))
    clean = meter.powers(eeg)
    eeg[:, meter.session.header.setup.eeg.labels.index("C3")] *= 3
    assert meter.names == ["C4 beta"] and meter.powers(eeg) == clean


def test_trains_are_not_locked_to_a_marked_channel(tmp_path):
    said = (1, "bad", "POz"), (40, "bad", "Pz"), (42, "continue", ""), (44, "good", "Pz"), (45, "continue", "")
    with saying(*said):
        session = simulate(tmp_path, before(), locked_block(30), head=LOCKED, faults=["continue@999"])
    assert "POz" not in session.so_far().rhythm.labels
    assert [prompt.values["cause"] for prompt in session.messages(events.Prompt) if prompt.topic == "paused"] == [
        "channel"
    ] * 2
    trains = [since_start(session, train) for train in session.messages(events.Train)]
    assert min(trains) < 40 and max(trains) > 45 and not any(40.3 < time < 45 for time in trains)
