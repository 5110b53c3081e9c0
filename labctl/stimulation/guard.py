"""The one owner of the current.

The guard is a state machine over a driver and a clock. `labctl.runner.guardian` gives it a process of its
own; a fast session and the fault campaign call it directly.
"""

import math
from contextlib import suppress
from dataclasses import dataclass

from labctl.errors import InputError
from labctl.messages import Message
from labctl.stimulation import requests as say
from labctl.stimulation.interface import Clock, driver_for
from labctl.stimulation.ledger import Dose, elapsed
from labctl.stimulation.line import REPLY_S, Line, Opener, open_serial
from labctl.stimulation.prescriber import Books, Prescription

CHECK_S = 0.25
RETRY_S = 1.0
_DEVICE_FAILED = "The stimulator did not answer as it should. Check its power and cable."


@dataclass
class _Round:
    """A prepared block. Its start lies between `dose.steady` and `started`."""

    step: int
    prescription: Prescription
    armed_until: float | None = None
    dose: Dose | None = None
    started: float | None = None
    end: float = math.inf
    ending: say.Cause = "finished"


class Guard:
    """Each method returns the replies for the engine."""

    def __init__(self, books: Books, clock: Clock, opener: Opener = open_serial) -> None:
        assert books.rig.stimulator
        settings, driver = books.rig.stimulator, driver_for(books.rig.stimulator)
        self._books, self._clock, self._can = books, clock, driver.can
        self._line = Line(settings.port, driver.serial_options(settings), opener)
        self._driver = driver(settings, self._line, clock)
        self._round: _Round | None = None
        self._unsettled: Dose | None = None
        self._doubt: say.Cause | None = None
        self._heard = self._next_check = clock.now()

    def open(self) -> say.Stopped:
        """Stop whatever an earlier guard left running, then see what device this is."""
        off = self._switch_off() if self._can.stop else None
        try:
            self._unsettled = self._books.ledger.in_doubt(self._books.session)
            stopped = self._conclude("opened", not self._unsettled if off is None else off)
            update = {"device": self._identify()}
        except Exception as error:
            stopped = self._conclude("refused", bool(off) or not self._can.stop)
            update = {"detail": str(error)}
        return stopped.model_copy(update=update)

    def handle(self, request: Message) -> list[say.Reply]:
        """Carry out one request. Any request counts as a heartbeat."""
        self._heard = self._clock.now()
        try:
            return self._carry_out(request)
        except InputError as error:
            return self.stop("refused", str(error))
        except Exception as error:
            return self._fail(error)

    def poll(self) -> list[say.Reply]:
        """Do what is due. Call it at `deadline` or sooner."""
        now, current = self._clock.now(), self._round
        if self._doubt and self._can.stop and now >= self._next_check:
            return [self._conclude(self._doubt, True)] if self._switch_off() else []
        if not current:
            return []
        if not current.dose:
            return self.stop("expired") if now > (current.armed_until or math.inf) else []
        if now >= current.end:
            return self.stop(current.ending)
        if now - self._heard >= say.HEARTBEAT_S:
            return self.stop("silence", "The guard heard nothing from the runner.")
        if self._can.stop and now >= self._next_check:
            self._next_check = now + CHECK_S
            self._seal_transcript()
            try:
                self._driver.check()
            except Exception as error:
                return self._fail(error)
            self._line.transcript.clear()
        return []

    @property
    def deadline(self) -> float:
        """When `poll` next has something to do."""
        current, checks = self._round, self._next_check if self._can.stop else math.inf
        if current and current.dose:
            return min(current.end, self._heard + say.HEARTBEAT_S, checks)
        return checks if self._doubt else (current and current.armed_until) or math.inf

    def stop(self, cause: say.Cause, detail: str = "") -> list[say.Reply]:
        """End the output at once, whatever the state, and disarm."""
        off = self._switch_off() if self._can.stop else not self._unsettled and cause != "stop"
        if self._can.stop and not off and cause == "finished":  # a device that hangs holds its last output
            cause, detail = "fault", _DEVICE_FAILED
        return [self._conclude(cause, off, detail)]

    def close(self) -> list[say.Reply]:
        """Leave the device off, and free its port."""
        replies = self.stop("silence", "The guard was told to leave.") if self._round or self._doubt else []
        self._line.close()
        return replies

    def _carry_out(self, request: Message) -> list[say.Reply]:
        current = self._round
        match request:
            case say.Prepare(step=step):
                return self._prepare(step)
            case say.Mark(code=code):
                self._driver.mark(code)
            case say.Confirm(state="off") if self._doubt:
                self._seal("operator confirmed off")
                return [self._conclude(self._doubt, True)]
            case say.Confirm(state="on") if current and current.dose and current.started is None:
                return self._started(current, self._clock.now() if self._can.starts_by_hand else current.dose.steady)
            case say.Arm(step=step, by=by) if current and not current.dose and step == current.step:
                if by == "simulator" and not self._books.simulated:
                    raise InputError("Only the operator can arm a real rig.")
                current.armed_until = self._clock.now() + say.ARMING_S
            case say.Start(step=step) if current and not current.dose:
                if step != current.step or current.armed_until is None:
                    raise InputError("The block was not armed.")
                return self.stop("expired") if self._clock.now() > current.armed_until else self._start(current)
            case say.Halt() if current:
                return self._halt(current)
        return []

    def _prepare(self, step: int) -> list[say.Reply]:
        if self._doubt or self._unsettled:
            raise InputError("The last stimulation has not been confirmed to be over.")
        self._round = None
        prescription = self._books.prescribe(step, self._clock.wall())
        if prescription is None:
            return [self._conclude("exhausted", True)]
        self._identify()
        self._driver.prepare(prescription.wave)
        self._seal_transcript()
        self._round = _Round(step, prescription)
        seconds, instruction = prescription.wave.duration, prescription.instruction
        return [say.Prepared(step=step, seconds=seconds, instruction=instruction, condition=prescription.condition)]

    def _start(self, current: _Round) -> list[say.Reply]:
        books, clock = self._books, self._clock
        seconds = current.prescription.wave.duration
        try:
            dose = books.ledger.intend(books.session, current.step, seconds, wall=clock.wall(), steady=clock.now())
        except OSError as error:
            raise InputError(f"The dose could not be written down, so none was given: {error}.") from None
        current.dose = self._unsettled = dose
        self._driver.start()
        self._heard = clock.now()
        if self._can.programmable:
            return self._started(current, clock.now())
        action = "Start the stimulator now" if self._can.starts_by_hand else "See that the stimulator has started"
        return [say.ConfirmStart(instruction=f"{action}, then confirm.")]

    def _started(self, current: _Round, onset: float) -> list[say.Reply]:
        seconds = current.prescription.wave.duration
        current.started, current.end = onset, onset + seconds
        return [say.Started(onset=onset, seconds=seconds)]

    def _halt(self, current: _Round) -> list[say.Reply]:
        """Ramp down if that is sure to lower the amplitude. The reply takes as long in either condition."""
        wave, now = current.prescription.wave, self._clock.now()
        if not (current.dose and current.started is not None and self._can.stop and wave.ramp):
            return self.stop("halted")
        if current.ending == "halted":
            return []
        earliest, latest = now - current.started, now - current.dose.steady + 2 * REPLY_S
        if not wave.ramp <= earliest <= latest <= wave.duration - wave.ramp:
            return self.stop("halted")
        if wave.steady(earliest, latest):
            self._driver.ramp_down()
        else:
            self._driver.stop()
        current.end, current.ending = min(current.end, self._clock.now() + wave.ramp), "halted"
        return []

    def _identify(self) -> str:
        identity = self._driver.identify()
        self._books.accept_device(identity)
        return identity

    def _fail(self, error: Exception) -> list[say.Reply]:
        """A device's error can quote the settings, so a blinded operator gets only the sealed log's name."""
        sealed = f"The details are in {self._books.sealed_log.name}, in the sealed folder."
        replies = self.stop("fault", f"{_DEVICE_FAILED} {sealed if self._books.blinded else error}")
        self._seal("fault", error=repr(error))
        if not self._can.stop:  # a stop would have opened the port afresh
            self._line.close()
        return replies

    def _switch_off(self) -> bool:
        """Return whether the device confirmed a stop, over the open port or a fresh one."""
        for _ in range(2):
            try:
                self._driver.stop()
                return True
            except Exception as error:
                self._line.transcript.append(f"! {error!r}")
                self._line.close()
        self._next_check = self._clock.now() + RETRY_S
        return False

    def _conclude(self, cause: say.Cause, confirmed: bool, detail: str = "") -> say.Stopped:
        now, dose = self._clock.now(), self._unsettled
        self._round, self._doubt = None, None if confirmed else cause
        delivered = dose.planned if dose else 0.0
        if dose and confirmed:
            self._unsettled = None
            flowed = elapsed(dose, wall=self._clock.wall(), steady=now)
            with suppress(OSError):  # on a full disk it stays in doubt, and counts in full
                self._books.ledger.settle(dose, flowed)
                delivered = flowed
        self._seal_transcript()
        self._seal("stopped", cause=cause, confirmed=confirmed, delivered_s=delivered)
        return say.Stopped(time=now, cause=cause, confirmed=confirmed, delivered=delivered, detail=detail)

    def _seal_transcript(self) -> None:
        if self._line.transcript:
            self._seal("traffic", lines=list(self._line.transcript))
            self._line.transcript.clear()

    def _seal(self, what: str, **details: object) -> None:
        with suppress(OSError):  # a full disk must not get in the way of a stop
            self._books.seal(self._clock.wall(), what, **details)
