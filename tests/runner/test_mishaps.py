import re
from unittest import mock

import pandas as pd
import pytest

from helpers import CALIBRATE, HEAD, ROOT, cli_json, options, protocol_file, simulate, since_start
from labctl.archive.samples import check_recording, on_session_clock
from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import summarise
from labctl.config.simulation import Simulation
from labctl.errors import InputError, LabctlError
from labctl.runner import launch
from labctl.runner.fast import FastRoom
from labctl.runner.verify import verify
from labctl.session import events
from labctl.store.study import Study
from labctl.tasks.reach.records import TrialEnded
from labctl_sim.devices.base import Cable

PREDICT = f"predict: {{model: {ROOT / 'protocols/demo-model.json'}}}"
BLOCK = "reach: {duration: 30 s, stimulation: A}"


def notices(session, topic):
    return [notice.text for notice in session.messages(events.Notice) if notice.topic == topic]


def delivered(session):
    return [(off.cause, pytest.approx(off.delivered, abs=0.01)) for off in session.messages(events.CurrentOff)]


def in_flight(tmp_path):
    """Return a time at which the hand is on its way to a target, in a session like the tests' own."""
    session = simulate(tmp_path / "clean", CALIBRATE, "reach: {trials: 4}")
    trial = session.messages(TrialEnded)[1]
    return since_start(session, trial) - 0.3, session


@pytest.mark.parametrize("fault", ["eeg-stop", "eeg-freeze", "eeg-dropout"])
def test_an_amplifier_that_stops_mid_rest_raises_an_alarm_and_spoils_the_rest(tmp_path, fault):
    session = simulate(tmp_path, "rest: 10 s", PREDICT, faults=[f"{fault}@4"])
    (alarm,) = session.messages(events.Alarm)
    assert alarm.key == "eeg" and 0 < since_start(session, alarm) - 4 <= 1
    assert bool(session.messages(events.AlarmCleared)) == (fault != "eeg-stop")
    assert session.messages(events.Predicted)[0].result.prediction is None
    assert summarise(session)["concerns"]
    assert verify(session.folder).identical


@pytest.mark.parametrize("fault", ["eeg-gap", "eeg-reorder"])
def test_dropped_or_swapped_chunks_are_reported(tmp_path, fault):
    session = simulate(tmp_path, "rest: 10 s", PREDICT, faults=[f"{fault}@4"])
    (gap,) = notices(session, "gap")
    assert int(re.search(r"(\d+) ms", gap)[1]) == pytest.approx(80, abs=2)
    (rest,), (predicted,) = session.messages(events.RestEnded), session.messages(events.Predicted)
    (span,) = [span for span in rest.features.left_out if "gap" in span.cause][:1]
    assert span.start_s == pytest.approx(4, abs=0.1) and not rest.features.problems
    assert predicted.result.prediction and "gap" in str(predicted.result)
    assert verify(session.folder).identical


@pytest.mark.parametrize("step", ["rest: 20 s", "break: 20 s"])
def test_a_channel_that_goes_flat_is_announced_within_seconds(tmp_path, step):
    session = simulate(tmp_path, step, faults=["flat-channel@4"])
    (notice,) = [notice for notice in session.messages(events.Notice) if notice.topic == "channel"]
    assert "Flat: Pz." in notice.text and since_start(session, notice) - 4 < 3
    assert verify(session.folder).identical


def test_late_eeg_makes_the_same_rest(tmp_path):
    on_time, late = (simulate(tmp_path / str(len(f)), "rest: 10 s", faults=f) for f in ([], ["eeg-late@0"]))
    assert late.messages(events.RestEnded)[0].features == on_time.messages(events.RestEnded)[0].features
    assert late.messages(events.RestEnded)[0].time > on_time.messages(events.RestEnded)[0].time + 0.3
    assert not late.messages(events.Alarm)


def test_the_rest_after_a_long_break_is_whole_and_fresh(tmp_path):
    session = simulate(tmp_path, "break: 20 min", "rest: 5 s", channels=4)
    (rest,) = session.messages(events.RestEnded)
    assert (rest.start_s, rest.features.samples) == (pytest.approx(1200, abs=0.01), 2500)


@pytest.mark.parametrize("fault", ["eeg-clock-jump", "eeg-clock-reset", "tracker-clock-jump", "tracker-clock-reset"])
def test_a_jump_of_a_sources_clock_is_reported_and_changes_no_dose(tmp_path, fault):
    session = simulate(tmp_path, CALIBRATE, BLOCK, "rest: 4 s", faults=[f"{fault}@15"])
    assert len(notices(session, "clock")) == 1
    assert delivered(session) == [("finished", 30)]
    assert not session.messages(events.RestEnded)[0].features.problems
    late = [trial.kinematics for trial in session.messages(TrialEnded)[-4:-1]]
    assert all(0.15 < reach.reaction_time_s < 0.7 for reach in late)
    assert verify(session.folder).identical


@pytest.mark.parametrize("fault", ["tracker-freeze", "tracker-dropout", "tracker-gap", "hand-hidden", "display-crash"])
def test_a_technical_fault_voids_the_trial_which_is_replaced(tmp_path, fault):
    when, _ = in_flight(tmp_path)
    session = simulate(tmp_path, CALIBRATE, "reach: {trials: 4}", faults=[f"{fault}@{when}"])
    assert [trial.outcome for trial in session.messages(TrialEnded)] == ["reached", "void", *["reached"] * 3]
    assert len(session.messages(events.Alarm)) == len(session.messages(events.AlarmCleared)) == (fault != "tracker-gap")
    assert not any(onset.scene.kind == "failure" for onset in session.messages(events.Onset))
    assert verify(session.folder).identical


def test_one_hidden_led_changes_nothing_of_note(tmp_path):
    when, clean = in_flight(tmp_path)
    session = simulate(tmp_path, CALIBRATE, "reach: {trials: 4}", faults=[f"led-hidden@{when}"])
    one, other = (each.messages(TrialEnded)[1].kinematics for each in (clean, session))
    assert (other.mean_speed_m_s, other.narj) == pytest.approx((one.mean_speed_m_s, one.narj), rel=0.02)


def test_late_frames_are_logged_and_do_not_add_up(tmp_path, monkeypatch):
    send = FastRoom.send
    monkeypatch.setattr(
        FastRoom,
        "send",
        lambda room, output: (room.clock.sleep(0.1 * isinstance(output, events.Show)), send(room, output)),
    )
    session = simulate(tmp_path, CALIBRATE, "reach: {trials: 3}", head=HEAD.replace("0.4-0.6 s", "0.5 s"))
    for trial in session.messages(TrialEnded):
        assert (trial.planning - trial.start, trial.go - trial.start) == pytest.approx((0.3 + 0.1, 0.8 + 0.1))


def test_a_long_outage_ends_the_current_and_nothing_restarts_it(tmp_path):
    session = simulate(tmp_path, CALIBRATE, BLOCK, faults=["eeg-stop@10"])
    (off,) = session.messages(events.CurrentOff)
    assert off.cause == "halted" and since_start(session, off) == pytest.approx(10 + 0.6 + 10 + 1, abs=0.5)
    assert session.outcome == "ended" and "EEG stream" in session.ending.reason


def test_a_failed_calibration_says_why_and_is_tried_again(tmp_path):
    session = simulate(tmp_path, CALIBRATE, faults=["hand-hidden@0", "continue@5"])
    assert "Not all of Marker0" in notices(session, "deviation")[0]
    assert session.outcome == "completed"


@pytest.mark.parametrize(("command", "cause"), [("pause", "halted"), ("stop", "stop")])
def test_going_on_is_armed_again_for_the_remainder_only(tmp_path, command, cause):
    session = simulate(tmp_path, CALIBRATE, BLOCK, faults=[f"{command}@14", "continue@60"])
    first, second = session.messages(events.CurrentOff)
    assert (first.cause, second.cause, first.delivered + second.delivered) == (cause, "finished", pytest.approx(30))
    assert [prompt.topic for prompt in session.messages(events.Prompt)] == ["arm", "paused", "arm"]
    assert since_start(session, session.messages(events.CurrentOn)[1]) > 60
    cut = [trial for trial in session.messages(TrialEnded) if trial.reason == "stimulation stopped"]
    assert len(cut) == (command == "stop")  # a pause waits for the trial
    assert "rehearsed" in notices(session, "deviation")[0]
    assert not notices(session, "gap")


def test_a_pause_does_not_eat_a_timed_block(tmp_path):
    session = simulate(tmp_path, CALIBRATE, "reach: 20 s", faults=["pause@10", "continue@100"])
    assert 13 < since_start(session, session.ending) - 100 < 17


def test_repeat_skip_and_end(tmp_path):
    steps = CALIBRATE, "rest: 10 s", "reach: {trials: 3}", "break: 10 min", BLOCK, "rest: 5 s"
    session = simulate(tmp_path, *steps, faults=["skip@1", "repeat@10", "repeat@24", "skip@50", "repeat@55", "end@60"])
    outcomes = [(ended.step, ended.outcome) for ended in session.messages(events.StepEnded)]
    assert outcomes == [(0, "done"), (1, "repeat"), (1, "done"), (2, "repeat"), (2, "done"), (3, "skip"), (4, "end")]
    assert "cannot be skipped" in notices(session, "hint")[0] and "repeat its dose" in notices(session, "hint")[1]
    assert list(pd.read_csv(session.folder / "trials.tsv", sep="\t").query("step == 3").attempt)[-4:] == [1, 2, 2, 2]
    assert session.messages(events.CurrentOff)[0].confirmed
    assert len(notices(session, "deviation")) == 4
    assert verify(session.folder).identical


def test_a_frozen_output_raises_the_alarm_that_says_to_switch_off_by_hand(tmp_path):
    with mock.patch.object(Cable, "fail", autospec=True, side_effect=Cable.fail) as fail:
        session = simulate(tmp_path, CALIBRATE, BLOCK, faults=["device-hang@15"])
    _, _, hung_at = fail.call_args.args  # the simulator's first turn from 15 s on
    switch_off, stalled = session.messages(events.Alarm)
    assert "BY HAND" in switch_off.remedy and "direct current" in stalled.text
    (on,), (off,) = session.messages(events.CurrentOn), session.messages(events.CurrentOff)
    assert (off.cause, off.at_most) == ("fault", 30)
    assert 0 <= hung_at - on.time - off.delivered < 0.5


def crash(tmp_path, *steps, at):
    with pytest.raises(LabctlError, match="labctl resume"):
        simulate(tmp_path, *steps, faults=[f"runner-crash@{at}"])
    return tmp_path / "study/sub-P1/ses-test"


def test_resuming_keeps_what_was_done_and_offers_the_dose_that_is_left(tmp_path):
    folder = crash(tmp_path, CALIBRATE, "rest: 4 s", PREDICT, BLOCK, at=25)
    for name in ("recording.xdf", "journal.jsonl"):  # a power cut tears both
        with (folder / name).open("ab") as file:
            file.write(b'\x04\xff\xff\x00\x00\x03\x00{"time"')
    originals = {path: path.read_bytes() for path in folder.iterdir()}
    logged = originals.pop(folder / "session.log")
    before = RecordedSession.open(folder).messages(TrialEnded)
    first = Study(tmp_path / "study").register().person("P1").places

    session = launch.resume(folder, options=options(report=True))
    assert all(path.read_bytes() == data for path, data in originals.items())
    assert b"Traceback" in logged and (folder / "session.log").read_bytes().startswith(logged)
    assert cli_json("inspect", folder / "recording.repaired.xdf")["unreadable_bytes"] == 0
    assert [started.step for started in session.parts[1].messages(events.StepStarted)] == [3]
    assert summarise(session)["blocks"][0]["delivered_s"] == pytest.approx(30)
    assert 14 < session.parts[1].messages(events.CurrentOn)[0].seconds < 18
    table = pd.read_csv(folder / "trials.tsv", sep="\t")
    assert list(table.trial) == list(range(1, len(table) + 1)) and (table.part == 1).sum() == len(before) > 2
    assert Study(tmp_path / "study").register().person("P1").places == first
    assert verify(folder).identical
    with pytest.raises(InputError, match="it is completed"):
        launch.resume(folder)


def test_a_power_cut_may_take_the_recordings_last_second_but_no_more(tmp_path):
    (part,) = RecordedSession.open(crash(tmp_path, "rest: 60 s", at=20.1)).parts
    whole = part.recording.read_bytes()
    part.recording.write_bytes(whole[: len(whole) * 19 // 20])
    check_recording(part)
    assert verify(part.folder).identical
    assert sum(len(times) for _, times, _ in on_session_clock(part)) == pytest.approx(19 * 500, abs=200)
    part.recording.write_bytes(whole[: len(whole) // 2])
    with pytest.raises(InputError, match="ends or is damaged"):
        check_recording(RecordedSession.open(part.folder).parts[0])
    assert not verify(part.folder).identical


def test_a_broken_rest_is_repeated_whole(tmp_path):
    session = launch.resume(crash(tmp_path, "rest: 10 s", PREDICT, at=7), options=options())
    (rest,) = session.messages(events.RestEnded)
    assert rest.features.samples == 5000
    assert session.messages(events.Predicted)[0].result.prediction


@pytest.mark.parametrize(
    ("participant", "more", "cause"),
    [
        ("P01", {}, "already, which is complete"),
        ("p1", {}, "has a participant 'P01'"),
        ("../x", {}, "letters"),
        ("P01", {"left_handed": True}, "left_handed = False"),
        ("P02", {"faults": ["eeg-stpo@3"]}, "Did you mean 'eeg-stop'"),
    ],
)
def test_wrong_and_repeated_ids_are_refused_and_nothing_is_written(tmp_path, participant, more, cause):
    simulate(tmp_path, "rest: 2 s", participant="P01")
    files = {path: path.read_bytes() for path in (tmp_path / "study").rglob("*") if path.is_file()}
    with pytest.raises(InputError, match=cause):
        simulate(tmp_path, "rest: 2 s", participant=participant, **more)
    assert {path: path.read_bytes() for path in (tmp_path / "study").rglob("*") if path.is_file()} == files


def test_two_runs_on_one_study_are_refused(tmp_path):
    with Study(tmp_path / "study").lock(), pytest.raises(InputError, match="Another labctl"):
        simulate(tmp_path, "rest: 2 s")


def test_day2_is_refused_on_eeg_that_cannot_serve_it_with_both_reasons(tmp_path, public):
    rig = Simulation(eeg_from=str(public / "eeg/rest_30ch.edf"))
    with pytest.raises(InputError, match=r"(?s)Nyquist.*no channel CCP3h"):
        launch.run("day2", "P1", study=tmp_path, rig=rig, options=options())
    assert not list(tmp_path.glob("sub-*"))


def test_a_recording_as_amplifier_never_loops(tmp_path, public):
    rig = Simulation(eeg_from=str(public / "eeg/rest_30ch.edf"))
    session = launch.run(protocol_file(tmp_path, "rest: 200 s"), "P1", study=tmp_path, rig=rig, options=options())
    assert cli_json("inspect", session.parts[0].recording)["streams"][0]["samples"] == 48000
    assert since_start(session, session.messages(events.Alarm)[0]) == pytest.approx(192.6, abs=0.4)
    missing = session.messages(events.RestEnded)[0].features.left_out[-1]
    assert (missing.cause, missing.start_s, missing.stop_s) == ("incomplete", 192, pytest.approx(200, abs=0.1))
