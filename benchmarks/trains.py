"""How soon a train follows its event, with real processes, real LSL and a serial connection to the emulator.

python benchmarks/trains.py [TRAINS]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np

from common import report, virtual_screen
from labctl.archive.sessions import RecordedSession
from labctl.session import events, inputs
from labctl.stimulation.requests import Release
from safety import arrivals_at, real_rig

STEP = "reach: {{trials: {0}, stimulation: A, trains: {{at: go, length: 0.5 s, ramp: 0 s, pause: 0.5 s}}}}"


def measure(folder, count, *options):
    """Return the ms to the start command at the device: from the engine hearing of the event, and from its flip."""
    with real_rig(folder, "waveplayer") as rig:
        running = rig.run(STEP.format(count), options=options)
        running.expect("Prompt", topic="arm")
        starts = arrivals_at(rig.device, b"O")
        running.type("arm")
        running.process.wait()
    session = RecordedSession.open(running.session)
    released = [entry for entry in session.parts[0].entries if any(isinstance(one, Release) for one in entry.outputs)]
    assert len(starts) == len(released) == len(session.messages(events.Train)) >= 0.9 * count
    assert all(isinstance(entry.input, inputs.Flip) for entry in released)
    known, flipped = np.array([(entry.time, entry.input.onset) for entry in released]).T
    return 1000 * (starts - known), 1000 * (starts - flipped)


def main(count=100):
    for title, options in (("no windows", ["--headless"]), ("both windows", [])):
        with tempfile.TemporaryDirectory() as folder, virtual_screen():
            os.environ["LABCTL_STATE"] = folder
            delays = measure(Path(folder), count, *options)
        for since, own in zip(("known", "on the screen"), delays, strict=True):
            median, p95, worst = np.percentile(own, [50, 95, 100])
            figures = f"median {median:.1f} ms", f"p95 {p95:.1f} ms", f"max {worst:.1f} ms"
            report(f"{len(own)} trains, {title}, from the event being {since}", *figures)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
