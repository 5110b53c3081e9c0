"""From a simulated cohort to a model, an analysis and a BIDS data set."""

import json
import os
import re
import shutil
import subprocess
from functools import partial

import mne
import mne_bids
import numpy as np
import pandas as pd
import pytest
import pyxdf

from helpers import ROOT, bids_errors, cli, cli_json, options, protocol_file
from labctl.archive.sessions import RecordedSession
from labctl.config.simulation import Simulation
from labctl.errors import InputError
from labctl.predictor.model import Model
from labctl.predictor.spec import BANDS
from labctl.runner import launch
from labctl.session import events
from labctl.study.members import block_speeds
from labctl_sim.devices.base import Current
from labctl_sim.head import CAP
from labctl_sim.participant import Participant, generator
from labctl_sim.scalp import Scalp
from manual import commands, typed
from processes import LABCTL

pytestmark = [pytest.mark.cohort, pytest.mark.xdist_group("cohort")]
SEED, SIZE = 11, 20
ALONE = "--jobs", 1


@pytest.fixture(scope="module")
def blinded(tmp_path_factory):
    """The manual's first study, with its own copies of the small protocols, which are shorter still."""
    folder = tmp_path_factory.mktemp("cohort")
    (protocols := folder / "rehearsal/protocols").mkdir(parents=True)
    for name in ("day1-small.yaml", "day2-small.yaml"):
        text = (ROOT / "protocols" / name).read_text().replace("duration: 30 s", "duration: 10 s")
        (protocols / name).write_text(text.replace("trials: 30", "trials: 6"))
    typed(folder, commands("first-study")[:1])
    yield folder / "rehearsal"
    shutil.rmtree(folder)


def copy_of(study, folder, *only):
    """Recordings are linked, and must be replaced, never changed."""

    def others(_, names):
        return [name for name in names if only and name.startswith("sub-") and name[4:] not in only and "_" not in name]

    def place(source, target):
        return (os.link if source.endswith(".xdf") else shutil.copy)(source, target)

    return shutil.copytree(study, folder / "study", ignore=others, copy_function=place)


@pytest.fixture(scope="module")
def rehearsed(blinded, tmp_path_factory):
    """The study after the rest of the manual's commands but the export, and what each printed."""
    folder = tmp_path_factory.mktemp("open")
    copy_of(blinded, folder).rename(folder / "rehearsal")
    return folder / "rehearsal", typed(folder, commands("first-study")[1:-1])


@pytest.fixture(scope="module")
def study(rehearsed):
    return rehearsed[0]


@pytest.fixture(scope="module")
def model(study):
    return study.parent / "predictor.json"


def truth_of(study):
    return pd.read_csv(study / "truth.tsv", sep="\t").set_index("participant")


def test_the_planted_cohort_has_the_stated_make_up():
    people = pd.DataFrame([vars(Participant.draw(Simulation(seed=1, participant=str(n)))) for n in range(3000)])
    responders, others = people[people.effect > 0].gamma, people[people.effect <= 0].gamma
    assert ((people.effect > 0).mean(), (people.effect < 0).mean()) == pytest.approx((0.3, 0.2), abs=0.02)
    assert (people.effect.min(), people.effect.max()) == pytest.approx((-1.1, 1.5), abs=0.01)
    assert (responders.mean() - others.mean()) / others.std() == pytest.approx(2.5, abs=0.1)


def test_before_unblinding_there_is_quality_only_and_no_training(blinded, tmp_path):
    found = cli_json("analyze", blinded, "--out", tmp_path, *ALONE)
    assert len(found["quality"]) == 2 * SIZE and "responses" not in found
    assert {path.name for path in tmp_path.glob("[!.]*")} == {
        "report.html",
        "participants.tsv",
        "quality.tsv",
        "sensations.tsv",
    }
    assert not re.search("sham|responder", (tmp_path / "report.html").read_text())
    with pytest.raises(InputError, match="labctl unblind"):
        cli("train", blinded, "--out", tmp_path / "model.json", *ALONE)


def test_the_manuals_first_study_runs_to_its_report(rehearsed, tmp_path):
    study, (quality, _, trained, predicted, results) = rehearsed
    assert "Chosen: power at 90-160 Hz" in trained and "passed its max-statistic test" in trained
    assert "Safety and quality only" in quality and f"{SIZE} analysed" in results
    assert "probability of responding" in predicted
    assert "Effect size" in (study / "analysis/report.html").read_text(encoding="utf-8")
    # The export runs on all cores, which share the list of participants. Four show that.
    copy_of(study, tmp_path, "P01", "P02", "P03", "P04").rename(tmp_path / "rehearsal")
    export = commands("first-study")[-1]
    assert "Exported 8 sessions" in subprocess.check_output([*LABCTL, *export], cwd=tmp_path, text=True)
    assert len(pd.read_csv(tmp_path / "rehearsal-bids/participants.tsv", sep="\t")) == 4
    assert len(list(tmp_path.glob("rehearsal-bids/*/*/eeg/*.vhdr"))) == 8
    shutil.rmtree(tmp_path)


def test_trials_on_a_ramp_do_not_count(blinded):
    session = RecordedSession.open(blinded / "sub-P01/ses-day2")
    table = pd.read_csv(session.folder / "trials.tsv", sep="\t").query("stimulation == 'A' and outcome == 'reached'")
    assert table.ramp.sum() >= 1 and len(table) >= 30
    assert block_speeds(session)["A"] == pytest.approx(table[table.ramp == 0].mean_speed_m_s)


def test_training_searches_the_whole_grid_and_the_planted_band_predicts(study, model):
    trained, truth = Model.load(model), truth_of(study)
    assert [(cell["rest"], tuple(cell["band"])) for cell in trained.training["grid"]] == [
        (rest, band) for rest in ("baseline", "after1", "before2") for band in BANDS.values()
    ]
    assert trained.simulated
    assert trained.training["accuracy"] == max(cell["accuracy"] for cell in trained.training["grid"])
    assert trained.features.band == (90, 160) and not trained.unproven()
    rests = [
        RecordedSession.open(study / f"sub-{name}/ses-day2").messages(events.RestEnded)[:3] for name in truth.index
    ]
    for same_rest in zip(*rests, strict=True):
        assert np.corrcoef([rest.features.log_power["CCP3h"] for rest in same_rest], truth.gamma)[0, 1] > 0.85
    labels = {one["name"]: one["responder"] for one in trained.training["data"]}
    assert np.mean([labels[name] == truth.responder[name] for name in truth.index]) >= 0.9
    with pytest.raises(InputError, match="ever overwritten"):
        cli("train", study, "--out", model)


def test_a_dask_cluster_gives_the_same_model(study, model, tmp_path, lab):
    training = lab.start("train", study, "--out", tmp_path / "dask.json", "--dask", "local")
    assert training.finish() == 0
    assert "passed its max-statistic test" in training.output
    assert Model.load(tmp_path / "dask.json").weights == pytest.approx(Model.load(model).weights)


def test_predict_reads_a_sessions_first_rest_as_the_session_did(blinded):
    session = RecordedSession.open(blinded / "sub-P03/ses-day2")
    result = cli_json("predict", session.parts[0].recording, "--model", ROOT / "protocols/demo-model.json")
    assert result["log_power"] == session.messages(events.RestEnded)[0].features.log_power
    assert result["prediction"] == ("responder" if result["probability"] > 0.5 else "non-responder")


def test_components_from_day_1_clean_day_2_live(study, tmp_path):
    own = copy_of(study, tmp_path)
    fitted = cli_json("ica", own, *ALONE)["components"]
    assert len(fitted) == SIZE
    assert all(any(one["reason"].startswith("eyes") for one in found) for found in fitted.values())
    cli("train", own, "--out", tmp_path / "model.json", "--band", "90-160", *ALONE)
    trained = Model.load(tmp_path / "model.json")
    assert trained.features.ica and not trained.unproven()

    protocol = protocol_file(tmp_path, "rest: 10 s", "predict: {model: model.json}")
    run = partial(launch.run, protocol, study=own, rig=Simulation(channels=32), options=options(), seed=SEED)
    with pytest.raises(InputError, match=r"run: labctl ica .* --participant P99"):
        run("P99")
    session = run("P01")
    (live,) = session.messages(events.Predicted)
    recording = session.parts[0].recording
    assert cli_json("predict", recording, "--model", tmp_path / "model.json")["log_power"] == pytest.approx(
        live.result.log_power
    )
    assert cli_json("features", recording)["log_power"] != pytest.approx(live.result.log_power, abs=0.01)
    cli("ica", own, "--participant", "P01", "--drop", "0,1,2,3,4,5")
    assert cli_json("replay", session.folder, "--verify")["identical"]


def write_recording(path, data):
    raw = mne.io.RawArray(data.T * 1e-6, mne.create_info(list(CAP[:32]), 500, "eeg"), verbose="error")
    if path.suffix == ".fif":
        raw.save(path, verbose="error")
    else:
        mne.export.export_raw(path, raw, verbose="error")


def test_the_analysis_has_every_part_and_leaves_out_what_it_must(study, model, tmp_path):
    own, truth = copy_of(study, tmp_path), truth_of(study)
    (own / "sub-P01/withdrawn.txt").write_text("<b>moved</b> away\n")
    shutil.rmtree(own / "sub-P02/ses-day1")
    recording = own / "sub-P03/ses-day2/recording.xdf"
    whole = recording.read_bytes()
    recording.unlink()
    recording.write_bytes(whole[: len(whole) // 2])
    write_recording(tmp_path / "saline_raw.fif", np.random.default_rng(0).normal(0, 1.2, (10_000, 32)))

    frozen = ROOT / "protocols/demo-model.json"
    found = cli_json("analyze", own, "--model", frozen, "--saline", tmp_path / "saline_raw.fif", *ALONE)
    reasons = {row["participant"]: row["reason"] for row in found["participants"] if row["reason"]}
    assert list(reasons) == ["P01", "P02", "P03"]
    assert "withdrew" in reasons["P01"] and "ses-day1 is missing" in reasons["P02"] and "damaged" in reasons["P03"]
    responses = pd.read_csv(own / "analysis/responses.tsv", sep="\t").set_index("participant")
    assert responses.effect_size.to_numpy() == pytest.approx(truth.effect[responses.index].to_numpy(), abs=0.45)
    assert np.sum(found["validation"]["confusion"]) == found["group"]["n"] == found["group"]["controls"] == SIZE - 3
    assert all(3 < row["mean_db"] < 25 for row in found["snr"])
    assert [row["factor"] for row in found["associations"]][:3] == ["sex", "order", "strongest sensation"]
    assert sum(row["n"] for row in found["blinding"]) == 2 * (SIZE - 3)
    assert f"{SIZE - 3} simulated participants" in found["methods"] and "1 mApp at 70 Hz" in found["methods"]
    assert "&lt;b&gt;moved" in (own / "analysis/report.html").read_text()


def test_a_model_is_not_validated_on_those_it_was_trained_on(study):
    page = (study / "analysis/report.html").read_text(encoding="utf-8")
    assert f"The {SIZE} that it was trained on are left out" in page and "gave 0 predictions" in page
    table = pd.read_csv(study / "analysis/state_or_trait.tsv", sep="\t")
    assert table.day.tolist() == ["first day"] * 4 + ["day of stimulation"] * 3
    assert (table.bands == len(BANDS)).all()


def test_training_from_a_table_of_other_peoples_recordings(tmp_path):
    rows = ["Recording;Responder", "missing.edf;1"]
    for number, suffix in enumerate(["_raw.fif", ".vhdr", ".edf", ".set", ".bdf"] * 2):
        person = Participant.draw(Simulation(participant=str(number), traits={"gamma": 3 if number % 2 else -3}))
        path = tmp_path / f"é {number}{suffix}"
        write_recording(path, Scalp(person, 32, generator(number)).read(10_000, moving=False, current=Current()))
        rows.append(f"{path.name};{number % 2}")
    (tmp_path / "table.csv").write_text("\n".join(rows), encoding="utf-8-sig")
    result = cli_json("train", tmp_path / "table.csv", "--out", tmp_path / "model.json", *ALONE)
    assert (result["participants"], result["accuracy"], result["simulated"]) == (10, 1, False)
    assert list(result["left_out"]) == ["missing.edf"]
    assert cli_json("predict", path, "--model", tmp_path / "model.json")["prediction"] == "responder"


@pytest.mark.parametrize("unblinded", [True, False])
def test_the_export_is_valid_and_reads_back_the_same(blinded, study, tmp_path, unblinded):
    own, root = copy_of(study if unblinded else blinded, tmp_path, "P01", "P02"), tmp_path / "é.ds.data.eeg/bids"
    (own / "sub-P02/withdrawn.txt").touch()
    result = cli_json("export", own, "--bids", root, *ALONE)
    assert result["sessions"] == ["sub-P01/ses-day1", "sub-P01/ses-day2"]
    assert "withdrew" in result["left_out"]["sub-P02"] and "is missing" in result["left_out"]["sub-P03"]
    assert bids_errors(root) == []

    path, session = mne_bids.BIDSPath("P01", "day2", "reach", datatype="eeg", root=root), own / "sub-P01/ses-day2"
    raw = mne_bids.read_raw_bids(path, verbose="error")
    (eeg, tracker, markers), _ = pyxdf.load_xdf(session / "recording.xdf")
    assert json.loads(raw.filenames[0].with_suffix(".json").read_text())["RecordingDuration"] == raw.times[-1]
    assert np.array_equal((raw.get_data().T * 1e6).astype("f4"), eeg["time_series"][:, :32])
    cues = [
        time for time, (text,) in zip(markers["time_stamps"], markers["time_series"], strict=True) if '"go"' in text
    ]
    onsets = raw.annotations.onset[raw.annotations.description == "go"]
    assert onsets == pytest.approx(np.array(cues) - eeg["time_stamps"][0], abs=0.0011)

    table = pd.read_csv(path.copy().update(suffix="events", extension=".tsv").fpath, sep="\t")
    exported, trials = table[table.trial_type == "trial"], pd.read_csv(session / "trials.tsv", sep="\t")
    for column in ("outcome", "target_up", "stimulation", "narj"):
        pd.testing.assert_series_equal(exported[column].reset_index(drop=True), trials[column])
    assert ("amplitude_ma_pp" in table) == unblinded
    if unblinded:
        assert sorted(table[table.trial_type == "stimulation"].amplitude_ma_pp) == [0.001, 1]
    motion = pd.read_csv(next(root.glob("sub-P01/ses-day2/motion/*_motion.tsv")), sep="\t", header=None).to_numpy()
    assert np.array_equal(motion[:, :3].astype("f4"), tracker["time_series"][:, :3] * np.float32([1, 1, -1]))
    assert np.abs(motion[:, -1] - (tracker["time_stamps"] - tracker["time_stamps"][0])).max() < 2e-6
