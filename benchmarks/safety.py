"""How fast current ends, alarms come and data reach the disk, with real processes.

python benchmarks/safety.py [stops | lease]
"""

import os
import random
import subprocess
import sys
import tempfile
import time
from contextlib import closing, contextmanager
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from common import report
from helpers import CALIBRATE, new_study, protocol_file
from labctl.config.loading import parse_settings
from labctl.config.rig import Rig
from labctl.config.simulation import Simulation
from labctl.stimulation import requests
from labctl.stimulation.dummy_load import DummyLoadPrescriber
from labctl.stimulation.guard.client import GuardClient
from labctl.streams import xdf
from labctl.streams.clock import LiveClock
from labctl_sim.server import SerialServer
from labctl_sim.world import World
from processes import Lab
from real_rig import CTRL_BACKSLASH, CTRL_Z, RealRig

now = LiveClock.now


@contextmanager
def both_cores_busy():
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    try:
        yield
    finally:
        for spinner in spinners:
            spinner.kill()
            spinner.wait()


def arrivals_at(device, first_bytes):
    """Return a list that grows by the time of each command that begins with one of these bytes."""
    arrivals, receive = [], device.receive

    def noting(data, time):
        if data and data[0] in first_bytes:
            arrivals.append(time)
        return receive(data, time)

    device.receive = noting
    return arrivals


def stop_latency(folder, presses=300):
    """From releasing the STOP line to the emulator having read X, while it plays and two other processes spin."""
    server, replies, delays = SerialServer(), SimpleQueue(), []
    world = World(Simulation(channels=4), LiveClock(), server.url)
    arrivals = arrivals_at(world.cable.device, b"X")
    server.plug_in(world.cable)
    client = GuardClient(DummyLoadPrescriber(parse_settings(world.rig_text().encode(), Rig, "rig")), replies.put)
    replies.get()
    with both_cores_busy(), closing(server), closing(client):
        for _ in range(presses):
            for request in (requests.Prepare(step=0), requests.Arm(step=0, by="operator"), requests.Start(step=0)):
                client.send(request)
            assert isinstance([replies.get(), replies.get()][1], requests.Started)
            time.sleep(random.uniform(0.01, 0.6))
            arrivals.clear()
            pressed = now()
            client.stop_line.press()
            assert replies.get().cause == "stop"
            delays.append(1000 * (arrivals[0] - pressed))
    median, p99, worst = np.percentile(delays, [50, 99, 100])
    report(
        f"STOP to the port, both cores busy, {presses} presses",
        f"median {median:.1f} ms",
        f"p99 {p99:.1f} ms",
        f"max {worst:.1f} ms",
    )


@contextmanager
def real_rig(folder, driver):
    lab = Lab(folder)
    try:
        with closing(RealRig(lab, driver)) as rig:
            yield rig
    finally:
        lab.clean_up()


def stop_with_the_guard_frozen(running):
    running.child("guard").suspend()
    running.type("stop")


def freeze_the_runner(running):
    running.process.suspend()  # or its shell would end, which hangs the terminal up
    running.process.children()[0].suspend()


HARMS = {
    "Ctrl-Z": lambda running: running.press(CTRL_Z),
    "Ctrl-\\": lambda running: running.press(CTRL_BACKSLASH),
    "terminal closed": lambda running: running.close_terminal(),
    "runner killed": lambda running: running.process.children()[0].kill(),
    "runner frozen": freeze_the_runner,
    "STOP, guard frozen": stop_with_the_guard_frozen,
    "everything killed": lambda running: running.kill_all(),
}


def time_to_zero(folder, driver, harm):
    with real_rig(folder, driver) as rig:
        rig.arm(running := rig.run())
        time.sleep(random.random())
        harmed = now()
        HARMS[harm](running)
        rig.wait_until_off()
        time.sleep(0.5)
        return max(when for when, current in rig.readings if current.size) - harmed + 0.005


def samples_lost(folder):
    lab = Lab(folder)
    try:
        lab.simulator()
        new_study(lab.study)
        running = lab.run(protocol_file(folder, CALIBRATE, "reach: {duration: 60 s, stimulation: A}"), "--headless")
        running.expect("TrialEnded")
        time.sleep(random.random())
        killed = now()
        running.process.kill()
        lab.wait_for_current(on=False)
        with xdf.Reader(running.session / "recording.xdf") as reader:
            return killed - reader.decode([block for block in reader.blocks() if block.stream == 2][-1])[0][-1]
    finally:
        lab.clean_up()


def long_block(folder, minutes=30):
    """A whole session on a rig that counts as real, while two other processes spin."""
    with real_rig(folder, "waveplayer") as rig, both_cores_busy():
        rig.edit_rig("20 min", f"{minutes} min")
        rig.head = rig.head.replace("ramp: 1 s", "ramp: 10 s")
        running = rig.run(f"reach: {{duration: {minutes} min, stimulation: A}}")
        running.expect("Prompt", topic="arm")
        renewals = arrivals_at(rig.device, b"DO")
        running.type("arm")
        running.expect("CurrentOn")
        time.sleep(60 * minutes)
        off = running.expect("CurrentOff")
        steps, output = list(rig.device._playbacks), rig.device.output(now())
    top = max(range(len(steps)), key=lambda index: steps[index].length)
    up, _, down = np.split(output, np.cumsum([step.length for step in steps])[[top - 1, top]])
    report(
        f"{minutes} min of current, both cores busy",
        f"{off['cause']} after {len(output) * steps[0].period:.2f} s of output",
        f"longest wait for a renewal {np.diff(renewals).max():.3f} s",
    )
    for name, ramp, count in (("up", up, top), ("down", down, len(steps) - top - 1)):
        report(f"its ramp {name}", f"{count} steps", f"net charge {abs(ramp.sum()) / np.abs(ramp).sum():.3%}")


def alarm_delay(folder, stream):
    lab = Lab(folder)
    try:
        when = random.uniform(2, 3)
        running = lab.run(
            protocol_file(folder, "rest: 5 s", CALIBRATE), "--sim", "--headless", "--fault", f"{stream}-stop@{when}"
        )
        began = running.expect("SessionStarted")["time"]
        return running.expect("Alarm", key=stream)["time"] - began - when
    finally:
        lab.clean_up()


def repeated(measure, *arguments, times=3):
    results = []
    for _ in range(times):
        with tempfile.TemporaryDirectory() as folder:
            os.environ["LABCTL_STATE"] = folder
            results.append(measure(Path(folder), *arguments))
    return results


def stops():
    repeated(stop_latency, times=1)
    for harm in HARMS:
        drivers = ["waveplayer"] if harm == "everything killed" else ["waveplayer", "keysight33250a"]
        worst = [f"{driver} {max(repeated(time_to_zero, driver, harm, times=2)):.2f} s" for driver in drivers]
        report(f"{harm}, to zero current; worst of 2", *worst)
    report("kill -9 of the runner, worst of 3", f"{1000 * max(repeated(samples_lost)):.0f} ms of samples lost")
    delays = repeated(alarm_delay, "eeg", times=2) + repeated(alarm_delay, "tracker", times=2)
    report("a stream stops, worst of 4", f"alarm in {max(delays):.2f} s")


def lease():
    repeated(long_block, times=1)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("stops", "lease"):
        {"stops": stops, "lease": lease}[part]()
