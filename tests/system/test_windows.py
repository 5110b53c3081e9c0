"""The console and the participant's window, driven with a real mouse and keyboard under Xvfb."""

import io
import json
import signal
import subprocess
import sys
import textwrap

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageGrab

from helpers import CALIBRATE, cli_json, new_study, protocol_file, simulate
from processes import wait_for, xdotool

RED, AMBER = (0xD9, 0x2B, 0x21), (0xFF, 0xC1, 0x45)
TRACE_BLUE = (0x5A, 0xA9, 0xFF)
CONSOLE_LEFT = 1300


class Desk:
    """Puts the two windows side by side, and finds things on them by colour."""

    def __init__(self, display):
        self._display = display
        self.console = self.place("console", CONSOLE_LEFT)
        self.place("participant", 0)

    def place(self, title, left):
        window = wait_for(lambda: xdotool("search", "--onlyvisible", "--name", f"labctl {title}").split(), title)[0]
        xdotool("windowmove", window, left, 0)
        return window

    def find(self, colour, left, top, right, bottom):
        """Return the pixels of a colour in part of the console, as (x, y)."""
        box = CONSOLE_LEFT + left, top, CONSOLE_LEFT + right, bottom
        pixels = np.asarray(ImageGrab.grab(box, xdisplay=self._display).convert("RGB"))
        return np.argwhere((pixels == colour).all(axis=2))[:, ::-1] + box[:2]

    def click(self, x, y):
        xdotool("mousemove", int(x), int(y), "click", 1)

    def press_wanted_button(self, unlike=None):
        """Return where it was. The one that was pressed last, `unlike`, may still be lit."""

        def lit():
            found = self.find(AMBER, 0, 755, 1280, 800)
            is_new = len(found) > 500 and (unlike is None or abs(found[:, 0].mean() - unlike) > 20)
            return tuple(found.mean(axis=0)) if is_new else None

        x, y = wait_for(lit, "a lit button")
        self.click(x, y)
        return x

    def shows_eeg(self):
        return len(self.find(TRACE_BLUE, 330, 150, 900, 330)) > 1000

    def type(self, text):
        self.click(CONSOLE_LEFT + 100, 775)
        xdotool("windowfocus", self.console, "type", "--", text)


def test_a_session_with_a_pause_a_stop_crashes_and_a_resume(lab, screen):
    lab.simulator()
    new_study(lab.study)
    running = lab.run(protocol_file(lab.folder, CALIBRATE, "reach: {duration: 200 s, stimulation: A}"), "--manual")
    running.expect("SessionStarted")
    desk = Desk(screen)
    running.expect("Prompt", topic="arm")
    wait_for(desk.shows_eeg, "the EEG")
    desk.type("<script>alert(1)</script>")
    xdotool("key", "Return")
    running.expect("Notice", topic="note")

    desk.press_wanted_button()
    running.expect("CurrentOn")
    wait_for(lambda: not desk.shows_eeg(), "the mask")
    running.expect("TrialEnded")
    desk.type("cap slipped")
    desk.click(CONSOLE_LEFT + 708, 775)
    assert running.expect("Operator")["action"] == "pause"
    running.expect("CurrentOff", cause="halted")
    running.expect("Prompt", topic="paused")
    wait_for(desk.shows_eeg, "the EEG again")
    going_on = desk.press_wanted_button()
    running.expect("Prompt", topic="arm")
    desk.press_wanted_button(unlike=going_on)
    running.expect("CurrentOn")
    lab.wait_for_current(on=True)

    for role, harm in (("display", signal.SIGKILL), ("display", signal.SIGSTOP), ("console", signal.SIGKILL)):
        running.child(role).send_signal(harm)
        running.expect("Remark")
        if role == "display":
            running.expect("AlarmCleared", key="display")
    desk = Desk(screen)
    wait_for(lambda: len(desk.find(RED, 1000, 0, 1280, 80)) > 3000, "the reopened console")

    assert lab.currents()[-1][1] == 0  # the frozen window may have swallowed a STOP
    desk.press_wanted_button()
    running.expect("Prompt", topic="arm")
    running.type("arm")
    lab.wait_for_current(on=True)
    xdotool("mousemove", CONSOLE_LEFT + 100, 775, "click", 3)  # which must open no menu
    xdotool("windowfocus", desk.console, "key", "Escape")
    running.expect("CurrentOff", cause="stop")
    lab.wait_for_current(on=False)
    running.signal_all(signal.SIGKILL)
    running.process.wait()

    resumed = lab.resume(running, "--manual")
    resumed.expect("Prompt", topic="arm")
    desk = Desk(screen)
    desk.press_wanted_button()
    assert resumed.expect("CurrentOn")["seconds"] < 195
    lab.wait_for_current(on=True)
    desk.click(*desk.find(RED, 1000, 0, 1280, 80).mean(axis=0))
    resumed.expect("CurrentOff", cause="stop")
    resumed.type("end")
    assert resumed.finish() == 1

    report = (running.session / "report.html").read_text()
    assert "&lt;script&gt;alert(1)" in report and "<script>" not in report
    assert "Pause asked for: cap slipped" in report and "console died, and was reopened" in report
    assert set(pd.read_csv(running.session / "trials.tsv", sep="\t").part) >= {1}
    assert cli_json("replay", running.session, "--verify")["identical"]


def test_replay_opens_the_console_and_seeks(lab, screen):
    session = simulate(lab.folder, "break: 3 min", CALIBRATE, "reach: {duration: 3 min, stimulation: A}", channels=12)
    replaying = lab.start("replay", session.folder)
    desk = Desk(screen)
    wait_for(desk.shows_eeg, "the EEG")

    def stimulation_is_on():
        return len(desk.find(AMBER, 500, 0, 1100, 80)) > 3000

    def seek(key):
        xdotool("windowfocus", desk.console, "key", *key)

    assert not stimulation_is_on()
    wait_for(lambda: stimulation_is_on() or seek(["Prior"]), "the block")
    assert not desk.shows_eeg()
    seek(["Home"])
    wait_for(lambda: desk.shows_eeg() and not stimulation_is_on(), "the beginning")
    replaying.child("console").kill()
    assert replaying.finish() == 0


DRAW = """
    import json, sys
    import numpy as np
    from labctl.config.rig import Display
    from labctl.display.messages import DisplayConfig
    from labctl.display.stage import Stage
    from labctl.session.events import Scene

    settings = Display(fullscreen=False, photodiode=True)
    config = DisplayConfig(settings=settings, target_radii=[0.035], circle_radius=0, left_handed=False, tracker=None)
    stage = Stage(config)
    for number, scene in enumerate(json.loads(sys.argv[2])):
        stage.draw(Scene(**scene), np.zeros(3), patch_lit=number % 2)
        stage.window.getMovieFrame("back").save(f"{sys.argv[1]}/{number}.png")
        stage.window.flip()
"""


def test_each_scene_shows_what_it_should(tmp_path, screen):
    scenes = [
        {"kind": "planning", "target": [-0.2, 0.2, 0.0]},
        {"kind": "planning", "target": [-0.2, 0.2, 0.4]},
        {"kind": "go", "target": [-0.2, 0.2, 0.4]},
        {"kind": "failure"},
        {"kind": "fixation"},
        {"kind": "text", "text": "Χαλαρώστε. " * 200},
    ]
    subprocess.run([sys.executable, "-c", textwrap.dedent(DRAW), tmp_path, json.dumps(scenes)], check=True)
    near, far, go, failure, fixation, text = (
        np.asarray(Image.open(io.BytesIO((tmp_path / f"{n}.png").read_bytes())).convert("RGB")).astype(int)
        for n in range(6)
    )

    def where(image, red, green, blue):
        lit = image[:650] > 60
        return np.argwhere((lit == [red, green, blue]).all(axis=2) & (np.ptp(image[:650], axis=2) > 50))

    assert len(where(near, 1, 1, 0)) > 1.4 * len(where(far, 1, 1, 0)) > 500  # perspective
    assert np.ptp(where(far, 1, 1, 0), axis=0)[0] == pytest.approx(np.ptp(where(far, 1, 1, 0), axis=0)[1], abs=5)
    assert len(where(go, 0, 1, 0)) > 400 and not len(where(go, 1, 1, 0))
    column = round(where(far, 1, 1, 0)[:, 1].mean())
    assert (far[300:600, column - 25 : column + 25] == [10, 10, 15]).all(axis=2).sum() > 200  # its shadow
    assert len(where(failure, 1, 0, 0)) > 20_000
    assert fixation[360, 640].min() == 255 and fixation[:300].max() == 0
    assert text[100:620].max() == 255 and text[:20].max() == 0
    assert [image[700, 20, 0] for image in (near, far, go)] == [0, 255, 0]  # the photodiode's patch
