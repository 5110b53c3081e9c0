"""The guard's own process. It imports little, so that a replacement is up quickly."""

import signal
import threading
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import Any

from labctl.errors import InputError
from labctl.links import BEAT_S, Beat, Closed, Link, StopLine
from labctl.stimulation.guard import Guard
from labctl.stimulation.line import claim_port
from labctl.stimulation.prescriber import Books
from labctl.stimulation.requests import Stopped
from labctl.streams.clock import LiveClock


def serve(connection: Any, books: Books, stop_line: StopLine) -> None:
    """Serve until the runner has gone, and leave the device off."""
    inbox: SimpleQueue[Any] = SimpleQueue()
    link, clock = Link(connection, inbox.put), LiveClock()
    for name in ("SIGTERM", "SIGHUP", "SIGBREAK"):  # being told to go must not leave current on
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda *_: inbox.put(Closed()))
    port = books.rig.stimulator.port if books.rig.stimulator else None
    try:
        claim = claim_port(port) if port else None
    except InputError as error:
        link.send(Stopped(time=clock.now(), cause="refused", confirmed=False, detail=str(error)))
        link.close()
        return
    guard = Guard(books, clock)
    try:
        link.send(guard.open())
        _run(guard, link, inbox, _watch(stop_line, inbox), clock)
    finally:
        for reply in guard.close():
            link.send(reply)
        if claim:
            claim.release()
        link.close()


def _watch(stop_line: StopLine, inbox: SimpleQueue[Any]) -> threading.Event:
    pressed = threading.Event()

    def watch() -> None:
        while stop_line.acquire():
            pressed.set()
            inbox.put(None)

    threading.Thread(target=watch, daemon=True).start()
    return pressed


def _run(guard: Guard, link: Link, inbox: SimpleQueue[Any], pressed: threading.Event, clock: LiveClock) -> None:
    while True:
        request = None
        with suppress(Empty):
            request = inbox.get(timeout=min(max(guard.deadline - clock.now(), 0), BEAT_S))
        replies = []
        if pressed.is_set():  # STOP goes before anything that is queued
            pressed.clear()
            replies += guard.stop("stop")
        if isinstance(request, Closed):
            return
        if request:
            replies += guard.handle(request)
        if inbox.empty() or not isinstance(request, Beat):  # queued beats are not silence
            replies += guard.poll()
        for reply in replies:
            link.send(reply)
        link.beat(clock.now())
