"""The engine: timestamped inputs in, events and commands out."""

from typing import Literal

import numpy as np

from labctl.config.steps import Block
from labctl.messages import Message
from labctl.session import channels, commands, events, inputs, stimulation, trains
from labctl.session.context import Interrupted, Plan, Session, StepPlan
from labctl.session.setup import Setup
from labctl.session.so_far import SoFar
from labctl.stimulation import requests

REVISION = 6
"""Raise it when the same inputs would give other outputs, wording aside. Older sessions then replay no more."""
TICK_S = 0.25
OUTAGE_S = 10.0

_DISPLAY = events.Alarm(
    key="display", text="The participant's window was lost.", remedy="Wait: labctl is reopening it."
)


class Engine:
    """Runs one protocol. It knows no task: `carry_out` gives the plan for each step.

    `push` samples as they come. Call `handle` with every other input, and with a `Tick` at `deadline`.
    The same calls always give the same outputs.
    """

    def __init__(self, setup: Setup, carry_out: StepPlan, so_far: SoFar | None = None) -> None:
        self._session = Session(setup, so_far or SoFar())
        self._feeds = self._session.streams
        self._plan = _run_protocol(self._session, carry_out)
        self.deadline = -np.inf
        self.finished = False

    def push(self, stream: str, times: np.ndarray, data: np.ndarray) -> None:
        """Queue a stream's samples, with their source's timestamps. The arrays are kept."""
        self._feeds[stream].push(times, data)

    def handle(self, message: Message, now: float) -> list[Message | events.Measure]:
        """Take in one input at time `now`, and return what follows from it."""
        s = self._session
        s.now, s.outputs = now, []
        for feed in self._feeds.values():
            for notice in feed.advance(now):
                s.emit(notice)
        self._apply(message)
        # Offsets come before the first tick, and must not start the session without each other.
        if not self.finished and not isinstance(message, inputs.ClockOffset):
            self._watch()
            wanted = next(self._plan, None)
            self.finished = wanted is None
            self.deadline = min(np.inf if wanted is None else wanted, trains.release_if_due(s), now + TICK_S)
        return s.outputs

    def _apply(self, message: Message) -> None:
        s = self._session
        match message:
            case inputs.Tick():
                pass
            case inputs.Flip(number=number, onset=onset) if s.shown and number == s.shown.number:
                trains.release_at_onset(s, s.shown.scene)  # first, since each millisecond counts
                s.onset = onset
                s.set_alarm(_DISPLAY, on=False)
                s.emit(events.Onset(time=onset, scene=s.shown.scene))
            case inputs.DisplayLost():
                s.displays_lost += 1
                s.set_alarm(_DISPLAY, on=True)
                s.request_scene(s.shown.scene if s.shown else events.Scene(kind="text"))
            case inputs.ClockOffset(stream=stream, offset=offset):
                self._feeds[stream].offset = offset
            case inputs.Operator():
                commands.obey(s, message)
            case inputs.Measured():
                s.measured = message
            case requests.GuardLost(how=how):
                s.emit(events.Notice(topic="deviation", text=f"The guard {how}, and was replaced."))
            case inputs.Remark(text=text):
                s.emit(events.Notice(topic="deviation", text=text))
            case requests.Reply():
                stimulation.hear_guard(s, message)

    def _watch(self) -> None:
        s = self._session
        stimulation.unmask_if_recovered(s)
        for feed in self._feeds.values():
            for alarm, due in feed.alarms():
                s.set_alarm(alarm, on=due)
        step = s.protocol.steps[s.step]
        if s.alarms and not s.pause and (isinstance(step, Block) or step.stimulation):
            oldest = next(iter(s.alarms.values()))
            if s.now - oldest.time >= OUTAGE_S and oldest.key != "current":
                s.emit(events.Notice(topic="deviation", text=f"Paused by labctl. {oldest.text}"))
                s.request_pause(f"{oldest.text} {oldest.remedy}", cause=oldest.key, unplanned=True)
                s.halt()


def _run_protocol(s: Session, carry_out: StepPlan) -> Plan[None]:
    s.emit(events.SessionStarted(left_handed=s.setup.left_handed))
    stimulation.begin_recovering(s)
    for step, question, answer in s.setup.corrections:
        s.emit(events.Answered(step=step, question=question, answer=answer))
    channels.restate_marks(s)
    for s.step in range(len(s.protocol.steps)):  # noqa: B020
        while s.step not in s.so_far.finished and not s.ending:
            outcome = yield from _attempt_step(s, carry_out)
            s.emit(events.StepEnded(step=s.step, outcome=outcome))
    s.request_scene(events.Scene(kind="text", text=s.protocol.texts.finished))
    completed = len(s.so_far.finished) == len(s.protocol.steps)
    s.emit(events.SessionEnded(outcome="completed") if completed or not s.ending else s.ending)


def _attempt_step(s: Session, carry_out: StepPlan) -> Plan[Literal["done", "skip", "repeat", "end"]]:
    step = s.protocol.steps[s.step]
    s.interruption = None
    s.emit(events.StepStarted(step=s.step, title=step.title, attempt=s.so_far.repeats[s.step] + 1))
    outcome: Literal["done", "skip", "repeat", "end"] = "done"
    try:
        yield from stimulation.checkpoint(s)
        if step.reads_eeg or step.is_locked:
            yield from stimulation.await_recovery(s)
        yield from carry_out(s, step)
    except Interrupted as interruption:
        outcome = interruption.action
    for feed in s.streams.values():
        feed.unfollow()
    if s.round:
        s.request_waiting()
        yield from stimulation.switch_off(s)
    return outcome
