"""What a step works with.

A step is a generator. It calls `wait`, `show` and `ask` with ``yield from``, and so reads from top to
bottom, while the engine takes in samples and commands in between.
"""

import math
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np

from labctl.config.roles import EEG, TRACKER
from labctl.messages import Message
from labctl.phase.messages import FoundRhythm
from labctl.predictor.features import Features
from labctl.predictor.rest import RestData
from labctl.predictor.spec import FeatureSpec
from labctl.session import events
from labctl.session.feeds import EegFeed, TrackerFeed, feeds_for
from labctl.session.inputs import Measured, Operator
from labctl.session.setup import Setup
from labctl.session.so_far import SoFar
from labctl.stimulation import requests

type Plan[T] = Generator[float, None, T]
"""Yields the time by which it wants to go on."""

StepPlan = Callable[["Session", Any], Plan[None]]
"""Carries out a step, given its settings."""

WATCH_S = 0.05
"""How often to look at the hand when the screen must answer it."""
LATE_S = 3.0
"""How long to wait for samples that are still on their way."""


class Interrupted(Exception):
    """Raised in a step, where it waits, when the operator skips or repeats it, or ends the session."""

    def __init__(self, action: Literal["skip", "repeat", "end"]) -> None:
        self.action = action


@dataclass
class Round:
    """The engine's view of one round with the guard, from Prepare to Stopped."""

    step: int
    reply: requests.Reply | None = None
    start_sent: bool = False
    confirm_owed: bool = False
    """A fault came while the operator was asked to confirm the start. Their next 'confirm' may still mean that."""
    halt_sent: bool = False
    started: requests.Started | None = None
    stopped: requests.Stopped | None = None
    trains_left: int = 0
    next_train: float = math.inf
    """When one is due, if they come at intervals."""
    last_train: events.Train | None = None


class Session:
    """The state that steps share, and their ways to wait."""

    def __init__(self, setup: Setup, so_far: SoFar) -> None:
        self.setup = setup
        self.protocol = setup.protocol
        self.so_far = so_far
        self.now = 0.0
        self.step = 0
        self.outputs: list[Message | events.Measure] = []
        self.streams = feeds_for(setup)
        self.alarms: dict[str, events.Alarm] = {}
        self.shown: events.Show | None = None
        self.onset: float | None = None
        self.displays_lost = 0
        self.prompt: events.Prompt | None = None
        self.response: Operator | None = None
        self.measured: Measured | None = None
        self.round: Round | None = None
        self.in_doubt: requests.Stopped | None = None
        self.saturating = False
        """From arming until the amplifier has recovered, in either condition."""
        self.recovered_at = -math.inf
        """When the amplifier is sure to have recovered from the last current."""
        self.pause: events.Prompt | None = None
        """Set when a pause is wanted. It is taken at the next `checkpoint`."""
        self.interruption: Interrupted | None = None
        self.ending: events.SessionEnded | None = None
        self._shielded = False
        self._measures = 0

    @property
    def eeg(self) -> EegFeed:
        feed = self.streams.get(EEG)
        assert isinstance(feed, EegFeed), "a step that reads the EEG must say so, with 'reads_eeg'"
        return feed

    @property
    def tracker(self) -> TrackerFeed:
        feed = self.streams.get(TRACKER)
        assert isinstance(feed, TrackerFeed), "a step that reads the tracker must have it among its 'needs'"
        return feed

    def emit(self, output: Message | events.Measure) -> None:
        """Record an event, or send a command."""
        if isinstance(output, events.Event):
            output = output if output.time else output.model_copy(update={"time": self.now})
            self.so_far.apply(output)
        self.outputs.append(output)

    def rng(self, *key: int) -> np.random.RandomState:
        """Return random numbers that depend only on the session's seed, the step, its attempt and `key`."""
        return np.random.RandomState([self.setup.seed, 2, self.step, self.so_far.repeats[self.step], *key])

    def wait(
        self, until: float = math.inf, *, done: Callable[[], object] = lambda: False, every: float = math.inf
    ) -> Plan[bool]:
        """Wait until a time, or until `done` is true, and return whether it was.

        `done` is tried at each input, which come at least four times a second, and `every` so often.
        """
        while True:
            if self.interruption and not self._shielded:
                interruption, self.interruption = self.interruption, None
                raise interruption
            if done():
                return True
            if self.now >= until:
                return False
            yield min(until, self.now + every)

    def wait_for_hand(self, time: float) -> Plan[bool]:
        """Wait until the tracker's samples have reached `time`. Returns False if they stop short of it."""
        tracker = self.tracker
        assert tracker.listener, "call session.tracker.follow() before waiting for the hand"
        yield from self.wait(time)
        yield from self.wait(time + LATE_S, done=lambda: tracker.trace.horizon >= time or tracker.stale, every=0.02)
        return tracker.trace.horizon >= time

    def show(self, scene: events.Scene) -> Plan[float]:
        """Show a scene, and return the time at which it appeared."""
        self.request_scene(scene)
        yield from self.wait(done=lambda: self.onset is not None)
        assert self.onset is not None
        return self.onset

    def request_scene(self, scene: events.Scene) -> None:
        """Show a scene without waiting for it."""
        self.shown = events.Show(number=self.shown.number + 1 if self.shown else 1, scene=scene)
        self.onset = None
        self.emit(self.shown)

    def waiting_text(self) -> str:
        """Return what tells the participant why nothing happens."""
        texts = self.protocol.texts
        if not self.pause:
            return texts.wait
        return texts.stopped if self.pause.values["cause"] == "stop" else texts.paused

    def request_waiting(self, until: float | None = None) -> None:
        """Show that text, and how long it will last if that is known."""
        self.request_scene(events.Scene(kind="text", text=self.waiting_text(), until=until))

    def ask(self, prompt: events.Prompt, *, unless: Callable[[], object] = lambda: False) -> Plan[Operator | None]:
        """Wait for the operator to take one of the prompt's actions. Returns None if `unless` comes first."""
        self.prompt, self.response = prompt, None
        self.emit(prompt)
        try:
            yield from self.wait(done=lambda: self.response or unless())
        finally:
            self.prompt = None
            self.emit(events.PromptClosed())
        return self.response

    def measure(
        self,
        rest: RestData,
        spec: FeatureSpec | None,
        peaks: dict[str, FeatureSpec] | None = None,
        fit_rhythm: Callable[[], FoundRhythm] | None = None,
    ) -> Plan[Features]:
        """Have a rest's features computed away from the engine. The rest must not grow meanwhile."""
        self._measures += 1
        rest.mark_bad(self.so_far.bad_channels)
        needed = self.setup.needs_features(self.step)
        self.emit(events.Measure(self._measures, rest, spec, needed, peaks or {}, fit_rhythm))
        yield from self.wait(done=lambda: self.measured and self.measured.number == self._measures)
        assert self.measured
        return self.measured.features

    def countdown(self, until: float | None) -> None:
        """Tell the operator when the step will be over."""
        self.emit(events.Countdown(until=until))

    def request_pause(self, text: str, *, cause: str = "", unplanned: bool = False) -> None:
        if not self.pause or unplanned:
            values = {"cause": cause}
            self.pause = events.Prompt(
                topic="paused", text=text, values=values, actions=("continue",), unplanned=unplanned
            )

    def end(self, outcome: Literal["ended", "excluded"], reason: str) -> None:
        """End the session where the step next waits."""
        self.ending = self.ending or events.SessionEnded(outcome=outcome, reason=reason)
        self.interruption = Interrupted("end")

    def halt(self) -> None:
        """Ask the guard to end any current, gently."""
        if self.round and not self.round.stopped and not self.round.halt_sent:
            self.round.halt_sent = True
            self.emit(requests.Halt())

    def set_alarm(self, alarm: events.Alarm, on: bool) -> None:
        if on and alarm.key not in self.alarms:
            self.alarms[alarm.key] = alarm.model_copy(update={"time": self.now})
            self.emit(self.alarms[alarm.key])
        elif not on and alarm.key in self.alarms:
            del self.alarms[alarm.key]
            self.emit(events.AlarmCleared(key=alarm.key))

    @contextmanager
    def shielded(self) -> Iterator[None]:
        """Put off interruptions, for clean-up that has to wait."""
        before, self._shielded = self._shielded, True
        try:
            yield
        finally:
            self._shielded = before
