"""Stimulation round steps other than reaching, in trains, and at a person's own frequency."""

import numpy as np
import pytest

import labctl
from helpers import CALIBRATE, HEAD, OWN, cli_json, options, simulate, slower_tracker
from labctl.errors import InputError, LabctlError
from labctl.runner import launch
from labctl.session import events
from labctl.tasks.reach.records import TrialEnded

REST = "rest: {duration: 30 s, stimulation: A}"
BEFORE = "rest: {name: before, duration: 20 s, eyes: closed}"
EVERY = "trains: {every: 4 s, length: 2.5 s}"


@pytest.fixture(autouse=True)
def fewer_samples():
    with slower_tracker():
        yield


def block_of(session):
    return labctl.open_session(session.folder).summary()["blocks"][0]


@pytest.mark.parametrize(
    "step", [REST, REST.replace("rest", "break"), REST.replace("rest: {", "instructions: {text: Hm, ")]
)
def test_a_pause_splits_any_step_and_the_whole_dose_is_given(tmp_path, step):
    session = simulate(tmp_path, step, "rest: 3 s", faults=["pause@8", "continue@20"])
    first, second = session.messages(events.CurrentOff)
    assert (first.cause, second.cause) == ("halted", "finished")
    assert first.delivered == pytest.approx(8.5, abs=0.3) and block_of(session)["delivered_s"] == pytest.approx(30)
    ((masked_from, masked_until),) = session.parts[0].masked_spans()
    assert masked_until == pytest.approx(second.time + 25, abs=0.3)
    assert [ended.step for ended in session.messages(events.RestEnded)] == [1]
    assert all(not masked_from < gamma.time < masked_until for gamma in session.messages(events.Gamma))
    assert labctl.verify(session.folder).identical


def test_an_outage_ends_the_current_of_a_rest(tmp_path):
    session = simulate(tmp_path, REST, faults=["eeg-stop@5"])
    assert session.messages(events.CurrentOff)[0].delivered == pytest.approx(16, abs=1)
    assert "Paused by labctl" in " ".join(notice.text for notice in session.messages(events.Notice))


def test_trains_at_intervals_need_one_arming_and_go_on_after_a_crash(tmp_path):
    with pytest.raises(LabctlError, match="crashed"):
        simulate(tmp_path, REST.replace("A}", f"A, {EVERY}}}"), faults=["runner-crash@11.5"])
    session = launch.resume(tmp_path / "study/sub-P1/ses-test", options=options())
    assert [len(part.messages(events.Prompt)) for part in session.parts] == [1, 1]
    onsets = [[train.time for train in part.messages(events.Train)] for part in session.parts]
    assert [np.diff(own) for own in onsets] == [pytest.approx([4] * 2), pytest.approx([4] * 3)]
    summary = cli_json("report", session.folder)
    assert (summary["blocks"][0]["trains"], summary["blocks"][0]["delivered_s"], summary["concerns"]) == (7, 17.5, [])
    assert labctl.verify(session.folder).identical


def test_each_trial_has_its_train_and_its_own_label(tmp_path):
    step = "reach: {trials: 8, stimulation: mixed, trains: {at: go, length: 0.5 s, ramp: 0 s}}"
    session = labctl.open_session(simulate(tmp_path, CALIBRATE, step).folder)
    trials, trains = session.messages(TrialEnded), session.messages(events.Train)
    assert [train.time for train in trains] == pytest.approx([trial.go for trial in trials], abs=1e-3)
    assert [trial.stimulation for trial in trials] == [train.label for train in trains]
    assert session.outcome == "completed" and session.trials().condition.isna().all()
    labctl.Study(tmp_path / "study").unblind("it is over")
    assert session.trials().query("counts").condition.value_counts().to_dict() == {"real": 4, "sham": 4}
    raw = session.to_mne()
    stimulated = raw.annotations[[text.startswith("stimulation") for text in raw.annotations.description]]
    assert stimulated.duration == pytest.approx([0.5] * 8, abs=0.003)


def test_the_last_train_is_given_whole_though_it_outlasts_its_trial(tmp_path):
    step = "reach: {trials: 1, stimulation: A, trains: {at: score, length: 3 s}}"
    assert block_of(simulate(tmp_path, CALIBRATE, step))["delivered_s"] == 3


def test_trains_that_the_guard_withholds_are_a_concern(tmp_path):
    step = "reach: {trials: 6, stimulation: A, trains: {at: go, length: 1 s, ramp: 0 s, pause: 4 s}}"
    session = simulate(tmp_path, CALIBRATE, step)
    assert "only 3 of 6 trains were given" in cli_json("report", session.folder)["concerns"][0]


def test_the_own_frequency_is_the_peak_of_the_rest_and_is_stored(tmp_path):
    session = simulate(tmp_path, BEFORE, REST, head=OWN, traits={"alpha_hz": 11.5})
    (chosen,) = session.messages(events.FrequencyChosen)
    assert (chosen.source, chosen.hz) == ("peak", pytest.approx(11.5, abs=0.7))
    assert session.registered[0].first_frequencies() == {chosen.peak: chosen.hz}
    scenes = [(onset.scene.kind, onset.time) for onset in session.messages(events.Onset)]
    assert [kind for kind, _ in scenes[:3]] == ["text", "eyes_closed", "text"]
    assert np.diff([time for _, time in scenes[:3]]) == pytest.approx([5, 20], abs=0.05)
    assert labctl.verify(session.folder).identical


@pytest.mark.parametrize(("fallback", "hz"), [(", fallback: 10 Hz", 10.0), ("", None)])
def test_without_a_peak_the_fallback_holds_or_nothing_is_stimulated(tmp_path, fallback, hz):
    session = simulate(tmp_path, BEFORE, REST, head=OWN.replace("Pz}", f"Pz{fallback}}}"), traits={"alpha": 0})
    assert "gives no own frequency" in session.messages(events.Prompt)[0].text
    assert [chosen.hz for chosen in session.messages(events.FrequencyChosen)] == [hz]
    assert block_of(session)["delivered_s"] == (30 if hz else 0) and session.outcome == "completed"


def test_a_lost_guard_costs_no_train_that_was_not_asked_for(tmp_path):
    session = simulate(tmp_path, REST.replace("A}", f"A, {EVERY}}}"), faults=["guard-crash@7.5", "continue@9"])
    block = block_of(session)
    assert (block["trains"], block["at_most_s"], block["missed_trains"]) == (7, 17.5, 0)


@pytest.mark.parametrize("holds", ["session", "file"])
def test_resuming_takes_the_gentler_of_each_of_a_trains_settings(tmp_path, holds):
    session = simulate(tmp_path, REST.replace("A}", f"A, {EVERY}}}"), faults=["end@3.5"], head=HEAD)
    path = tmp_path / "test.yaml"
    written = path.read_text()
    path.write_text(written.replace(f", {EVERY}", ""))
    with pytest.raises(InputError, match="keeps to whether it has trains"):
        launch.resume(session.folder, options=options(), holds="file")
    path.write_text(written.replace(EVERY, "trains: {every: 6 s, length: 2.1 s, ramp: 0 s}"))
    resumed = launch.resume(session.folder, options=options(), holds=holds)
    trains = resumed.parts[1].header.setup.protocol.steps[0].trains
    assert (trains.every, trains.length, trains.ramp, trains.count) == (6, 2.1, 1, None)
    assert np.diff([train.time for train in resumed.parts[1].messages(events.Train)]) == pytest.approx([6, 6])
    assert cli_json("report", session.folder)["concerns"] == ["The stimulation was amended during the session."]


FEW_TRAINS = "trains: {at: go, length: 0.5 s, ramp: 0 s, count: 2}"


def times_armed(session):
    return len(session.messages(events.Armed))


@pytest.mark.parametrize(("label", "later"), [("A", "A"), ("mixed", None)])
def test_a_pause_after_the_last_train_costs_no_trial(tmp_path, label, later):
    step = f"reach: {{trials: 8, stimulation: {label}, {FEW_TRAINS}}}"
    session = simulate(tmp_path, CALIBRATE, step, faults=["pause@12", "continue@22"])
    trials = [trial for trial in session.messages(TrialEnded) if trial.outcome != "void"]
    assert [off.cause for off in session.messages(events.CurrentOff)] == ["halted"]
    assert len(trials) == 8 and [trial.stimulation for trial in trials[2:]] == [later] * 6
    assert (times_armed(session), len(session.messages(events.Train)), session.outcome) == (1, 2, "completed")
    assert labctl.verify(session.folder).identical


def test_a_timed_block_keeps_its_length_through_a_pause_and_a_crash_after_its_last_train(tmp_path):
    step = f"reach: {{duration: 40 s, stimulation: A, {FEW_TRAINS}}}"
    with pytest.raises(LabctlError, match="crashed"):
        simulate(tmp_path, CALIBRATE, step, faults=["pause@12", "continue@22", "runner-crash@35"])
    session = launch.resume(tmp_path / "study/sub-P1/ses-test", options=options())
    times = [trial.block_time for trial in session.messages(TrialEnded)]
    assert times[-1] == pytest.approx(40, abs=1) and 0 < min(np.diff(times)) < max(np.diff(times)) < 8
    assert times_armed(session) == 1 and session.parts[1].messages(TrialEnded)


def test_a_rest_that_is_paused_after_its_last_train_runs_on_and_is_not_judged(tmp_path):
    step = REST.replace("A}", "A, trains: {every: 4 s, length: 2.5 s, count: 2}}")
    session = simulate(tmp_path, step, faults=["pause@10", "continue@20"])
    (on,), (off,) = session.messages(events.CurrentOn), session.messages(events.CurrentOff)
    (ended,) = session.messages(events.StepEnded)
    last_cross = [onset for onset in session.messages(events.Onset) if onset.scene.kind == "fixation"][-1]
    assert (off.time - on.time) + (ended.time - last_cross.time) == pytest.approx(30, abs=0.1)
    assert not session.messages(events.RestEnded) and not session.messages(events.Gamma)
