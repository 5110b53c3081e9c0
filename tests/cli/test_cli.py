"""The installed command: exit statuses, and what goes to which stream."""

import json
import re
import shutil
import subprocess
import sysconfig

import pytest

from helpers import CALIBRATE, cli, protocol_file
from labctl.errors import InputError

LABCTL = shutil.which("labctl", path=sysconfig.get_path("scripts"))


def labctl(*arguments, cwd):
    return subprocess.run(
        [LABCTL, *arguments], cwd=cwd, capture_output=True, text=True, stdin=subprocess.DEVNULL, check=False
    )


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("check day3", "Did you mean 'day"),
        ("inspect nothing.xdf", "nothing.xdf: No such file"),
        ("inspect notes.edf", "cannot be read as a recording"),
        ("run demo --participant P1", "--rig RIG or --sim"),
        ("run demo --participant P1 --sim --eeg-from notes.edf", "cannot be read as a recording"),
        ("replay . --verify --json", "not a session"),
        ("sim --rig-out notes.edf", "not overwritten"),
        ("kinematics notes.edf --columns 1,2,3,4 --unit inch", "m, cm or mm"),
        ("unblind . --reason why", "not a study"),
    ],
)
def test_bad_input_exits_with_2_and_names_the_cause(tmp_path, arguments, cause):
    (tmp_path / "notes.edf").write_text("not EEG")
    result = labctl(*arguments.split(), cwd=tmp_path)
    assert (result.returncode, result.stdout) == (2, "")
    assert cause in result.stderr and "Traceback" not in result.stderr


def test_json_is_alone_on_standard_output_and_demos_pile_up(tmp_path):
    for number in (1, 2):
        result = labctl("demo", "--fast", "--study", "étude 1", "--json", cwd=tmp_path)
        summary = json.loads(result.stdout)
        assert (result.returncode, summary["participant"], summary["concerns"]) == (0, f"demo{number}", [])
        assert "Step 5 of 5" in result.stderr
    names = {path.name for path in (tmp_path / summary["session"]).iterdir()}
    assert names == {
        "recording.xdf",
        "session.log",
        "journal.jsonl",
        "trials.tsv",
        "report.html",
        "protocol.yaml",
        "rig.yaml",
        "model.json",
    }


def test_a_studys_own_copy_of_a_protocol_comes_first(tmp_path):
    cli("init", tmp_path, "--no-search")
    path = tmp_path / "protocols/day1.yaml"
    path.write_text(path.read_text().replace("trials: 50", "trials: 7"))
    assert "7 trials" in cli("check", "day1", "--study", tmp_path).stdout
    with pytest.raises(InputError, match="is a study already"):
        cli("init", tmp_path, "--no-search")


def test_users_text_stays_text_in_the_terminal(tmp_path):
    path = protocol_file(tmp_path, CALIBRATE, 'rest: {name: "[/red]\\e[2J", duration: 5 s}')
    assert "rest ([/red] [2J)" in cli("check", path).stdout


def test_the_report_is_whole_in_itself(demo):
    page = (demo.folder / "report.html").read_text()
    assert re.findall(r'(?:src|href)="([^"]{0,22})', page) == ["data:image/png;base64,"] * 5
    assert "The data are usable" in page and "trained on simulated data" in page


def test_a_study_knows_its_own_mains_so_train_refuses_another(tmp_path):
    cli("init", tmp_path, "--no-search")
    with pytest.raises(InputError, match="--mains work only on a table"):
        cli("train", tmp_path, "--mains", 60, "--out", tmp_path / "model.json")
