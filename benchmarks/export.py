"""`labctl export` beside a plain script of pyxdf and MNE-BIDS, on a small study of 12. Each is a whole process.

The script writes only the EEG and its events. labctl also checks the recordings, and writes the hand's motion.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from common import LABCTL, report, timed


def plain_script(study, root):
    import mne
    import mne_bids
    import pyxdf

    for path in sorted(study.glob("sub-*/ses-*/recording.xdf")):
        streams = {stream["info"]["type"][0]: stream for stream in pyxdf.load_xdf(path)[0]}
        eeg, markers = streams["EEG"], streams["Markers"]
        labels = [channel["label"][0] for channel in eeg["info"]["desc"][0]["channels"][0]["channel"]]
        info = mne.create_info(labels, float(eeg["info"]["nominal_srate"][0]), "eeg")
        info["line_freq"] = 50
        raw = mne.io.RawArray(eeg["time_series"].T * 1e-6, info, verbose="error")
        onsets = (markers["time_stamps"] - eeg["time_stamps"][0]).clip(0, raw.times[-1])
        raw.set_annotations(
            mne.Annotations(onsets, 0, [json.loads(text)["kind"] for (text,) in markers["time_series"]])
        )
        subject, session = (part.partition("-")[2] for part in path.parts[-3:-1])
        place = mne_bids.BIDSPath(subject=subject, session=session, task="reach", datatype="eeg", root=root)
        mne_bids.write_raw_bids(raw, place, allow_preload=True, format="BrainVision", verbose="error")


def best_of_three(command, root):
    times = []
    for _ in range(3):
        shutil.rmtree(root, ignore_errors=True)
        times.append(timed(command, repeats=1))
    return min(times)


def compare(study, root):
    theirs = best_of_three([sys.executable, __file__, "--plain", study, root], root)
    report("pyxdf and MNE-BIDS", f"{theirs:.1f} s")
    for name, more in (("labctl export", []), ("labctl export --jobs 1", ["--jobs", 1])):
        ours = best_of_three([*LABCTL, "export", study, "--bids", root, *more], root)
        report(name, f"{ours:.1f} s", f"{ours / theirs:.2f} of the script's")


if __name__ == "__main__":
    if sys.argv[1:2] == ["--plain"]:
        plain_script(*map(Path, sys.argv[2:]))
    else:
        with tempfile.TemporaryDirectory() as folder:
            study = Path(folder, "study")
            simulate = [*LABCTL, "simulate", study, "--small", "--participants", "12", "--seed", "104"]
            subprocess.run(simulate, check=True, capture_output=True)
            compare(study, Path(folder, "bids"))
