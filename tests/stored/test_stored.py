"""Studies as each released format stored them. Every later release opens, reports, verifies, resumes and analyses them.

`format-1-cohort` was written by commit 6a3ccf0, with a tracker at 64 Hz to keep it small. P1 has components, P2 was
resumed, P3 was paused, P4 was left unfinished in block A, P5 was excluded, and P6 had an open-label try-out.
`expected.json` has what that release's analysis found, and what it had allocated.
"""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

import labctl
from helpers import ROOT, cli, cli_json, files_in, options
from labctl.archive import codec
from labctl.archive.current import recorded_current
from labctl.archive.derived import trials_table
from labctl.archive.sessions import RecordedSession
from labctl.config.simulation import Simulation
from labctl.errors import InputError
from labctl.predictor.model import Model
from labctl.runner import launch
from labctl.session import engine, events
from labctl.store.study import Study
from labctl.tasks.reach.records import TrialEnded


def unpack(name, folder):
    shutil.unpack_archive(ROOT / f"tests/stored/{name}.tar.xz", folder)
    return Study(folder / "study")


@pytest.fixture
def cohort(tmp_path):
    return unpack("format-1-cohort", tmp_path)


@pytest.fixture
def expected(cohort):
    return json.loads((cohort.folder.parent / "expected.json").read_text())


def test_a_stored_study_opens_whole(tmp_path):
    study = unpack("format-1", tmp_path)
    first, second = (study.session_folder("P1", name) for name in ("one", "two"))
    assert cli_json("replay", first, "--verify")["identical"] and cli_json("replay", second, "--verify")["identical"]
    summary = cli_json("report", second)
    (block,), (stored,) = summary["blocks"], summary["predictions"]
    assert (block["condition"], block["delivered_s"], block["reached"]) == ("real", 5, 2)
    again = cli_json("predict", second / "recording-2.xdf", "--model", second / "model.json")
    assert [again["probability"], stored["probability"]] == pytest.approx([0.000340092] * 2, rel=1e-4)
    assert "Train it again" in again["caveats"][1]
    assert len(study.unmixing("P1").kept) == 3
    assert len(cli_json("export", study.folder, "--bids", tmp_path / "bids", "--jobs", 1)["sessions"]) == 2


def test_every_stored_session_verifies_and_reports_the_same_trials(cohort):
    folders = sorted(cohort.folder.glob("sub-*/ses-*"))
    assert len(folders) == 11
    for folder in folders:
        tables = {path: path.read_bytes() for path in folder.glob("*.tsv")}
        verified = cli_json("replay", folder, "--verify")
        assert (verified["difference"], verified["checked"]) == (None, ["integrity", "results"])
        trials = RecordedSession.open(folder).messages(TrialEnded)
        assert verified["trials"] == sum(trial.outcome != "void" for trial in trials)
        launch.rebuild(RecordedSession.open(folder), report=folder.parent.name in ("sub-P2", "sub-P4"))
        session = RecordedSession.open(folder)
        assert tables.pop(folder / "trials.tsv", None) in (None, *both_tables(session))
        assert all(path.read_bytes() == table for path, table in tables.items())


def both_tables(session):
    """That release gave no conditions after unblinding."""
    return (session.folder / "trials.tsv").read_bytes(), trials_table(session, as_if_blinded=True)


@pytest.mark.parametrize(
    ("file", "right", "wrong", "named"),
    [
        ("journal.jsonl", b'"narj":', b'"narj":1', "trial 1 of step 4, kinematics, narj"),
        ("journal.jsonl", b'"outcome":"reached"', b'"outcome":"timeout"', "trial 1 of step 4, outcome"),
        ("journal.jsonl", b'"F3":-', b'"F3":-1', "the prediction of step 3"),
        ("journal.jsonl", b'"ramp":true', b'"on_ramp":true', "damaged"),
        ("recording.xdf", b"\0\0\0\x41", b"\0\0\0\x42", "not those that the session saw"),
    ],
)
def test_without_the_engine_a_changed_result_or_sample_is_still_found(cohort, file, right, wrong, named):
    path = cohort.session_folder("P1", "two") / file
    path.write_bytes(path.read_bytes().replace(right, wrong))
    assert named in cli_json("replay", path.parent, "--verify")["difference"]


def test_it_is_analysed_as_it_was_and_reading_changes_nothing(cohort, expected, tmp_path):
    before = files_in(cohort.folder)
    found = cli_json("analyze", cohort.folder, "--thesis", "--out", tmp_path / "out", "--jobs", 1)
    for row, stored in zip(found["responses"], expected["responses"], strict=True):
        assert {key: row[key] for key in stored} == pytest.approx(stored)
    quality = pd.read_csv(tmp_path / "out/quality.tsv", sep="\t").query("session == 'two'").set_index("participant")
    assert quality.delivered_s["P1"] == quality.delivered_s["P3"] == 46 and 43 < quality.delivered_s["P2"] < 46
    status = cli_json("status", cohort.folder)
    states = [row["state"] for row in status["participants"]]
    assert (states, status["disagreements"]) == (["done", "done", "done", "unfinished", "excluded", "due"], [])
    assert files_in(cohort.folder) == before


def test_it_goes_on_with_its_allocation_doses_and_exclusion(cohort, expected):
    recorded = {path: data for path, data in files_in(cohort.folder).items() if "/ses-" in path.as_posix()}
    session = launch.resume(cohort.session_folder("P4", "two"), options=options())
    assert [on.seconds for on in session.parts[1].messages(events.CurrentOn)] == pytest.approx([23 - 7.2117, 23], 1e-4)
    assert session.outcome == "completed" and cli_json("replay", session.folder, "--verify")["identical"]
    assert all(path.read_bytes() == data for path, data in recorded.items())

    with pytest.raises(InputError, match="excluded by the answer to 'epilepsy'"):
        run_in(cohort, "P5")
    assert cli_json("unblind", cohort.folder, "--reason", "over")["orders"] == expected["orders"]
    run_in(cohort, "P6")
    places = cohort.register().person("P6").places
    assert (places["open"].place, places["blinded"].place) == (4, 5)  # the try-out had shown the order at 4
    assert cli("status", cohort.folder).exit_code == 0


def run_in(cohort, participant, name="two", **more):
    return launch.run(name, participant, study=cohort.folder, rig=Simulation(channels=10), options=options(), **more)


def test_its_first_new_participant_is_enrolled_once_at_the_next_place(cohort):
    assert run_in(cohort, "P7").outcome == "completed"
    cli("rename", cohort.folder, "--participant", "P7", "--to", "P9", "--reason", "mistyped")
    assert cohort.select() == ["P1", "P2", "P3", "P4", "P5", "P6", "P9"]
    assert cohort.register().person("P9").places["blinded"].place == 5
    assert cli("status", cohort.folder).exit_code == 0


def test_if_it_has_lost_its_assignments_the_orders_are_recovered_from_the_sealed_logs(cohort, expected):
    (cohort.sealed.folder / "assignments.jsonl").unlink()
    with pytest.raises(InputError, match=r"P4 was stimulated in session two, but holds no place.*labctl repair"):
        launch.resume(cohort.session_folder("P4", "two"), options=options())
    cli("repair", cohort.folder, "--reason", "as advised")
    assert cli_json("unblind", cohort.folder, "--reason", "to compare")["orders"] == expected["orders"]


def test_another_allocation_than_its_own_is_refused(cohort):
    path = cohort.sealed.folder / "allocation.json"
    path.write_text(path.read_text().replace("real", "x").replace("sham", "real").replace("x", "sham"))
    with pytest.raises(InputError, match="another study's allocation"):
        cohort.unblind("it is over")


def test_a_folder_that_was_moved_out_before_the_upgrade_is_missed_and_its_dose_counts(cohort):
    shutil.rmtree(cohort.participant_folder("P2"))
    with pytest.raises(InputError, match="Session two of participant P2 is missing"):
        run_in(cohort, "P2")
    assert sum(dose.at_most for dose in cohort.register().person("P2").doses.values()) >= 46


def test_a_study_of_format_2_opens_and_verifies(tmp_path):
    """P01 was excluded by mistake, crashed, went on at half the current, and was renamed. P02 withdrew."""
    study = unpack("format-2", tmp_path)
    status = cli_json("status", study.folder)
    assert [(row["id"], row["state"]) for row in status["participants"]] == [("P01", "done"), ("P02", "withdrawn")]
    for name in ("one", "two"):
        verified = cli_json("replay", study.session_folder("P01", name), "--verify")
        assert (verified["difference"], verified["checked"]) == (None, ["integrity", "results"])
    summary = cli_json("report", study.session_folder("P01", "two"))
    assert [block["condition"] for block in summary["blocks"]] == ["real", "sham"]
    assert summary["participant"] == "P01" and "now 0.5 mApp" in summary["remarks"][-1]


def test_a_study_of_format_3_opens_and_replays_exactly_until_the_engines_revision_is_raised(tmp_path):
    """P1 passed a gate, and had a rotation under stimulation. It is still blinded."""
    study = unpack("format-3", tmp_path)
    session = labctl.open_session(study.session_folder("P1", "one"))
    verified = labctl.verify(session)
    assert (verified.difference, "exact replay" in verified.checked) == (None, engine.REVISION == 4)
    assert set(session.trials().rotation_deg) == {0, 30} and session.trials().condition.isna().all()
    assert Model.load(session.folder / "model.json").familiar.people == 19
    assert cli_json("report", session.folder)["blocks"][1]["delivered_s"] == 8


def test_a_study_with_a_design_opens_and_goes_on_with_its_order_and_its_frequency(tmp_path):
    """P1 has had the first of three visits, in trains, and kept the fallback frequency."""
    study = unpack("format-3-design", tmp_path)
    verified = labctl.verify(study.session_folder("P1", "visit1"))
    assert (verified.difference, "exact replay" in verified.checked) == (None, engine.REVISION == 4)
    assert cli_json("status", study.folder)["participants"][0]["due"] == ["visit2"]
    second = run_in(study, "P1", "visit")
    assert [(one.hz, one.source) for one in second.messages(events.FrequencyChosen)] == [(9.5, "kept")]
    assert cli_json("unblind", study.folder, "--reason", "over")["orders"] == {
        "P1": {"A": "gamma", "B": "alpha", "C": "sham"}
    }
    assert cli_json("analyze", study.folder, "--jobs", 1)["departures"] == []


@pytest.mark.filterwarnings("ignore:This session is blinded")
def test_a_session_with_locked_trains_opens_with_its_requests_and_its_measured_dose(tmp_path):
    """It is of format 4, and still blinded."""
    study = unpack("format-4", tmp_path)
    folder = study.session_folder("P1", "test")
    verified = labctl.verify(folder)
    assert (verified.difference, "the controller's requests" in verified.checked) == (None, engine.REVISION == 4)
    cli_json("unblind", study.folder, "--reason", "over")
    current = recorded_current(labctl.open_session(folder))
    assert current.doses[0].measured.ma_pp == pytest.approx(1, abs=0.01)
    assert len(current.trains) >= 3 and all(abs((train.met_deg + 180) % 360 - 180) < 60 for train in current.trains)


@pytest.mark.filterwarnings("ignore:This session is blinded")
def test_a_session_of_format_5_keeps_its_marked_channel_its_adverse_event_and_its_texts(tmp_path):
    """It was ended in its block and resumed, and the participant gave their own answer."""
    study = unpack("format-5", tmp_path)
    session = labctl.open_session(study.session_folder("P1", "test"))
    verified = labctl.verify(session)
    assert (verified.difference, "exact replay" in verified.checked) == (None, engine.REVISION == 5)
    assert session.to_mne().info["bads"] == ["Fz"] and session.header.setup.protocol.texts.wait == "Bitte warten."
    assert [(one.answer, one.by_participant) for one in session.messages(events.Answered)] == [("mild", True)]
    assert [row["text"] for row in cli_json("analyze", study.folder, "--jobs", 1)["incidents"]] == ["itching"]


def test_a_session_of_format_1_opens_in_mne(cohort):
    session = labctl.open_session(cohort.session_folder("P2", "two"))
    epochs = session.epochs("go", verbose="error")
    whole = epochs.metadata.dropna(subset="trial")
    assert whole.go.tolist() == whole.onset.tolist() and set(whole.part) == {1, 2}
    assert len(whole) == len(epochs.metadata) - 1  # the crash cut one trial short


def test_the_stored_schema_is_what_the_classes_write():
    """If this fails, add a step to `labctl.store.upgrades` where old journals need one, and write the file anew."""
    assert codec.journal_schema() == json.loads(Path(ROOT / "labctl/store/schema.json").read_text(encoding="utf-8"))


def test_every_event_has_a_stored_name():
    kinds = (*events.Event.__subclasses__(), *events.Trial.__subclasses__())
    own = [kind for kind in kinds if kind.__module__.startswith("labctl.") and kind is not events.Trial]
    assert len(own) > 20 and set(own) <= set(codec.NAMES)
