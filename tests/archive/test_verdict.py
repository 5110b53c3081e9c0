"""When a session's data are called usable, what stays hidden, and what is never overwritten."""

import os
import shutil

import pytest

from helpers import CALIBRATE, cli, cli_json, new_study, simulate, since_start
from labctl.errors import InputError
from labctl.runner.fast import FastRoom
from labctl.session import events
from labctl.session.inputs import Frames
from labctl.study import bids

BLOCK = "reach: {duration: 20 s, stimulation: A}"


def verdict(session):
    summary = cli_json("report", session.folder)
    usable = "The data are usable" in (session.folder / "report.html").read_text(encoding="utf-8")
    assert usable == (not summary["concerns"])
    return summary


@pytest.mark.parametrize(
    ("file", "harm", "concern"),
    [
        ("recording.xdf", lambda data: data, None),
        ("recording.xdf", None, "recording.xdf is missing"),
        ("recording.xdf", lambda data: b"", "not an XDF file"),
        ("recording.xdf", lambda data: data[: len(data) // 2], "ends or is damaged"),
        ("recording.xdf", lambda data: data.replace(b"\0\0\0\x41", b"\0\0\0\x42", 1), "not those that the session saw"),
        ("journal.jsonl", lambda data: data.replace(b'"reached"', b'"timeout"', 1), "has been changed"),
        ("journal.jsonl", lambda data: data[:-20], "has lost the end of journal.jsonl"),
    ],
)
def test_usable_needs_intact_files(tmp_path, file, harm, concern):
    session = simulate(tmp_path, CALIBRATE, BLOCK, channels=4)
    path = session.folder / file
    path.write_bytes(harm(path.read_bytes())) if harm else path.unlink()
    assert [concern in found for found in verdict(session)["concerns"]] == [True] * bool(concern)
    assert cli_json("replay", session.folder, "--verify")["identical"] == (not concern)


@pytest.mark.parametrize("first", ["real", "sham"])
@pytest.mark.parametrize("fault", ["eeg-zeros", "eeg-nan"])
def test_dead_eeg_in_a_block_raises_the_alarm_in_either_condition(tmp_path, fault, first):
    new_study(tmp_path / "study", first)
    session = simulate(tmp_path, CALIBRATE, BLOCK, faults=[f"{fault}@10"], channels=4)
    assert since_start(session, session.messages(events.Alarm)[0]) == pytest.approx(10.6, abs=0.3)
    assert verdict(session)["concerns"]


def test_dead_eeg_that_raised_no_alarm_is_found_in_the_recording(tmp_path, monkeypatch):
    """As the first release recorded it."""
    monkeypatch.setattr("labctl.session.feeds.is_dead", lambda sample: False)
    session = simulate(tmp_path, CALIBRATE, BLOCK, faults=["eeg-zeros@8"], channels=4)
    (concern,) = verdict(session)["concerns"]
    assert session.outcome == "completed" and "the EEG was missing, zero or NaN" in concern


@pytest.mark.parametrize(("late", "usable"), [(5637, False), (89, True)])
def test_usable_needs_a_display_that_kept_up(tmp_path, monkeypatch, late, usable):
    monkeypatch.setattr(FastRoom, "begin", lambda room, setup: room.inbox.append(Frames(drawn=8943, late=late)))
    concerns = verdict(simulate(tmp_path, CALIBRATE, "reach: {trials: 2}", channels=4))["concerns"]
    assert concerns == ([] if usable else ["The display did not keep up: it dropped 5,637 of 8,943 frames."])


@pytest.mark.parametrize("block", [BLOCK, "reach: 20 s"])
def test_a_block_in_pieces_is_said_to_be(tmp_path, block):
    session = simulate(tmp_path, CALIBRATE, block, faults=["pause@12", "continue@40"], channels=4)
    summary = verdict(session)
    assert (summary["concerns"], summary["remarks"]) == ([], ["Step 2, reach, ran in 2 pieces."])
    assert "ran in 2 pieces" in (session.folder / "report.html").read_text(encoding="utf-8")


@pytest.mark.parametrize("faults", [[], ["end@26.8"]], ids=["at once", "after resuming"])
def test_an_amplifier_that_stays_at_its_rail_raises_no_alarm_and_spoils_no_rest(tmp_path, faults):
    new_study(tmp_path / "study", "real")
    session = simulate(tmp_path, CALIBRATE, BLOCK, "rest: 4 s", faults=faults)
    (off,) = session.messages(events.CurrentOff)
    if faults:
        cli("resume", session.folder, "--fast")
        session = session.open(session.folder)
    else:
        cli("unblind", tmp_path / "study", "--reason", "to see the rail")
        railed = "--start", since_start(session, off) + 10, "--stop", since_start(session, off) + 19
        with pytest.raises(InputError, match="mostly: flat"):
            cli("features", session.parts[0].recording, *railed)
    (rest,) = session.messages(events.RestEnded)
    assert rest.start_s > 24 and not rest.features.problems and not session.messages(events.Alarm)


@pytest.mark.parametrize("way", [os.symlink, os.link, shutil.copy, "folder", "over another"])
def test_masked_eeg_is_not_read_through_a_link_or_from_a_copy(tmp_path, way):
    recording = simulate(tmp_path, "rest: 4 s", CALIBRATE, BLOCK).parts[0].recording
    path = tmp_path / "elsewhere.xdf"
    if way == "folder":
        (tmp_path / "linked").symlink_to(recording.parent)
        path = tmp_path / "linked" / recording.name
    elif way == "over another":
        path = simulate(tmp_path, CALIBRATE, BLOCK, participant="P2").parts[0].recording
        cli("unblind", tmp_path / "study", "--participant", "P2", "--reason", "a headache")
        shutil.copy(recording, path)
    else:
        way(recording, path)
    assert cli_json("features", path, "--stop", 4)["problems"] == []
    for command in (["features", path], ["features", path, "--start", 15, "--stop", 25], ["ica", path]):
        with pytest.raises(InputError, match="blinded block"):
            cli(*command)
    with pytest.raises(InputError, match="blinded block"):
        cli("run", "demo", "--participant", "P3", "--sim", "--fast", "--eeg-from", path, "--study", tmp_path / "new")


def test_analyze_neither_overwrites_nor_deletes_a_file_of_the_users(tmp_path):
    simulate(tmp_path, "rest: 2 s", channels=4)
    out = tmp_path / "out"
    out.mkdir()
    for name in ("report.html", "responses.tsv"):
        (out / name).write_text("mine")
    analyze = "analyze", tmp_path / "study", "--out", out, "--jobs", 1
    with pytest.raises(InputError, match=r"report\.html is not as labctl wrote it"):
        cli(*analyze)
    assert [path.read_text() for path in out.iterdir()] == ["mine", "mine"]
    (out / "report.html").unlink()
    assert cli(*analyze).exit_code == cli(*analyze).exit_code == 0
    assert (out / "responses.tsv").read_text() == "mine"
    (out / "quality.tsv").write_text("with my notes")
    with pytest.raises(InputError, match=r"quality\.tsv is not as labctl wrote it"):
        cli(*analyze)


@pytest.mark.parametrize("exists", [False, True])
def test_an_interrupted_export_leaves_no_data_set_and_can_be_run_again(tmp_path, monkeypatch, exists):
    simulate(tmp_path, "rest: 2 s", channels=4)
    root = tmp_path / "bids"
    if exists:
        root.mkdir()
    export = "export", tmp_path / "study", "--bids", root, "--jobs", 1

    def interrupt(*arguments, **options):
        raise KeyboardInterrupt

    with monkeypatch.context() as patches:
        patches.setattr(bids.sessions, "event_table", interrupt)
        patches.setattr(shutil, "rmtree", lambda *arguments, **more: None)  # as when it is killed
        assert cli(*export).exit_code
    assert list(root.glob("[!.]*")) == []
    assert cli_json(*export)["sessions"] == ["sub-P1/ses-test"]
    assert (root / "dataset_description.json").exists() and not list(tmp_path.rglob("*draft"))
