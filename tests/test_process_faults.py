"""Each fault of a real process, judged by the current that the emulator puts out."""

import json
import re
import resource
import signal

import psutil
import pytest
import pyxdf

from helpers import CALIBRATE, HEAD, cli_json, protocol_file
from labctl.streams import xdf
from processes import wait_for

# Both conditions carry current here, so that the emulator shows it whichever comes first.
BOTH_REAL = HEAD.replace("1 uApp", "1 mApp").replace("  ramp", "  blinded: false\n  ramp")


def stimulating(lab, seconds, *arguments, faults=()):
    lab.simulator(*faults)
    protocol = protocol_file(lab.folder, CALIBRATE, f"reach: {{duration: {seconds} s, stimulation: A}}", head=BOTH_REAL)
    running = lab.run(protocol, *arguments)
    running.type("note I am here")
    running.expect("CurrentOn")
    lab.wait_for_current(on=True)
    return running


def go_on(lab, running):
    def paused():
        last = [message for message in running.messages() if message["kind"] in ("Prompt", "PromptClosed")][-1]
        return last.get("topic") == "paused"

    wait_for(paused, "the pause")
    running.type("continue")
    running.expect("CurrentOn")
    lab.wait_for_current(on=True)


def counted(lab):
    doses = [json.loads(line) for line in (lab.study / "sub-P1/dose.jsonl").read_text().split("\n")[1:]]
    return sum({dose["number"]: dose["delivered"] or dose["planned"] for dose in doses}.values())


def test_killing_the_runner_ends_the_current_and_keeps_the_recording(lab):
    running = stimulating(lab, 120)
    running.expect("TrialEnded")
    guard = running.child("guard")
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

    for harm, trouble in ((signal.SIGKILL, "died"), (signal.SIGSTOP, "froze"), (signal.SIGTERM, "died")):
        running.child("guard").send_signal(harm)
        lab.wait_for_current(on=False)
        assert trouble in running.expect("Remark")["text"]
        running.expect("Stopped", cause="opened")
        go_on(lab, running)

    running.signal_all(signal.SIGINT)
    running.expect("CurrentOff", cause="stop", confirmed=True)
    assert running.finish() == 1
    assert lab.currents()[-1][1] == 0
    assert lab.seconds_of_current() - 0.5 < counted(lab) < 200
    assert cli_json("replay", running.session, "--verify")["identical"]


def test_with_everything_frozen_the_device_ends_the_block_itself(lab):
    running = stimulating(lab, 5)
    running.signal_all(signal.SIGSTOP)
    lab.wait_for_current(on=False)
    running.signal_all(signal.SIGCONT)
    assert running.finish() == 0
    assert 4.5 < lab.seconds_of_current() < 5.3


def test_with_everything_killed_resuming_first_stops_the_device(lab):
    running = stimulating(lab, 300)
    running.signal_all(signal.SIGKILL)
    running.process.wait()
    assert (lab.currents()[-1][1] > 0, counted(lab)) == (True, 300)
    resumed = lab.resume(running, "--manual")
    offer = resumed.expect("Prompt", topic="arm")["text"]
    assert lab.currents()[-1][1] == 0
    minutes, seconds = map(int, re.search(r"(\d+):(\d\d) of stimulation", offer).groups())
    assert 60 * minutes + seconds == pytest.approx(300 - lab.seconds_of_current(), abs=1.5)
    resumed.type("end")
    assert resumed.finish() == 1


def test_a_full_disk_ends_the_current_and_says_so(lab):
    running = stimulating(lab, 300)
    running.process.rlimit(resource.RLIMIT_FSIZE, ((running.session / "recording.xdf").stat().st_size + 100_000,) * 2)
    assert running.finish() == 1
    lab.wait_for_current(on=False)
    assert "Recording failed" in running.log.read_text()
    assert cli_json("inspect", running.session / "recording.xdf")["streams"][0]["samples"] > 3000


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
