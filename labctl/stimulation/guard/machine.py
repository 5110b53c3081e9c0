"""The one owner of the current.

The guard is a state machine over a driver and a clock. Live, it has a `process` of its own, which the runner
reaches through a `client`. A fast session and the fault campaign call it directly.
"""

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from typing import Any

from labctl.errors import InputError, LeaseError
from labctl.messages import Message
from labctl.phase.messages import LONGEST_WAIT_S, Ask
from labctl.stimulation import requests as say
from labctl.stimulation.guard.accounts import Accounts
from labctl.stimulation.guard.locking import ControllerLink, Invitations
from labctl.stimulation.guard.states import (
    Armed,
    Between,
    Cut,
    Flowing,
    FlowingCut,
    FlowingInDoubt,
    Idle,
    InDoubt,
    Playing,
    RampingDown,
    Ready,
    Starting,
    State,
    Tally,
)
from labctl.stimulation.interface import Clock, driver_for
from labctl.stimulation.line import REPLY_S, Line, Opener, open_serial
from labctl.stimulation.monitor.watch import BLIND, BLIND_S, Plan, Samples, Watch
from labctl.stimulation.prescription import Flow, Prescriber, Prescription

CHECK_S = 0.25
RETRY_S = 1.0
_DEVICE_FAILED = "The stimulator did not answer as it should. Check its power and cable."
_LAPSED = "The computer stood still, so the current ended by itself."
_SUSPENDED = "The computer was suspended."
_UNHEARD = "The guard heard nothing from the runner."
_NOT_AS_PRESCRIBED = "The monitor did not measure what was prescribed."
_FLOWS_ON = "The monitor still measured current after the stop."


class Guard:
    """Each method returns the replies for the engine.

    `alive` is called whenever it begins to wait for the device. `stop_pressed` says whether a STOP is on its way.
    `monitor` is the stream with that channel, if the prescriber has one. Locked trains need a `controller`.
    """

    def __init__(
        self,
        prescriber: Prescriber,
        clock: Clock,
        opener: Opener = open_serial,
        alive: Callable[[], None] = lambda: None,
        stop_pressed: Callable[[], bool] = lambda: False,
        monitor: Samples | None = None,
        controller: ControllerLink | None = None,
    ) -> None:
        settings = prescriber.rig.stimulator
        assert settings
        driver = driver_for(settings)
        self._prescriber = prescriber
        self._clock = clock
        self._can = driver.can
        self._line = Line(settings.port, driver.serial_options(settings), opener, alive)
        self._driver = driver(settings, self._line, clock)
        self._accounts = Accounts(prescriber, self._line, clock)
        self._watch = Watch(prescriber.rig, monitor, clock, alive) if monitor else Plan(prescriber.rig)
        self._invitations = Invitations(controller) if controller else None
        self._stop_pressed = stop_pressed
        self._state: State = Idle()
        self._heard = self._next_check = clock.now()

    def open(self) -> say.Stopped:
        """Stop whatever an earlier guard left running, then see what device this is."""
        off = self._can.stop and self._switch_off()
        try:
            if left_open := self._prescriber.left_open(self._clock):
                self._state = Flowing(left_open)
            if not self._can.stop:
                off = not left_open
            return self._conclude("opened", off).model_copy(update={"device": self._identify()})
        except Exception as error:
            return self._conclude("refused" if isinstance(error, InputError) else "fault", off, str(error))

    def handle(self, request: Message) -> list[say.Reply]:
        """Carry out one request. Any request counts as a heartbeat."""
        self._heard = self._clock.now()
        return self._attempt(lambda: self._carry_out(request))

    def hear_controller(self, ask: Ask) -> list[say.Reply]:
        """Give a train, if the budget allows. The controller's word is no heartbeat."""
        assert self._invitations
        if self._invitations.accept(ask) and isinstance(state := self._state, Between):
            return self._attempt(lambda: self._release_at(state, ask.at))
        return self._lose_controller("asked without end") if self._invitations.is_pestered else []

    def poll(self) -> list[say.Reply]:
        """Do what is due. Call it at `deadline` or sooner."""
        replies = self._keep_state()
        if replies or self._clock.now() < self._watch.due:
            return replies
        return self._attempt(self._heed_monitor)

    def _keep_state(self) -> list[say.Reply]:
        now = self._clock.now()
        match state := self._state:
            case Cut():
                return self.stop(state.cause, state.detail)
            case Playing():
                return self._attempt(lambda: self._keep_playing(state, now))
            case Between():
                return self._attempt(lambda: self._keep_between(state, now))
            case Armed() if now > state.until:
                return self.stop("expired")
            case Ready() if now >= self._next_check:
                return self._attempt(self._keep_waiting)
            case Starting() if now - self._heard >= say.HEARTBEAT_S:
                return self.stop("silence", _UNHEARD)
            case InDoubt() if self._can.stop and now >= self._next_check and self._switch_off() and self._is_silent():
                return [self._conclude(state.cause, True)]
        return []

    @property
    def may_flow(self) -> bool:
        return isinstance(self._state, Flowing)

    @property
    def deadline(self) -> float:
        """When `poll` next has something to do."""
        return min(self._watch.due, self._state_deadline())

    def _state_deadline(self) -> float:
        silence = self._heard + say.HEARTBEAT_S
        match state := self._state:
            case Cut():
                return -math.inf
            case Playing() if self._can.stop:
                return min(state.end, silence, self._next_check, self._driver.due)
            case Playing():
                return min(state.end, silence)
            case Between():
                return min(state.tally.until, silence, self._next_check)
            case Starting():
                return silence
            case Ready():
                return self._next_check
            case InDoubt() if self._can.stop:
                return self._next_check
        return math.inf

    def stop(self, cause: say.Cause, detail: str = "") -> list[say.Reply]:
        """End the output at once, whatever the state, and disarm."""
        state, now = self._state, self._clock.now()
        if cause == "fault" and isinstance(state, Ready) and self._is_readied(state):
            self._presume_started(state.prescription)
        self._watch.stopping(now)
        off = self._switch_off() if self._can.stop else self._surely_off(cause)
        stopped_at = self._clock.now()
        if self._can.stop and not off and cause == "finished":  # a device that hangs holds its last output
            cause, detail = "fault", _DEVICE_FAILED
        if off and isinstance(state, Flowing | InDoubt) and not self._is_silent():
            off = False
            detail = detail or (BLIND.text if self._watch.is_blind else self._told(_FLOWS_ON))
            cause = "monitor" if cause == "finished" else cause
        if isinstance(state, Playing) and (cause != "fault" or not self._can.stop):
            played_throughout = self._bound_dose(state, now, stopped=off)
            if not played_throughout and cause in ("finished", "halted"):
                cause, detail = "silence", _LAPSED
        if cause == "finished" and self._can.waits_for_trigger:
            detail = "Make it stop waiting for its trigger."
        return [self._conclude(cause, off, detail).model_copy(update={"time": stopped_at})]

    def close(self, why: str = "The guard was told to leave.") -> list[say.Reply]:
        """Leave the device off, and free its port."""
        replies = [] if isinstance(self._state, Idle) else self.stop("silence", why)
        self._line.close()
        if self._invitations:
            self._invitations.controller.dismiss()
        return replies

    def _bound_dose(self, playing: Playing, now: float, *, stopped: bool) -> bool:
        """Note what is known of a stretch on a sound device. Return whether it played until `now`, or to its end."""
        flow, planned = playing.flow, playing.prescription.wave.duration
        if self._can.leased and stopped and not flow.counts_whole:
            flow.ceiling = min(flow.ceiling, playing.tended + say.LEASE_S - flow.began)
        if self._has_lapsed(playing, now):
            return False
        flow.at_least = planned if now >= playing.onset + planned else now - playing.onset
        return True

    def _has_lapsed(self, playing: Playing, now: float) -> bool:
        return min(now, playing.end) > self._driver.lease_end or bool(playing.flow.time_asleep(self._clock))

    def _attempt(self, work: Callable[[], list[say.Reply]]) -> list[say.Reply]:
        """Whatever goes wrong, the output ends."""
        try:
            return work()
        except InputError as error:
            return self.stop("refused", str(error))
        except LeaseError:
            return self.stop("silence", _LAPSED)
        except Exception as error:
            return self._fail(error)

    def _carry_out(self, request: Message) -> list[say.Reply]:
        state = self._state
        match request:
            case say.Prepare():
                return self._prepare(request)
            case say.Release(time=asked) if isinstance(state, Between) and not state.tally.budget.locking:
                return self._release(state, asked)
            case say.Release() if isinstance(state, Playing):
                return [say.Withheld(why="too soon")]
            case say.Mark(code=code):
                self._driver.mark(code)
            case say.Arm(step=step, by=by) if isinstance(state, Ready) and step == state.prescription.step:
                if by == "simulator" and not self._prescriber.simulated:
                    raise InputError("Only the operator can arm a real rig.")
                self._state = Armed(state.prescription, until=self._clock.now() + say.ARMING_S)
            case say.Start(step=step) if isinstance(state, Ready):
                if step != state.prescription.step or not isinstance(state, Armed):
                    raise InputError("The block was not armed.")
                return self.stop("expired") if self._clock.now() > state.until else self._start(state)
            case say.Confirm(state="on") if isinstance(state, Starting):
                return self._play(state, self._clock.now() if self._can.starts_by_hand else state.flow.began)
            case say.Confirm(state="off") if isinstance(state, InDoubt):
                self._accounts.seal("operator confirmed off")
                self._watch.stopped(self._clock.now())
                return [self._conclude(state.cause, True)]
            case say.Halt() if isinstance(state, Playing):
                return self._halt(state)
            case say.Halt() if isinstance(state, Ready | Starting | Between):
                return self.stop("halted")
        return []

    def _prepare(self, request: say.Prepare) -> list[say.Reply]:
        if isinstance(self._state, InDoubt | Flowing):
            raise InputError("The last stimulation has not been confirmed to be over.")
        self._state = Idle()
        prescription = self._prescriber.prescribe(request, self._clock)
        if prescription is None:
            return [self._conclude("exhausted", True)]
        try:
            self._identify()
        except OSError:  # a device that was switched off and on since the last block has a new port
            self._line.close()
            self._identify()
        self._watch.require_sight()
        if prescription.budget and (locking := prescription.budget.locking):
            assert self._invitations
            self._invitations.controller.engage(locking.assignment)
        for wave in prescription.to_load(prescription.wave):
            self._driver.prepare(wave)
        self._accounts.seal_transcript()
        self._state = Ready(prescription)
        self._next_check = self._clock.now() + CHECK_S
        of_device = "leased", "confirms_start"
        shown = {name: getattr(prescription, name) for name in say.Prepared.model_fields if name not in of_device}
        return [say.Prepared(leased=self._can.leased, confirms_start=not self._can.programmable, **shown)]

    def _keep_waiting(self) -> list[say.Reply]:
        self._next_check = self._clock.now() + CHECK_S
        self._driver.check_waiting()
        self._line.transcript.clear()
        return []

    def _start(self, armed: Armed) -> list[say.Reply]:
        clock, prescription = self._clock, armed.prescription
        self._watch.require_sight()
        self._prescriber.intend(prescription, clock)
        if self._stop_pressed():  # while the books were being written
            self._prescriber.settle(prescription.dose, at_least=0.0, at_most=0.0)
            return self.stop("stop")
        if budget := prescription.budget:
            self._heard = now = clock.now()
            tally = Tally(budget, until=now + budget.window, last_end=now if budget.follows_others else -math.inf)
            self._state = self._between(prescription, tally)
            self._invite(tally)
            return [say.Started(onset=now, seconds=budget.window)]
        flow = Flow(prescription.dose, clock.now(), clock.slept(), ceiling=prescription.wave.duration)
        self._state = starting = Starting(flow, prescription)
        if prescription.stays_off:
            return self._play(starting, clock.now())
        self._watch.starting(prescription.wave, clock.now())
        self._driver.start()
        self._heard = clock.now()
        if self._can.programmable:
            return self._play(starting, clock.now())
        action = "Start the stimulator now" if self._can.starts_by_hand else "See that the stimulator has started"
        return [say.ConfirmStart(instruction=f"{action}, then confirm.")]

    def _play(self, starting: Starting, onset: float) -> list[say.Reply]:
        seconds = starting.prescription.wave.duration
        self._watch.started(onset)
        self._state = Playing(
            flow=starting.flow,
            prescription=starting.prescription,
            onset=onset,
            end=onset + seconds,
            tended=onset,
            start_traffic=list(self._line.transcript),
        )
        self._line.transcript.clear()
        self._next_check = self._clock.now() + CHECK_S
        return [say.Started(onset=onset, seconds=seconds, commanded=self._driver.commanded)]

    def _between(self, prescription: Prescription, tally: Tally) -> Between:
        clock, earlier = self._clock, tally.given * tally.budget.length
        flow = Flow(prescription.dose, clock.now(), clock.slept(), ceiling=0.0, earlier=earlier)
        self._next_check = clock.now() + CHECK_S
        return Between(flow, prescription, tally)

    def _keep_between(self, between: Between, now: float) -> list[say.Reply]:
        if now >= between.tally.until:
            return self.stop("finished")
        if absence := self._absence(between, now):
            return self.stop("silence", absence)
        if now < self._next_check:
            return []
        if between.tally.budget.locking and self._invitations and (trouble := self._invitations.controller.trouble()):
            return self._lose_controller(trouble)
        self._invite(between.tally)  # again, if its last train was withheld
        return self._keep_waiting()

    def _invite(self, tally: Tally) -> None:
        if self._invitations:
            self._invitations.offer(tally)

    def _lose_controller(self, how: str) -> list[say.Reply]:
        assert self._invitations
        is_needed = isinstance(self._state, Between | Playing)
        replies = self.stop("controller", f"The controller of the locked trains {how}.") if is_needed else []
        self._invitations.controller.dismiss()
        return replies

    def _release_at(self, between: Between, at: float) -> list[say.Reply]:
        """One that is withheld uses up nothing, and the controller is invited again. So the engine is not told."""
        if 0 < (wait := at - self._clock.now()) <= LONGEST_WAIT_S + 1e-6:
            self._clock.sleep(wait)
            at = min(at, self._clock.now())  # by rounding, the sleep may end just short of it
        if self._stop_pressed() or self._absence(between, self._clock.now()):
            return []
        return [reply for reply in self._release(between, at) if not isinstance(reply, say.Withheld)]

    def _release(self, between: Between, asked: float) -> list[say.Reply]:
        clock, tally = self._clock, between.tally
        if between.flow.time_asleep(clock):
            return self.stop("silence", _SUSPENDED)
        if withheld := tally.objection(asked=asked, now=clock.now()):
            return [withheld]
        train, length = tally.budget.trains[tally.given], tally.budget.length
        flow = replace(between.flow, began=clock.now(), ceiling=length, counts_whole=True)
        prescription = replace(between.prescription, wave=train.wave)
        self._state = Starting(flow, prescription)
        self._watch.starting(train.wave, flow.began)
        self._driver.start()
        self._watch.started(clock.now())
        onset = flow.began  # the command left then, and its answer came a little later
        self._line.transcript.clear()
        self._next_check = clock.now() + CHECK_S
        self._state = Playing(flow, prescription, onset, clock.now() + train.wave.duration, onset, [], tally)
        return [say.Released(onset=onset, label=train.label, condition=train.condition)]

    def _end_train(self, playing: Playing, tally: Tally) -> list[say.Reply]:
        self._driver.stop()
        tally = replace(tally, given=tally.given + 1, last_end=playing.end)
        self._state = self._between(playing.prescription, tally)
        if tally.budget.is_mixed and tally.given < len(tally.budget.trains):
            for wave in playing.prescription.to_load(tally.budget.trains[tally.given].wave):
                self._driver.prepare(wave)
            self._heard = self._clock.now()
        self._line.transcript.clear()
        self._invite(tally)
        return []

    def _absence(self, state: Flowing, now: float) -> str:
        """Return why nobody may be watching, if so."""
        if state.flow.time_asleep(self._clock):
            return _SUSPENDED
        return _UNHEARD if now - self._heard >= say.HEARTBEAT_S else ""

    def _keep_playing(self, playing: Playing, now: float) -> list[say.Reply]:
        if now >= playing.end and isinstance(playing, RampingDown):
            return self.stop("halted")
        if now >= playing.end:
            goes_on = playing.tally if not self._has_lapsed(playing, now) else None
            return self._end_train(playing, goes_on) if goes_on else self.stop("finished")
        if absence := self._absence(playing, now):
            return self.stop("silence", absence)
        if self._can.stop and now >= min(self._next_check, self._driver.due):
            self._driver.tend()
            self._line.transcript.clear()
            playing.tended = self._clock.now()
            # A ramp's steps depend on the condition. What can show in the books keeps to the guard's own round.
            if now >= self._next_check:
                self._next_check = now + CHECK_S
                playing.flow.at_least = now - playing.onset
        return []

    def _halt(self, playing: Playing) -> list[say.Reply]:
        """Ramp down if that is sure to lower the amplitude. The reply takes as long in either condition."""
        if isinstance(playing, RampingDown):
            return []
        wave, now = playing.prescription.wave, self._clock.now()
        # Where in its waveform the device will be when it hears this.
        earliest = now - playing.onset
        latest = now - playing.flow.began + 2 * REPLY_S
        on_plateau = wave.ramp <= earliest <= latest <= wave.duration - wave.ramp
        if not (self._can.stop and wave.ramp and on_plateau):
            return self.stop("halted")
        self._watch.stopping(now)
        if wave.steady(earliest, latest) or self._can.leased:  # a lease's ramp never rises, whatever is playing
            self._driver.ramp_down()
        else:
            self._driver.stop()
        playing.end = min(playing.end, self._clock.now() + wave.ramp)
        self._state = RampingDown(**vars(playing))
        return []

    def _heed_monitor(self) -> list[say.Reply]:
        """Raise the alarm, and leave the stop to the next poll, due at once. A slow device must not delay the alarm."""
        state = self._state
        finding = self._watch.look(needed=isinstance(state, Flowing) and not isinstance(state, InDoubt))
        # Of a program that an earlier guard started, this one has no plan. To report its current would tell it real.
        if not finding or (isinstance(state, InDoubt) and state.cause in ("monitor", "opened")):
            return []
        if finding is BLIND:  # in every condition alike, and no sign of harm
            return self.stop("monitor", finding.text)
        if isinstance(state, Playing):  # the fault began some time before it was proven
            state.flow.at_least = max(self._clock.now() - state.onset - BLIND_S, 0.0)
        text = self._told(finding.text)
        cut: dict[str, Any] = {"cause": "monitor", "detail": text, "finding": finding.text}
        self._state = FlowingCut(**cut, flow=state.flow) if isinstance(state, Flowing) else Cut(**cut)
        return [say.Mismatch(text=text)]

    def _told(self, finding: str) -> str:
        """Too much current, or too little, would tell that some was planned. So all findings are told alike."""
        return _NOT_AS_PRESCRIBED if self._prescriber.blinded else finding

    def _is_silent(self) -> bool:
        """Return whether the monitor bears out a stop that the device has just confirmed."""
        is_silent = self._watch.confirms_silence()
        self._next_check = self._clock.now() + RETRY_S
        return is_silent

    def _identify(self) -> str:
        identity = self._driver.identify()
        self._prescriber.accept_device(identity)
        return identity

    def _fail(self, error: Exception) -> list[say.Reply]:
        """A device's error can quote the settings, so a blinded operator is only told where to find it."""
        cause = "The details are in the sealed folder." if self._prescriber.blinded else error
        replies = self.stop("fault", f"{_DEVICE_FAILED} {cause}")
        self._accounts.seal("fault", error=repr(error))
        if not self._can.stop:  # a stop would have opened the port afresh
            self._line.close()
        return replies

    def _switch_off(self) -> bool:
        """Return whether the device confirmed a stop, over the open port or a fresh one."""
        for _ in range(2):
            try:
                self._driver.stop()
                self._watch.stopped(self._clock.now())
                return True
            except Exception as error:
                self._line.transcript.append(f"! {error!r}")
                self._line.close()
        self._next_check = self._clock.now() + RETRY_S
        return False

    def _is_readied(self, ready: Ready) -> bool:
        return self._can.waits_for_trigger and not ready.prescription.stays_off

    def _presume_started(self, prescription: Prescription) -> None:
        """A trigger box that was lost may have raised its lines, at any time since it was last checked."""
        began = self._next_check - 2 * CHECK_S
        self._state = Flowing(Flow(prescription.dose, began, self._clock.slept(), ceiling=prescription.wave.duration))
        with suppress(InputError):
            self._prescriber.intend(prescription, self._clock)

    def _surely_off(self, cause: say.Cause) -> bool:
        """Of a device that labctl cannot stop. One that the operator has readied would start at anyone's trigger."""
        readied = isinstance(self._state, Ready) and self._is_readied(self._state)
        return not (readied or cause == "stop" or isinstance(self._state, Flowing | InDoubt))

    def _conclude(self, cause: say.Cause, confirmed: bool, detail: str = "") -> say.Stopped:
        now, state = self._clock.now(), self._state
        flow = state.flow if isinstance(state, Flowing) else None
        if self._invitations:
            self._invitations.withdraw()
        if isinstance(state, Cut):
            self._accounts.seal("monitor", finding=state.finding)
        if confirmed:
            self._state = Idle()
        else:
            self._state = FlowingInDoubt(cause=cause, flow=flow) if flow else InDoubt(cause)
        at_least, at_most = self._accounts.book(flow, is_over=confirmed) if flow else (0.0, 0.0)
        self._accounts.seal_transcript(state.start_traffic if isinstance(state, Playing) else ())
        self._accounts.seal("stopped", cause=cause, confirmed=confirmed, at_least_s=at_least, at_most_s=at_most)
        return say.Stopped(
            time=now,
            cause=cause,
            confirmed=confirmed,
            delivered=at_least,
            at_most=at_most,
            stalled=cause == "fault" and self._can.freezes and bool(flow) and not isinstance(state, InDoubt),
            detail=detail,
        )
