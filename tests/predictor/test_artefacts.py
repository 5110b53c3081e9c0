"""Bad seconds are left out, and what holds no EEG is refused. The rests are real wherever that can be."""

import numpy as np
import pytest
from scipy import signal

import spoiling
from helpers import ROOT, cli, cli_json, simulate
from labctl.eeg.power import highpass, log_band_power
from labctl.errors import InputError
from labctl.predictor.rest import RestData
from labctl.predictor.spec import FeatureSpec
from labctl.runner.verify import verify
from labctl.session import events
from labctl.streams.layouts import EegLayout
from labctl.streams.recordings import open_eeg
from recordings import CAP, RATE, eeg, write

BETA = FeatureSpec(band=(12, 25), channels=("C3", "Pz"))
GAMMA = FeatureSpec(channels=("C3", "Pz"))


def features_of(data, labels=CAP, spec=BETA):
    layout = EegLayout(labels=labels, columns=range(len(labels)), scales=[1] * len(labels), sfreq=RATE)
    rest = RestData(layout, 50.0)
    rest.extend(np.arange(len(data)) / RATE, data.astype(np.float32))
    return rest.features(spec)


def left_out(features):
    return [(span.start_s, span.stop_s) for span in features.left_out]


@pytest.fixture(scope="module")
def real(public):
    """A minute of a real rest, and its labels."""
    file = open_eeg(public / "eeg/eegmat/Subject00_1.edf")
    return np.concatenate([data for _, data in file.chunks(0, 60)])[: 60 * RATE, :19], file.layout.labels[:19]


@pytest.mark.parametrize("number", range(10))
def test_real_rests_pass_in_a_band_that_they_have_and_in_no_other(public, number):
    command = "features", public / f"eeg/eegmat/Subject0{number}_1.edf", "--channels", "C3,C4,Pz", "--band"
    beta = cli_json(*command, "12-25")
    assert beta["problems"] == [] and beta["used_seconds"] > 0.9 * beta["seconds"]
    assert "is empty" in cli_json(*command, "90-160")["problems"][0]


def test_a_clean_rest_keeps_the_value_of_the_plain_formula(real):
    data, labels = real
    referenced = (data - data.mean(axis=1, keepdims=True))[:, [labels.index("EEG C3"), labels.index("EEG Pz")]]
    plain = log_band_power(highpass(referenced.T.astype(float), RATE), RATE, BETA.band, mains=(50,))
    features = features_of(data, labels)
    assert (list(features.log_power.values()), features.left_out) == (pytest.approx(plain, abs=1e-5), ())


def test_bursts_of_alpha_are_no_artefact(public):
    path = public / "eeg/eegmat/Subject07_1.edf"  # its alpha comes and goes by a factor of 30
    assert cli_json("features", path, "--channels", "Pz", "--band", "8-12")["used_seconds"] > 170


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", [spoiling.blinks, spoiling.movement, spoiling.pops, spoiling.muscle])
def test_added_artefacts_are_left_out(real, kind, seed):
    data, labels = real
    spoilt = features_of(data + kind(data.shape, labels, RATE, np.random.default_rng(seed)), labels)
    assert spoilt.problems == ()
    assert spoilt.log_power == pytest.approx(features_of(data, labels).log_power, abs=0.05)


def test_frequent_blinks_are_found_at_the_forehead_though_none_stands_out_at_the_channel(real):
    data, labels = real
    lid = np.tile(np.r_[np.hanning(150), np.zeros(850)], 30)
    blinking = data + np.outer(lid, [180 * ("Fp" in label) + 60 * (" F" in label) for label in labels])
    spoilt, clean = features_of(blinking, labels), features_of(data, labels)
    assert "blink or movement" in {span.cause for span in spoilt.left_out}
    assert spoilt.log_power == pytest.approx(clean.log_power, abs=0.05)


@pytest.mark.parametrize("harm", ["movement", "muscle", "zeros", "NaN", "rail", "one channel's NaN"])
def test_it_says_which_seconds_went(harm):
    data, span, rng = eeg(60), slice(20 * RATE, 22 * RATE), np.random.default_rng(1)
    clean = features_of(data, spec=GAMMA)
    data += 5000 * rng.normal(size=19)  # as a DC amplifier's offsets
    match harm:
        case "movement":
            data[span] += np.outer(np.hanning(1000) * np.sin(np.arange(1000) / 20), rng.normal(0, 1000, 19))
        case "muscle":
            data[span] += rng.normal(0, 45, (1000, 19))
        case "one channel's NaN":
            data[span, CAP.index("Pz")] = np.nan
        case _:
            data[span] = {"zeros": 0, "NaN": np.nan, "rail": 187_500}[harm]
    spoilt = features_of(data, spec=GAMMA)
    assert spoilt.problems == () and spoilt.log_power == pytest.approx(clean.log_power, abs=0.03)
    assert left_out(spoilt) == [pytest.approx((20, 22), abs=0.8)]


@pytest.mark.parametrize(
    ("seconds", "tense", "refused"), [(60, 25, False), (60, 40, True), (10, 1, False), (10, 3, True)]
)
def test_a_rest_is_refused_only_when_too_little_is_left(seconds, tense, refused):
    data = eeg(seconds)
    data[RATE : (1 + tense) * RATE] += np.random.default_rng(1).normal(0, 12, (tense * RATE, 19))
    problems = " ".join(features_of(data, spec=GAMMA).problems)
    assert ("Too little is left" in problems, "muscle" in problems) == (refused, refused)


def test_an_electrode_that_keeps_popping_costs_no_seconds_of_the_others(real):
    data, labels = real
    popping = data.copy()
    popping[:, 0] += 3000 * np.exp(-10 * ((np.arange(len(data)) / RATE + 0.5) % 3))
    features = features_of(popping, labels)
    assert (features.bad_channels, features.problems, features.left_out) == ({labels[0]: "unsteady"}, (), ())


@pytest.mark.parametrize("spread", [0, 100], ids=["the same everywhere", "unequal"])
def test_strong_hum_does_not_move_the_feature(real, spread):
    data, labels = real
    sizes = np.random.default_rng(0).normal(300, spread, 19)
    humming = features_of(data + np.outer(np.sin(2 * np.pi * 50.04 * np.arange(len(data)) / RATE), sizes), labels)
    assert humming.problems == () and bool(humming.notes) == bool(spread)
    assert humming.log_power == pytest.approx(features_of(data, labels).log_power, abs=0.03)


def test_the_reference_is_measured_but_a_dead_lead_is_not(real):
    data, labels = real
    pz = labels.index("EEG Pz")
    against_pz = features_of(data - data[:, [pz]], labels)
    assert against_pz.problems == () and "reference" in against_pz.notes[0]
    assert against_pz.log_power == pytest.approx(features_of(data, labels).log_power, abs=1e-4)
    for value in (0, 3276.7):
        assert "Pz is flat" in features_of(np.where(np.arange(19) == pz, value, data), labels).problems[0]


def test_a_lead_that_dies_or_gives_nan_is_never_the_reference():
    against_pz = eeg() - eeg()[:, [CAP.index("Pz")]]
    assert features_of(against_pz).problems == ()
    for first_seconds in (eeg(seed=1)[: 10 * RATE, 0], np.full(30 * RATE, np.nan)):
        against_pz[: len(first_seconds), CAP.index("Pz")] = first_seconds
        assert "Pz is flat" in features_of(against_pz).problems[0]


def test_a_session_remembers_that_a_silent_lead_was_alive_before_the_rest(tmp_path):
    data = eeg() - eeg()[:, [CAP.index("Pz")]]
    data[: 3 * RATE, CAP.index("Pz")] = eeg(3, seed=1)[:, 0]
    source = {"eeg_from": str(write(tmp_path / "r.vhdr", data))}
    session = simulate(tmp_path, "break: 6 s", "rest: 10 s", "predict: {channels: [Pz]}", simulation=source)
    assert "Pz is flat" in session.messages(events.Predicted)[0].result.reason


def test_a_steadily_tense_channel_leaves_the_average_and_is_not_measured():
    data = 0.6 * eeg()
    data[:, CAP.index("T7")] += np.random.default_rng(1).normal(0, 20, len(data))
    tense, without = features_of(data, spec=GAMMA), features_of(np.delete(data, 7, axis=1), CAP[:7] + CAP[8:], GAMMA)
    assert (tense.bad_channels, tense.log_power) == ({"T7": "muscle"}, pytest.approx(without.log_power))
    assert "T7 shows muscle" in features_of(data, spec=FeatureSpec(channels=("T7",))).problems[0]


def test_a_channel_of_white_noise_among_real_ones_is_noisy(real):
    data, labels = real
    open_input = np.random.default_rng(0).normal(0, 3, (len(data), 1))
    assert "C3 is noisy" in features_of(np.where(np.array(labels) == "EEG C3", open_input, data), labels).problems[0]


def test_hum_of_the_other_mains_frequency_is_named():
    hum = np.outer(np.sin(2 * np.pi * 60 * np.arange(30 * RATE) / RATE), np.linspace(-60, 60, 19))
    assert "hums at 60 Hz, but mains is given as 50" in features_of(eeg() + hum).problems[0]


def test_predict_does_not_take_what_was_recorded_of_a_broken_rest_for_a_whole_one(tmp_path):
    model = "--model", ROOT / "protocols/demo-model.json"
    stopped = simulate(tmp_path / "1", "rest: 30 s", faults=["eeg-stop@8"])
    assert "Too little is left" in cli_json("predict", stopped.parts[0].recording, *model)["reason"]
    ended = simulate(tmp_path / "2", "rest: 30 s", faults=["end@8"])
    with pytest.raises(InputError, match="no rest that ran to its end"):
        cli("predict", ended.parts[0].recording, *model)


@pytest.mark.parametrize(
    ("make", "problem"),
    [
        (lambda noise: 0.6 * noise, "like amplifier noise"),
        (lambda noise: signal.lfilter([0.2], [1, -0.9], noise, axis=0), "like amplifier noise"),
        (lambda noise: 8 * noise, "does not fall"),
        (lambda noise: eeg() * 1e-6, "may be in volts"),
        (lambda noise: eeg() * 1e3, "the unit"),
        (lambda noise: signal.sosfiltfilt(signal.butter(8, 45, fs=RATE, output="sos"), eeg(), axis=0), "filtered away"),
        (
            lambda noise: signal.sosfiltfilt(signal.butter(4, 100, fs=RATE, output="sos"), eeg(), axis=0),
            "filtered away",
        ),
    ],
)
def test_what_holds_no_signal_is_a_problem(make, problem):
    assert problem in features_of(make(np.random.default_rng(0).normal(size=(30 * RATE, 19))), spec=GAMMA).problems[0]


@pytest.mark.parametrize("noise_uv", [0.5, 2.5])
def test_a_band_that_holds_only_the_amplifiers_noise_is_a_problem(real, noise_uv):
    data, labels = real  # it has nothing above 70 Hz
    noisy = data + np.random.default_rng(0).normal(0, noise_uv, data.shape)
    assert "noise floor" in features_of(noisy, labels, GAMMA).problems[0]
    assert features_of(noisy, labels).problems == ()


def test_no_prediction_and_no_components_come_from_amplifier_noise(tmp_path):
    labels = [*CAP, "CCP3h", "CCP4h"]
    path = write(tmp_path / "r.vhdr", np.random.default_rng(0).normal(0, 0.6, (30 * RATE, 21)), labels)
    result = cli_json("predict", path, "--model", ROOT / "protocols/demo-model.json")
    assert (result["prediction"], result["probability"]) == (None, None) and "not EEG" in result["reason"]
    with pytest.raises(InputError, match="not EEG"):
        cli("ica", path)


def test_training_leaves_out_empty_bands_and_recordings_with_no_brain(tmp_path, public):
    write(tmp_path / "noise.vhdr", np.random.default_rng(0).normal(0, 0.6, (30 * RATE, 19)))
    rows = [f"{path},{number % 2},40" for number, path in enumerate(sorted((public / "eeg/eegmat").glob("*.edf")))]
    (table := tmp_path / "t.csv").write_text("\n".join(["recording,responder,stop", *rows, "noise.vhdr,1,30"]))
    command = "train", table, "--channels", "C3,C4,Pz", "--jobs", 1, "--out"
    trained = cli_json(*command, tmp_path / "model.json")
    assert list(trained["bands_left_out"]) == ["45-65 Hz", "65-90 Hz", "90-160 Hz"]
    assert list(trained["left_out"]) == ["noise.vhdr"] and max(cell["band"][1] for cell in trained["grid"]) == 45
    with pytest.raises(InputError, match="90-160 Hz is empty"):
        cli(*command, tmp_path / "gamma.json", "--band", "90-160")


def test_an_empty_band_spoils_a_sessions_rest_only_if_a_step_reads_it(tmp_path):
    low = signal.sosfiltfilt(signal.butter(8, 45, fs=RATE, output="sos"), eeg(channels=21), axis=0)
    source = {"eeg_from": str(write(tmp_path / "r.vhdr", low, [*CAP, "CCP3h", "CCP4h"]))}
    session = simulate(tmp_path, "rest: 8 s", "rest: 8 s", "predict", simulation=source)
    read, unread = (rest.features for rest in session.messages(events.RestEnded))
    assert (unread.problems, unread.log_power) == ((), {}) and "filtered away" in read.problems[0]
    assert session.messages(events.Predicted)[0].result.prediction is None
    assert verify(session.folder).identical


def test_a_session_and_its_recording_leave_out_the_same_seconds(tmp_path):
    data = eeg(channels=21)
    data[10 * RATE : 11 * RATE] += np.random.default_rng(1).normal(0, 45, (RATE, 21))
    source = {"eeg_from": str(write(tmp_path / "r.vhdr", data, [*CAP, "CCP3h", "CCP4h"]))}
    session = simulate(tmp_path, "break: 3 s", "rest: 20 s", simulation=source, report=True)
    (rest,) = session.messages(events.RestEnded)
    again = cli_json("features", session.parts[0].recording, "--start", rest.start_s, "--stop", rest.stop_s)
    assert left_out(rest.features) == [pytest.approx((10, 11), abs=0.3)]
    assert rest.features.model_dump(mode="json", exclude={"spectrum", "topography"}) == again
    assert str(rest.features.left_out[0]) in (session.folder / "report.html").read_text()
