"""A lab on a virtual clock, whose rig labctl takes for real, and whose current is metered at the emulator.

`run` and `resume`, the engine, the guard, the drivers and the files are the real ones. A process's death or freezing is
modelled by no longer calling it; tests/system/test_process_faults.py does the same to real processes.
"""

import os
import random
import re
from contextlib import ExitStack, closing, nullcontext
from types import SimpleNamespace
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from labctl.config.loading import load_settings
from labctl.config.rig import Rig, SelfTest
from labctl.config.rig_file import save_sections
from labctl.runner import calibration, launch
from labctl.runner.fast import VirtualClock
from labctl.runner.job import Options
from labctl.stimulation import dummy_load
from labctl.store.study import Study
from labctl_sim import wired
from labctl_sim.devices.base import REMOTE_GAIN, Cable, VirtualPort
from labctl_sim.devices.keysight import KeysightEmulator
from labctl_sim.devices.stored import StoredStimulator, TriggerBoxEmulator
from labctl_sim.devices.waveplayer import WavePlayerEmulator
from virtual_room import Room
from virtual_study import BLOCK_S, CODES, DAILY_S, FORMS, LOCKED, METER_S, PROTOCOL, RIG, UNLOCKED

IDENTITIES = {
    "waveplayer": "Bpod WavePlayer, firmware 6, hardware 1, 4 channels",
    "keysight33250a": "Agilent Technologies,33250A,0,2.01-1.01-2.00-03-2",
    "trigger": "Brain Products TriggerBox",
    "manual": "stimulator worked by hand",
}


class MeteredClock(VirtualClock):
    """Reads the current as time passes."""

    def __init__(self, cable):
        super().__init__()
        self.epoch = 1_800_000_000.0
        self.cable, self.readings, self.boots, self._next = cable, [], 1, self.time

    def boot(self):
        return str(self.boots)

    def advance_to(self, time):
        while self._next <= time:
            self.cable.catch_up(self._next)
            if (current := self.cable.device.current(self._next)).size:
                self.readings.append((self._next, current))
            self._next += METER_S
        super().advance_to(time)

    def skip(self, seconds):
        """Pass a long time, in which the device has been seen to be silent."""
        self.sleep(2 * BLOCK_S)
        self.time += seconds
        self._next = self.time


class VirtualLab(ExitStack):
    """`schedule` holds the faults that are yet to strike, by time. Each is a name, or a function of the room."""

    def __init__(self, folder, seed, driver="waveplayer", sham="none", form="reach"):
        super().__init__()
        self.in_trains, self.is_mixed = form in ("trains", "mixed", "locked"), form == "mixed"
        self.is_monitored, self.is_locked = form in ("monitored", "locked"), form == "locked"
        self.rng, self.seed, self.driver = random.Random(seed), seed, driver
        self.panel = StoredStimulator(1.0, 70.0, BLOCK_S, 2.0, CODES) if driver in ("trigger", "manual") else None
        source = KeysightEmulator if driver == "keysight33250a" else WavePlayerEmulator
        self.cable = Cable(TriggerBoxEmulator("triggerbox", self.panel) if self.panel else source())
        self.clock = MeteredClock(self.cable)
        self.schedule, self.struck, self.windows, self.alarms = [], [], [], []
        self.must_be_silent = []  # from when, and why
        self.unwatched = []  # spans in which no runner could have raised an alarm
        self.flawed = []  # spans in which the output had a flaw
        self.unmonitored = []  # spans in which no guard had the monitor's samples
        self.unwell = False
        self.disk_full = self.enter_context(ExitStack())
        self.enter_context(threadpool_limits(1))
        self.enter_context(mock.patch.dict(os.environ, LABCTL_STATE=str(folder / "computer")))
        self.enter_context(mock.patch("random.SystemRandom", lambda: self.rng))
        self.enter_context(mock.patch("os.fsync"))
        self.enter_context(mock.patch("serial.serial_for_url", self.open_port))
        self.enter_context(mock.patch("labctl.stimulation.emergency.claim_port"))
        self.enter_context(mock.patch.object(launch, "_room", lambda job: closing(Room(self, job))))

        self.study = Study(folder / "study")
        self.study.create()
        self.study.sealed.codes.write_text("code,condition\n" + "".join(f"{c},{n}\n" for c, n in CODES.items()))
        self.rig = self.study.folder / "rig.yaml"
        keys = {"trigger": ", port: X, box: triggerbox, start_line: 8", "manual": ""}
        keys = keys.get(driver, ", port: X, expected_gain: 2 mA/V")
        self.rig.write_text(
            RIG.format(driver=driver, keys=keys, daily=DAILY_S) + "monitor: Monitor\n" * self.is_monitored
        )
        words = LOCKED if self.is_locked else UNLOCKED
        for name, blinded in (("main", "true"), ("tryout", "false")):
            ramp = 0 if driver == "keysight33250a" else 2
            text = PROTOCOL.format(name=name, sham=sham, ramp=ramp, blinded=blinded, blocks=FORMS[form], **words)
            self.protocol(name).write_text(text)
        self.calibrate()

    def protocol(self, name="main"):
        return self.study.folder / f"{name}.yaml"

    def open_port(self, port, exclusive=True, **options):
        return VirtualPort(self.cable, self.clock, **options)

    def run(self, participant, name="main", again=None):
        options = Options(report=False)
        arguments = {"study": self.study.folder, "rig": self.rig, "seed": self.seed, "again": again}
        return launch.run(self.protocol(name), participant, options=options, **arguments)

    def resume(self, folder):
        return launch.resume(folder, options=Options(report=False), ask=lambda _: self.rng.choice(["session", "file"]))

    def calibrate(self):
        """Answer `labctl calibrate` truly. The dummy load's current is worked out, and not metered."""
        rig, gain = load_settings(self.rig, Rig)[0], self.cable.device.gain
        readings = [gain / dummy_load.measured_gain(rig, level, 1.0) for level in (0, 1)]
        answers = ["", "", "1 Vpp", "12 s"] if self.panel else [f"{reading:.6f} Vpp" for reading in readings]
        guard = SimpleNamespace(device=IDENTITIES[self.driver], playing=lambda level: nullcontext())
        lines = iter(["dummy load", "1 kOhm", *answers, "0 mV"])
        peaks = iter([0.0, *([0.5] if self.panel else np.divide(readings, 2))])
        sine = np.sin(2 * np.pi * 70 * np.arange(500) / 500)
        probe = SimpleNamespace(header=SimpleNamespace(rate=500.0), close=lambda: None)
        probe.record = lambda seconds: wired.ZERO_UV + wired.UV_PER_MA * next(peaks) * sine
        with mock.patch.multiple(calibration, guarded=lambda prescriber: nullcontext(guard), Probe=lambda rig: probe):
            calibration.calibrate(self.rig, lambda question: next(lines))
        if self.is_locked:
            self.note_selftest()

    def note_selftest(self):
        """tests/stimulation/test_selftest.py runs the test itself."""
        wiring = load_settings(self.rig, Rig)[0].tested_wiring
        found = {"rate": "500 Hz", "date": "2027-01-01", "passed": True, "delay": "30 ms", "jitter": "0.2 ms"}
        save_sections(self.rig, selftest=SelfTest.model_validate({"wiring": wiring, **found}))

    def swap_attenuator(self):
        device = self.cable.device
        device.gain = REMOTE_GAIN / 5 if device.gain == REMOTE_GAIN else REMOTE_GAIN

    def expect_true_gain(self):
        edit(self.rig, r"expected_gain: [\d.]+", f"expected_gain: {self.cable.device.gain}")

    def mend_device(self):
        if self.panel:  # it is switched off first
            self.panel.reset()
        self.cable.fail("port-back", self.clock.now())
        self.cable.fail("device-reset", self.clock.now())
        self.cable.device.mend()
        self.unwell = False
        for span in self.flawed:
            span[1] = min(span[1], self.clock.now())

    def allowed_ma_pp(self, name):
        """By the files as they stand."""
        texts = [path.read_text() for path in (self.rig, self.protocol(name)) if path.exists()]
        return min(float(re.search(r"amplitude: ([\d.]+) mApp", text)[1]) for text in texts)

    def window_at(self, time):
        return next((window for window in reversed(self.windows) if window.start <= time <= window.end), None)


def edit(path, pattern, replacement):
    if path.exists():
        path.write_text(re.sub(pattern, replacement, path.read_text()))
