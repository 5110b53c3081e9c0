"""An analysis reads again only those of whom something has changed, and comes to the same."""

import pickle
import shutil
import traceback
from pathlib import Path

import pytest

from helpers import cli, cli_json, simulate
from labctl.study.analysis import profiles

QUESTION = "questionnaire: {questions: [{id: adverse, text: Anything, choices: [none, headache]}]}"


@pytest.fixture
def study(tmp_path):
    for who in ("P1", "P2"):
        simulate(tmp_path, "rest: 2 s", QUESTION, channels=10, participant=who)
    return tmp_path / "study"


@pytest.fixture
def analyze(study, monkeypatch):
    """Returns the results, and who was read for them."""
    read, usual = [], profiles._profile
    monkeypatch.setattr(profiles, "_profile", lambda *arguments: read.append(arguments[-1]) or usual(*arguments))

    def run():
        read.clear()
        return cli_json("analyze", study, "--jobs", 1), [*read]

    return run


def test_only_what_has_changed_is_read_again(study, analyze):
    first, read = analyze()
    assert read == ["P1", "P2"] and analyze() == (first, [])

    simulate(study.parent, "rest: 2 s", QUESTION, channels=10, participant="P3")
    assert analyze()[1] == ["P3"]

    cli("correct", study, "--participant", "P2", "--question", "adverse", "--answer", "headache", "--reason", "told")
    corrected, read = analyze()
    assert read == ["P2"] and "headache" in corrected["incidents"][0]["text"]

    with (study / "sub-P1/ses-test/recording.xdf").open("r+b") as recording:
        recording.seek(-3000, 2)
        recording.write(bytes(100))
    damaged, read = analyze()
    assert read == ["P1"] and "recording.xdf" in damaged["quality"][0]["concerns"]

    for folder in study.glob("*/.cache"):
        shutil.rmtree(folder)
    assert analyze() == (damaged, ["P1", "P2", "P3"])


def test_unblinding_is_noticed_once_and_new_reports_are_not(study, analyze):
    simulate(
        study.parent, "rest: {duration: 4 s, stimulation: A}", "rest: {duration: 4 s, stimulation: B}", participant="P3"
    )
    analyze()
    cli("unblind", study, "--reason", "it is over")
    assert analyze()[1] == ["P3"]
    cli("unblind", study, "--reason", "once more")
    cli("report", study / "sub-P1/ses-test")
    assert analyze()[1] == []


@pytest.mark.parametrize("name", ["journal.jsonl", "recording.xdf"])
def test_what_could_not_be_read_once_is_read_again(study, analyze, monkeypatch, name):
    whole, usual = cli_json("analyze", study, "--out", study.parent / "out", "--jobs", 1), Path.open
    assert not list(study.glob("*/.cache"))

    def held(path, *arguments, **more):
        if path.parts[-3:] == ("sub-P1", "ses-test", name) and "_profile" in str(traceback.extract_stack()):
            raise PermissionError(13, "Permission denied")
        return usual(path, *arguments, **more)

    with monkeypatch.context() as patch:
        patch.setattr(Path, "open", held)
        assert analyze()[0]["participants"] != whole["participants"]
    found, read = analyze()
    assert read == ["P1"] and (found["participants"], found["incidents"]) == (whole["participants"], whole["incidents"])


def test_it_is_erased_with_the_participant(study, analyze):
    analyze()
    cli("withdraw", study, "--participant", "P1", "--erase", "--yes", "--reason", "asked")
    analyze()
    assert not (study / "sub-P1").exists()


class Trap:
    def __init__(self, flag):
        self.flag = flag

    def __reduce__(self):
        return Path.touch, (self.flag,)


def test_a_cache_that_came_with_the_study_runs_no_code(study, analyze):
    first, _ = analyze()
    (cached,) = study.glob("sub-P1/.cache/*")
    cached.write_bytes(cached.read_bytes()[:32] + pickle.dumps(Trap(study / "sprung")))
    assert analyze() == (first, ["P1"]) and not (study / "sprung").exists()
