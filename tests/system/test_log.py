"""One log for all of a session's processes."""

import re

from helpers import CALIBRATE, HEAD, new_study, protocol_file

SABOTAGE = """
import os
from labctl.stimulation.guard.machine import Guard

def poll(guard, usual=Guard.poll):
    if guard.may_flow and not os.path.exists(FLAG):
        open(FLAG, "w").close()
        raise RuntimeError(f"A bug at {guard._state.prescription.wave.frequency:g} Hz")
    return usual(guard)

Guard.poll = poll
"""


def crash_the_guard(lab, monkeypatch, head):
    (lab.folder / "sitecustomize.py").write_text(f"FLAG = {str(lab.folder / 'crashed')!r}{SABOTAGE}")
    lab.simulator()
    monkeypatch.setenv("PYTHONPATH", str(lab.folder), prepend=":")
    new_study(lab.study)
    running = lab.run(protocol_file(lab.folder, CALIBRATE, "reach: {duration: 20 s, stimulation: A}", head=head))
    running.expect("CurrentOff", confirmed=True)
    running.finish()
    assert lab.currents()[-1][1] == 0
    return (running.session / "session.log").read_text(), running.log.read_text()


def test_a_childs_traceback_is_in_it(lab, monkeypatch):
    log, _ = crash_the_guard(lab, monkeypatch, HEAD.replace("  ramp:", "  blinded: false\n  ramp:"))
    assert re.search(r"(?s)guard: It failed.\nTraceback.*RuntimeError: A bug at \d+ Hz", log)
    assert "runner: Part 1 begins: labctl" in log and log.count("The guard has ended") == log.count("Started the guard")
    assert not re.search(r"\b(real|sham)\b", log)


def test_a_blinded_guards_traceback_is_sealed(lab, monkeypatch):
    log, terminal = crash_the_guard(lab, monkeypatch, HEAD)
    assert "Its traceback is in the sealed folder" in log and "A bug" not in log + terminal
    assert any("A bug at 70 Hz" in path.read_text() for path in (lab.study / "sealed").rglob("*.jsonl"))
