"""A lab on a virtual clock, whose rig labctl takes for real, and whose current is metered at the emulator.

`run` and `resume`, the engine, the guard, the drivers and the files are the real ones. A process's death or freezing is
modelled by no longer calling it; tests/system/test_process_faults.py does the same to real processes.
"""

import errno
import os
import random
import re
from contextlib import ExitStack, closing, contextmanager, nullcontext
from dataclasses import dataclass, replace
from types import SimpleNamespace
from unittest import mock

import numpy as np
from threadpoolctl import threadpool_limits

from labctl.config.loading import load_settings
from labctl.config.rig import Rig, SelfTest
from labctl.config.rig_file import save_sections
from labctl.config.simulation import Simulation
from labctl.console.words import read_command
from labctl.errors import InputError
from labctl.phase.messages import Ask
from labctl.runner import calibration, launch
from labctl.runner.fast import FastRoom, VirtualClock
from labctl.runner.job import Options
from labctl.session import events
from labctl.session.inputs import DisplayLost
from labctl.stimulation import dummy_load, requests
from labctl.stimulation.emergency import cut_output
from labctl.store.study import Study
from labctl_sim import wired
from labctl_sim.devices.base import REMOTE_GAIN, Cable, Emulator, VirtualPort
from labctl_sim.devices.keysight import KeysightEmulator
from labctl_sim.devices.stored import StoredStimulator, TriggerBoxEmulator
from labctl_sim.devices.waveplayer import WavePlayerEmulator

BLOCK_S, DAILY_S, METER_S = 12.0, 40.0, 0.02
CODES = {str(10000 + number): ("real", "sham")[number % 2] for number in range(40)}
STRAY_LINES = ("arm is tired, wait a moment", "arm?", "armed", "confirm with the doctor", "go", "yes", "continue", "")
STOP_LINES = ("stop!", "STOP", "stop, it hurts", "s", " stopp")

PROTOCOL = """\
name: {name}
task: {{baseline: 0.2 s, planning: 0.4 s, go: 2 s, feedback: 0.3 s}}
stimulation:
  conditions: {{real: {{frequency: 70 Hz, amplitude: 1 mApp{phase}}}, sham: {sham}}}{rhythm}
  ramp: {ramp} s
  blinded: {blinded}
  electrodes: {{centre: C3, returns: [Cz], diameter: 20 mm}}
steps:
  - {opening}
  - {blocks[0]}
  - {blocks[1]}
"""
TRAIN_S, PAUSE_S, TRAINS = 1.5, 1.0, 4
_TRAINS = f"length: {TRAIN_S} s, ramp: 0.25 s, pause: {PAUSE_S} s, count: {TRAINS}"
FORMS = {
    "reach": ("reach: {duration: 12 s, stimulation: A}", "reach: {duration: 12 s, stimulation: B}"),
    "rest": ("rest: {duration: 12 s, stimulation: A}", "break: {duration: 12 s, stimulation: B}"),
    "trains": (
        f"rest: {{duration: 12 s, stimulation: A, trains: {{every: 2.6 s, {_TRAINS}}}}}",
        f"reach: {{duration: 12 s, stimulation: B, trains: {{at: go, {_TRAINS}}}}}",
    ),
    "mixed": (
        f"reach: {{duration: 12 s, stimulation: mixed, trains: {{at: planning, {_TRAINS}}}}}",
        f"break: {{duration: 12 s, stimulation: mixed, trains: {{every: 2.6 s, {_TRAINS}}}}}",
    ),
    "monitored": ("rest: {duration: 12 s, stimulation: A}", "break: {duration: 12 s, stimulation: B}"),
    "locked": (
        f"break: {{duration: 12 s, stimulation: A, trains: {{locked: true, {_TRAINS}}}}}",
        f"break: {{duration: 12 s, stimulation: B, trains: {{locked: true, {_TRAINS}}}}}",
    ),
}
"""The two stimulated steps of a session. The last two forms have a monitor."""
FITTING_S = 30
_UNLOCKED = {"phase": "", "rhythm": "", "opening": "calibrate: {hold: 1 s, explore: 4.5 s}"}
_LOCKED = {
    "phase": ", phase: 0 deg",
    "rhythm": "\n  rhythm: {band: 8-13 Hz, channel: Pz, rest: before, power: 30-100 %}",
    "opening": f"rest: {{name: before, duration: {FITTING_S} s, eyes: closed}}",
}
RIG = """\
mains: 50 Hz
stimulator: {{driver: {driver}{keys}}}
limits:
  amplitude: 1 mApp
  current_density: 0.5 mApeak/cm2
  frequency: 1-150 Hz
  block_duration: 12 s
  daily_duration: {daily} s
"""
IDENTITIES = {
    "waveplayer": "Bpod WavePlayer, firmware 6, hardware 1, 4 channels",
    "keysight33250a": "Agilent Technologies,33250A,0,2.01-1.01-2.00-03-2",
    "trigger": "Brain Products TriggerBox",
    "manual": "stimulator worked by hand",
}


class Killed(BaseException):
    """Ends the runner without any of its clean-up reaching the guard."""


@dataclass
class Window:
    """A block that the operator meant to arm, from its start to its planned end or confirmed stop."""

    person: str
    session: str
    step: int
    allowed_ma_pp: float
    boot: str
    epoch: float
    start: float
    end: float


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
        words = _LOCKED if self.is_locked else _UNLOCKED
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


class Room(FastRoom):
    """One part of a session, with an operator who arms each block after a moment, and obeys each alarm."""

    def __init__(self, lab, job):
        simulation = Simulation(seed=lab.seed, channels=32 if lab.is_locked else 4, monitor=lab.is_monitored)
        super().__init__(replace(job, simulation=simulation), lab.clock)
        self.lab, self._job, self._world.cable = lab, job, lab.cable
        if lab.is_monitored:
            self._world._sources["eeg"].connect(lab.cable)
        for span in lab.unmonitored:
            span[1] = min(span[1], self.clock.now())
        self.rig, self.rig_source = load_settings(job.rig_path, Rig)
        self._opened, self._later, self._prompt, self._meant = self.clock.now(), [], None, False
        if lab.unwatched:
            lab.unwatched[-1][1] = min(lab.unwatched[-1][1], self.clock.now())

    def has_console(self):
        return True

    def gather(self, take, until):
        now, schedule = self.clock.now(), self.lab.schedule
        assert now < self._opened + 600, "the session hangs"
        for due in [entry for entry in self._later if entry[0] <= now]:
            self._later.remove(due)
            due[1]()
        if schedule and now >= schedule[0][0]:
            self._strike(schedule.pop(0)[1])
        super().gather(take, min(until, schedule[0][0]) if schedule else until)

    def send(self, output):
        now, lab, job = self.clock.now(), self.lab, self._job
        if isinstance(output, requests.Start) and self._meant:
            protocol, self._meant = job.experiment.protocol, False
            about = job.participant.key, job.session, output.step
            lab.windows.append(
                Window(
                    *about,
                    lab.allowed_ma_pp(protocol.name),
                    self.clock.boot(),
                    self.clock.epoch,
                    now,
                    now + BLOCK_S + 1,
                )
            )
        elif isinstance(output, events.CurrentOn) and lab.windows:
            lab.windows[-1].end = output.time + output.seconds
        elif isinstance(output, events.CurrentOff) and output.confirmed and lab.windows:
            lab.windows[-1].end = min(lab.windows[-1].end, now)
        elif isinstance(output, events.Alarm) and output.key in ("current", "stall", "mismatch"):
            lab.alarms.append(now)
        elif isinstance(output, events.Prompt | events.PromptClosed):
            self._prompt = output
            if isinstance(output, events.Prompt):
                self.after(1.0, lambda: self._prompt is output and self._answer(output))
        super().send(output)

    def close(self):
        super().close()
        self.lab.unwatched.append([self.clock.now(), float("inf")])
        self.lab.disk_full.close()
        if self.lab.panel:  # as the manual says
            self.lab.panel.waiting = False

    def after(self, seconds, action):
        self._later.append((self.clock.now() + seconds, action))

    def type(self, line):
        try:
            command = read_command(line)
        except InputError:
            return
        if command and command.action == "stop":
            self.stop_current()
        self.inbox += [command] if command else []

    def _answer(self, prompt):
        lab, panel = self.lab, self.lab.panel
        if prompt.topic == "arm":
            if panel:
                if code := re.search(r"study code (\d+)", prompt.text):
                    panel.enter_code(code[1])
                panel.waiting = "make the stimulator wait" in prompt.text
            self._meant = True
            self.type("arm")
        elif prompt.topic == "started":
            if lab.driver == "manual":
                panel.press_start(self.clock.now())
            self.type("confirm")
        elif prompt.topic == "off":
            lab.mend_device()
            self.type("confirm")
        elif prompt.values.get("cause") == "refused" and "No space" not in prompt.text:
            self.type("end")
        else:
            if "Check its power and cable" in prompt.text or prompt.values.get("cause") == "monitor":
                lab.mend_device()
            lab.disk_full.close()
            self.type("continue")

    def _expect_silence(self, why, *, leased_only=False):
        lab = self.lab
        if (lab.driver == "waveplayer") if leased_only else not (lab.unwell or lab.panel):
            lab.must_be_silent.append((self.clock.now() + 2, why))

    @contextmanager
    def _unwatched(self):
        self.lab.unwatched.append(span := [self.clock.now(), float("inf")])
        yield
        span[1] = self.clock.now()

    def _strike(self, fault):
        now, lab, guard = self.clock.now(), self.lab, self._guard
        lab.struck.append(getattr(fault, "__name__", fault))
        if callable(fault):
            fault(self)
        elif fault in Cable.FAULTS:
            lab.unwell |= fault != "card-failed"
            lab.cable.fail(fault, now)
        elif fault in Emulator.FLAWS:
            lab.flawed.append([now, float("inf")])
            lab.unwell |= fault == "stop-ignored"
            lab.cable.fail(fault, now)
        elif fault == "monitor-dropout":
            lab.unmonitored.append([now, now + 3])
            self._world._sources["eeg"].fail("dropout", now)
            self._expect_silence("the monitor fell silent")
        elif fault in ("controller-killed", "controller-frozen"):
            self._controller.mishap = "died" if fault == "controller-killed" else "froze"
            if guard and guard.may_flow:  # a train that has begun is seen through
                lab.must_be_silent.append((now + TRAIN_S + METER_S, "the controller was lost"))
        elif fault == "controller-floods":
            self._controller.asks += [Ask(number % 40, now) for number in range(2000)]
        elif fault == "controller-greedy":
            self._make_controller_greedy()
        elif fault == "runner-killed":
            self._expect_silence("the runner fell silent")
            raise Killed
        elif fault == "runner-frozen":
            self._expect_silence("the runner fell silent")
            with self._unwatched():
                while self.clock.now() < now + 4:
                    self.clock.advance_to(min(guard.deadline if guard else now + 4, now + 4) + 1e-9)
                    self.inbox += self._serve_controller(guard) + guard.poll() if guard else []
        elif fault in ("guard-killed", "guard-frozen"):
            self._expect_silence("the guard fell silent")
            lab.unmonitored.append([now, now + 3])
            self.clock.sleep(0.05 + requests.FROZEN_S * (fault == "guard-frozen"))
            cut_output(self.rig.stimulator, self.clock)
            self.clock.sleep(1.0)
            self.break_down("guard-crash")
        elif fault in ("display-killed", "display-frozen"):
            self.inbox.append(DisplayLost())
        elif fault == "all-frozen":
            self._expect_silence("the last process stood still", leased_only=True)
            with self._unwatched():
                self.clock.sleep(lab.rng.choice([3.5, 1.5 * BLOCK_S]))
            self.inbox += guard.poll() if guard else []
        elif fault in ("all-killed", "power-cut"):
            self._expect_silence("the last process died", leased_only=True)
            self._guard = None
            self.clock.boots += fault == "power-cut"
            raise Killed
        elif fault == "disk-full":
            self._fill_disk()
        elif fault == "wall-clock-jump":
            self.clock.epoch += lab.rng.choice([-86400, -3600, -2, 2, 3600, 2 * 86400])
        elif fault == "eeg-clock-jump":
            lab.unmonitored.append([now, float("inf")])
            self._world._sources["eeg"].fail("clock-jump", now)
        elif fault == "stray-input":
            for tenths in range(0, 200, 7):  # for long enough to meet a prompt
                self.after(tenths / 10, lambda: self.type(lab.rng.choice(STRAY_LINES)))
        elif fault in ("stop", "ctrl-c"):
            if not (lab.unwell or lab.panel):
                lab.must_be_silent.append((now + 0.1, "STOP"))
            self.type(lab.rng.choice(STOP_LINES))
            self.type("end" * (fault == "ctrl-c"))
        else:
            self.type(fault)

    def _make_controller_greedy(self):
        """It answers each invitation at the next sample, whatever the pause, the phase or the artefact."""
        link = self._controller

        def hear(times, data, now):
            if link.is_invited and not link.mishap:
                link.asks.append(Ask(link._controller.invitation.number, now))
                link.invite(None)

        link.hear = hear

    def _fill_disk(self):
        full, patches = OSError(errno.ENOSPC, "No space left on device"), self.lab.disk_full
        for module in ("labctl.io.files", "labctl.store.copies"):
            patches.enter_context(mock.patch(f"{module}.write_durably", side_effect=full))
        runner_too = mock.patch("labctl.streams.xdf.Writer.samples", side_effect=full)
        self.after(3, lambda: patches.enter_context(runner_too))
