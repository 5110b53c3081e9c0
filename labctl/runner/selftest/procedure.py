"""Play the self-test's trials through a guard, and record each at the monitor."""

from collections.abc import Callable
from typing import Protocol

from labctl.config.rig import Rig
from labctl.errors import DeviceError
from labctl.runner.dummy_load import Ask, LoadGuard
from labctl.stimulation import requests
from labctl.stimulation.interface import Clock, driver_for
from labctl.stimulation.monitor.traces import Trace
from labctl.stimulation.selftest.program import AFTER_STOP_S, TIMED_TRAINS, TRAIN_PAUSE_S, Trial
from labctl.stimulation.selftest.results import Assessor, Recording, Results, Times

_IDLE_S = 1.0
_LAST_SAMPLES_S = 0.5
_STAGGER_S = 0.0037  # so that the trains fall on every part of the amplifier's chunks


class Load(Protocol):
    """A stimulator on a dummy load."""

    guard: LoadGuard

    @property
    def clock(self) -> Clock: ...

    def trace(self) -> Trace:
        """Return what the monitor has read since the last call."""

    def kill_runner(self, step: int, after: float) -> tuple[float, float]:
        """Have another runner start a trial, and kill it. Return when the current began, and when it was killed."""


class Procedure:
    """`say` tells the operator what is being played."""

    def __init__(self, rig: Rig, load: Load, ask: Ask, say: Callable[[str], None]) -> None:
        assert rig.stimulator
        self._rig, self._can = rig, driver_for(rig.stimulator).can
        self._load, self._clock, self._ask, self._say = load, load.clock, ask, say

    def run(self, trials: list[Trial]) -> tuple[Results, list[Recording]]:
        self._load.trace()
        self._clock.sleep(_IDLE_S)
        idle = self._load.trace()
        if len(idle.times) < _IDLE_S * idle.rate / 2:
            raise DeviceError("The monitor's stream sends no samples, or too few. Start it. Nothing was played.")
        recordings = []
        for step, trial in enumerate(trials):
            self._say(f"{step + 1} of {len(trials)}: {trial.name}")
            self._load.trace()
            times = self._play(step, trial) if self._can.programmable else self._play_stored(step, trial)
            self._clock.sleep(_LAST_SAMPLES_S)
            recordings.append(Recording(trial, self._load.trace(), times))
        return Assessor(self._rig, idle).assess(recordings), recordings

    def _play(self, step: int, trial: Trial) -> Times:
        if trial.kind == "kill":
            onset, killed = self._load.kill_runner(step, trial.after)
            self._clock.sleep(AFTER_STOP_S)
            return Times([onset], onset, told=killed)
        guard = self._load.guard
        started = guard.start(step)
        assert isinstance(started, requests.Started)
        times = Times([started.commanded or started.onset], started.onset)
        if trial.kind == "timing" and self._can.trains:
            times.starts = self._release_trains(trial)
            guard.send(requests.Halt())
        elif trial.kind in ("stop", "pause"):
            self._clock.sleep(trial.after)
            times.told = self._clock.now()
            if trial.kind == "stop":
                guard.press_stop()
            else:
                guard.send(requests.Halt())
            self._clock.sleep(trial.wave.ramp + AFTER_STOP_S)
        else:
            self._clock.sleep(trial.wave.duration)
        stopped = guard.expect(requests.Stopped)
        if not stopped.confirmed or stopped.cause not in ("finished", "halted", "stop"):
            raise DeviceError(f"The test was broken off. {stopped.detail} Switch the stimulator off by hand.")
        times.ended = stopped.time
        return times

    def _release_trains(self, trial: Trial) -> list[float]:
        guard, onsets = self._load.guard, []
        for number in range(TIMED_TRAINS):
            guard.send(requests.Release(time=self._clock.now()))
            if isinstance(reply := guard.expect(requests.Reply), requests.Released):
                onsets.append(reply.onset)
            self._clock.sleep(trial.wave.duration + TRAIN_PAUSE_S + _STAGGER_S * (number % 7))
        if len(onsets) < TIMED_TRAINS / 2:
            raise DeviceError("The computer was too busy to time the trains. Close other programs, and try again.")
        return onsets

    def _play_stored(self, step: int, trial: Trial) -> Times:
        """Only its first seconds are waited for."""
        guard = self._load.guard
        readied = " Make it wait for its trigger." * self._can.waits_for_trigger
        self._ask(f"Set the stimulator to {trial.setting}.{readied} Press Enter")
        began = self._clock.now()
        guard.start(step)
        if self._can.starts_by_hand:
            self._ask("Start it now, and press Enter")
        guard.send(requests.Confirm(state="on"))
        onset = guard.expect(requests.Started).onset
        self._clock.sleep(min(trial.after, trial.wave.duration))
        told = self._clock.now()
        guard.send(requests.Halt())
        guard.expect(requests.Stopped)
        self._ask("Switch its current off now, and press Enter")
        guard.send(requests.Confirm(state="off"))
        return Times([began], onset, told=told, ended=guard.expect(requests.Stopped).time)
