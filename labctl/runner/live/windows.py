"""The participant's window and the console, as the runner sees them. Either is reopened if it is lost."""

import time
from collections.abc import Callable
from importlib.util import find_spec
from typing import Any

from labctl.console.messages import ConsoleConfig, PartBegins
from labctl.display.messages import DisplayConfig, DisplayReady
from labctl.errors import InputError
from labctl.io.children import Child
from labctl.io.pipes import StopLine
from labctl.messages import Message
from labctl.session import events, inputs
from labctl.tasks.reach.records import HomeFound, WorkspaceFound

FROZEN_S = 3.0
REOPENINGS = 5
_INSTALL_PSYCHOPY = "pip install --no-deps --ignore-requires-python psychopy==2026.2.5"


class Window:
    """A child that is told the session's `memory` each time that it is opened."""

    def __init__(self, name: str, target: str, args: tuple[Any, ...], deliver: Callable[[Message], None]) -> None:
        self._spawn = lambda: Child(name, target, args, self._receive)
        self._name, self._deliver = name, deliver
        self._failures = 0
        self.memory: list[Message] = []
        self.ready: DisplayReady | None = None
        self.child = self._spawn()

    @property
    def given_up(self) -> bool:
        return self._failures > REOPENINGS

    def send(self, message: Message, *, remember: bool = False) -> None:
        if remember:
            self.memory.append(message)
        self.child.link.send(message)

    def reopen_if_lost(self) -> str | None:
        """Return 'died' or 'froze' if the window was lost just now."""
        if self.given_up or not (trouble := self.child.trouble(FROZEN_S)):
            return None
        self.child.abandon()  # a loop that waited would miss its heartbeat, and the guard would cut the block
        self._failures = 1 if self.ready else self._failures + 1
        self.ready = None
        outcome = "could not be reopened" if self.given_up else "was reopened"
        self._deliver(inputs.Remark(text=f"The {self._name} {trouble}, and {outcome}."))
        if not self.given_up:
            self.child = self._spawn()
            for message in self.memory:
                self.send(message)
        return trouble

    def wait_until_ready(self) -> DisplayReady | None:
        while not self.ready and not self.child.trouble(FROZEN_S):
            time.sleep(0.02)
        return self.ready

    def close(self) -> None:
        self.child.close(grace=3.0)

    def _receive(self, item: Any) -> None:
        if isinstance(item, DisplayReady):
            self.ready = item
        elif isinstance(item, Message):
            self._deliver(item)


def open_display(config: DisplayConfig, stop_line: StopLine | None, deliver: Callable[[Message], None]) -> Window:
    if not find_spec("psychopy"):
        advice = "Run" if config.mouse else "Add --headless, or run"  # the mouse needs the window
        raise InputError(f"The participant's window needs PsychoPy. {advice}: {_INSTALL_PSYCHOPY}")
    return Window("participant's window", "labctl.display.process:serve", (config, stop_line), deliver)


def open_console(config: ConsoleConfig, stop_line: StopLine | None, deliver: Callable[[Message], None]) -> Window:
    return Window("console", "labctl.console.app:serve", (config, stop_line), deliver)


def tell_windows(output: Message, display: Window | None, console: Window | None, *, remember: bool = True) -> None:
    """Pass an output of the engine to the windows that want it."""
    if display and isinstance(output, events.Show | HomeFound | WorkspaceFound):
        display.send(output, remember=remember and not isinstance(output, events.Show))
    if console and isinstance(output, events.Event | PartBegins):
        console.send(output, remember=remember and not isinstance(output, events.Gamma | events.Onset))
