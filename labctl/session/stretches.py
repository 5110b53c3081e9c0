"""Stimulation round any timed step. Pauses split the step into stretches, and each stretch is armed on its own."""

from collections.abc import Callable
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from labctl.config.conditions import MIXED
from labctl.config.steps import Step
from labctl.session import channels, events, stimulation
from labctl.session.context import Plan, Round, Session, StepPlan
from labctl.session.frequencies import own_frequencies
from labctl.session.locking import lock_for
from labctl.session.steps.predict import gated_out
from labctl.session.trains import has_had_all_trains

_TRAIN_ENDING_S = 0.02  # for the guard to see that it is over


class Cut(NamedTuple):
    time: float
    reason: str


@dataclass
class Stretch:
    """An unbroken part of a step until `end`, under one round of current or none."""

    session: Session
    end: float
    round: Round | None = None

    def cut(self) -> Cut | None:
        """Return when and why the stretch ended, if it has."""
        if self.round and (stopped := self.round.stopped) and stopped.time < self.end:
            return Cut(stopped.time, "stimulation stopped")
        return Cut(self.end, "block ended") if self.session.now >= self.end else None

    def label_since(self, start: float) -> str | None:
        """Return the label of a trial that began then. In a mixed block it is that of its train, if it had one."""
        s = self.session
        if not (self.round or has_had_all_trains(s)):
            return None
        label = s.protocol.steps[s.step].stimulation
        train = self.round.last_train if self.round else None
        if label == MIXED:
            return train.label if train and train.time >= start else None
        return label

    def ramps_between(self, start: float, stop: float) -> bool:
        """A train's ramps are part of it, and so count for none."""
        protocol = self.session.protocol
        if not (self.round and self.round.started and protocol.stimulation):
            return False
        if protocol.steps[self.round.step].trains:
            return self.round.halt_sent
        rising = self.round.started.onset + protocol.stimulation.ramp
        falling = self.end - protocol.stimulation.ramp
        return start < rising or stop > falling or self.round.halt_sent


def has_current(s: Session, step: Step) -> bool:
    """Return whether a step is to be stimulated. If it was meant to be and cannot, that is logged."""
    if not step.stimulation:
        return False
    if gated_out(s):
        why = "the participant was not predicted to respond"
    elif own_frequencies(s) is None:
        why = "there is no own frequency"
    elif step.is_locked and not lock_for(s.setup, s.so_far.rhythm):
        why = "there is no rhythm to lock to"
    else:
        return True
    s.emit(events.Notice(topic="deviation", text=f"Block {step.stimulation} runs without current: {why}."))
    return False


def announce_no_more_trains(s: Session, step: Step) -> None:
    text = f"Block {step.stimulation} has had all its trains, so the rest of it needs no arming."
    s.emit(events.Notice(topic="hint", text=text))


def stimulate(
    s: Session, step: Step, work: Callable[[Stretch], Plan[bool]], lead_in: stimulation.LeadIn | None = None
) -> Plan[bool]:
    """Arm one stretch, do the `work` in it, and return whether the step is over.

    The guard keeps the time: it offers what is left of the dose, and ends it. Only a block that goes by a count of
    trials is over when `work` says so.
    """
    if channels.pause_if_locked_to_bad(s):
        return False
    this = yield from stimulation.switch_on(s, step, own_frequencies(s) or {}, lead_in)
    work_is_done = False
    if this.started:
        work_is_done = yield from work(Stretch(s, this.started.onset + this.started.seconds, this))
    if work_is_done and (train := this.last_train):  # it may outlast the last trial
        yield from s.wait(train.time + train.seconds + _TRAIN_ENDING_S, done=lambda: this.stopped)
    s.request_waiting()
    for feed in s.streams.values():
        feed.unfollow()
    yield from stimulation.switch_off(s)
    cause = this.stopped.cause if this.stopped else None
    return cause == "exhausted" or (cause == "finished" if step.fixed_duration else work_is_done)


def with_stimulation(s: Session, step: Step, plan: StepPlan) -> Plan[None]:
    """Carry out a step that knows nothing of stimulation. After a pause it begins anew, for the time that is left."""
    if not has_current(s, step):
        yield from plan(s, step)
        return
    over = False
    while not over:
        yield from stimulation.checkpoint(s)
        if has_had_all_trains(s):
            yield from _after_the_last_train(s, step, plan)
            return
        s.request_waiting()  # for the operator to arm
        over = yield from stimulate(s, step, partial(_until_cut, step, plan))


def _after_the_last_train(s: Session, step: Step, plan: StepPlan) -> Plan[None]:
    if step.fixed_duration:
        left = step.fixed_duration - s.so_far.seconds_spent(s.step)
        if left <= 0:
            return
        step = step.model_copy(update={"duration": left})
    announce_no_more_trains(s, step)
    yield from plan(s, step)


def _until_cut(step: Step, plan: StepPlan, stretch: Stretch) -> Plan[bool]:
    """Return whether the plan ran to its end. That may be a moment after the current's, as it began a moment later."""
    s = stretch.session

    def broken_off() -> bool:
        cut = stretch.cut()
        return cut.time < stretch.end if cut else bool(s.pause)

    assert stretch.round and stretch.round.started
    own = step.model_copy(update={"duration": stretch.round.started.seconds}) if step.fixed_duration else step
    with closing(plan(s, own)) as running:
        for wanted in running:
            yield wanted
            if broken_off():
                return False
    if step.fixed_duration:
        yield from s.wait(stretch.end, done=broken_off)
    return True
