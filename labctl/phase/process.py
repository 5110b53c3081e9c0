"""The controller's own process. It has an inlet of its own and a pipe to the guard, and can only ask."""

import gc
from contextlib import closing
from queue import SimpleQueue
from typing import Any

from labctl.errors import InputError
from labctl.io.files import LineLog
from labctl.io.pipes import BEAT_S, Closed, Link
from labctl.phase.controller import Controller
from labctl.phase.messages import Assignment, Engaged
from labctl.streams import lsl
from labctl.streams.clock import LiveClock

_OFFSET_EVERY_S = 1.0


def serve(connection: Any) -> None:
    """Follow one assignment after another, until the guard has gone."""
    inbox: SimpleQueue[Any] = SimpleQueue()
    link, directory = Link(connection, inbox.put), lsl.Directory()
    item = inbox.get()
    while not isinstance(item, Closed):
        try:
            item = _follow(item, directory, link, inbox) if isinstance(item, Assignment) else inbox.get()
        except (InputError, OSError) as error:
            link.send(Engaged(problem=str(error)))
            item = inbox.get()


def _follow(assignment: Assignment, directory: lsl.Directory, link: Link, inbox: SimpleQueue[Any]) -> Any:
    """Return the next assignment, or the news that the guard has gone."""
    directory.wait_for([assignment.source], at_least=0.0)  # the runner has already ruled out a twin
    inlet = lsl.Connection(directory.one(assignment.source, "rhythm"), directory=directory, buffer_s=5)
    with closing(inlet), closing(LineLog(assignment.log)) as log:
        return _ask_when_invited(Controller(assignment, link.send_now, log.append), inlet, link, inbox)


def _ask_when_invited(controller: Controller, inlet: lsl.Connection, link: Link, inbox: SimpleQueue[Any]) -> Any:
    now = LiveClock.now
    offset, offset_read = inlet.clock_offset(), now()
    gc.freeze()  # so that no collection of what was imported falls between a sample and its request
    link.send(Engaged())
    while True:
        stamps, data = inlet.pull(BEAT_S)
        while not inbox.empty():
            if isinstance(item := inbox.get(), Assignment | Closed):
                return item
            controller.invitation = item
        if len(stamps):
            controller.hear(stamps, data, offset, now())
        link.beat(now())
        if now() > offset_read + _OFFSET_EVERY_S:
            offset, offset_read = inlet.clock_offset(), now()
