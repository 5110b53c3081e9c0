"""A person's own frequency, on real rests and on noise."""

import numpy as np
import pytest

from labctl.eeg.peaks import find_summit, spectrum_of
from labctl.predictor.offline import read_rest
from labctl.predictor.rhythms import own_frequency
from labctl.predictor.spec import FeatureSpec
from labctl.streams.recordings import open_eeg

RATE, ALPHA = 250, (8.0, 13.0)


def noise(rng, seconds):
    freqs = np.fft.rfftfreq(seconds * RATE, 1 / RATE)
    return np.fft.irfft(np.fft.rfft(rng.normal(size=seconds * RATE)) / np.maximum(freqs, 1) ** rng.uniform(0.5, 1))


def summit(samples):
    return find_summit(spectrum_of([samples], RATE), ALPHA, (50.0,))


def test_two_halves_of_a_real_rest_give_one_frequency(public):
    for path in sorted((public / "eeg/eegmat").glob("*.edf"))[:5]:
        halves = [read_rest(open_eeg(path, None), start=start, stop=start + 80) for start in (0, 80)]
        first, second = (own_frequency(half, FeatureSpec(band=ALPHA, channels=("Pz",))) for half in halves)
        assert first.hz == pytest.approx(second.hz, abs=0.55), path.name


@pytest.mark.parametrize("seconds", [4, 20])
def test_noise_has_no_clear_peak(seconds):
    rng = np.random.default_rng(seconds)
    assert not any(found and found.is_clear for found in (summit(noise(rng, seconds)) for _ in range(60)))


@pytest.mark.parametrize(("hz", "found"), [(8.4, 8.4), (11.15, 11.15), (7.2, None), (13.8, None)])
def test_a_rhythm_is_found_unless_it_lies_outside_the_range(hz, found):
    background = noise(np.random.default_rng(0), 60)
    top = summit(background + background.std() * np.sin(2 * np.pi * hz * np.arange(60 * RATE) / RATE))
    assert (top.hz if top and top.is_clear else None) == pytest.approx(found, abs=0.051)
