"""From a whole day's folder to its first epoch in MNE, after imports, beside pyxdf's loading of the recording."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import LABCTL, report
from labctl.runner.loop import FLUSH_S
from labctl.streams import xdf

TIMED = """
import sys, time, warnings
{imports}
warnings.simplefilter("ignore")
start = time.perf_counter()
{work}
print(time.perf_counter() - start)
"""
OURS = {
    "imports": "import mne; from labctl import open_session; mne.set_log_level('error'); mne.io.BaseRaw, mne.Epochs",
    "work": "assert open_session(sys.argv[1]).epochs('go')[0].get_data().any()",
}
PYXDF = {"imports": "import pyxdf", "work": "pyxdf.load_xdf(sys.argv[1])"}


def seconds(script, recording):
    return float(subprocess.check_output([sys.executable, "-c", TIMED.format(**script), recording]))


def chunk_as_live(recording):
    """A session in real time writes its samples six times as often as one on the virtual clock."""
    with xdf.Reader(recording) as reader:
        blocks = list(reader.blocks())
        writer = xdf.Writer(draft := recording.with_suffix(".draft"), list(reader.headers.values()))
        for block in blocks:
            header, (times, data) = reader.headers[block.stream], reader.decode(block)
            pieces = max(round(len(times) / header.rate / FLUSH_S), 1) if header.rate else 1
            for own in np.array_split(np.arange(len(times)), pieces):
                writer.samples(block.stream - 1, times[own], xdf.encode_samples(header, times[own], data[own]))
        writer.close()
    draft.replace(recording)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as name:
        run = [*LABCTL, "run", "day2", "--sim", "--fast", "--participant", "P1", "--study", name]
        subprocess.run(run, check=True, capture_output=True)
        recording = Path(name, "sub-P1/ses-day2/recording.xdf")
        chunk_as_live(recording)
        ours = [seconds(OURS, recording) for _ in range(5)]
        theirs = seconds(PYXDF, recording)
        report(
            f"first epoch of {recording.stat().st_size / 1e9:.1f} GB, five times",
            *(f"{one:.2f} s" for one in ours),
            f"pyxdf {theirs:.0f} s, {theirs / np.median(ours):.0f}x",
        )
