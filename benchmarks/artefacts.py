"""Add artefacts of known timing to real rests, and see what is found, what is lost, and where the feature ends.

``artefacts.py [SEED]``. Seeds under 100 served to set the limits.
"""

import sys
import time
from collections import defaultdict

import mne
import numpy as np
from threadpoolctl import threadpool_limits

from common import DATA, report
from labctl.eeg.artefacts import fade, runs
from labctl.eeg.montage import positions
from labctl.eeg.names import find_channels
from labctl.eeg.power import highpass, log_band_power
from labctl.predictor.rest import RestData
from labctl.predictor.spec import FeatureSpec
from labctl.streams.layouts import EegLayout
from labctl.streams.recordings import open_eeg
from spoiling import blinks, movement, muscle, pops

CHANNELS, MAINS = ("C3", "C4", "Pz"), (50.0, 60.0)
BANDS = [(4.0, 8.0), (12.0, 25.0), (25.0, 40.0)]
KINDS = ["blinks", "movement", "pops", "muscle", "all four"]
MATTERS = 0.1


def real_rests():
    """Yield each rest whole, and its second minute. The padding at the end of some is cut off."""
    for path in [*sorted((DATA / "eeg/eegmat").glob("*.edf")), DATA / "eeg/rest_30ch.edf"]:
        file = open_eeg(path)
        labels, rate = tuple(positions(file.layout.labels)), round(file.layout.sfreq)
        data = np.concatenate([chunk for _, chunk in file.chunks(0, np.inf)])
        data = data[: -3 * rate, list(find_channels(labels, file.layout.labels).values())]
        layout = EegLayout(labels=labels, columns=range(len(labels)), scales=[1] * len(labels), sfreq=rate)
        yield layout, data
        yield layout, data[60 * rate : 120 * rate]


def artefacts(kind, layout, shape, rng):
    arguments = shape, layout.labels, layout.sfreq, rng
    if kind == "all four":
        return sum(artefacts(one, layout, shape, rng) for one in KINDS[:-1])
    if kind == "pops":
        return pops(*arguments, list(find_channels(CHANNELS, layout.labels).values()))
    return {"blinks": blinks, "movement": movement, "muscle": muscle}[kind](*arguments)


def referenced(layout, data):
    picks = list(find_channels(CHANNELS, layout.labels).values())
    return highpass((data[:, picks] - data.mean(axis=1, keepdims=True)).T.astype(float), layout.sfreq)


def with_labctl(layout, data, band):
    """Return the feature, and which samples were left out of any channel."""
    rest = RestData(layout, None)
    rest.extend(np.arange(len(data)) / layout.sfreq, data.astype(np.float32))
    features = rest.features(FeatureSpec(band=band, channels=CHANNELS))
    values = np.full(3, np.nan) if features.problems else np.array([*features.log_power.values()])
    return values, marked(layout, len(data), [(span.start_s, span.stop_s) for span in features.left_out])


def with_mne(peak_uv):
    """`annotate_amplitude` has no default: its limit is on the step from one sample to the next."""

    def method(layout, data, band):
        raw = mne.io.RawArray(data.T * 1e-6, mne.create_info(list(layout.labels), layout.sfreq, "eeg"))
        steep, _ = mne.preprocessing.annotate_amplitude(raw, peak=peak_uv * 1e-6, min_duration=0, bad_percent=100)
        tense, _ = mne.preprocessing.annotate_muscle_zscore(raw, ch_type="eeg", filter_freq=muscle_band(layout))
        dropped = marked(layout, len(data), [(one["onset"], one["onset"] + one["duration"]) for one in steep + tense])
        return without(dropped, layout, data, band)

    return method


def with_known_timing(clean):
    """Leave the same samples out of the clean rest. That error comes only from measuring on fewer seconds."""
    return lambda layout, data, band: without((data != clean).any(axis=1), layout, clean, band)


def without(dropped, layout, data, band):
    gain = np.tile(fade(len(data), runs(~dropped), layout.sfreq), (3, 1))
    return log_band_power(referenced(layout, data), layout.sfreq, band, mains=MAINS, fade=gain), dropped


def muscle_band(layout):
    return (110, 140) if layout.sfreq > 300 else (80, 110)


def unscreened(layout, data, band):
    return without(np.zeros(len(data), bool), layout, data, band)


def marked(layout, n_times, spans):
    mask = np.zeros(n_times, bool)
    for start, stop in spans:
        mask[round(start * layout.sfreq) : round(stop * layout.sfreq)] = True
    return mask


def seconds_that_matter(layout, clean, added, band):
    """Yield each second whose artefact alone would move the feature, with the share of its energy in each sample."""
    rate, before, extra = round(layout.sfreq), referenced(layout, clean), referenced(layout, added)
    value = log_band_power(before, rate, band, mains=MAINS)
    for second in np.flatnonzero(added.reshape(-1, rate, added.shape[1]).any(axis=(1, 2))):
        span, after = slice(second * rate, (second + 1) * rate), before.copy()
        if (extra[:, span] ** 2).sum(axis=1).max() > 1e-3 * (before**2).sum(axis=1).min():
            after[:, span] += extra[:, span]
            if np.abs(log_band_power(after, rate, band, mains=MAINS) - value).max() > MATTERS:
                energy = (extra[:, span] ** 2).sum(axis=0)
                yield span, energy / energy.sum()


def main(seed):
    methods = {"labctl": with_labctl, "MNE, 10 µV": with_mne(10), "MNE, 30 µV": with_mne(30), "none": unscreened}
    rng, tally = np.random.default_rng(seed), defaultdict(lambda: defaultdict(list))
    for number, (layout, clean) in enumerate(real_rests()):
        methods["known timing"] = with_known_timing(clean)
        for index, kind in enumerate(KINDS):
            band, rate = BANDS[(number + index) % len(BANDS)], round(layout.sfreq)
            added = artefacts(kind, layout, clean.shape, rng)
            wanted = list(seconds_that_matter(layout, clean, added, band))
            untouched = ~added.reshape(-1, rate, added.shape[1]).any(axis=(1, 2))
            for name, method in methods.items():
                began = time.perf_counter()
                values, dropped = method(layout, clean + added, band)
                seconds = time.perf_counter() - began
                length = "one minute" if len(clean) == 60 * rate else "three minutes"
                for own in (tally[name, kind], tally[name, length], tally[name, "together"]):
                    own["found"] += [energy @ dropped[span] >= 0.9 for span, energy in wanted]
                    own["dropped"] += dropped.reshape(-1, rate).mean(axis=1)[untouched].tolist()
                    own["error"] += np.abs(values - method(layout, clean, band)[0]).tolist()
                    own["seconds"].append(seconds)
    for (name, kind), own in sorted(tally.items(), key=lambda item: list(methods).index(item[0][0])):
        error = np.array(own["error"])
        report(
            f"{name}: {kind}",
            f"found {sum(own['found'])} of {len(own['found'])}",
            f"clean dropped {np.mean(own['dropped']):.1%}",
            f"within 0.05 {np.mean(error <= 0.05):.1%}",
            f"median {np.nanmedian(error):.3f}",
            f"worst {np.nanmax(error):.3f}",
            f"refused {np.isnan(error).sum() // 3}",
            f"{1000 * np.mean(own['seconds']):.0f} ms",
        )


if __name__ == "__main__":
    with threadpool_limits(1), mne.use_log_level("error"):
        main(int(sys.argv[1]) if sys.argv[1:] else 101)
