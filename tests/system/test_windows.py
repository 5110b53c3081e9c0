"""The console and the participant's window, driven with a real mouse and keyboard under Xvfb."""

import io
import json
import shutil
import signal
import subprocess
import sys
import textwrap
import time
from itertools import combinations

import numpy as np
import pandas as pd
import pytest
from PIL import Image, ImageGrab

from helpers import CALIBRATE, cli_json, new_study, options, protocol_file, simulate
from labctl.config.texts import Texts
from labctl.runner import launch
from labctl.store.study import Study
from processes import wait_for, xdotool

RED, AMBER = (0xD9, 0x2B, 0x21), (0xFF, 0xC1, 0x45)
TRACE_BLUE, SELECTED, FAINT, SKY_BLUE = (0x5A, 0xA9, 0xFF), (0xE6, 0xEA, 0xF0), (0x56, 0x60, 0x70), (0x56, 0xB4, 0xE9)
BUTTONS_Y = 757
CONSOLE_LEFT = 1300


class Desk:
    """Puts the two windows side by side, and finds things on them by colour."""

    def __init__(self, display, console="console", participant="participant"):
        self._display = display
        self.console = self.place(console, CONSOLE_LEFT)
        self.participant = participant and self.place(participant, 0)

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
            found = self.find(AMBER, 0, BUTTONS_Y - 15, 1280, 800)
            is_new = len(found) > 500 and (unlike is None or abs(found[:, 0].mean() - unlike) > 20)
            return tuple(found.mean(axis=0)) if is_new else None

        x, y = wait_for(lit, "a lit button")
        self.click(x, y)
        return x

    def shows_eeg(self):
        return len(self.find(TRACE_BLUE, 300, 110, 740, 330)) > 1000

    def type(self, text):
        self.click(CONSOLE_LEFT + 100, BUTTONS_Y)
        xdotool("windowfocus", self.console, "type", "--", text)


@pytest.mark.long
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
    desk.click(CONSOLE_LEFT + 720, BUTTONS_Y)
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
    xdotool("mousemove", CONSOLE_LEFT + 100, BUTTONS_Y, "click", 3)  # which must open no menu
    xdotool("windowfocus", desk.console, "key", "Escape")
    running.expect("CurrentOff", cause="stop")
    lab.wait_for_current(on=False)
    running.kill_all()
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


def test_setting_up_answering_and_marking_a_channel(lab, screen):
    lab.simulator()
    new_study(lab.study)
    viewing = lab.start("view", "--rig", lab.rig)
    desk = Desk(screen, console="view", participant=None)
    wait_for(desk.shows_eeg, "the EEG in the viewer")
    wait_for(lambda: len(desk.find(AMBER, 970, 60, 1280, 680)) > 30, "a marker of the hand")

    long = ", ".join(f"'{number} {'a long choice ' * 12}'" for number in range(4))
    questions = (
        f"{{id: mouse, text: '{'Why? ' * 200}', choices: [{long}]}},"
        " {id: keys, text: K, choices: [none, mild, strong]},"
        " {id: words, text: W}, {id: desk, ask: operator, text: D, choices: [left, right]}"
    )
    steps = f"questionnaire: {{questions: [{questions}]}}", "instructions: Sit still.", "instructions: And again."
    running = lab.run(protocol_file(lab.folder, *steps), "--manual")
    running.expect("Prompt", question="mouse")
    assert viewing.finish() == 0 and "A session is running" in viewing.output
    desk = Desk(screen)
    wait_for(desk.shows_eeg, "the EEG")
    assert "1280x780" in xdotool("getwindowgeometry", desk.console)
    xdotool("windowsize", desk.console, 1280, 680)
    wait_for(lambda: len(desk.find(RED, 1000, 0, 1275, 80)) > 8000, "STOP")

    desk.click(640, 320)
    wait_for(lambda: len(desk.find(SKY_BLUE, -CONSOLE_LEFT, 590, 0, 650)) > 3000, "OK to light up")
    desk.click(640, 620)
    assert running.expect("Answered", question="mouse", by_participant=True)["answer"].startswith("1 a long")
    running.expect("Onset")
    xdotool("windowfocus", desk.participant, "key", "Down", "Down", "Down", "Up", "Return")
    assert running.expect("Answered", question="keys")["answer"] == "mild"
    running.expect("Onset")
    xdotool("type", "it <b>tinglesx")
    xdotool("key", "BackSpace", "Return")
    assert running.expect("Answered", question="words")["answer"] == "it <b>tingles"
    wait_for(lambda: len(desk.find(AMBER, 700, 590, 1200, 635)) > 800, "the two choices")
    desk.click(CONSOLE_LEFT + 900, 612)
    assert running.expect("Answered", question="desk")["answer"] == "right"

    def selected_trace():
        return len(desk.find(SELECTED, 300, 110, 740, 480)) > 400

    def marked_trace():
        return len(desk.find(FAINT, 300, 110, 740, 480)) > 400

    running.expect("Prompt", topic="instructions")
    wait_for(lambda: not len(desk.find(AMBER, 700, 590, 1200, 635)), "the choices to go")
    assert not selected_trace()
    desk.click(CONSOLE_LEFT + 1060, 200)
    wait_for(selected_trace, "the electrode's trace")
    desk.click(CONSOLE_LEFT + 1200, 78)
    label = running.expect("ChannelMarked", bad=True)["label"]
    assert label.endswith(("3", "5", "7", "3h", "5h", "7h"))  # on the left of the head
    desk.click(CONSOLE_LEFT + 500, 120)
    wait_for(marked_trace, "the marked trace to fade")
    desk.click(CONSOLE_LEFT + 287, 78)
    wait_for(lambda: not marked_trace() and not selected_trace(), "the next page")
    running.type("end")
    assert running.finish() == 1 and f"labctl resume {running.session}" in running.output


def test_neither_the_viewer_nor_a_check_shows_the_amplifier_just_after_a_block(lab, screen):
    lab.simulator()
    simulate(lab.folder, "break: {duration: 3 s, stimulation: A}", channels=4)
    rig = shutil.copy(lab.rig, lab.study)
    # However slowly these two start, the block has only just ended.
    study = Study(lab.study)
    (dose,) = study.register().person("P1").doses.values()
    study.record(dose.settled.model_copy(update={"id": "later", "wall": time.time() + 200}))
    checking = lab.start(
        "check", protocol_file(lab.folder, "rest: 3 s"), "--rig", rig, "--study", lab.study, "--headless"
    )
    lab.start("view", "--rig", rig)
    desk = Desk(screen, console="view", participant=None)
    wait_for(lambda: len(desk.find(AMBER, 970, 60, 1280, 680)) > 30, "a marker of the hand")
    assert checking.finish() == 0 and "eeg rate" in checking.output and "eeg signal" not in checking.output
    assert not desk.shows_eeg()


def test_replay_has_one_timeline_over_a_resumed_sessions_parts(lab, screen):
    steps = "break: 100 s", CALIBRATE, "reach: {duration: 90 s, stimulation: A}"
    session = simulate(lab.folder, *steps, faults=["end@10"], channels=12)
    launch.resume(session.folder, options=options())
    replaying = lab.start("replay", session.folder)
    desk = Desk(screen)
    wait_for(desk.shows_eeg, "the EEG")

    def stimulation_is_on():
        return len(desk.find(AMBER, 500, 0, 1280, 60)) > 3000

    def playhead():
        found = desk.find((255, 255, 255), 0, 695, 1280, 730)
        return found[:, 0].mean() - CONSOLE_LEFT if len(found) else None

    def press(*keys):
        xdotool("windowfocus", desk.console, "key", *keys)

    assert not stimulation_is_on()
    press("plus", "plus")
    wait_for(lambda: "Resumed, as part 2" in replaying.log.read_text(), "the second part")
    assert xdotool("search", "--onlyvisible", "--name", "labctl console").split() == [desk.console]
    press("space")
    desk.click(CONSOLE_LEFT + 1000, 715)
    wait_for(lambda: stimulation_is_on() and playhead() == pytest.approx(1000, abs=3), "the block, paused")
    assert not desk.shows_eeg()
    desk.click(CONSOLE_LEFT + 400, 715)
    wait_for(lambda: desk.shows_eeg() and not stimulation_is_on(), "the break's EEG, though it is paused")
    assert playhead() == pytest.approx(400, abs=3)
    press("Next", "Next")
    wait_for(lambda: playhead() == pytest.approx(10 + 1258 * 116 / 208, abs=12), "the third step")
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
    hand = np.array([0.1, 0.0, 0.0])
    for number, scene in enumerate(json.loads(sys.argv[2])):
        stage.draw(Scene(**scene), hand, now=10, patch_lit=number % 2)
        stage.window.getMovieFrame("back").save(f"{sys.argv[1]}/{number}.png")
        stage.window.flip()
"""


DICHROMACY = {  # Machado, Oliveira and Fernandes (2009), on linear RGB
    "none": np.eye(3),
    "protan": [[0.152, 1.053, -0.205], [0.115, 0.786, 0.099], [-0.004, -0.048, 1.052]],
    "deutan": [[0.367, 0.861, -0.228], [0.280, 0.673, 0.047], [-0.012, 0.043, 0.969]],
    "tritan": [[1.256, -0.077, -0.179], [-0.078, 0.931, 0.148], [0.005, 0.691, 0.304]],
}


def usual_colour(image):
    """Return that of the brighter half of the one coloured sphere."""
    coloured = image[np.ptp(image, axis=2) > 50]
    return coloured[coloured.sum(axis=1) >= np.median(coloured.sum(axis=1))].mean(axis=0) / 255


def as_seen(colour, sight):
    """Return CIELAB, in which a distance of about 2 is just noticeable."""
    linear = np.clip(np.dot(sight, ((colour + 0.055) / 1.055) ** 2.4), 0, 1)
    to_xyz = np.array([[0.412, 0.358, 0.180], [0.213, 0.715, 0.072], [0.019, 0.119, 0.950]])
    x, y, z = np.cbrt(to_xyz @ linear / to_xyz.sum(axis=1))
    return np.array([116 * y - 16, 500 * (x - y), 200 * (y - z)])


def test_each_scene_shows_what_it_should(tmp_path, screen):
    scenes = [
        {"kind": "planning", "target": [-0.2, 0.2, 0.0]},
        {"kind": "planning", "target": [-0.2, 0.2, 0.4]},
        {"kind": "go", "target": [-0.2, 0.2, 0.4]},
        {"kind": "failure", "text": Texts().early},
        {"kind": "fixation"},
        {"kind": "text", "text": "Χαλαρώστε. " * 200},
        {"kind": "return", "text": Texts().home, "cursor": False},
        {"kind": "ready", "until": 12.5},
        {"kind": "ready", "until": 11.5},
        {"kind": "text", "text": "x" * 150, "until": 70},
    ]
    subprocess.run([sys.executable, "-c", textwrap.dedent(DRAW), tmp_path, json.dumps(scenes)], check=True)
    near, far, go, failure, fixation, text, home, three, two, unbroken = (
        np.asarray(Image.open(io.BytesIO((tmp_path / f"{n}.png").read_bytes())).convert("RGB")).astype(int)
        for n in range(len(scenes))
    )

    def where(image, red, green, blue):
        lit = image[:650] > 60
        return np.argwhere((lit == [red, green, blue]).all(axis=2) & (np.ptp(image[:650], axis=2) > 50))

    assert len(where(near, 1, 1, 0)) > 1.4 * len(where(far, 1, 1, 0)) > 500  # perspective
    assert np.ptp(where(far, 1, 1, 0), axis=0)[0] == pytest.approx(np.ptp(where(far, 1, 1, 0), axis=0)[1], abs=5)
    assert len(where(go, 0, 1, 0)) + len(where(go, 0, 1, 1)) > 400 and not len(where(go, 1, 1, 0))
    column = round(where(far, 1, 1, 0)[:, 1].mean())
    assert (far[300:600, column - 25 : column + 25] == [10, 10, 15]).all(axis=2).sum() > 200  # its shadow
    assert len(where(failure, 1, 1, 0)) > 20_000 and failure[200:320].min(axis=2).max() == 255  # and its reason
    assert home[:100].min(axis=2).max() == 255 and (three[100:200] != two[100:200]).any()
    assert (
        unbroken[:500].max() > 100 and unbroken[:, :60].max(initial=0, where=np.arange(720)[:, None, None] < 600) == 0
    )
    colours = [usual_colour(image) for image in (far, go, home)]
    for sight in DICHROMACY.values():
        seen = [as_seen(colour, sight) for colour in colours]
        assert min(np.linalg.norm(one - other) for one, other in combinations(seen, 2)) > 25
    assert fixation[360, 640].min() == 255 and fixation[:300].max() == 0
    assert text[100:620].max() == 255 and text[:20].max() == 0
    assert [image[700, 20, 0] for image in (near, far, go)] == [0, 255, 0]  # the photodiode's patch
