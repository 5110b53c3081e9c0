"""What a model may claim, and when it must keep quiet."""

import mne
import numpy as np
import pytest

import newcomers
from helpers import CALIBRATE, ROOT, cli, cli_json, protocol_file
from labctl.errors import InputError
from labctl.predictor.discriminant import cautious_lda, plain_lda
from labctl.predictor.model import Model, predict
from labctl.predictor.spec import FeatureSpec
from newcomers import brier, filtered, forecasts, measured, simulated
from recordings import write

DEMO = Model.load(ROOT / "protocols/demo-model.json")


@pytest.fixture(scope="module")
def model():
    return newcomers.trained(seed=1, seconds=30)


@pytest.mark.parametrize("shape", ["independent channels, all differ", "correlated channels, all differ"])
def test_probabilities_from_19_people_are_better_than_plain_ldas(shape):
    ours, plain = (
        forecasts(np.random.default_rng(0), fit, shape, d_prime=1.5, cohorts=1000) for fit in (cautious_lda, plain_lda)
    )
    assert brier(*ours) < 0.9 * brier(*plain)
    probabilities, responder = ours
    assert responder[probabilities > 0.8].mean() > 0.8


def test_with_many_people_the_cautious_fit_is_the_plain_one():
    rng = np.random.default_rng(0)
    responder = np.arange(20_000) < 6000
    features = rng.normal(size=(20_000, 3)) @ rng.normal(size=(3, 3)) + np.outer(responder, [0.5, 0.1, -0.2])
    ours, plain = cautious_lda(features, responder), plain_lda(features, responder)
    assert [*ours.weights, ours.intercept] == pytest.approx([*plain.weights, plain.intercept], rel=0.03, abs=0.01)


@pytest.mark.parametrize("seconds", [30, 8])
def test_ordinary_newcomers_get_a_prediction_even_from_a_shorter_rest(model, seconds):
    rests = [measured(simulated(2, number, seconds)[1]) for number in range(40)]
    assert np.mean([predict(rest, model).prediction is not None for rest in rests]) >= 0.95


@pytest.mark.parametrize(("hertz", "kind"), [(100, "lowpass"), (10, "highpass")])
def test_another_filter_gets_no_prediction_rather_than_a_wrong_one(model, hertz, kind):
    for number in range(5):
        rest = simulated(3, number, 30, effect=1)[1]
        result = predict(measured(filtered(rest, hertz, kind)), model)
        assert (result.prediction, result.probability) == (None, None)
        assert "unlike that of the 19 people" in result.reason and "filters" in result.reason


def test_a_level_far_from_the_training_gets_no_prediction(model):
    rest = measured(simulated(3, 0, 30)[1])
    far = {name: level - 2 * (name == "Pz") for name, level in rest.log_power.items()}
    result = predict(rest.model_copy(update={"log_power": far}), model)
    assert result.probability is None and "standard deviations" in result.reason and "at Pz" in result.reason


def test_each_real_person_is_familiar_to_a_model_of_the_other_nine_until_filtered(public):
    spec = FeatureSpec(band=(12, 25), channels=("C3", "C4", "Pz"))
    whole, short, bent = [], [], []
    for path in sorted((public / "eeg/eegmat").glob("*.edf")):
        raw = mne.io.read_raw(path, verbose="error")
        labels, data = [name[4:] for name in raw.ch_names[:19]], raw.get_data()[:19, :80_000].T * 1e6
        for rests, version in ((whole, data), (short, data[:15_000]), (bent, filtered(data, 15, "lowpass"))):
            rests.append(measured(version, spec, labels).observation())
    refused = np.zeros(3)
    for out in range(10):
        others = Model.fit(whole[:out] + whole[out + 1 :], np.arange(9) < 4, spec, simulated=False)
        refused += [bool(others.strangeness(rests[out])) for rests in (whole, short, bent)]
    assert refused.tolist() == [0, 0, 10]


@pytest.mark.parametrize("policy", ["gate", "wait"])
@pytest.mark.parametrize("training", [{"max_statistic_p": 0.05}, {"max_statistic_p": "0.001"}, {"p_value": 0.001}])
def test_a_model_that_has_not_passed_its_test_may_only_observe(tmp_path, policy, training):
    (tmp_path / "model.json").write_text(DEMO.model_copy(update={"training": training}).model_dump_json())

    def check(policy):
        steps = CALIBRATE, "rest: 10 s", f"predict: {{model: model.json, policy: {policy}}}"
        return cli("check", protocol_file(tmp_path, *steps, "reach: {duration: 5 s, stimulation: A}"))

    assert check("observe").exit_code == 0
    with pytest.raises(InputError, match=r"chance.*may not decide who is stimulated"):
        check(policy)


def test_training_shows_when_it_is_the_denominator_that_differs(tmp_path):
    """Everyone has the same gamma, and responders have weaker alpha."""
    rows = ["recording,responder"]
    for number in range(16):
        rest = simulated(4, number, 20, gamma=0, muscle=1, alpha=0.4 if number % 2 else 1.6)[1]
        rows.append(f"{write(tmp_path / f'{number}_raw.fif', rest, newcomers.CAP[:32]).name},{number % 2}")
    (table := tmp_path / "table.csv").write_text("\n".join(rows))
    options = "--band", "90-160", "--jobs", 1
    found = cli_json("train", table, "--out", tmp_path / "one.json", *options)
    assert min(found["relative_accuracy"], found["total_power_accuracy"]) > 0.9 > 0.75 > found["absolute_accuracy"]
    printed = cli("train", table, "--out", tmp_path / "two.json", *options).stdout
    assert "Do not report this as the band's effect" in " ".join(printed.split())
