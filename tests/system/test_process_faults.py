"""Each fault of a real process, judged by the current that the emulator puts out. These also run on Windows."""

import json

import psutil
import pytest
import pyxdf

from helpers import NO_RAMP, cli_json
from labctl.store.study import Study
from labctl.streams import xdf
from processes import wait_for
from under_current import stimulating

pytestmark = pytest.mark.long


def go_on(lab, running):
    def paused():
        last = [message for message in running.messages() if message["kind"] in ("Prompt", "PromptClosed")][-1]
        return last.get("topic") == "paused"

    wait_for(paused, "the pause")
    running.type("continue")
    running.expect("CurrentOn")
    lab.wait_for_current(on=True)


def counted(lab):
    return sum(dose.at_most for dose in Study(lab.study).register().person("P1").doses.values())


def test_killing_the_runner_ends_the_current_and_keeps_the_recording(lab):
    running = stimulating(lab, 120)
    running.expect("TrialEnded")
    guard = running.latest("guard")
    running.process.kill()
    lab.wait_for_current(on=False)
    wait_for(lambda: not guard.is_running() or guard.status() == psutil.STATUS_ZOMBIE, "the guard to leave")
    assert lab.seconds_of_current() - 0.2 < counted(lab) < 60

    recording = running.session / "recording.xdf"
    (eeg, *_), _ = pyxdf.load_xdf(xdf.repair(recording) or recording)
    last = json.loads((running.session / "journal.jsonl").read_bytes().split(b"\n")[-2])
    assert len(eeg["time_stamps"]) >= last["seen"]["eeg"][0] > 3000
    assert cli_json("replay", running.session, "--verify")["identical"]


def test_frozen_and_killed_processes_never_leave_current_on(lab):
    running = stimulating(lab, 300)
    running.process.suspend()
    lab.wait_for_current(on=False)
    running.process.resume()
    running.expect("CurrentOff", cause="silence")
    go_on(lab, running)

    for harm, trouble in (("kill", "died"), ("suspend", "froze"), ("terminate", "died")):
        getattr(running.latest("guard"), harm)()
        lab.wait_for_current(on=False)
        assert running.expect("GuardLost")["how"] == trouble
        running.expect("Stopped", cause="opened")
        go_on(lab, running)

    running.interrupt()
    running.expect("CurrentOff", cause="stop", confirmed=True)
    assert running.finish() == 1
    assert lab.currents()[-1][1] == 0
    assert lab.seconds_of_current() - 0.5 < counted(lab) < 200
    assert cli_json("replay", running.session, "--verify")["identical"]


def test_with_everything_frozen_the_lease_ends_the_current_and_waking_does_not_start_it(lab):
    running = stimulating(lab, 300)
    running.to_all("suspend")
    lab.wait_for_current(on=False)
    flowed = lab.seconds_of_current()
    running.to_all("resume")
    off = running.expect("CurrentOff", confirmed=True)
    running.expect("Prompt", topic="paused")
    assert off["delivered"] <= flowed == lab.seconds_of_current() < off["at_most"] + 0.2


def test_with_everything_killed_the_lease_ends_the_current_and_the_block_can_go_on(lab):
    running = stimulating(lab, 300)
    running.expect("TrialEnded")
    running.kill_all()
    lab.wait_for_current(on=False)
    assert counted(lab) == 300
    resumed = lab.resume(running, "--manual", "--headless")
    offer = resumed.expect("Prompt", topic="arm")["values"]["seconds"]
    assert 0 <= 300 - lab.seconds_of_current() - offer < 6
    resumed.type("end")
    assert resumed.finish() == 1
    (block,) = cli_json("report", running.session)["blocks"]
    assert 0 <= lab.seconds_of_current() - block["delivered_s"] < 3.5


def test_with_everything_killed_resuming_stops_a_generator_before_it_refuses_anything(lab):
    running = stimulating(lab, 300, faults=["--driver", "keysight33250a"], head=NO_RAMP)
    running.kill_all()
    running.process.wait()
    lab.rig.unlink()
    assert lab.currents()[-1][1] > 0
    resumed = lab.resume(running)
    assert resumed.finish() == 2 and "--rig" in resumed.log.read_text()
    lab.wait_for_current(on=False)


def test_bad_replies_stop_the_block_and_a_lost_port_raises_the_alarm(lab):
    running = stimulating(lab, 300, faults=["--fault", "reply-garbled@14", "--fault", "port-lost@22"])
    running.expect("CurrentOff", cause="fault", confirmed=True)
    lab.wait_for_current(on=False)
    go_on(lab, running)
    assert "BY HAND" in running.expect("Alarm", key="current")["remedy"]
    assert counted(lab) == pytest.approx(300)
    running.expect("Prompt", topic="off")
    running.type("confirm")
    running.expect("AlarmCleared", key="current")
    running.type("end")
    assert running.finish() == 1
