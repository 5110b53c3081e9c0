"""An operator's ordinary mistakes, on a rig with no simulator's token, judged by what the emulator puts out."""

import re
import shutil
import subprocess
from contextlib import ExitStack, closing

import pytest

from helpers import CALIBRATE, cli_json, protocol_file
from labctl_sim.devices.stored import StoredStimulator, TriggerBoxEmulator
from processes import wait_for
from real_rig import CTRL_BACKSLASH, CTRL_D, CTRL_Z, RealRig


@pytest.fixture
def rig_with(lab):
    with ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(closing(RealRig(lab, *arguments)))


@pytest.fixture
def rig(rig_with):
    return rig_with()


def test_a_stalled_upload_and_a_failed_card_put_out_no_direct_current(rig):
    rig.fail("card-failed")
    rig.fail("upload-stall")
    running = rig.run("reach: {duration: 6 s, stimulation: A}")
    running.expect("Stopped", cause="fault")
    running.expect("Prompt", topic="paused")
    assert rig.largest == 0 and rig.device.largest_held <= 0.5
    running.type("continue")
    rig.arm(running)
    assert running.finish() == 0
    assert not any(current.ma_dc for _, current in rig.readings) and rig.largest <= 1
    assert sum(playback.length * playback.period for playback in rig.device._playbacks) == pytest.approx(6, abs=0.2)


@pytest.mark.parametrize("driver", ["waveplayer", "keysight33250a"])
def test_only_the_bare_word_arms_and_every_way_to_stop_stops(rig_with, driver):
    rig = rig_with(driver)
    running = rig.run()
    assert "up to 1 mApp" in running.expect("Prompt", topic="arm")["text"]
    running.type("arm is tired, wait a moment")
    running.shows("type 'arm' alone")
    running.type("note still waiting")
    running.expect("Notice", topic="note")
    assert rig.largest == 0 and "Arm" not in [message["kind"] for message in running.messages()]
    running.type("pause")
    running.expect("Prompt", topic="paused")

    def with_the_guard_frozen():
        running.child("guard").suspend()
        running.type("stop")

    for stop in (lambda: running.type(f"{CTRL_D}stop!"), lambda: running.press(CTRL_Z), with_the_guard_frozen):
        running.type("continue")
        rig.arm(running)
        stop()
        rig.wait_until_off()
        running.expect("CurrentOff", confirmed=True)
        running.expect("Prompt", topic="paused")
    running.type("continue")
    rig.arm(running)
    running.press(CTRL_BACKSLASH)
    rig.wait_until_off()
    assert running.finish() == 1

    resumed = rig.resume(running)
    rig.arm(resumed)
    resumed.close_terminal()
    rig.wait_until_off()
    wait_for(lambda: "SessionEnded" in [one["kind"] for one in resumed.messages()], "the session to end in order")


def test_current_ends_when_the_only_way_to_type_stop_is_gone(rig):
    protocol = protocol_file(rig.lab.folder, CALIBRATE, "reach: {duration: 300 s, stimulation: A}")
    running = rig.lab.run(protocol, "--headless")
    rig.arm(running)
    running.process.stdin.close()
    rig.wait_until_off()
    assert running.finish() == 1


def test_a_calibration_holds_only_while_it_is_the_latest(rig):
    rig.device.gain = 0.4
    rig.edit_rig(r"(  port: .*)", r"\1\n  expected_gain: 0.4 mA/V")
    assert rig.calibrate() == 0
    old = shutil.copy(rig.lab.rig, rig.lab.folder / "rig-old.yaml")
    running = rig.run()
    rig.arm(running)
    running.kill_all()
    rig.wait_until_off()

    rig.device.gain = 2.0  # the attenuator is taken out, and 'expected_gain' forgotten
    assert rig.calibrate() == 2
    refused = rig.resume(running)
    assert refused.finish() == 2 and refused.shows("a later reading")
    rig.edit_rig("expected_gain: 0.4", "expected_gain: 2")
    assert rig.calibrate() == 0
    for stale, cause in ((old, "a later reading"), (running.session / "rig.yaml", "a session's copy")):
        refused = rig.resume(running, "--rig", stale)
        assert refused.finish() == 2 and refused.shows(cause)
    assert rig.largest == 0
    rig.arm(rig.resume(running))
    wait_for(lambda: rig.largest > 0.995, "the plateau")
    assert rig.largest < 1.001


@pytest.mark.parametrize("holds", ["session", "file"])
def test_after_it_hurts_the_lower_amplitude_holds(rig, holds):
    running = rig.run()
    rig.arm(running)
    running.type("stop it hurts")
    running.expect("Prompt", topic="paused")
    rig.readings.clear()
    rig.edit_rig("amplitude: 1 mApp", "amplitude: 0.5 mApp")
    rig.protocol.write_text(rig.protocol.read_text().replace("1 mApp", "0.5 mApp").replace("70 Hz", "60 Hz"))
    running.type("continue")
    assert "has changed" in running.expect("Prompt", topic="paused")["text"]
    running.type("end")
    assert running.finish() == 1

    resumed = rig.resume(running)
    resumed.shows("stimulation.conditions.real.amplitude: 1.0 mApp, now 0.5 mApp")
    resumed.type(f"yes\n{holds}")
    assert "up to 0.5 mApp" in rig.arm(resumed, 0.5)["text"]
    assert rig.current().hz == pytest.approx(70 if holds == "session" else 60, rel=0.001)
    resumed.type("end")
    assert resumed.finish() == 1 and 0.49 < rig.largest <= 0.5
    summary = cli_json("report", running.session)
    assert "The stimulation was amended during the session." in summary["concerns"]
    assert "Amendment: stimulation.conditions.real.amplitude" in (running.session / "report.html").read_text()


@pytest.mark.parametrize(
    ("mistake", "cause"),
    [
        (lambda rig: rig.edit_rig("  gain: 2", "  gain: 0.4"), "'stimulator.expected_gain' is 2 mA/V"),
        (lambda rig: shutil.rmtree(rig.study.sealed.folder), "allocation.json, is missing"),
        (lambda rig: setattr(rig, "head", rig.head.replace("1 uApp", "1 mApp")), "as much current as the real"),
        (lambda rig: None, "There is no screen"),
    ],
    ids=["gain", "sealed", "sham", "screen"],
)
def test_what_is_plainly_wrong_is_refused_by_check_and_by_run_with_its_true_cause(rig, mistake, cause):
    mistake(rig)
    options = [] if "screen" in cause else ["--headless"]
    running = rig.run(options=options)
    assert running.finish() == 2
    checking = rig.start("check", rig.protocol, "--rig", rig.lab.rig, "--study", rig.lab.study, *options)
    assert checking.finish() == 2
    for command in (running, checking):
        assert command.shows(cause) and "cable" not in command.log.read_text()
    assert rig.largest == 0 and not running.session.exists()


@pytest.mark.parametrize(
    ("display", "cause"), [("screen: 2", "but there is 1 monitor"), ("fullscreen: true", "would fill the only monitor")]
)
def test_the_participants_window_may_not_cover_stop(rig, screen, display, cause):
    rig.edit_rig("fullscreen: false", display)
    running = rig.run(options=[])
    assert running.finish() == 2 and running.shows(cause)
    assert rig.largest == 0


def test_with_two_monitors_the_console_takes_the_other_one_and_stop_typed_into_it_stops(rig, screen):
    for monitor in ("left 1300/340x820/210+0+0 screen", "right 1300/340x820/210+1300+0 none"):
        subprocess.run(["xrandr", "--setmonitor", *monitor.split()], check=True, capture_output=True)
    rig.edit_rig("fullscreen: false", "fullscreen: true")
    running = rig.run(options=[])
    rig.arm(running)
    search = ["xdotool", "search", "--onlyvisible", "--name", "labctl console"]
    geometry = subprocess.check_output([*search, "getwindowgeometry"], text=True)
    assert int(re.search(r"Position: (\d+)", geometry)[1]) == 1300
    subprocess.run(["xdotool", "mousemove", "1400", "757", "click", "1"], check=True)
    subprocess.run([*search, "windowfocus"], check=True)
    subprocess.run(["xdotool", "type", "Stop!"], check=True)
    subprocess.run(["xdotool", "key", "Return"], check=True)
    running.expect("CurrentOff", cause="stop")
    rig.wait_until_off()


def test_a_stimulator_waits_for_its_trigger_only_while_labctl_holds_the_line_low(rig_with):
    panel = StoredStimulator(1.0, 70, 5, 1, {"00111": "real", "00222": "sham"})
    rig = rig_with("waveplayer", box := TriggerBoxEmulator("triggerbox", panel))
    stored = (
        f"stimulator: {{driver: trigger, box: triggerbox, start_line: 8, port: '{rig.port}'}}\n"
        f"calibration: {{wiring: 'trigger on {rig.port}, line 8', device: Brain Products TriggerBox, date: 2027-01-01, "
        "amplitude: 1 mApp, duration: 5 s}\n"
    )
    rig.edit_rig(r"(stimulator|calibration):\n(  .*\n)+", "")
    rig.edit_rig(r"\Z", stored)
    rig.study.sealed.codes.write_text("code\tcondition\n00111\treal\n00222\tsham\n")
    running = rig.run("reach: {duration: 5 s, stimulation: A}")
    running.shows("Do not make the stimulator wait for its trigger until")
    assert "make the stimulator wait" in running.expect("Prompt", topic="arm")["text"]
    assert box._lines == 0
    panel.waiting = True
    running.type("pause")
    running.expect("Alarm", key="current")
    running.type("confirm with the doctor that it is off")
    running.shows("type 'confirm' alone")
    panel.reset()
    running.type("confirm")
    running.expect("Prompt", topic="paused")
    running.type("continue")
    running.expect("Prompt", topic="arm")
    assert rig.largest == 0
    panel.waiting = True
    running.type("arm")
    running.expect("Prompt", topic="started")
    running.type("confirm")
    assert "stop waiting for its trigger" in running.expect("Prompt", topic="off")["text"]
    running.type("confirm")
    assert running.finish() == 0 and rig.largest == 1 and box._lines == 0


def test_unblinding_everyone_asks_first(rig):
    running = rig.run()
    running.expect("Prompt", topic="arm")
    for answer, status in (("y", 2), ("all", 0)):
        unblinding = rig.start("unblind", rig.lab.study, "--reason", "the study is over")
        unblinding.shows("unblinds all 1")
        assert rig.study.register().person("P1").order is None
        unblinding.type(answer)
        assert unblinding.finish() == status
    assert rig.study.register().person("P1").order == {"A": "real", "B": "sham"}
