"""A table that Excel has open is named, and costs nothing else."""

from contextlib import closing

import pytest
import win32file

from helpers import CALIBRATE, cli, cli_json, options, simulate
from labctl.errors import HeldError, InputError
from labctl.io.files import is_held
from labctl.runner import launch

QUESTION = "questionnaire: {questions: [{id: hand, text: Which, choices: [left, right]}]}"


def in_excel(path):
    """Excel opens a table for writing, and lets others only read it."""
    access = win32file.GENERIC_READ | win32file.GENERIC_WRITE
    return closing(
        win32file.CreateFile(str(path), access, win32file.FILE_SHARE_READ, None, win32file.OPEN_EXISTING, 0, None)
    )


def test_a_resumed_session_ends_well_and_gets_its_other_files(tmp_path):
    first = simulate(tmp_path, CALIBRATE, "reach: {trials: 6}", QUESTION, faults=["end@12"], channels=10)
    table = first.folder / "trials.tsv"
    before = table.read_bytes()
    with in_excel(table), pytest.warns(match=r"trials\.tsv is open in another program.*labctl report"):
        resumed = launch.resume(first.folder, options=options(report=True))
    assert resumed.outcome == "completed" and table.read_bytes() == before
    assert (first.folder / "answers.tsv").exists() and (first.folder / "report.html").exists()
    assert not list(first.folder.glob(".*"))
    launch.rebuild(resumed, report=False)
    assert len(table.read_bytes()) > len(before)
    with in_excel(table):  # it has the right contents now, so there is nothing to say
        launch.rebuild(resumed, report=False)


def test_a_correction_is_entered_though_its_table_is_open(tmp_path):
    session = simulate(tmp_path, "rest: 2 s", QUESTION, channels=10)
    correct = "correct", tmp_path / "study", "--participant", "P1", "--question", "hand", "--reason", "a slip"
    assert [*session.answers().values()] == ["left"]
    with (
        in_excel(session.folder / "answers.tsv"),
        pytest.raises(HeldError, match=r"is corrected.*answers\.tsv is open"),
    ):
        cli(*correct, "--answer", "right")
    assert [*session.answers().values()] == ["right"]


def test_an_analysis_leaves_its_old_results_whole(tmp_path):
    simulate(tmp_path, "rest: 2 s", channels=10)
    cli("analyze", tmp_path / "study", "--jobs", 1)
    simulate(tmp_path, "rest: 2 s", channels=10, participant="P2")
    results = tmp_path / "study/analysis"
    before = {path: path.read_bytes() for path in results.iterdir()}
    with (
        in_excel(results / "quality.tsv"),
        pytest.raises(InputError, match=r"quality\.tsv is open.*Nothing was changed"),
    ):
        cli("analyze", tmp_path / "study", "--jobs", 1)
    assert {path: path.read_bytes() for path in results.iterdir()} == before
    assert len(cli_json("analyze", tmp_path / "study", "--jobs", 1)["quality"]) == 2


def test_a_file_that_a_script_merely_reads_is_held_too(tmp_path):
    (table := tmp_path / "table.tsv").write_text("a")
    with table.open():
        assert is_held(table)
    assert not is_held(table)


def test_erasing_goes_on_once_the_file_is_closed(tmp_path):
    home = simulate(tmp_path, "rest: 2 s", channels=10).folder.parent
    (home / "screening.csv").write_text("private")
    erase = "withdraw", home.parent, "--participant", "P1", "--erase", "--yes", "--reason", "asked"
    with in_excel(home / "screening.csv"), pytest.raises(PermissionError, match="screening"):
        cli(*erase)
    cli(*erase)
    assert not home.exists()
