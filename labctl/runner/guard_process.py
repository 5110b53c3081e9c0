"""The guard's own process. It imports little, so that a replacement is up quickly."""

import signal
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from labctl.errors import InputError
from labctl.links import BEAT_S, Beat, Closed, Link, StopLine
from labctl.messages import Message
from labctl.stimulation.guard import Guard
from labctl.stimulation.line import claim_port
from labctl.stimulation.prescription import Prescriber
from labctl.stimulation.requests import Stopped
from labctl.streams.clock import LiveClock


class Flowing(Message):
    """Tells the runner, ahead of the start, that from now on the guard's silence is urgent."""


def serve(connection: Any, prescriber: Prescriber, stop_line: StopLine) -> None:
    """Serve until the runner has gone, and leave the device off."""
    inbox: SimpleQueue[Any] = SimpleQueue()
    link, clock = Link(connection, inbox.put), LiveClock()
    _leave_when_told(lambda: inbox.put(Closed()))
    port = prescriber.rig.stimulator.port if prescriber.rig.stimulator else None
    try:
        claim = claim_port(port) if port else None
    except InputError as error:
        link.send(Stopped(time=clock.now(), cause="refused", confirmed=False, detail=str(error)))
        link.close()
        return
    pressed, flowing = _watch(stop_line, inbox), False

    def alive() -> None:
        nonlocal flowing
        if guard.may_flow and not flowing:
            link.send(Flowing())
        flowing = guard.may_flow
        link.beat(clock.now())

    guard = Guard(prescriber, clock, alive=alive, stop_pressed=pressed.is_set)
    try:
        link.send(guard.open())
        while _turn(guard, link, inbox, pressed, clock):
            alive()
    finally:
        for reply in guard.close():
            link.send(reply)
        if claim:
            claim.release()
        link.close()


def _leave_when_told(leave: Callable[[], None]) -> None:
    """Being told to go must not leave current on."""
    for name in ("SIGTERM", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: leave())
    if sys.platform == "win32":
        import ctypes

        @ctypes.WINFUNCTYPE(ctypes.c_int, ctypes.c_uint)
        def on_console_event(event: int) -> bool:
            if event < _CTRL_CLOSE_EVENT:  # Ctrl-C and Ctrl-Break come as signals
                return False
            leave()
            threading.Event().wait()  # Windows ends the process as soon as this returns
            return True

        _kept_alive.append(on_console_event)
        ctypes.windll.kernel32.SetConsoleCtrlHandler(on_console_event, True)


_CTRL_CLOSE_EVENT = 2
_kept_alive: list[object] = []


def _watch(stop_line: StopLine, inbox: SimpleQueue[Any]) -> threading.Event:
    pressed = threading.Event()

    def watch() -> None:
        while stop_line.acquire():
            pressed.set()
            inbox.put(None)

    threading.Thread(target=watch, daemon=True).start()
    return pressed


def _turn(guard: Guard, link: Link, inbox: SimpleQueue[Any], pressed: threading.Event, clock: LiveClock) -> bool:
    """Serve one request or deadline. Return False once the runner has gone."""
    request = None
    with suppress(Empty):
        request = inbox.get(timeout=min(max(guard.deadline - clock.now(), 0), BEAT_S))
    replies = []
    if pressed.is_set():  # STOP goes before anything that is queued
        pressed.clear()
        replies += guard.stop("stop")
    if isinstance(request, Closed):
        return False
    if request:
        replies += guard.handle(request)
    if inbox.empty() or not isinstance(request, Beat):  # queued beats are not silence
        replies += guard.poll()
    for reply in replies:
        link.send(reply)
    return True
