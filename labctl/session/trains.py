"""When the engine asks for a train. Whether one comes is for the guard to say."""

import math

from labctl.config.trains import Trains
from labctl.session import events
from labctl.session.context import Round, Session
from labctl.stimulation import requests


def begin(s: Session, this: Round, prepared: requests.Prepared) -> None:
    step = s.protocol.steps[s.step]
    if not (step.trains and this.started):
        return
    this.trains_left = round(prepared.seconds / step.trains.length)
    if step.trains.every:
        follows_others = this.trains_left < step.most_trains  # one of which may have ended just now
        this.next_train = this.started.onset + (step.trains.every - step.trains.length if follows_others else 0.0)


def release_at_onset(s: Session, scene: events.Scene) -> None:
    if (running := _running(s)) and running[1].at == scene.kind:
        _ask(s, *running)


def release_if_due(s: Session) -> float:
    """Return when the next one is due."""
    if not (running := _running(s)):
        return math.inf
    this, trains = running
    if trains.every and s.now >= this.next_train:
        _ask(s, this, trains)
        this.next_train += trains.every * ((s.now - this.next_train) // trains.every + 1)
    return this.next_train


def hear(s: Session, reply: requests.Released | requests.Withheld) -> None:
    this = s.round
    trains = s.protocol.steps[s.step].trains
    if not (this and trains):
        return
    if isinstance(reply, requests.Withheld):
        s.emit(events.TrainMissed(step=s.step, why=reply.why))
        return
    this.trains_left -= 1
    this.last_train = events.Train(
        time=reply.onset, step=s.step, label=reply.label, seconds=trains.length, condition=reply.condition
    )
    s.emit(this.last_train)


def has_had_all_trains(s: Session) -> bool:
    """Return whether the present step has no train left. It then runs to its end unarmed, and keeps its label.

    Only trains that were seen count. Those that the books assume after a crash would label trials that had no current.
    """
    return 0 < s.protocol.steps[s.step].most_trains <= s.so_far.trains[s.step]


def _running(s: Session) -> tuple[Round, Trains] | None:
    this = s.round
    if not this or not this.started or this.stopped or this.halt_sent:
        return None
    trains = s.protocol.steps[this.step].trains
    return (this, trains) if trains else None


def _ask(s: Session, this: Round, trains: Trains) -> None:
    """The end of the block, or of its count, is no mishap. So such a train is not asked for, and not missed."""
    assert this.started
    if this.trains_left and s.now + trains.length < this.started.onset + this.started.seconds:
        s.emit(requests.Release(time=s.now))
