"""Whole sessions with their windows. Wine is too unsteady for CI to run these; `make windows-faults` does."""

import ctypes
import shutil
import subprocess
import sysconfig

import pytest
import win32api
import win32con

from helpers import cli_json, new_study, protocol_file
from locked_trains import LOCKED, before, locked_block
from processes import wait_for
from under_current import stimulating

pytestmark = pytest.mark.long


def test_a_window_is_reopened_while_the_current_flows_on(lab):
    running = stimulating(lab, 300, windows=True)
    for name in ("console", "console", "participant's window"):
        running.expect("TrialEnded")
        running.latest(name).kill()
        assert f"The {name} died, and was reopened" in running.expect("Remark")["text"]
        if name == "console":
            for _ in range(4):
                running.expect("TrialEnded")
            assert "CurrentOff" not in [message["kind"] for message in running.messages()]
    running.expect("Flip")
    running.type("end")
    assert running.finish() == 1
    # The participant's window may take so long that the session pauses, but the guard never misses the runner.
    assert "silence" not in [message.get("cause") for message in running.messages()]
    assert cli_json("replay", running.session, "--verify")["identical"]


def test_a_guard_that_has_left_the_terminal_starts_its_controller(lab):
    new_study(lab.study)
    running = lab.run(protocol_file(lab.folder, before(), locked_block(200), head=LOCKED), "--sim", "--headless")
    running.expect("Train")
    running.type("end")
    assert running.finish() == 1


def test_the_demo_runs_from_labctl_exe(tmp_path):
    labctl = shutil.which("labctl", path=sysconfig.get_path("scripts"))
    with (tmp_path / "printed").open("w") as printed:
        subprocess.run([labctl, "demo"], cwd=tmp_path, stdout=printed, stderr=printed, check=True)
    assert cli_json("replay", tmp_path / "labctl-demo/sub-demo1/ses-demo", "--verify")["identical"]


def tell_that_its_terminal_closes(pid):
    """Windows starts this routine in a new thread of the process. Wine has it, but just kills the process."""
    process = win32api.OpenProcess(win32con.PROCESS_ALL_ACCESS, False, pid)
    routine = ctypes.cast(ctypes.windll.kernelbase.CtrlRoutine, ctypes.c_void_p)
    assert ctypes.windll.kernel32.CreateRemoteThread(int(process), None, 0, routine, win32con.CTRL_CLOSE_EVENT, 0, None)


def test_closing_the_terminal_ends_the_current_and_closes_the_files(lab):
    running = stimulating(lab, 300)
    tell_that_its_terminal_closes(running.process.pid)
    lab.wait_for_current(on=False)
    running.expect("CurrentOff", confirmed=True)
    running.expect("SessionEnded")
    wait_for(lambda: b"</sample_count></info>" in (running.session / "recording.xdf").read_bytes(), "the footers")
