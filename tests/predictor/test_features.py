from dataclasses import replace

import mne
import numpy as np
import pytest
from scipy import signal

from helpers import ROOT, cli_json
from labctl.config.simulation import Simulation
from labctl.eeg.filters import LiveBandpass
from labctl.errors import InputError
from labctl.predictor.model import Model, predict
from labctl.predictor.offline import file_features
from labctl.predictor.rest import RestData
from labctl.predictor.spec import FeatureSpec
from labctl.session.events import RestEnded
from labctl.streams.layouts import EegLayout
from labctl_sim import demo_model
from labctl_sim.devices.base import Current
from labctl_sim.head import CAP
from labctl_sim.participant import Participant, generator
from labctl_sim.scalp import Scalp

PERSON = Participant.draw(Simulation())
RELAXED = replace(PERSON, muscle=0)
MODEL = Model.load(ROOT / "protocols/demo-model.json")


def scalp_data(seconds, person=PERSON, **state):
    head = Scalp(person, 32, generator(0))
    chunks = [head.read(250, **{"moving": False, "current": Current()} | state) for _ in range(seconds * 2)]
    return head.labels, np.concatenate(chunks)


def features_of(labels, data, spec=None, times=None, mains=50.0):
    layout = EegLayout(labels=labels, columns=range(len(labels)), scales=[1] * len(labels), sfreq=500)
    rest = RestData(layout, mains)
    rest.extend(np.arange(len(data)) / 500 if times is None else times, data.astype(np.float32))
    return rest.features(spec or FeatureSpec())


def test_features_follow_the_written_method(public):
    path = public / "eeg/rest_30ch.edf"
    raw = mne.io.read_raw(path, verbose="error")
    data = signal.sosfiltfilt(signal.butter(4, 3, "highpass", fs=250, output="sos"), raw.get_data()[:, 2500:17500])
    data = (data - data.mean(axis=0))[[raw.ch_names.index(name) for name in ("C3", "Pz")]]
    data = (data - data.mean(axis=1, keepdims=True)) / data.std(axis=1, keepdims=True)
    window, freqs = np.hamming(15000), np.arange(7501) / 60
    spectrum = np.abs(np.fft.rfft(data * window)) * np.sqrt(2 / (250 * (window**2).sum()))
    expected = np.log(spectrum[:, (freqs >= 12) & (freqs < 52) & (abs(freqs - 50) > 1)].mean(axis=1))
    result = cli_json(
        "features", path, "--band", "12-52", "--channels", "c3,PZ", "--start", 10, "--stop", 70, "--mains", 50
    )
    assert result["log_power"] == pytest.approx({"c3": expected[0], "PZ": expected[1]}, abs=1e-5)
    assert result["problems"] == []


def test_a_sessions_features_are_those_of_its_recording(demo):
    (rest,) = demo.messages(RestEnded)
    again = file_features(demo.parts[0].recording, FeatureSpec(), start=rest.start_s, stop=rest.stop_s)
    assert again.log_power == rest.features.log_power
    assert again.samples == 4000


def test_the_length_of_a_rest_does_not_shift_its_features():
    labels, data = scalp_data(120)
    short, long = (features_of(labels, part).log_power for part in (data[:15000], data))
    assert short == pytest.approx(long, abs=0.08)


def test_mains_harmonics_are_left_out_unless_asked_for():
    labels, data = scalp_data(10, RELAXED)
    data[:, labels.index("Pz")] += 3 * np.sin(2 * np.pi * 100 * np.arange(len(data)) / 500)
    without, unknown = (features_of(labels, data, mains=mains).log_power["Pz"] for mains in (50.0, None))
    assert features_of(labels, data, FeatureSpec(keep_mains=True)).log_power["Pz"] > without + 0.1
    assert unknown == pytest.approx(without, abs=0.02)


def spoil(data, column, how):
    noise = np.random.default_rng(0).normal(size=data.shape)
    match how:
        case "flat":
            data[1000:, column] = 3
        case "clipped":
            data[:, column] = np.clip(data[:, column] * 30, -200, 200)
        case "noisy":
            data[:, column] += signal.lfilter([1], [1, -0.99], 40 * noise[:, column])
        case "muscle":
            data[1000:3000, column] += 25 * noise[1000:3000, column]
        case "same signal":
            data[:] = data[:, :1] + 0.1 * noise


@pytest.mark.parametrize("how", ["flat", "clipped", "noisy", "muscle", "same signal"])
def test_a_bad_rest_gives_no_prediction_and_says_why(how):
    labels, data = scalp_data(10)
    assert predict(features_of(labels, data), MODEL).prediction
    spoil(data, labels.index("Pz"), how)
    result = predict(features_of(labels, data), MODEL)
    assert (result.prediction, result.probability) == (None, None)
    assert how in result.reason


def test_a_bad_channel_elsewhere_is_left_out_of_the_reference():
    labels, data = scalp_data(10)
    clean = features_of(labels, data)
    data[:, labels.index("O1")] += np.random.default_rng(0).normal(0, 400, len(data))
    noisy = features_of(labels, data)
    assert (noisy.problems, noisy.bad_channels["O1"]) == ((), "noisy")
    assert noisy.log_power == pytest.approx(clean.log_power, abs=0.03)


def test_an_amplifiers_test_signal_is_refused(public):
    result = file_features(public / "eeg/brainamp_32ch/test.vhdr", FeatureSpec(channels=("Fp1", "C3")))
    assert "test signal" in result.problems[0]


def test_impossible_features_give_every_reason(public):
    with pytest.raises(InputError, match=r"(?s)Nyquist.*no channel CCP3h, CCP4h"):
        file_features(public / "eeg/rest_30ch.edf", FeatureSpec())
    with pytest.raises(InputError, match="ends at 192 s"):
        file_features(public / "eeg/rest_30ch.edf", FeatureSpec(band=(8, 12), channels=("Pz",)), stop=200)


@pytest.mark.cohort
def test_the_demo_model_is_what_its_command_gives():
    trained = demo_model.train()
    assert trained.weights == pytest.approx(MODEL.weights, rel=1e-3)
    assert (trained.simulated, trained.training) == (True, MODEL.training)


def power(data, label, low, high):
    freqs, density = signal.welch(data[:, CAP.index(label)] - data.mean(axis=1), 500, nperseg=500)
    return density[(freqs >= low) & (freqs <= high)].mean()


def test_the_simulated_eeg_has_its_rhythms_and_saturates():
    _, still = scalp_data(30, RELAXED)
    assert power(still, "O1", 2, 4) > 3 * power(still, "O1", 28, 35)
    assert power(still, "O1", 9, 11) > 2 * power(still, "O1", 5, 7)
    assert power(still, "CCP3h", 105, 145) > 2 * power(still, "Fz", 105, 145)
    assert power(scalp_data(30, RELAXED, moving=True)[1], "C3", 17, 23) < 0.7 * power(still, "C3", 17, 23)
    assert features_of(*scalp_data(3, current=Current(1, 70))).bad_channels["C3"] == "clipped"
    assert "C3" not in features_of(*scalp_data(3, current=Current(0.001, 40))).bad_channels


def test_the_simulated_eeg_changes_with_tension_movement_and_time():
    _, usual = scalp_data(600, replace(PERSON, muscle=1))
    early, late = usual[:30_000], usual[-30_000:]
    _, tense = scalp_data(60, replace(PERSON, muscle=2))
    _, moving = scalp_data(60, replace(PERSON, muscle=1), moving=True)
    assert power(tense, "Fz", 105, 145) > 1.5 * power(early, "Fz", 105, 145)
    assert power(late, "O1", 8, 12) > 1.15 * power(early, "O1", 8, 12)
    assert power(moving, "O1", 8, 12) < 0.7 * power(early, "O1", 8, 12)


def test_the_live_filter_does_not_depend_on_chunks():
    data = np.random.default_rng(0).normal(size=(300, 3)) + 100
    sections = signal.butter(4, (1, 40), "bandpass", fs=500, output="sos")
    expected, _ = signal.sosfilt(sections, data, axis=0, zi=signal.sosfilt_zi(sections)[:, :, None] * data[0])
    live = LiveBandpass(500, 1, 40)
    assert np.concatenate([live(chunk) for chunk in np.split(data, [1, 2, 3, 50, 51])]) == pytest.approx(
        expected, abs=1e-8
    )
