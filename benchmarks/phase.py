"""The phase estimator beside meegkit's endpoint-corrected Hilbert transform (ecHT), on public rests.

Everything is fitted on a recording's first minute, and scored on the remainder.
"""

import itertools
import timeit
from contextlib import suppress

import numpy as np
from meegkit.phase import ECHT
from scipy import signal

from common import DATA, best_time, report
from labctl.eeg.names import find_channels
from labctl.errors import InputError
from labctl.phase.accuracy import accuracy_of, errors_of
from labctl.phase.bulk import estimate_all
from labctl.phase.estimator import Estimator
from labctl.phase.fit import fit
from real_rests import read_rest

RATE = 250.0
BAND = (8.0, 13.0)
TRAIN_S = 60
HORIZONS = (0.02, 0.04)
CHANNELS = ("Pz", "O1", "O2", "P3", "P4")
NOISE_RUNS = 300


def echt_taps(sfreq, centre, seconds=1.0, order=2, width=0.25):
    """The ecHT's newest value is linear in its window, so its answers to impulses give it for a whole recording."""
    size = round(seconds * sfreq)
    band = centre * (1 - width), centre * (1 + width)
    echt = ECHT(*band, sfreq, n_fft=size, filt_order=order).fit(np.zeros(size))
    if seconds != 1:  # meegkit rounds its frequencies to whole hertz, which would handicap these windows
        freqs = np.fft.fftshift(np.fft.fftfreq(size, 1 / sfreq))
        echt.coef_ = signal.freqz(*signal.butter(order, band, "band", fs=sfreq), freqs, fs=sfreq)[1][:, None]
    taps = echt.transform(np.eye(size))[-1]
    return taps[::-1]


def echt_forecasts(trace, taps, hz, horizon):
    return signal.oaconvolve(trace, taps)[: len(trace)] * np.exp(2j * np.pi * hz * horizon)


def tuned_echt(trace, sfreq, hz, horizon):
    """Choose the window, order, width and centre that do best on the first minute, and take out their bias."""
    train = trace[: round(TRAIN_S * sfreq)]
    # The error of a forecast of 1 is the truth's angle, negated. So the truth is computed only once.
    untruth = np.exp(1j * errors_of(np.ones(len(train)), train, sfreq, hz, horizon))
    scored = np.isfinite(untruth) & (np.arange(len(train)) > sfreq)
    candidates = []
    for seconds, order, width, shift in itertools.product(
        (2 / hz, 3 / hz, 0.4, 0.5, 1), (1, 2), (0.1, 0.15, 0.25, 0.4, 0.6), (-0.5, 0, 0.5)
    ):
        taps = echt_taps(sfreq, hz + shift, seconds, order, width)
        errors = np.angle(echt_forecasts(train, taps, hz, horizon) * untruth)[scored]
        calibration = np.exp(-1j * np.angle(np.exp(1j * errors).mean()))
        candidates.append((np.abs(np.angle(np.exp(1j * errors) * calibration)).mean(), taps * calibration))
    return min(candidates, key=lambda candidate: candidate[0])[1]


def compare(rest, channel, horizon):
    """Return the accuracy of labctl, the ecHT and the tuned ecHT, and the share that is clean. Each scores all."""
    column = find_channels([channel], rest.labels)[channel]
    trace, first = rest.samples[:, column], round(TRAIN_S * rest.sfreq)
    model = fit([rest.samples[:first]], rest.sfreq, np.eye(len(rest.labels))[column], BAND, (50, 60))
    ours = estimate_all(model, rest.samples, horizon)
    forecasts = [ours.forecast]
    for taps in (echt_taps(rest.sfreq, model.hz), tuned_echt(trace, rest.sfreq, model.hz, horizon)):
        forecasts.append(echt_forecasts(trace, taps, model.hz, horizon))
    accuracies = [
        accuracy_of(errors_of(forecast, trace, rest.sfreq, model.hz, horizon)[first:], np.abs(forecast[first:]))
        for forecast in forecasts
    ]
    return accuracies, ours.is_clean[first:].mean()


def accuracy(name, rests, channel, horizon):
    results = []
    for rest in rests:
        with suppress(InputError):  # no rhythm at this channel
            results.append(compare(rest, channel, horizon))
    accuracies, clean = zip(*results, strict=True)
    what = f"{name}, {channel}, {horizon * 1000:g} ms"
    for part, key in (("all", "error_deg"), ("confident quarter", "confident_error_deg")):
        ours, plain, tuned = np.mean([[getattr(one, key) for one in three] for three in accuracies], axis=0)
        report(
            f"{what}: {part}",
            f"{ours:.1f}°",
            f"ecHT {plain:.1f}°, {ours / plain:.3f}",
            f"tuned {tuned:.1f}°, {ours / tuned:.3f}",
        )
    biases = np.array([three[0].bias_deg for three in accuracies])
    report(
        f"{what}: {len(results)} of {len(rests)} with a rhythm",
        f"bias {biases.mean():+.1f}°, at worst {np.abs(biases).max():.1f}°",
        f"clean {np.mean(clean):.1%}, at worst {min(clean):.1%}",
    )


def made_up(rng, seconds, sfreq, n_channels, alpha=0.0):
    """Return 1/f noise, with so much of a rhythm at 10 Hz in every channel."""
    freqs = np.fft.rfftfreq(round(seconds * sfreq), 1 / sfreq)[:, None]
    noise = np.fft.rfft(rng.normal(size=(round(seconds * sfreq), n_channels + 1)), axis=0)
    rhythm = alpha * noise[:, :1] * np.exp(-((freqs - 10) ** 2))
    return np.fft.irfft(noise[:, 1:] / np.sqrt(np.maximum(freqs, 0.1)) + rhythm, axis=0)


def refusals():
    accepted = 0
    for seed in range(NOISE_RUNS):
        with suppress(InputError):
            fit([made_up(np.random.default_rng(seed), 20 + seed % 3 * 20, RATE, 1)], RATE, np.ones(1), BAND)
            accepted += 1
    report("1/f noise of 20-60 s that passes for a rhythm", f"{accepted} of {NOISE_RUNS}")


def microseconds(*works):
    """Take turns, so that a busy moment slows all alike."""
    return np.min([[timeit.timeit(work, number=500) for work in works] for _ in range(30)], axis=0) / 500 * 1e6


def speed(sfreq, n_channels):
    samples = made_up(np.random.default_rng(0), TRAIN_S, sfreq, n_channels, alpha=2)
    arguments = [samples], sfreq, np.eye(n_channels)[0], BAND, (50,)
    model = fit(*arguments)
    estimator = Estimator(model)
    estimator.push(samples)
    newest, window = samples[-1:], samples[-round(sfreq) :, 0].copy()
    echt = ECHT(7.5, 12.5, sfreq).fit(window)

    def update():
        estimator.push(newest)
        estimator.forecast(0.02)

    ours, theirs, check = microseconds(update, lambda: echt.transform(window)[-1], estimator.is_clean)
    what = f"{n_channels} channels at {sfreq:g} Hz"
    report(f"{what}: one update", f"{ours:.1f} µs", f"ecHT {theirs:.1f} µs, {ours / theirs:.2f}")
    report(
        f"{what}: check, fit and model",
        f"{check:.0f} µs",
        f"{best_time(lambda: fit(*arguments)):.2f} s",
        f"{len(model.model_dump_json()) / 1000:.0f} kB",
    )


if __name__ == "__main__":
    sets = {
        "eegmat": [read_rest(path) for path in sorted((DATA / "eeg/eegmat").glob("*.edf"))],
        "rest_30ch": [read_rest(DATA / "eeg/rest_30ch.edf")],
        "eeglab": [read_rest(DATA / "eeg/eeglab_32ch/eeglab_data.set", filtered=False)],
    }
    for name, rests in sets.items():
        for channel in CHANNELS if name == "eegmat" else CHANNELS[:2]:
            accuracy(name, rests, channel, HORIZONS[0])
        accuracy(name, rests, CHANNELS[0], HORIZONS[1])
    refusals()
    for sfreq, n_channels in ((250.0, 20), (500.0, 128), (1000.0, 64)):
        speed(sfreq, n_channels)
