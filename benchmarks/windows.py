"""A real-time session with the console and the participant's window open, drawn in software under Xvfb.

The console shows all 128 channels. The blocks are open-label, since blinding would hide them.

python benchmarks/windows.py [MINUTES]
"""

import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import psutil

from common import report, virtual_screen
from helpers import HEAD, protocol_file
from labctl.archive.sessions import RecordedSession
from labctl.session.inputs import Frames
from labctl.streams import xdf
from processes import Lab


def main(minutes=30.0):
    sixth = f"{minutes * 10:g} s"
    steps = ["calibrate: {hold: 2 s, explore: 5 s}"]
    for label in "AB":
        steps += [f"rest: {sixth}", f"reach: {sixth}", f"reach: {{duration: {sixth}, stimulation: {label}}}"]
    with tempfile.TemporaryDirectory() as folder, virtual_screen():
        lab = Lab(Path(folder))
        simulator = lab.simulator()
        running = lab.run(protocol_file(lab.folder, *steps, head=HEAD.replace("  ramp:", "  blinded: false\n  ramp:")))
        running.expect("SessionStarted")
        for title, left in (("participant", 0), ("console", 1300)):  # side by side, so that both are really drawn
            subprocess.run(["xdotool", "search", "--name", f"labctl {title}", "windowmove", str(left), "0"], check=True)
        for _ in range(3):  # from 16 channels a page to all 128
            subprocess.run(["xdotool", "mousemove", "1650", "78", "click", "1", "sleep", "0.6"], check=True)
        processes = {role: running.child(role) for role in ("guard", "display", "console")}
        processes |= {"runner": running.process, "simulator": simulator.process}
        memory, end = {role: [] for role in processes}, time.monotonic() + 60 * minutes
        while time.monotonic() < end:
            for role, process in processes.items():
                with suppress(psutil.Error):
                    memory[role].append(process.memory_info().rss / 1e6)
            if running.log.read_text().endswith("Type: continue\n"):  # on a computer that is busy with other work
                running.type("continue")
            time.sleep(1)
        assert running.finish() == 0
        lab.clean_up()

        session = RecordedSession.open(running.session)
        with xdf.Reader(session.parts[0].recording) as reader:
            counter = np.concatenate([reader.decode(b)[1][:, -1].copy() for b in reader.blocks() if b.stream == 1])
            stamps = np.concatenate([reader.decode(b)[0].copy() for b in reader.blocks() if b.stream == 2])
        frames = session.messages(Frames)
    drawn, late = sum(batch.drawn for batch in frames), sum(batch.late for batch in frames)
    lost = np.abs(np.diff(counter) - 1).sum() + np.abs(np.rint(np.diff(stamps) * 960) - 1).sum()
    report(
        f"{minutes:g} min with both windows: samples lost or doubled", f"{lost:.0f} of {len(counter) + len(stamps):,}"
    )
    report("frames later than 16.7 ms", f"{100 * late / drawn:.2f} % of {drawn:,}")
    age = np.median([batch.sample_age for batch in frames if batch.sample_age])
    report("newest tracker sample's age at the start of its frame", f"median {1000 * age:.1f} ms")
    for role, sizes in memory.items():  # the halves are alike, so what the second adds is growth
        first, second = max(sizes[: len(sizes) // 2]), max(sizes[len(sizes) // 2 :])
        report(
            f"memory of the {role}",
            f"start {sizes[0]:.0f} MB",
            f"peaks {first:.0f} and {second:.0f} MB",
            f"end {sizes[-1]:.0f} MB",
        )


if __name__ == "__main__":
    main(*map(float, sys.argv[1:]))
