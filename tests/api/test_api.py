"""`import labctl`: sessions as data frames and as MNE's objects, within the blinding."""

import subprocess
import sys

import mne
import numpy as np
import pytest
import pyxdf

import labctl
from helpers import CALIBRATE, cli, new_study, protocol_file, simulate
from labctl.archive.samples import on_session_clock
from labctl.errors import InputError
from labctl.session.events import Logged, Notice, Onset, Scene
from labctl.tasks import catalogue

FAST = labctl.Options(fast=True, report=False)
STEPS = CALIBRATE, "rest: {name: first, duration: 5 s}", "reach: {trials: 4}"


def recorded(tmp_path, *faults):
    return labctl.open_session(str(simulate(tmp_path, *STEPS, faults=faults).folder))


def test_importing_it_loads_nothing_and_every_name_is_there():
    loaded = subprocess.check_output([sys.executable, "-c", "import labctl, sys; print(*sys.modules)"], text=True)
    assert not {"numpy", "pydantic"} & set(loaded.split())
    assert all(getattr(labctl, name).__name__ == name for name in labctl.__all__)
    assert cli("--version").stdout.startswith("labctl 0.")


def test_a_simulations_seed_and_faults_take_effect_and_a_misspelling_is_refused(tmp_path):
    protocol = str(protocol_file(tmp_path, "rest: 6 s"))

    def run(who, **settings):
        rig = labctl.Simulation(channels=10, **settings)
        return labctl.run(protocol, who, study=str(tmp_path / "study"), rig=rig, options=FAST)

    session = run("P1", seed=7, faults=["eeg-gap@2"])
    assert session.header.setup.seed == 7
    assert [notice.stream for notice in session.messages(Notice) if notice.topic == "gap"] == ["eeg"]
    with pytest.raises(ValueError, match="sead"):
        run("P2", sead=7)
    with pytest.raises(InputError, match="Did you mean 'effect'"):
        run("P2", traits={"efect": 1})
    with pytest.raises(InputError, match="given twice"):
        labctl.run(protocol, "P2", study=tmp_path / "study", rig=labctl.Simulation(seed=1), seed=2)


def test_the_raw_has_the_recorded_samples_a_montage_and_its_events(tmp_path):
    session = recorded(tmp_path)
    raw = session.to_mne()
    assert not raw.preload and len(raw.get_montage().ch_names) == 32
    (eeg, *_), _ = pyxdf.load_xdf(session.folder / "recording.xdf")
    assert np.array_equal((raw.get_data().T * 1e6).astype("f4"), eeg["time_series"][:, :32])
    assert np.array_equal(
        raw.get_data(["Cz", "C3"], 1234, 4321), raw.copy().load_data().get_data(["Cz", "C3"], 1234, 4321)
    )
    projected = raw.copy().set_eeg_reference(projection=True, verbose="error").apply_proj(verbose="error")
    assert np.abs(projected.get_data(stop=100).mean(axis=0)).max() < 1e-12
    durations = dict(zip(raw.annotations.description, raw.annotations.duration, strict=True))
    assert durations["rest/first"] == pytest.approx(5) and {"go", "trial", "fixation"} <= durations.keys()
    raw.save(tmp_path / "copy_raw.fif", verbose="error")
    assert len(mne.io.read_raw(tmp_path / "copy_raw.fif", verbose="error").annotations) == len(raw.annotations)


@pytest.mark.parametrize("fault", ["eeg-gap@8", "eeg-dropout@8", "eeg-clock-jump@8", "eeg-fast-clock@0"])
def test_each_epoch_lies_at_the_sample_nearest_its_cue_whatever_befell_the_stream(tmp_path, fault):
    session = recorded(tmp_path, fault)
    times = np.concatenate([times for name, times, _ in on_session_clock(session.parts[0]) if name == "eeg"])
    cues = [onset.time for onset in session.messages(Onset) if onset.scene.kind == "go"]
    epochs = session.epochs("go", verbose="error")
    assert epochs.events[:, 0].tolist() == [np.abs(times - cue).argmin() for cue in cues]
    assert epochs.metadata.go.tolist() == cues and epochs.metadata.trial.tolist() == [1, 2, 3, 4]
    if "clock" not in fault:
        marked = session.to_mne().annotations
        assert round(500 * marked.onset[marked.description == "BAD_gap"][0]) == np.diff(times).argmax()


def test_epochs_of_a_resampled_raw_and_of_a_resumed_session(tmp_path):
    ended = recorded(tmp_path, "end@17")
    session = labctl.resume(str(ended.folder), options=FAST)
    epochs = session.epochs("go", preload=True, verbose="error")
    assert set(epochs.metadata.part) == {1, 2} and (epochs.metadata.go == epochs.metadata.onset).all()
    raw = session.to_mne()
    assert raw.n_times == sum(session.to_mne(part).n_times for part in (1, 2))
    assert epochs.events[:, 0] / 500 == pytest.approx(
        raw.annotations.onset[raw.annotations.description == "go"][epochs.selection]
    )
    slower = session.epochs("go", raw=raw.load_data(verbose="error").resample(100, verbose="error"), verbose="error")
    assert slower.events[epochs.selection, 0] == pytest.approx(epochs.events[:, 0] / 5, abs=0.51)
    with pytest.raises(InputError, match="Did you mean 'planning'"):
        session.epochs("planing")


def test_a_raw_that_is_out_of_step_is_refused_and_a_cropped_one_keeps_its_own_trials(tmp_path):
    session = recorded(tmp_path)
    raw, whole = session.to_mne(), session.epochs("go", preload=True, verbose="error")
    between = whole.events[1:3, 0].mean() / 500
    late = session.epochs("go", raw=raw.copy().crop(between), preload=True, verbose="error")
    assert late.metadata.trial.tolist() == [3, 4] and np.array_equal(late.get_data(), whole.get_data()[2:])
    joined = mne.concatenate_raws([raw.copy().crop(0, 3), raw.copy().crop(4)], verbose="error")
    with pytest.raises(InputError, match="have moved"):
        session.epochs("go", raw=joined)
    assert list(session.epochs("fixation", verbose="error").metadata) == ["part", "onset"]


def words(session, when):
    """A lab's task that logs each trial before its onset, after it, or only now and then."""
    for trial in np.arange(4):
        row = Logged(name="words", values={"trial": trial})
        if when == "before":
            session.emit(row)
        onset = yield from session.show(Scene(kind="word"))
        yield from session.wait(onset + 1)
        if when == "after" or (when == "some" and trial % 2):
            session.emit(row)


@pytest.mark.parametrize(
    ("when", "trials"), [("before", [0, 1, 2, 3]), ("after", [0, 1, 2, 3]), ("some", [-1, 1, -1, 3])]
)
def test_a_labs_own_rows_go_with_their_own_onsets(tmp_path, monkeypatch, when, trials):
    monkeypatch.setitem(catalogue._PLANS, "break", lambda session, step: words(session, when))
    session = labctl.open_session(simulate(tmp_path, "break: 1 s", channels=10).folder)
    assert session.epochs("word", verbose="error").metadata.trial.fillna(-1).tolist() == trials


def test_a_recording_that_was_cut_short_is_refused(tmp_path):
    session = recorded(tmp_path)
    path = session.parts[0].recording
    path.write_bytes(path.read_bytes()[:500_000])
    with pytest.raises(InputError, match="ends or is damaged"):
        session.to_mne()


def test_nothing_tells_real_from_sham_until_unblinding(tmp_path):
    sessions = {}
    for first in ("real", "sham"):
        new_study(tmp_path / first / "study", first)
        steps = CALIBRATE, "reach: {duration: 12 s, stimulation: A}", "rest: 5 s"
        sessions[first] = labctl.open_session(simulate(tmp_path / first, *steps, traits={"effect": 0}).folder)
    with pytest.warns(UserWarning, match="blinded"):
        real, sham = (session.to_mne() for session in sessions.values())
    assert np.allclose(real.get_data(), sham.get_data(), atol=1e-9) and real.get_data()[:, -500:].any()
    assert list(real.annotations.description) == list(sham.annotations.description)
    with pytest.warns(UserWarning, match="blinded"):
        assert not len(sessions["real"].epochs("go", verbose="error").drop_bad(verbose="error"))
    for session in sessions.values():
        assert session.trials().condition.isna().all()
        assert not {"real", "sham"} & set((session.folder / "session.log").read_text().split())

    study = labctl.Study(str(tmp_path / "real/study"))
    assert study.trials().condition.isna().all()
    assert study.unblind("it is over")["P1"]["A"] == "real"
    trials = study.trials()
    assert (set(trials.condition), list(trials)[:2]) == ({"real"}, ["participant", "session"])
    assert trials.counts.tolist() == ((trials.outcome == "reached") & ~trials.ramp).tolist()
    revealed = sessions["real"].to_mne()
    assert np.abs(revealed.get_data()).max() > 1e-3 and "stimulation/A/real" in revealed.annotations.description


def test_a_study_leaves_out_whoever_withdrew(tmp_path):
    for who in ("P1", "P2"):
        simulate(tmp_path, CALIBRATE, "reach: {trials: 2}", participant=who, channels=10)
    cli("withdraw", tmp_path / "study", "--participant", "P1", "--reason", "moved away")
    with pytest.warns(UserWarning, match="Left out P1: withdrew"):
        assert labctl.Study(tmp_path / "study").trials().participant.tolist() == ["P2", "P2"]
    with pytest.raises(InputError, match="not a study"):
        labctl.Study(tmp_path)
