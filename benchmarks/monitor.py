"""The monitor in real time: from a flaw in the output to the alarm, and how often it cries wolf.

python benchmarks/monitor.py [ROUNDS]
"""

import os
import random
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from common import report, virtual_screen
from helpers import CALIBRATE, HEAD, NO_RAMP, new_study, protocol_file
from labctl.archive.sessions import RecordedSession
from labctl.config.simulation import Simulation
from labctl.session import events
from labctl.streams.clock import LiveClock
from locked_trains import served
from processes import Lab, wait_for
from safety import both_cores_busy

FLAWS = "gain-high", "dc-offset", "wrong-frequency", "no-output"
QUIET_S = 120


@contextmanager
def monitored_lab(driver):
    with tempfile.TemporaryDirectory() as folder:
        os.environ["LABCTL_STATE"] = folder
        lab = Lab(Path(folder))
        new_study(lab.study)
        try:
            with served(Simulation(monitor=True, driver=driver), lab.rig) as world:
                yield lab, world
        finally:
            lab.clean_up()


def alarms(driver, hz, rounds):
    """The output must be off by the time that the alarm is in the journal."""
    seconds = {flaw: [] for flaw in FLAWS}
    with monitored_lab(driver) as (lab, world):
        head = NO_RAMP.replace("70 Hz", f"{hz} Hz")
        protocol = protocol_file(lab.folder, "break: {duration: 15 min, stimulation: A}", head=head)
        running = lab.run(protocol, "--headless", "--manual")
        for flaw in FLAWS * rounds:
            running.expect("Prompt", topic="arm")
            running.type("arm")
            running.expect("CurrentOn")
            time.sleep(random.uniform(0.6, 1.0))
            world.cable.device.develop(flaw, struck := LiveClock.now())
            seconds[flaw].append(running.expect("Alarm", key="mismatch")["time"] - struck)
            assert not world.cable.device.current(LiveClock.now()).ma_pp
            world.cable.device.mend()
            running.expect("Prompt", topic="paused")
            running.type("continue")
    figures = (f"{flaw} {np.median(own):.2f} s, at worst {max(own):.2f} s" for flaw, own in seconds.items())
    report(f"{driver}, {hz} Hz, {rounds} times each", *figures)


def false_alarms():
    """Reaching with both windows open and both cores busy, under ramps and under trains."""
    trains = "trains: {every: 1.5 s, length: 0.8 s, ramp: 0.2 s}"
    blocks = (f"reach: {{duration: {QUIET_S} s, stimulation: A, {more}}}" for more in ("name: whole", trains))
    with virtual_screen(), monitored_lab("waveplayer") as (lab, _), both_cores_busy():
        running = lab.run(protocol_file(lab.folder, CALIBRATE, *blocks, head=HEAD.replace("ramp: 1 s", "ramp: 10 s")))
        running.process.stdin.close()
        wait_for(lambda: any(one["kind"] in ("SessionEnded", "Mismatch") for one in running.messages()), timeout=600)
        session = RecordedSession.open(running.session)
        ends = [f"{off.cause} after {off.delivered:.0f} s" for off in session.messages(events.CurrentOff)]
        raised = sum(alarm.key == "mismatch" for alarm in session.messages(events.Alarm))
    report("a sound rig under load", f"{raised} alarms", *ends)


def main(rounds=5):
    for driver, hz in (("waveplayer", 70), ("waveplayer", 10), ("keysight33250a", 70)):
        alarms(driver, hz, rounds)
    false_alarms()


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
