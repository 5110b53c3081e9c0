"""The guard's own process. It imports little, so that a replacement is up quickly."""

import signal
import sys
import threading
import traceback
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from labctl.errors import InputError
from labctl.io.log import LOG
from labctl.io.pipes import BEAT_S, Beat, Closed, Link, StopLine
from labctl.io.terminals import outlive_the_terminal
from labctl.messages import Message
from labctl.phase.messages import Ask
from labctl.stimulation.guard.locking import ControllerProcess
from labctl.stimulation.guard.machine import Guard
from labctl.stimulation.line import claim_port
from labctl.stimulation.prescription import Prescriber
from labctl.stimulation.requests import Stopped
from labctl.streams.clock import LiveClock
from labctl.streams.lsl import Tap


class MayFlow(Message):
    """Tells the runner, ahead of the start, that from now on the guard's silence is urgent."""


def serve(connection: Any, prescriber: Prescriber, stop_line: StopLine) -> None:
    """Serve until the runner has gone, and leave the device off."""
    inbox: SimpleQueue[Any] = SimpleQueue()
    link, clock = Link(connection, inbox.put), LiveClock()
    outlive_the_terminal()
    signal.signal(signal.SIGTERM, lambda *_: inbox.put(Closed()))  # being told to go must not leave current on
    port = prescriber.rig.stimulator.port if prescriber.rig.stimulator else None
    try:
        claim = claim_port(port) if port else None
    except InputError as error:
        link.send(Stopped(time=clock.now(), cause="refused", confirmed=False, detail=str(error)))
        link.close()
        return
    _wake_at_stop(stop_line, inbox)
    flowing = False

    def alive() -> None:
        nonlocal flowing
        if guard.may_flow and not flowing:
            link.send(MayFlow())
        flowing = guard.may_flow
        link.beat(clock.now())

    source = prescriber.rig.monitor_source if prescriber.is_monitored else None
    guard = Guard(
        prescriber,
        clock,
        alive=alive,
        stop_pressed=stop_line.is_pressed,
        monitor=Tap(source) if source else None,
        controller=ControllerProcess(inbox.put, alive),
    )
    failure = None
    try:
        link.send(guard.open())
        while _turn(guard, link, inbox, stop_line, clock):
            alive()
    except Exception as error:
        failure = error
    finally:
        for reply in guard.close("The guard failed.") if failure else guard.close():
            link.send(reply)
        if failure:  # only now that the current is off
            _report(failure, prescriber, clock)
        if claim:
            claim.release()
        link.close()
    if failure:
        sys.exit(1)


def _report(failure: Exception, prescriber: Prescriber, clock: LiveClock) -> None:
    """A traceback can tell the condition, by its values or by the way that it took."""
    if not prescriber.blinded:
        LOG.error("It failed.", exc_info=failure)
        return
    LOG.error("It failed. Its traceback is in the sealed folder.")
    with suppress(OSError):
        prescriber.seal(clock.wall(), "crash", traceback="".join(traceback.format_exception(failure)))


def _wake_at_stop(stop_line: StopLine, inbox: SimpleQueue[Any]) -> None:
    def watch() -> None:
        while True:
            stop_line.wait_for_bell()
            inbox.put(None)

    threading.Thread(target=watch, daemon=True).start()


def _turn(guard: Guard, link: Link, inbox: SimpleQueue[Any], stop_line: StopLine, clock: LiveClock) -> bool:
    """Serve one request or deadline. Return False once the runner has gone."""
    request = None
    with suppress(Empty):
        request = inbox.get(timeout=min(max(guard.deadline - clock.now(), 0), BEAT_S))
    replies = []
    if stop_line.take_presses():  # STOP goes before anything that is queued
        replies += guard.stop("stop")
    if isinstance(request, Closed):
        return False
    if isinstance(request, Ask):
        replies += guard.hear_controller(request)
    elif request:
        replies += guard.handle(request)
    if inbox.empty() or not isinstance(request, Beat):  # queued beats are not silence
        replies += guard.poll()
    for reply in replies:
        link.send(reply)
    return True
