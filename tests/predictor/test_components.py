import matplotlib
import mne
import numpy as np
import pytest
from scipy import signal

from helpers import cli, cli_json
from labctl.eeg.sobi import sobi
from labctl.errors import InputError
from labctl.io.reading import read_record
from labctl.predictor.unmixing import Unmixing


def amari_index(product):
    """0 if `product` is a scaled permutation, and at most 1."""
    size, n = np.abs(product), len(product)
    return sum((size.sum(axis) / size.max(axis) - 1).sum() for axis in (0, 1)) / (2 * n * (n - 1))


def test_sobi_recovers_simulated_sources():
    rng = np.random.default_rng(0)
    poles = 0.95 * np.exp(2j * np.pi * np.geomspace(4, 160, 20) / 500)
    sources = np.array([signal.lfilter([1], np.poly([p, p.conj()]).real, rng.normal(size=150_000)) for p in poles])
    mixing = rng.normal(size=(40, 20))
    data = mixing @ (sources / sources.std(axis=1, keepdims=True)) + 0.05 * rng.normal(size=(40, 150_000))
    found = sobi(np.split(data, 3, axis=1), 500, n_components=20)
    assert amari_index(np.linalg.pinv(found) @ mixing) < 0.01
    assert (np.linalg.pinv(found) @ data).std(axis=1) == pytest.approx(1, abs=0.01)


@pytest.fixture(scope="module")
def eeglab(public, tmp_path_factory):
    path, stored = public / "eeg/eeglab_32ch/eeglab_data.set", tmp_path_factory.mktemp("ica") / "ica.json"
    cli("ica", path, "--out", stored)
    raw = mne.io.read_raw(path, preload=True, verbose="error").filter(3, None, method="iir", verbose="error")
    return path, stored, read_record(stored, Unmixing), raw


def test_the_blink_component_is_proposed_for_removal_and_alpha_is_kept(eeglab):
    _, _, unmixing, raw = eeglab
    eeg = raw.get_data(list(unmixing.labels))
    sources = np.linalg.pinv(unmixing.mixing) @ (eeg - eeg.mean(axis=0))
    vertical_eog = raw.get_data(["FPz"])[0] - raw.get_data(["EOG1"])[0]
    blink = unmixing.components[np.abs(np.corrcoef(vertical_eog, sources)[0, 1:]).argmax()]
    assert not blink.keep and blink.reason.startswith("eyes")
    assert max(unmixing.components, key=lambda one: one.spectrum[10]).keep


def test_mnes_plots_and_apply_work_on_the_result(eeglab):
    matplotlib.use("Agg")
    _, _, unmixing, raw = eeglab
    ica, labels = unmixing.to_mne(), list(unmixing.labels)
    referenced = raw.copy().crop(0, 30).pick(labels).set_eeg_reference(verbose="error")
    with mne.use_log_level("error"):
        assert len(ica.plot_components(picks=range(4), show=False).axes) == 4
        assert ica.plot_properties(referenced, picks=[0], show=False)
        cleaned = ica.apply(referenced.copy()).get_data(["Pz", "C3"])
    matplotlib.pyplot.close("all")
    weights = unmixing.weights(labels, np.ones(len(labels), bool), ["Pz", "C3"])
    assert cleaned * 1e6 == pytest.approx(weights.T @ raw.copy().crop(0, 30).get_data(labels) * 1e6, abs=1e-6)


def test_a_channel_that_is_bad_today_does_not_enter(eeglab):
    unmixing = eeglab[2]
    usable = np.array(unmixing.labels) != "O1"
    weights = unmixing.weights(unmixing.labels, usable, ["Pz"])
    assert not weights[~usable].any() and weights.sum() == pytest.approx(0, abs=1e-9)


def test_a_review_is_stored_beside_the_proposal(eeglab, tmp_path):
    path, stored, unmixing, _ = eeglab
    (own := tmp_path / "own.json").write_bytes(stored.read_bytes())
    kept = unmixing.kept[0]
    (components,) = cli_json("ica", path, "--out", own, "--drop", kept)["components"].values()
    assert (components[kept]["keep"], components[kept]["proposed"]) == (False, True)
    assert read_record(own, Unmixing).kept == unmixing.kept[1:]
    assert "Changed on review" in own.with_suffix(".html").read_text()
    with pytest.raises(InputError, match="no component 99"):
        cli("ica", path, "--out", own, "--keep", 99)
    with pytest.raises(InputError, match="ever overwritten"):
        cli("ica", path, "--out", own)
