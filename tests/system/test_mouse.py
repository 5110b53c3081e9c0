"""`--mouse`, with a real pointer on a real window under Xvfb."""

import numpy as np
import pytest
from PIL import ImageGrab

import labctl
from helpers import cli, protocol_file
from labctl.errors import InputError
from labctl.streams.mouse import VIEW_M
from labctl.tasks.reach.geometry import turned
from processes import wait_for, xdotool

HEAD = """\
name: test
task: {target_radius: 2 cm, home_radius: 2 cm, baseline: 0.3 s, planning: 0.5 s, feedback: 0.3 s, max_gap: 200 ms}
steps:
"""
CENTRE, PIXELS_PER_M = np.array([640, 360]), 720 / VIEW_M


class Hand:
    def __init__(self, screen):
        self._screen, self._at = screen, np.zeros(2)
        found = wait_for(lambda: xdotool("search", "--onlyvisible", "--name", "labctl participant").split())
        xdotool("windowmove", found[0], 0, 0)

    def move(self, right, forward, seconds=0.4):
        """Go in a straight line to so many metres from the window's centre."""
        goal, script = np.array([right, -forward]) * PIXELS_PER_M, []
        for share in (1 - np.cos(np.linspace(0, np.pi, 20))) / 2:
            script += [
                "mousemove",
                *(CENTRE + self._at + share * (goal - self._at)).round().astype(int),
                "sleep",
                seconds / 20,
            ]
        xdotool(*script)
        self._at = goal

    def sees_cursor_at(self, right, forward):
        x, y = (CENTRE + np.array([right, -forward]) * PIXELS_PER_M).astype(int).tolist()
        pixels = np.asarray(ImageGrab.grab((x - 12, y - 12, x + 12, y + 12), xdisplay=self._screen).convert("RGB"))
        return (pixels.min(axis=2) > 150).sum() > 30


def test_a_person_reaches_with_the_mouse_at_random_targets_and_under_a_rotation(lab, screen):
    rotated = "{targets: {angles: [90 deg], distance: 15 cm}, rotation: 45 deg, go: 30 s}"
    steps = "calibrate: {hold: 2 s, explore: 4 s}", "reach: {trials: 1}", f"reach: {{trials: 1, task: {rotated}}}"
    running = lab.run(protocol_file(lab.folder, *steps, head=HEAD), "--sim", "--mouse", "--no-console")
    hand = Hand(screen)
    home = np.array(running.expect("HomeFound")["home"])
    for right, forward in ((0.25, 0.25), (-0.25, 0.25), (-0.25, -0.25), (0.25, -0.25), (0, 0)):
        hand.move(right, forward)
    running.expect("WorkspaceFound")

    def next_target():
        while (scene := running.expect("Onset")["scene"])["kind"] != "go":
            pass
        return np.array(scene["target"])

    hand.move(*(next_target() - home)[::2])
    assert running.expect("TrialEnded")["outcome"] == "reached"
    hand.move(0, 0)

    target = next_target()
    hand.move(*(target - home)[::2])  # straight at it, which misses
    wait_for(lambda: hand.sees_cursor_at(*(turned(target, home, 45) - home)[::2]), "the turned cursor")
    hand.move(*(turned(target, home, -45) - home)[::2])
    assert running.expect("TrialEnded")["outcome"] == "reached"
    hand.move(0, 0)
    assert running.finish() == 0

    session = labctl.open_session(running.session)
    assert session.trials().direction_error_deg.tolist() == pytest.approx([0, 45], abs=3)
    assert labctl.verify(session).identical and "The mouse was the tracker." in session.summary()["remarks"]
    assert "not recorded" not in running.log.read_text()


def test_the_mouse_needs_a_window(tmp_path):
    with pytest.raises(InputError, match="needs the participant's window"):
        cli("demo", "--mouse", "--study", tmp_path / "demo")
