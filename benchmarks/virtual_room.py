"""One part of a session in the virtual lab: its operator, and the faults that strike it."""

import errno
import re
from contextlib import contextmanager
from dataclasses import dataclass, replace
from unittest import mock

from labctl.config.loading import load_settings
from labctl.config.rig import Rig
from labctl.config.simulation import Simulation
from labctl.console.words import read_command
from labctl.errors import InputError
from labctl.phase.messages import Ask
from labctl.runner.fast import FastRoom
from labctl.session import events
from labctl.session.inputs import DisplayLost
from labctl.stimulation import requests
from labctl.stimulation.emergency import cut_output
from labctl_sim.devices.base import Cable, Emulator
from virtual_study import BLOCK_S, METER_S, TRAIN_S

STRAY_LINES = ("arm is tired, wait a moment", "arm?", "armed", "confirm with the doctor", "go", "yes", "continue", "")
STOP_LINES = ("stop!", "STOP", "stop, it hurts", "s", " stopp")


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
