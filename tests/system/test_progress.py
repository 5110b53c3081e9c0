import os
import select
import sys

from labctl import progress
from processes import wait_for


def test_long_work_says_how_far_it_is_and_short_work_says_nothing(capsys, monkeypatch):
    monkeypatch.setattr(progress, "PATIENCE_S", 60)
    with progress.shown():
        list(progress.track("Short", "abc", 3))
    assert capsys.readouterr() == ("", "")
    monkeypatch.setattr(progress, "PATIENCE_S", 0)
    with progress.stage("Outer", 4) as stage, progress.stage("Inner", 1):
        stage.done = 3
        with progress.shown():
            wait_for(lambda: capsys.readouterr().err.startswith("Outer, 75% ("))


def test_in_a_terminal_the_line_is_taken_away_before_a_result(monkeypatch):
    (ours, theirs), seen = os.openpty(), bytearray()

    def shows(text):
        while select.select([ours], [], [], 0)[0]:
            seen.extend(os.read(ours, 4096))
        return text in seen

    monkeypatch.setattr(progress, "PATIENCE_S", 0)
    monkeypatch.setenv("TERM", "xterm")
    with os.fdopen(theirs, "w") as terminal, monkeypatch.context() as patch:
        patch.setattr(sys, "stderr", terminal)
        with progress.shown("Fitting"):
            wait_for(lambda: shows(b"Fitting ("))
            patch.setattr(progress, "PATIENCE_S", 60)
            progress.make_way()
            wait_for(lambda: shows(b"\x1b[?25h") and seen.endswith(b"\x1b[2K"))  # the cursor back, the line erased
    os.close(ours)
