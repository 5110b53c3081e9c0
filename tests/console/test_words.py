import pytest

from labctl.console.words import read_command
from labctl.errors import InputError


@pytest.mark.parametrize(
    "line",
    [
        "stop",
        "stop!",
        "STOP NOW",
        "Stopp",
        " stop, it hurts\r\n",
        "s",
        "ss",
        "s!",
        "\x1b\n",
        "\x1b[Astop",
        "please stop",
    ],
)
def test_what_stops(line):
    assert read_command(line).action == "stop"


def test_stop_after_half_a_note_stops_and_keeps_the_note():
    command = read_command("note says it tinglstop\n")
    assert (command.action, command.text) == ("stop", "note says it tinglstop")


@pytest.mark.parametrize(
    ("line", "action"), [("arm", "arm"), (" ARM \r\n", "arm"), ("skip", "skip"), ("answer stop", "answer")]
)
def test_what_does_not(line, action):
    assert read_command(line).action == action


@pytest.mark.parametrize("line", ["arm is tired, wait a moment", "arm?", "arm\tnow", "armed", "confirm later", "15 s"])
def test_what_does_nothing(line):
    with pytest.raises(InputError):
        read_command(line)
