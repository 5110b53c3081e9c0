"""The phase estimator: its fit, its forecasts, and what it takes for an artefact."""

import subprocess
import sys

import numpy as np
import pytest

from labctl.errors import InputError
from labctl.phase.accuracy import accuracy_of, errors_of
from labctl.phase.bulk import estimate_all
from labctl.phase.estimator import LONGEST_HORIZON_S, Estimator
from labctl.phase.fit import fit
from labctl.phase.model import PhaseModel
from labctl.phase.truth import true_phase

RATE = 500
ALPHA = (8, 13)
TRAIN = 30 * RATE
LAPLACIAN = np.array([1, -0.5, -0.5, 0, 0, 0])


def rest(seconds=45, rate=RATE, channels=6, hz=10, strength=3, seed=0):
    """Return 1/f noise of about 10 µV, and a rhythm that waxes and wanders, strongest in the first channel."""
    count = round(seconds * rate)
    freqs = np.fft.rfftfreq(count, 1 / rate)[:, None]
    noise = np.fft.rfft(np.random.default_rng(seed).normal(size=(count, channels + 1)), axis=0)
    rhythm = strength * noise[:, :1] / (1 + 2j * (freqs - hz)) / (1 + np.arange(channels))
    return 2 * rate**0.5 * np.fft.irfft(noise[:, 1:] / np.sqrt(np.maximum(freqs, 0.5)) + rhythm, count, axis=0)


def first_of(samples):
    return np.eye(samples.shape[1])[0]


def scored(model, samples, rhythm, horizon=0.02):
    """Return the accuracy after the first 30 s."""
    estimates, first = estimate_all(model, samples, horizon), round(30 * model.sfreq)
    errors = errors_of(estimates.forecast, rhythm, model.sfreq, model.hz, horizon)
    return accuracy_of(errors[first:], estimates.rank[first:])


def fed(model, samples):
    estimator = Estimator(model)
    estimator.push(samples)
    return estimator


@pytest.fixture(scope="module")
def samples():
    return rest()


@pytest.fixture(scope="module")
def model(samples):
    return fit([samples[:TRAIN]], RATE, LAPLACIAN, ALPHA, (50,))


def test_the_truth_is_zero_at_a_positive_peak_whatever_the_offset():
    times = np.arange(10 * RATE) / RATE
    wave = 3 * np.exp(2j * np.pi * 10.3 * times)
    truth = true_phase(wave.real + 50_000 + 100 * times, RATE, 10)
    assert np.abs(truth - wave)[RATE:-RATE].max() < 0.05


@pytest.mark.parametrize(("rate", "hz", "band"), [(50, 5, (3, 8)), (119.88, 6, (4, 12)), (5000, 21, (15, 30))])
def test_a_steady_tremor_in_metres_is_forecast_at_every_horizon(rate, hz, band):
    times = np.arange(round(24 * rate)) / rate
    hand = 0.4 + 0.002 * np.cos(2 * np.pi * hz * times) + np.random.default_rng(0).normal(0, 2e-5, len(times))
    model = fit([hand[: round(21 * rate), None]], rate, np.ones(1), band)
    estimator = fed(model, hand[:, None])
    assert estimator.is_clean() and estimator.memory < 0.55 * rate
    for horizon in np.linspace(0, LONGEST_HORIZON_S, 14):
        ratio = estimator.forecast(horizon) / (0.002 * np.exp(2j * np.pi * hz * (times[-1] + horizon)))
        assert abs(np.angle(ratio, deg=True)) < 1.5 and abs(ratio) == pytest.approx(1, abs=0.05)


def test_confident_forecasts_are_better_and_ranks_are_shares(samples, model):
    accuracy = scored(model, samples, samples @ LAPLACIAN)
    assert accuracy.confident_error_deg < 0.6 * accuracy.error_deg < 25 and abs(accuracy.bias_deg) < 5
    for horizon in (0, 0.037, LONGEST_HORIZON_S):
        ranks = estimate_all(model, samples[:TRAIN], horizon).rank[model.memory :]
        assert np.quantile(ranks, [0.3, 0.7, 0.9]) == pytest.approx([0.3, 0.7, 0.9], abs=0.02)


def test_answers_depend_on_the_newest_samples_alone_and_equal_those_in_bulk(samples, model):
    samples = samples[:6000].copy()
    samples[2000:2100] += 5000
    samples[3000, 0] = np.nan
    samples[4000, 4] = np.inf
    bulk, estimator, end = estimate_all(model, samples, 0.033), Estimator(model), 0
    for size in np.random.default_rng(0).choice([1, 2, 7, 40, 300], 60):
        estimator.push(samples[end : (end := end + size)])
        forecast = estimator.forecast(0.033)
        afresh = fed(model, samples[max(end - model.memory, 0) : end])
        assert estimator.is_clean() == afresh.is_clean() == bulk.is_clean[end - 1]
        if estimator.is_clean():
            assert [afresh.forecast(0.033), bulk.forecast[end - 1]] == pytest.approx([forecast] * 2, rel=1e-9)
            assert estimator.rank(forecast, 0.033) == pytest.approx(bulk.rank[end - 1])
    assert 4500 < end <= len(samples)


def test_nothing_is_clean_until_the_memory_is_full(samples, model):
    estimator = fed(model, samples[: model.memory - 1])
    assert not estimator.is_clean() and estimator.rank(estimator.forecast(0), 0) == 0
    estimator.push(samples[model.memory - 1 : model.memory])
    assert estimator.is_clean()
    with pytest.raises(ValueError, match="horizon"):
        estimator.forecast(0.2)


def test_offset_drift_and_hum_that_the_rest_lacked_change_nothing(samples, model):
    times = np.arange(RATE)[:, None] / RATE
    nuisance = (1e5 + 300 * times + 200 * np.sin(2 * np.pi * 50 * times)) * np.arange(1, 7) ** 2 / 9
    plain = fed(model, samples[:RATE]).forecast(0.04)
    assert fed(model, samples[:RATE] + nuisance).forecast(0.04) == pytest.approx(plain, abs=0.01 * model.scale)


@pytest.mark.parametrize(
    ("channel", "spoil"),
    [
        (0, lambda values, times: values + 600 * np.exp(-(((times - 0.25) / 0.08) ** 2))),
        (0, lambda values, times: values + 600 * (times > 0.3)),
        (0, lambda values, times: values + 3000 * (times == 0)),
        (0, lambda values, times: values + 1000 * np.exp(-times / 0.3)),
        (4, lambda values, times: values + 5000 * np.sin(2 * np.pi * 10 * times) * (times < 0.03)),
        (4, lambda values, times: np.where(times == 0, np.nan, values)),
        (1, lambda values, times: np.where(times > 0.4, values[200], values)),
    ],
    ids=["blink", "step", "pop", "decay", "end of a train", "NaN", "flat neighbour"],
)
def test_an_artefact_is_not_clean(samples, model, channel, spoil):
    window = samples[: model.memory].copy()
    window[:, channel] = spoil(window[:, channel], np.arange(model.memory) / RATE)
    assert not fed(model, window).is_clean()


def test_a_messy_rest_gives_as_good_a_fit():
    tidy = rest(channels=10)
    times = np.arange(len(tidy))[:, None] / RATE
    hum = 150 * np.sin(2 * np.pi * 50.02 * times) + 30 * np.sin(2 * np.pi * 150.06 * times)
    messy = tidy + (20_000 + 20 * times + hum) * np.linspace(1, -1.3, 10)
    messy[:, 5:6] += 500 * np.exp(-(((times % 2.5 - 1) / 0.08) ** 2))  # blinks
    messy[:, 6:] = np.hstack([0 * times, np.nan * times, times, messy[:, 1:2]])
    messy[3000:3200] += 4000
    messy[7000:7050] = np.nan
    messy[9000:9600, 0] = 3e5
    model = fit([messy[:12_000], messy[12_000:12_010], messy[12_010:TRAIN]], RATE, first_of(messy), ALPHA, (50,))
    assert model.channels == (0, 1, 2, 3, 4, 9)
    best = scored(fit([tidy[:TRAIN]], RATE, first_of(tidy), ALPHA), tidy, tidy[:, 0])
    assert scored(model, messy, tidy[:, 0]).error_deg < best.error_deg + 2
    assert estimate_all(model, messy, 0).is_clean[TRAIN:].mean() > 0.97
    assert fed(model, messy).is_clean()


def test_a_model_is_small_and_the_same_after_json_or_rounding():
    samples = rest(21, 250, channels=128)
    model = fit([samples], 250, first_of(samples), ALPHA)
    text = model.model_dump_json()
    assert len(text) < 60_000 and PhaseModel.model_validate_json(text) == model
    nudged = samples * (1 + 1e-13 * np.random.default_rng(0).normal(size=samples.shape))
    again = fit([nudged], 250, first_of(samples), ALPHA)
    for name in ("mixing", "own_taps", "helper_taps", "sizes"):
        assert np.allclose(getattr(again, name), getattr(model, name), atol=1e-4)


def test_noise_is_refused():
    for seed in range(20):
        with pytest.raises(InputError, match="no rhythm at 8-13 Hz"):
            fit([rest(20 + 2 * seed, 128, channels=1, strength=0, seed=seed)], 128, np.ones(1), ALPHA)


@pytest.mark.parametrize(
    ("change", "band", "cause"),
    [
        (lambda samples: [samples[: 15 * RATE]], ALPHA, "takes 20 s"),
        (lambda samples: [], ALPHA, "takes 20 s"),
        (lambda samples: np.split(samples, 45), ALPHA, "too broken"),
        (lambda samples: [samples * [1, 0, 1, 1, 1, 1]], ALPHA, "is flat"),
        (lambda samples: [samples * [np.nan, 1, 1, 1, 1, 1]], ALPHA, "no finite values"),
        (lambda samples: [samples], (18, 28), "no rhythm"),
        (lambda samples: [samples], (60, 80), "within 3-30 Hz"),
    ],
)
def test_what_cannot_be_fitted_is_refused_with_its_cause(samples, change, band, cause):
    with pytest.raises(InputError, match=cause):
        fit(change(samples), RATE, LAPLACIAN, band)


def test_a_controller_need_not_wait_for_scipy():
    script = """import sys, labctl.phase.model
assert 'numpy' not in sys.modules
import labctl.phase.estimator
assert 'scipy' not in sys.modules"""
    subprocess.run([sys.executable, "-c", script], check=True)
