"""`labctl status` as a whole process, on studies of 50 and 500 participants with two short sessions each."""

import tempfile
from pathlib import Path

from common import LABCTL, report, timed
from helpers import CALIBRATE, HEAD, protocol_file
from labctl.study.create import init
from labctl.study.simulate import simulate

BLOCKS = [f"reach: {{duration: 3 s, stimulation: {label}}}" for label in "AB"]


def main():
    for participants in (50, 500):
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(scratch)
            first = protocol_file(folder / "1", "rest: 2 s", head="name: day1\nsteps:\n")
            second = protocol_file(folder / "2", CALIBRATE, *BLOCKS, head=HEAD.replace("test", "day2\nrequires: day1"))
            study = init(folder / "study")
            simulate(study.folder, participants, protocols=[first, second], channels=4, seed=1)
            study.unblind("a benchmark")
            seconds = [timed([*LABCTL, "status", study.folder, *json]) for json in ([], ["--json"])]
            entries = len(study.register().entries)
            report(f"status, {participants} participants, {entries} entries", *(f"{one:.2f} s" for one in seconds))


if __name__ == "__main__":
    main()
