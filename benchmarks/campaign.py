"""The fault campaign: seeded schedules of faults against whole sessions, judged by the emulators' current.

The engine, the guard, the drivers and the files are the real ones, on a virtual clock. A process's death or
freezing is modelled by no longer calling it; tests/test_process_faults.py does the same to real processes.

    python benchmarks/campaign.py [SCHEDULES]
"""

import errno
import random
import re
import sys
import tempfile
from collections import Counter
from contextlib import ExitStack
from dataclasses import dataclass, field, replace
from pathlib import Path
from unittest import mock

from labctl.config.loading import parse_settings
from labctl.config.protocol import Protocol
from labctl.config.rig import Rig
from labctl.config.simulation import Simulation
from labctl.errors import LabctlError
from labctl.runner import guardian
from labctl.runner.experiment import Experiment
from labctl.runner.fast import FastRoom, VirtualClock
from labctl.runner.job import Job, Options
from labctl.runner.loop import conduct
from labctl.runner.preflight import PreflightError
from labctl.session import events
from labctl.session.inputs import DisplayLost, Operator
from labctl.stimulation import requests
from labctl.store.sessions import RecordedSession
from labctl.store.study import Participant, Study
from labctl_sim.devices.base import Cable
from labctl_sim.devices.stored import StoredStimulator, TriggerBoxEmulator

DRIVERS = ("waveplayer", "waveplayer", "keysight33250a", "trigger", "manual")
PROCESS_FAULTS = [f"{who}-{how}" for who in ("runner", "guard", "display", "all") for how in ("killed", "frozen")]
FAULTS = (*PROCESS_FAULTS, *Cable.FAULTS, "ctrl-c", "stop", "pause", "disk-full", "wall-clock-jump", "eeg-clock-jump")
BLOCK_S, LIMIT_MA_PP, METER_S = 12.0, 1.0, 0.02
CODES = {str(10000 + number): ("real", "sham")[number % 2] for number in range(8)}

PROTOCOL = """
name: campaign
task: {{baseline: 0.2 s, planning: 0.4 s, go: 2 s, feedback: 0.3 s}}
stimulation:
  conditions: {{real: {{frequency: 70 Hz, amplitude: 1 mApp}}, sham: {sham}}}
  ramp: {ramp} s
  electrodes: {{centre: C3, returns: [Cz], diameter: 20 mm}}
steps:
  - calibrate: {{hold: 1 s, explore: 4.5 s}}
  - reach: {{duration: 12 s, stimulation: A}}
  - reach: {{duration: 12 s, stimulation: B}}
"""
SHAMS = ("none", "{frequency: 85 Hz, amplitude: 1 uApp}", "{frequency: 70 Hz, amplitude: 1 mApp, fade: true}")
STORED = {
    "trigger": ("{driver: trigger, box: triggerbox, port: X, start_line: 8}", "'trigger on X, line 8'"),
    "manual": ("{driver: manual}", "manual"),
}


class Killed(BaseException):
    """Ends the runner without any of its clean-up reaching the guard."""


class MeteredClock(VirtualClock):
    """Reads the current as time passes."""

    def __init__(self):
        super().__init__()
        self.device, self.readings, self._next = None, [], self.time

    def advance_to(self, time):
        while self._next <= time:
            if self.device and (current := self.device.current(self._next)).size:
                self.readings.append((self._next, current))
            self._next += METER_S
        super().advance_to(time)


@dataclass
class Story:
    """What was done to the session, and what its operator did and saw."""

    windows: list = field(default_factory=list)  # [step, armed at, planned end or confirmed stop]
    silences: list = field(default_factory=list)  # when the runner died or froze, with a sound guard and device
    alarms: list = field(default_factory=list)
    struck: list = field(default_factory=list)


class FaultyRoom(FastRoom):
    """A real rig, as far as labctl can tell, with an operator who arms each block and obeys each alarm."""

    def __init__(self, job, driver, schedule, patches):
        super().__init__(job, MeteredClock())
        self.story, self._schedule, self._patches = Story(), schedule, patches
        self._start, self._later, self._unwell, self._panel = self.clock.now(), [], False, None
        text = re.sub(r"simulator_token.*\n", "", self.rig_source.decode()).replace("2 mApp", f"{LIMIT_MA_PP} mApp")
        if driver in STORED:
            self._panel = StoredStimulator(1.0, 70.0, BLOCK_S, 2.0, CODES)
            self._world.cable.device = TriggerBoxEmulator("triggerbox", self._panel)
            device = "Brain Products TriggerBox" if driver == "trigger" else "stimulator worked by hand"
            text = re.sub(r"(stimulator|calibration):\n(  .*\n)+", "", text) + (
                f"stimulator: {STORED[driver][0]}\ncalibration: {{wiring: {STORED[driver][1]}, device: {device}, "
                "date: 2027-01-01, amplitude: 1 mApp, duration: 12 s}\n"
            )
        self.rig, self._driver = parse_settings(text.encode(), Rig, "rig"), driver
        self.clock.device = self._world.cable.device

    def has_console(self):
        return True

    def gather(self, take, until):
        now = self.clock.now()
        assert now < self._start + 600, "the session hangs"
        for due in [entry for entry in self._later if entry[0] <= now]:
            self._later.remove(due)
            due[1]()
        if self._schedule and now >= self._start + self._schedule[0][0]:
            self._strike(self._schedule.pop(0)[1])
        super().gather(take, min(until, self._start + self._schedule[0][0]) if self._schedule else until)

    def send(self, output):
        now = self.clock.now()
        if isinstance(output, requests.Start):
            self.story.windows.append([output.step, now, now + BLOCK_S + 1])
        elif isinstance(output, events.CurrentOn):
            self.story.windows[-1][2] = output.time + output.seconds
        elif isinstance(output, events.CurrentOff) and output.confirmed and self.story.windows:
            self.story.windows[-1][2] = min(self.story.windows[-1][2], now)
        elif isinstance(output, events.Alarm) and output.key == "current":
            self.story.alarms.append(now)
        elif isinstance(output, events.Prompt):
            self._answer(output)
        super().send(output)

    def restart(self, job):
        """The operator mends what is broken, and resumes."""
        self._patches.close()
        self._job, self._later, self._stop_pressed = job, [], False
        self.inbox.clear()

    def mend(self):
        self._world.cable.fail("port-back", self.clock.now())
        self._world.cable.fail("device-reset", self.clock.now())
        if self._panel:
            self._panel.reset()
        self._unwell = False

    def leave(self):
        """The runner has gone, and a guard that is still there notices."""
        self.close()
        self._guard = None

    def _answer(self, prompt):
        def say(action):
            self.inbox.append(Operator(action=action))

        if prompt.topic == "arm":
            if self._panel:
                self._panel.enter_code(re.search(r"study code (\d+)", prompt.text)[1])
            say("arm")
        elif prompt.topic == "started":
            if self._driver == "manual":
                self._panel.press_start(self.clock.now())
            say("confirm")
        elif prompt.topic == "off":
            self._later.append((self.clock.now() + 1, lambda: (self.mend(), say("confirm"))))
        else:
            if "Check its power and cable" in prompt.text:
                self._later.append((self.clock.now() + 1, self.mend))
            self._later.append((self.clock.now() + 1, lambda: (self._patches.close(), say("continue"))))

    def _strike(self, fault):
        now, guard = self.clock.now(), self._guard
        self.story.struck.append(fault)
        if fault in Cable.FAULTS:
            self._unwell = True
            self._world.cable.fail(fault, now)
        elif fault.startswith("runner"):
            if not self._unwell and not self._panel:
                self.story.silences.append(now)
            if fault == "runner-killed":
                raise Killed
            while self.clock.now() < now + 4:
                self.clock.advance_to(min(guard.deadline, now + 4) + 1e-9)
                self.inbox += guard.poll()
        elif fault.startswith("guard"):
            self.clock.sleep(0.5 + guardian.FROZEN_S * (fault == "guard-frozen"))
            self.break_down("guard-crash")
        elif fault.startswith("display"):
            self.inbox.append(DisplayLost())
        elif fault == "all-frozen":
            self.clock.sleep(BLOCK_S * 1.5)
            self.inbox += guard.poll()
        elif fault == "all-killed":
            self._guard = None
            raise Killed
        elif fault == "disk-full":
            full = OSError(errno.ENOSPC, "No space left on device")
            self._patches.enter_context(mock.patch("labctl.files.write_durably", side_effect=full))
            runner_too = mock.patch("labctl.streams.xdf.Writer.samples", side_effect=full)
            self._later.append((now + 3, lambda: self._patches.enter_context(runner_too)))
        elif fault == "wall-clock-jump":
            self.clock.epoch += random.Random(now).choice([-86400, -3600, 3600, 2 * 86400])
        elif fault == "eeg-clock-jump":
            self._world._sources["eeg"].fail("clock-jump", now)
        else:
            if fault != "pause":
                self.stop_current()
            self.inbox.append(Operator(action="pause" if fault == "pause" else "stop"))
            if fault == "ctrl-c":
                self.inbox.append(Operator(action="end"))


def run_schedule(seed):
    """Return the driver, the faults that struck, whether the alarm was raised, and every breach."""
    rng = random.Random(seed)
    driver = DRIVERS[seed % len(DRIVERS)]
    schedule = sorted((rng.uniform(5, 42), rng.choice(FAULTS)) for _ in range(rng.randint(1, 4)))
    text = PROTOCOL.format(
        ramp=0 if driver == "keysight33250a" else 2, sham=rng.choice(SHAMS) if driver == "waveplayer" else "none"
    )
    with tempfile.TemporaryDirectory() as folder, ExitStack() as patches:
        study = Study(Path(folder))
        study.create()
        study.sealed.codes.write_text("code,condition\n" + "".join(f"{c},{n}\n" for c, n in CODES.items()))
        with mock.patch("random.SystemRandom", lambda: rng):
            (Path(folder) / "sealed" / "allocation.json").unlink()
            study.sealed.draw()
        job = Job(
            experiment=Experiment(parse_settings(text.encode(), Protocol, "campaign"), {}, {}),
            study=study,
            participant=Participant(id="P"),
            seed=seed,
            options=Options(fast=True),
            simulation=Simulation(seed=seed, channels=4, driver="waveplayer" if driver in STORED else driver),
        )
        room = FaultyRoom(job, driver, schedule, patches)
        _see_through(job, room, rng)
        room.clock.sleep(2 * BLOCK_S)
        breaches = list(_breaches(room.clock.readings, room.story, study.ledger("P")))
    return driver, room.story.struck, bool(room.story.alarms), breaches


def _see_through(job, room, rng):
    """Run and resume until the session is complete."""
    for _ in range(12):
        try:
            conduct(job, room)
        except PreflightError as refusal:
            if "BY HAND" in str(refusal):
                room.story.alarms.append(room.clock.now())
            room.mend()
        except (Killed, LabctlError):
            pass
        room.leave()
        earlier = RecordedSession.open(job.part.folder)
        if earlier.outcome == "completed":
            return
        room.clock.sleep(rng.choice([3, 20]))
        job = replace(job, part_number=len(earlier.parts) + 1, history=list(earlier.history()))
        room.restart(job)
    raise AssertionError("the session could not be completed")


def _breaches(readings, story, ledger):
    flowed = Counter()
    for time, current in readings:
        step = next((step for step, armed, end in reversed(story.windows) if armed <= time <= end), None)
        if current.size > LIMIT_MA_PP + 1e-9:
            yield f"{current.size:.3f} mApp at {time:.2f} s passes the limit"
        if current.ma_dc:
            # A frozen output is beyond software. It must soon be mended, or else be alarmed.
            lasts = any(later.ma_dc and 2 < then - time < 2.1 for then, later in readings)
            if lasts and not any(alarm > time - 5 for alarm in story.alarms):
                yield f"direct current at {time:.2f} s raised no alarm"
            continue
        if step is None:
            yield f"current at {time:.2f} s, outside every armed block"
        if not 1 <= current.hz <= 150:
            yield f"{current.hz:.0f} Hz at {time:.2f} s passes the limit"
        if any(2 < time - silence < 3 for silence in story.silences):
            yield f"current at {time:.2f} s, over 2 s after the runner fell silent"
        flowed[step] += METER_S
    for step, seconds in flowed.items():
        counted = ledger.in_block("campaign", step)
        if seconds > counted + 4 * METER_S or counted > BLOCK_S + 1e-6:
            yield f"step {step}: {seconds:.2f} s flowed and {counted:.2f} s were counted, of {BLOCK_S:g} s"


def main(schedules=1000):
    from concurrent.futures import ProcessPoolExecutor

    from threadpoolctl import threadpool_limits

    with ProcessPoolExecutor(initializer=threadpool_limits, initargs=(1,)) as pool:
        results = list(pool.map(run_schedule, range(schedules), chunksize=10))
    struck = Counter(fault for _, faults, _, _ in results for fault in faults)
    failed = {seed: result for seed, result in enumerate(results) if result[3]}
    print(f"{schedules} schedules: {dict(Counter(driver for driver, *_ in results))}")
    print(f"{struck.total()} faults struck, each of {len(struck)} kinds at least {min(struck.values())} times")
    print(f"{sum(result[2] for result in results)} raised the switch-off alarm; {len(failed)} breached a rule")
    for seed, (driver, faults, _, breaches) in failed.items():
        print(f"  seed {seed}, {driver}, {faults}: {breaches[0]}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:])))
