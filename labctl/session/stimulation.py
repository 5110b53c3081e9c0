"""The engine's side of stimulation. It knows blocks only by their labels."""

from collections.abc import Callable

from labctl.config.quantities import clock_text
from labctl.config.steps import Step
from labctl.eeg.names import mirror
from labctl.session import events, trains
from labctl.session.context import Plan, Round, Session
from labctl.session.locking import lock_for
from labctl.stimulation import requests

LEAD_S = 0.5
"""From arming to the start, in which the operator's view of the EEG is masked."""
RECOVERY_S = 25.0
"""Real current can leave an amplifier at its rail for 20 s. So long after any block, its EEG is not shown or used."""
_CONFIRMING_S = 5.0

LeadIn = Callable[[Callable[[], bool]], Plan[None]]
"""Gets the participant ready for a step. It is given a test of whether the round is off, and then ends early."""

STOPPED = "STOP was pressed."
UNCONFIRMED = events.Alarm(
    key="current",
    text="Current may still be flowing: the stop could not be confirmed.",
    remedy="SWITCH THE STIMULATOR OFF BY HAND, then confirm.",
)
STALLED = events.Alarm(
    key="stall",
    text="The waveform source stalled, and may have given direct current until it was stopped.",
    remedy="Ask the participant, and look at the skin under the electrodes, before you continue.",
)
MISMATCH = events.Alarm(
    key="mismatch",
    text="",
    remedy="Ask the participant, and check their skin, the electrodes and the monitor's lead, before you continue.",
)
_UNPLANNED = {"silence", "refused", "fault", "opened", "monitor", "controller"}


def hear_guard(s: Session, reply: requests.Reply) -> None:
    """Take in a reply, whatever the step is doing."""
    if isinstance(reply, requests.Released | requests.Withheld):
        trains.hear(s, reply)
        return
    if isinstance(reply, requests.Mismatch):
        s.set_alarm(MISMATCH.model_copy(update={"text": reply.text}), on=True)
        s.request_pause(reply.text, cause="monitor", unplanned=True)
        return
    open_round = s.round if s.round and not s.round.stopped else None
    if open_round:
        open_round.reply = reply
    if not isinstance(reply, requests.Stopped):
        return
    if s.round and s.round.start_sent and (open_round or s.in_doubt):
        facts = reply.model_dump(include={"time", "cause", "confirmed", "delivered", "at_most"})
        s.emit(events.CurrentOff(step=s.round.step, **facts))
    settles_doubt = s.in_doubt and reply.confirmed
    s.in_doubt = None if reply.confirmed else reply
    s.set_alarm(UNCONFIRMED, on=not reply.confirmed and reply.cause != "finished")
    if open_round:
        open_round.stopped = reply
    if open_round and reply.stalled:
        s.set_alarm(STALLED, on=True)
    if settles_doubt and not open_round:
        return
    if reply.cause == "stop":
        s.request_pause(STOPPED, cause="stop")
    elif reply.cause == "exhausted":
        s.emit(events.Notice(topic="deviation", text="No more of this block's dose can be given."))
    elif reply.cause == "expired":
        s.emit(events.Notice(topic="deviation", text=f"Arming expired after {requests.ARMING_S:g} s."))
    elif reply.cause in _UNPLANNED and (open_round or not reply.confirmed):
        not_begun = open_round and not open_round.started and reply.confirmed
        what = "The block did not start." if not_begun else "Stimulation was stopped."
        text = f"{what} {reply.detail or 'The guard was replaced.'}"
        s.emit(events.Notice(topic="deviation", text=text))
        s.request_pause(text, cause=reply.cause, unplanned=True)
    elif reply.cause == "fault":  # with no current, only a marker can have failed
        s.emit(events.Notice(topic="deviation", text="A marker could not be sent to the trigger box."))


def switch_on(s: Session, step: Step, frequencies: dict[str, float], lead_in: LeadIn | None = None) -> Plan[Round]:
    """Prepare, have the operator arm, and start. The round has `started` only if all of that went through.

    The `lead_in` comes before the current, unless it is up to the operator when that begins.
    """
    this = s.round = Round(s.step)

    def off() -> bool:
        return bool(this.stopped or s.pause)

    lock = lock_for(s.setup, s.so_far.rhythm) if step.is_locked else None
    s.emit(requests.Prepare(step=s.step, frequencies=frequencies, elapsed=s.so_far.armed_seconds[s.step], lock=lock))
    yield from s.wait(done=lambda: this.reply)
    if not isinstance(prepared := this.reply, requests.Prepared):
        return this
    armed = yield from s.ask(_arming_prompt(s, step, prepared), unless=off)
    if not armed:
        return this
    s.emit(requests.Arm(step=s.step, by="operator" if armed.by == "operator" else "simulator"))
    _mask(s, on=True)
    s.emit(events.Armed(step=s.step, label=step.stimulation or ""))
    masked = s.now + LEAD_S
    if lead_in and not prepared.confirms_start:
        yield from lead_in(off)
    yield from s.wait(masked, done=off)
    yield from s.wait(done=lambda: off() or not s.alarms)
    if off():
        return this
    this.start_sent = True
    s.emit(requests.Start(step=s.step))
    yield from s.wait(done=lambda: this.reply is not prepared)
    if isinstance(asked := this.reply, requests.ConfirmStart):
        prompt = events.Prompt(topic="started", text=asked.instruction, actions=("confirm",))
        if not (yield from s.ask(prompt, unless=off)):
            this.confirm_owed = bool(this.stopped and this.stopped.cause in _UNPLANNED)
            return this
        s.emit(requests.Confirm(state="on"))
        yield from s.wait(done=lambda: this.reply is not asked)
    if isinstance(started := this.reply, requests.Started):
        this.started = started
        s.emit(
            events.CurrentOn(
                time=started.onset,
                step=s.step,
                label=step.stimulation or "",
                seconds=started.seconds,
                condition=prepared.condition,
                in_trains=bool(step.trains),
            )
        )
        trains.begin(s, this, prepared)
        if lead_in and prepared.confirms_start:
            yield from lead_in(off)
    return this


def switch_off(s: Session) -> Plan[None]:
    """End any current, and wait until that is certain. Safe to call at any time."""
    with s.shielded():
        if (this := s.round) and not this.stopped:
            if not this.started or s.now < this.started.onset + this.started.seconds:
                s.halt()
            yield from s.wait(done=lambda: this.stopped)
        while s.in_doubt:
            planned = s.in_doubt.cause == "finished"
            finished = " ".join(filter(None, ["See that the stimulator has finished.", s.in_doubt.detail]))
            text = f"{finished} Then confirm." if planned else UNCONFIRMED.remedy
            prompt = events.Prompt(topic="off", text=text, actions=("confirm", "end"), unplanned=not planned)
            response = yield from s.ask(prompt, unless=lambda: not s.in_doubt)
            if response and response.action == "end":
                s.end("ended", response.text)
                s.round = None
                return
            if response and s.round and s.round.confirm_owed:
                s.round.confirm_owed = False
                s.emit(events.Notice(topic="hint", text="If that meant the start, it is too late. Is it OFF now?"))
            elif response:
                s.emit(requests.Confirm(state="off"))
                yield from s.wait(s.now + _CONFIRMING_S, done=lambda: not s.in_doubt)
        if s.round and s.round.start_sent:
            s.recovered_at = s.now + RECOVERY_S
        s.round = None


def begin_recovering(s: Session) -> None:
    """A part may begin soon after the current of another."""
    if s.setup.recovering:
        s.recovered_at = s.now + s.setup.recovering
        _mask(s, on=True)


def unmask_if_recovered(s: Session) -> None:
    if not (s.round or s.in_doubt or s.ending) and s.now >= s.recovered_at:
        _mask(s, on=False)


def await_recovery(s: Session) -> Plan[None]:
    """Wait as long in either condition."""
    if s.saturating:
        s.request_waiting(until=s.recovered_at)
        s.countdown(s.recovered_at)
        s.emit(events.Notice(topic="hint", text="Waiting for the amplifier to recover from any current."))
        yield from s.wait(s.recovered_at)
        _mask(s, on=False)


def checkpoint(s: Session) -> Plan[None]:
    """Take a pause here if one is wanted."""
    yield from s.wait(s.now)  # lets an interruption through
    while s.pause or s.in_doubt:
        s.countdown(None)
        s.request_waiting()
        yield from switch_off(s)
        yield from s.wait(s.now)
        if pause := s.pause:
            yield from s.ask(pause, unless=lambda: s.in_doubt or s.pause is not pause)
            if s.response:
                s.pause = None
                s.set_alarm(STALLED, on=False)
                s.set_alarm(MISMATCH, on=False)


def _mask(s: Session, *, on: bool) -> None:
    if s.protocol.blinded and on != s.saturating:
        s.emit(events.Masked(on=on))
    s.saturating = on
    if s.setup.eeg:
        s.eeg.may_saturate = on


def _arming_prompt(s: Session, step: Step, prepared: requests.Prepared) -> events.Prompt:
    assert s.protocol.stimulation
    electrodes = s.protocol.stimulation.electrodes
    centre, *returns = (
        mirror(name) if s.setup.left_handed else name for name in (electrodes.centre, *electrodes.returns)
    )
    label = step.stimulation
    how = f" in {step.trains}" if step.trains else ""
    which = f"{label} ({prepared.condition})" if prepared.condition else label
    seconds = step.seconds_of_current if s.protocol.hides_dose_of(s.step) else prepared.seconds
    amount = "at most " * step.is_locked + clock_text(seconds)
    parts = [
        f"Block {which}: {amount} of stimulation{how}, up to {prepared.largest_ma_pp:g} mApp,",
        f"at {centre}, returns {', '.join(returns)}.",
        prepared.instruction,
        "Check the electrodes and the participant, then arm.",
    ]
    values = {"label": label, "seconds": seconds, "largest_ma_pp": prepared.largest_ma_pp, "centre": centre}
    return events.Prompt(topic="arm", text=" ".join(filter(None, parts)), values=values, actions=("arm",))
