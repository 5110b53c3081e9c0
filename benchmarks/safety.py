"""How fast current ends, alarms come and data reach the disk, with real processes."""

import random
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from queue import SimpleQueue

import numpy as np

from common import report
from helpers import CALIBRATE, HEAD, protocol_file
from labctl.config.loading import parse_settings
from labctl.config.rig import Rig
from labctl.config.simulation import Simulation
from labctl.runner.guardian import Guardian
from labctl.stimulation import requests
from labctl.stimulation.bench import BenchPrescriber
from labctl.streams import xdf
from labctl.streams.clock import LiveClock
from labctl_sim.server import SerialServer
from labctl_sim.world import World
from processes import Lab

now = LiveClock.now


def stop_latency(folder, presses=300):
    """From releasing the STOP line to the emulator having read X, while it plays and two other processes spin."""
    server, replies, arrivals = SerialServer(), SimpleQueue(), []
    world = World(Simulation(channels=4), LiveClock(), server.url)
    receive = world.cable.device.receive
    world.cable.device.receive = lambda data, time: (data[:1] == b"X" and arrivals.append(now()), receive(data, time))[
        1
    ]
    server.plug_in(world.cable)
    rig = parse_settings(world.rig_text().replace("20 min", "2 s").encode(), Rig, "rig")
    guardian = Guardian(BenchPrescriber(rig), replies.put)
    replies.get()
    spinners = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in range(2)]
    delays = []
    try:
        for _ in range(presses):
            for request in (requests.Prepare(step=0), requests.Arm(step=0, by="operator"), requests.Start(step=0)):
                guardian.send(request)
            assert isinstance([replies.get(), replies.get()][1], requests.Started)
            time.sleep(random.uniform(0.01, 0.3))
            arrivals.clear()
            pressed = now()
            guardian.stop_line.release()
            assert replies.get().cause == "stop"
            delays.append(1000 * (arrivals[0] - pressed))
    finally:
        for spinner in spinners:
            spinner.kill()
        guardian.close()
        server.close()
    median, p99, worst = np.percentile(delays, [50, 99, 100])
    report(
        f"STOP to the port, both cores busy, {presses} presses",
        f"median {median:.1f} ms",
        f"p99 {p99:.1f} ms",
        f"max {worst:.1f} ms",
    )


def runner_harmed(folder, harm):
    lab = Lab(folder)
    try:
        lab.simulator()
        block = "reach: {duration: 60 s, stimulation: A}"
        running = lab.run(protocol_file(folder, CALIBRATE, block, head=HEAD.replace("1 uApp", "1 mApp")), "--headless")
        running.expect("TrialEnded")
        time.sleep(random.random())
        wall, steady = time.time(), now()
        running.process.send_signal(harm)
        lab.wait_for_current(on=False)
        with xdf.Reader(running.session / "recording.xdf") as reader:
            last = reader.decode([block for block in reader.blocks() if block.stream == 2][-1])[0][-1]
        return next(time for time, current in lab.currents() if time > wall and not current) - wall, steady - last
    finally:
        lab.clean_up()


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
            results.append(measure(Path(folder), *arguments))
    return results


def main():
    repeated(stop_latency, times=1)
    off, lost = np.max(repeated(runner_harmed, signal.SIGKILL), axis=0)
    report("kill -9 of the runner, worst of 3", f"current zero in {off:.2f} s", f"{1000 * lost:.0f} ms of samples lost")
    report(
        "runner frozen, worst of 3",
        f"current zero in {np.max(repeated(runner_harmed, signal.SIGSTOP), axis=0)[0]:.2f} s",
    )
    delays = repeated(alarm_delay, "eeg", times=2) + repeated(alarm_delay, "tracker", times=2)
    report("a stream stops, worst of 4", f"alarm in {max(delays):.2f} s")


if __name__ == "__main__":
    main()
