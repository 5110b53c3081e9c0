"""The monitor, the self-test and the controller, with real processes, real LSL and a serial connection."""

import re
import threading
from contextlib import closing

import numpy as np
import pytest
from PIL import ImageGrab

import labctl
from helpers import new_study, protocol_file
from labctl.archive.current import recorded_current
from labctl.config.loading import load_settings
from labctl.config.rig import Rig
from labctl.streams import lsl
from labctl.streams.header import Header
from locked_trains import LOCKED, before, bias_deg, locked_block
from processes import wait_for, xdotool

pytestmark = pytest.mark.long
AMBER = (0xFF, 0xC1, 0x45)


def as_real(lab):
    lab.rig.write_text(re.sub(r"simulator_token.*\n|calibration:\n(  .*\n)*", "", lab.rig.read_text()))
    new_study(lab.study)


def calibrate(lab):
    calibrating = lab.start("calibrate", "--rig", lab.rig)
    calibrating.type("dummy load\n1 kOhm")
    for level, volts in ((1, 0.8), (2, 1.6)):
        wait_for(lambda: f"Level {level}" in calibrating.log.read_text())  # noqa: B023
        calibrating.type(f"{volts} Vpp")
    calibrating.type("0 mV")
    assert calibrating.finish() == 0


def test_a_lab_calibrates_tests_its_rig_and_locks_trains_whatever_becomes_of_the_controller(lab, screen):
    lab.simulator("--delay", "41 ms", monitor=True)
    as_real(lab)
    head = LOCKED.replace("    sham: none\n", "").replace("steps:", "  blinded: false\nsteps:")
    protocol = protocol_file(lab.folder, before(), locked_block(200), head=head)
    calibrate(lab)
    assert load_settings(lab.rig, Rig)[0].calibration.monitor.per_ma == pytest.approx(930, rel=0.01)

    testing = lab.start("selftest", protocol, "--rig", lab.rig, "--json")
    testing.type("dummy load")
    assert testing.finish() == 0, testing.log.read_text()
    tested = load_settings(lab.rig, Rig)[0].selftest
    assert tested.passed and tested.delay == pytest.approx(0.041, abs=0.003)
    assert "a killed runner" in lab.rig.with_name(tested.report).read_text()
    # A busy computer has more jitter than a lab's may. That would refuse the session, and is tested elsewhere.
    lab.rig.write_text(re.sub(r"jitter: .*", "jitter: 1 ms", lab.rig.read_text()))

    running = lab.run(protocol)
    running.expect("SessionStarted")
    running.expect("RestEnded")
    for mishap in ("kill", "suspend"):
        running.expect("Prompt", topic="arm")
        running.type("arm")
        for _ in range(3):
            running.expect("Train")
        if mishap == "kill":
            wait_for(lambda: trains_on_the_console(screen), "a train in the console's plot of the rhythm")
        (controller,) = running.child("guard").children()
        getattr(controller, mishap)()
        running.expect("CurrentOff", cause="controller", confirmed=True)
        wait_for(lambda: not controller.is_running(), "the controller to be gone")  # noqa: B023
        running.expect("Prompt", topic="paused")
        running.type("continue")
    running.expect("Prompt", topic="arm")
    running.type("end")
    running.finish()
    trains = recorded_current(labctl.open_session(running.session)).trains
    assert len(trains) >= 6 and abs(bias_deg([train.met_deg for train in trains])) < 30
    verification = labctl.verify(running.session)
    assert verification.identical and "the controller's requests" in verification.checked


def test_typing_stop_ends_the_self_test_and_its_current(lab):
    lab.simulator(monitor=True)
    before_it = lab.rig.read_text()
    testing = lab.start("selftest", "--rig", lab.rig)
    wait_for(lambda: "test tone" in testing.log.read_text() and lab.currents()[-1][1] > 1, "the test tone")
    testing.type("stop")
    assert testing.finish() == 1 and "nothing was saved" in testing.log.read_text()
    wait_for(lambda: not lab.currents()[-1][1], "the current to end")
    assert "no current" not in testing.log.read_text() and lab.rig.read_text() == before_it


def trains_on_the_console(screen):
    (window,) = xdotool("search", "--onlyvisible", "--name", "labctl console").split()
    xdotool("windowmove", window, 1300, 0)
    pixels = np.asarray(ImageGrab.grab((1300, 500, 2580, 625), xdisplay=screen).convert("RGB"))
    return (pixels == AMBER).all(axis=2).sum() > 100


def test_a_monitor_in_a_stream_of_its_own_is_recorded_and_cuts_a_wrong_current(lab):
    """A relay republishes the simulator's monitor channel, as a separate converter would."""
    lab.simulator("--fault", "gain-high@0", monitor=True)
    relay = Relay(lab)
    text = lab.rig.read_text().replace("monitor: Monitor", "monitor: {name: Converter, channel: 1}")
    lab.rig.write_text(text.replace("Monitor of the EEG stream", "1 of Converter"))
    new_study(lab.study)
    with closing(relay):
        running = lab.run(
            protocol_file(lab.folder, "break: {duration: 100 s, stimulation: A}"), "--headless", "--manual"
        )
        running.expect("Prompt", topic="arm")
        running.type("arm")
        alarm = running.expect("Alarm", key="mismatch")
        off = running.expect("CurrentOff", cause="monitor", confirmed=True)
        running.type("end")
        running.finish()
    assert alarm["text"] == "The monitor did not measure what was prescribed." and off["at_most"] < 10
    assert "no self-test" in running.log.read_text()
    assert labctl.open_session(running.session).header.setup.monitor.stream == "Converter"


class Relay:
    def __init__(self, lab):
        self._tap = lsl.Tap(load_settings(lab.rig, Rig)[0].eeg)
        self._outlet = lsl.open_outlet(Header.create("Converter", "AUX", rate=500.0, channels=[{}], source_id="aux"))
        self._closing = threading.Event()
        threading.Thread(target=self._pass_on, daemon=True).start()

    def close(self):
        self._closing.set()

    def _pass_on(self):
        while not self._closing.wait(0.01):
            if chunk := self._tap.pull():
                self._outlet.push_chunk(chunk[1][:, -1:].copy(), chunk[0].tolist())
