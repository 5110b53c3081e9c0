"""A guard with a monitor on a virtual clock, which plays whatever waves a test gives it."""

import numpy as np

from labctl.config.loading import parse_settings
from labctl.config.rig import Rig
from labctl.config.simulation import Simulation
from labctl.io.pipes import Beat
from labctl.runner.dummy_load import LoadGuard
from labctl.runner.fast import VirtualClock
from labctl.runner.fast_loop import FastTap
from labctl.stimulation.guard.machine import Guard
from labctl.stimulation.monitor.traces import Trace
from labctl.streams.monitor import monitor_layout
from labctl_sim.devices.base import Cable
from labctl_sim.devices.stored import StoredStimulator, TriggerBoxEmulator
from labctl_sim.world import World

_STORED = {"trigger": "driver: trigger\n  box: triggerbox\n  start_line: 8\n  port: X", "manual": "driver: manual"}


class Devices:
    """A stored program is of 1 mApp at 70 Hz, for 12 s with ramps of 2 s."""

    def __init__(self, driver="waveplayer", **simulation):
        self.clock, self.panel = VirtualClock(), None
        source = "waveplayer" if driver in _STORED else driver
        port = "socket://127.0.0.1:1"
        self.world = World(Simulation(channels=2, driver=source, monitor=True, **simulation), self.clock, port)
        self.text = self.world.rig_text().replace("1-150 Hz", "0.5-150 Hz")
        if driver in _STORED:
            self.panel = StoredStimulator(1.0, 70.0, 12.0, 2.0)
            self.world.cable = Cable(TriggerBoxEmulator("triggerbox", self.panel))
            self.world._sources["eeg"].connect(self.world.cable)
            self.text = self.text.replace(f"driver: waveplayer\n  port: {port}", _STORED[driver])
            self.text = self.text.replace("  gain: 2 mA/V", "  amplitude: 1 mApp\n  duration: 12 s")
        self.rig = parse_settings(self.text.encode(), Rig, "rig")
        self.header = self.world.headers["eeg"]

    def tap(self):
        def produce():
            for _, times, data in self.world.samples(["eeg"]):
                tap.offer(times, data)

        return (tap := FastTap(self.header, produce))

    def fail(self, fault):
        self.world.cable.fail(fault, self.clock.now())


class InProcessGuard(LoadGuard):
    """`heard` has each reply with its time."""

    def __init__(self, devices, prescriber, monitor=None):
        self._clock = devices.clock
        self.machine = Guard(prescriber, devices.clock, devices.world.open_port, monitor=monitor)
        self.heard, self._read = [], 0
        self._note([self.machine.open()])
        self.open()

    def send(self, request):
        self._note(self.machine.handle(request))

    def press_stop(self):
        self._note(self.machine.stop("stop"))

    def next_reply(self):
        for _ in range(100):
            if len(self.heard) > self._read:
                self._read += 1
                return self.heard[self._read - 1][1]
            self.sleep(0.05)
        raise AssertionError("the guard did not answer")

    def now(self):
        return self._clock.now()

    def sleep(self, seconds):
        until = self.now() + seconds
        while self.now() < until:
            self._clock.advance_to(min(until, self.machine.deadline + 1e-9))
            self._note(self.machine.handle(Beat()) + self.machine.poll())

    def _note(self, replies):
        self.heard += [(self.now(), reply) for reply in replies]


class VirtualLoad:
    """What the self-test's procedure works with."""

    def __init__(self, devices, prescriber):
        self._tap, self._monitor = devices.tap(), monitor_layout(devices.header, devices.rig, stream="eeg")
        self.clock = self.guard = InProcessGuard(devices, prescriber)

    def trace(self):
        times, data = self._tap.pull() or (np.empty(0), np.empty((0, self._monitor.column + 1)))
        return Trace(times, self._monitor.milliamps(data), self._monitor.rate)

    def kill_runner(self, step, after):
        onset = self.guard.start(step).onset
        self.clock.sleep(after)
        killed = self.clock.now()
        self.guard.machine.close()
        return onset, killed
