"""Whole sessions with their windows. Wine is too unsteady for CI to run these; `make windows-faults` does."""

import shutil
import subprocess
import sysconfig

import pytest

from helpers import cli_json, new_study, protocol_file
from locked_trains import LOCKED, before, locked_block
from under_current import stimulating

pytestmark = pytest.mark.long


def test_a_window_is_reopened_while_the_current_flows_on(lab):
    running = stimulating(lab, 300)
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
    for kind in ("SessionStarted", "RestEnded"):
        running.expect(kind)
    running.expect("Train")
    assert running.latest("controller").name() == "pythonw.exe"
    running.type("end")
    assert running.finish() == 1


def test_the_demo_runs_from_labctl_exe(tmp_path):
    labctl = shutil.which("labctl", path=sysconfig.get_path("scripts"))
    with (tmp_path / "printed").open("w") as printed:
        subprocess.run([labctl, "demo"], cwd=tmp_path, stdout=printed, stderr=printed, check=True)
    assert cli_json("replay", tmp_path / "labctl-demo/sub-demo1/ses-demo", "--verify")["identical"]
