"""The loop of the guard's process, turn by turn."""

from queue import SimpleQueue
from types import SimpleNamespace

from guard_room import Room
from labctl.io.children import SPAWN
from labctl.io.pipes import StopLine
from labctl.stimulation import requests as say
from labctl.stimulation.guard.process import _turn


def test_a_halt_cannot_overtake_the_stop_that_was_pressed_before_it(tmp_path):
    """No thread waits for the bell here, as if it were slow to wake."""
    room, stop_line, inbox, replies = Room(tmp_path), StopLine(SPAWN), SimpleQueue(), []
    room.start()
    room.wait(1)
    stop_line.press()
    stop_line.press()
    assert stop_line.is_pressed()
    inbox.put(say.Halt())
    _turn(room.guard, SimpleNamespace(send=replies.append), inbox, stop_line, room.clock)
    assert [reply.cause for reply in replies] == ["stop"]
    assert not room.world.current().size and not stop_line.is_pressed()
