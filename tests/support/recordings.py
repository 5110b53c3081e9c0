"""Small recordings in each format, with the oddities that real ones have."""

import edfio
import mne
import numpy as np
from scipy import signal

from labctl.streams import xdf
from labctl.streams.header import Header

CAP = [
    "Fp1",
    "Fp2",
    "F7",
    "F3",
    "Fz",
    "F4",
    "F8",
    "T7",
    "C3",
    "Cz",
    "C4",
    "T8",
    "P7",
    "P3",
    "Pz",
    "P4",
    "P8",
    "O1",
    "O2",
]
RATE = 500


def eeg(seconds=30, channels=19, rate=RATE, seed=0):
    """Return ``(n_times, n_channels)`` in µV, which falls with frequency as EEG does."""
    white = np.random.default_rng(seed).normal(0, 3.5, (seconds * rate, channels))
    return signal.lfilter([1], [1, -0.94], white, axis=0)


def as_raw(data, labels=CAP, annotations=()):
    raw = mne.io.RawArray(data.T * 1e-6, mne.create_info(list(labels), RATE, "eeg"), verbose="error")
    return raw.set_annotations(mne.Annotations(*zip(*annotations, strict=True))) if annotations else raw


def write(path, data, labels=CAP, annotations=()):
    """The format follows from the name."""
    if path.suffix == ".xdf":
        return write_xdf(path, stream(data, labels))
    raw = as_raw(data, labels, annotations)
    raw.save(path, verbose="error") if path.suffix == ".fif" else raw.export(path, verbose="error")
    return path


def write_edf(path, signals, labels=CAP, unit="uV", **more):
    """Each signal lasts 30 s, at a rate of its own."""
    made = [
        edfio.EdfSignal(one, len(one) / 30, label=label, physical_dimension=unit, **more)
        for one, label in zip(signals, labels, strict=True)
    ]
    edfio.Edf(made, annotations=[]).write(path)
    return path


def pause_edf(path, *, after, until):
    """Make a continuous EDF+ file of 30 s go on at `until` seconds. Both must have two digits."""
    content = path.read_bytes().replace(b"EDF+C", b"EDF+D")
    for second in reversed(range(after, 30)):
        content = content.replace(b"+%d\x14\x14" % second, b"+%d\x14\x14" % (second - after + until))
    path.write_bytes(content)
    return path


def stream(data, labels=CAP, *, name="amp", type="EEG", says=RATE, runs=None, unit="microvolts", source_id=""):
    channels = [{"label": label, "type": "EEG", "unit": unit} for label in labels] or [{}] * data.shape[1]
    header = Header.create(name, type, rate=float(says), channels=channels, source_id=source_id)
    return header, 50 + np.arange(len(data)) / (runs or says), data


def write_xdf(path, *streams):
    """Each second is a chunk, and a boundary follows it."""
    writer = xdf.Writer(path, [header for header, _, _ in streams])
    for index, (_, times, data) in enumerate(streams):
        for first in range(0, len(data), RATE):
            rows = np.zeros(len(times[first : first + RATE]), [("", "u1"), ("", "<f8"), ("", "<f4", data.shape[1:])])
            rows["f0"], rows["f1"], rows["f2"] = 8, times[first : first + RATE], data[first : first + RATE]
            writer.samples(index, rows["f1"], rows.tobytes())
            writer.boundary()
    writer.close()
    return path
