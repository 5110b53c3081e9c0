"""What a BIDS export says beside the samples, and what one for sharing leaves out."""

import datetime
import json
import re

import mne_bids
import pandas as pd
import pytest

from helpers import CALIBRATE, bids_errors, cli, saying, simulate, slower_tracker
from labctl.archive.sessions import Part
from labctl.errors import InputError
from labctl.session import events

QUESTIONS = "questionnaire: {questions: [{id: sex, text: S}, {id: age, text: A}, {id: adverse_events, text: E}]}"
FACTS = "mains: 50 Hz\neeg: {maker: BioSemi, reference: CMS, highpass: 0.1 Hz, lowpass: 200 Hz}\n"


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder = tmp_path_factory.mktemp("Smith")
    steps = QUESTIONS, CALIBRATE, "rest: 3 s", "reach: {duration: 9 s, stimulation: A}"
    answers = {"sex": "Female", "age": "93 years", "adverse_events": "Smith felt dizzy"}
    with saying((1, "bad", "C3"), (2, "note", "Smith")), slower_tracker():
        simulate(folder, *steps, simulation={"answers": answers})
        simulate(
            folder, QUESTIONS, "break: 1 s", participant="P2", simulation={"answers": {"sex": "Ms Smith"}}, channels=4
        )
    return folder / "study"


def export(study, root, *more):
    cli("export", study, "--bids", root, "--jobs", 1, *more)
    return root / "sub-P1/ses-test/eeg"


def table(folder, suffix):
    return pd.read_csv(next(folder.glob(f"*{suffix}.tsv")), sep="\t")


def test_it_states_only_what_is_known(study, tmp_path):
    folder = export(study, tmp_path / "bids")
    sidecar, channels = json.loads(next(folder.glob("*_eeg.json")).read_text()), table(folder, "channels")
    assert "Manufacturer" not in sidecar and sidecar["EEGReference"] == sidecar["HardwareFilters"] == "n/a"
    assert channels[["low_cutoff", "high_cutoff"]].isna().all(axis=None)
    assert channels.query("status == 'bad'")[["name", "status_description"]].to_numpy().tolist() == [
        ["C3", "marked by the operator"]
    ]
    assert "NOT measured" in next(folder.glob("*coordsystem.json")).read_text()
    assert "SIMULATED: P1, P2" in (tmp_path / "bids/README").read_text()
    assert table(tmp_path / "bids", "participants").sex.tolist() == ["F", "Ms Smith"]

    rows = table(folder, "events")
    trials, cues = (rows[rows.trial_type == kind].set_index("trial") for kind in ("trial", "go"))
    assert len(cues) >= 2 and set(cues.stimulation) == {"A"}
    assert cues.outcome.tolist() == trials.outcome[cues.index].tolist()
    assert (cues.onset - trials.onset[cues.index]).between(0.6, 1).all()
    assert rows[rows.trial_type == "fixation"][["step", "trial"]].fillna(0).to_numpy().tolist() == [[3, 0]]


def test_a_sessions_own_rig_describes_its_amplifier_and_a_later_one_fills_in(study, tmp_path):
    own = study / "sub-P1/ses-test/rig.yaml"
    recorded = own.read_text()
    (rig := tmp_path / "rig.yaml").write_text(FACTS)
    own.write_text(recorded.replace("eeg:\n", "eeg:\n  reference: FCz\n").replace("waveplayer", "uninstalled"))
    folder = export(study, tmp_path / "bids", "--rig", rig)
    own.write_text(recorded)
    sidecar = json.loads(next(folder.glob("*_eeg.json")).read_text())
    assert (sidecar["Manufacturer"], sidecar["EEGReference"]) == ("BioSemi", "FCz")
    assert table(folder, "channels")[["low_cutoff", "high_cutoff"]].iloc[0].tolist() == [0.1, 200]
    rig.write_text(FACTS.replace("0.1 Hz", "300 Hz"))
    with pytest.raises(InputError, match="swapped"):
        export(study, tmp_path / "other", "--rig", rig)


def test_one_for_sharing_is_valid_and_has_no_date_and_no_typed_text(study, tmp_path, monkeypatch):
    messages = Part.messages

    def with_a_labs_own_record(part, kind):
        own = events.Logged(time=part.entries[-1].time, name="rating", values={"value": 7, "comment": "Smith"})
        return [own] if kind is events.Logged else messages(part, kind)

    monkeypatch.setattr(Part, "messages", with_a_labs_own_record)
    folder = export(study, root := tmp_path / "bids", "--share", "--rig", facts_in(tmp_path))
    assert bids_errors(root) == []
    today = datetime.date.today()
    for path in (path for path in root.rglob("*") if path.is_file() and path.suffix != ".eeg"):
        assert not re.search(rf"Smith|{today:%Y-?%m-?%d}|{today:%Y}-", path.read_text()), path
    assert json.loads(table(folder, "events").message.dropna().item()) == {"value": 7}
    assert (root / "participants.tsv").read_text().splitlines()[1:] == ["sub-P1\t89\tF\tR", "sub-P2\tn/a\tn/a\tR"]

    raw = mne_bids.read_raw_bids(mne_bids.BIDSPath("P1", "test", "reach", datatype="eeg", root=root), verbose="error")
    places = raw.get_montage().get_positions()["ch_pos"]
    assert raw.info["meas_date"].year == 1920 and raw.info["bads"] == ["C3"]
    assert places["C3"][0] < -0.04 and places["Fz"][1] > 0.04 and places["Cz"] == pytest.approx([0, 0, 0.095])


def facts_in(folder):
    (rig := folder / "rig.yaml").write_text(FACTS)
    return rig
