"""The console's counterpart in a terminal: a line for each event, and typed commands."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import SimpleQueue
from typing import Self

from rich.console import Console
from rich.text import Text

from labctl.config.protocol import Protocol
from labctl.config.quantities import clock_text
from labctl.console.board import Board
from labctl.console.printing import check_line, plain
from labctl.console.words import read_command
from labctl.errors import InputError
from labctl.io.terminals import input_is_terminal
from labctl.messages import Message
from labctl.session import events
from labctl.session.inputs import Operator
from labctl.store.journal import Check

_STYLES = {"step": "bold", "plain": "", "good": "green", "warning": "yellow", "alarm": "bold white on red"}
_HELP = (
    "Type: stop (or s), pause, continue, repeat, skip or end, with any reason after it; arm; note TEXT; "
    "adverse TEXT; bad CHANNEL, or good. Ctrl-C stops and ends."
)


class Terminal:
    """Prints from a thread, since a terminal can block: on Windows, for as long as text in it is selected."""

    def __init__(self, protocol: Protocol) -> None:
        self._board = Board(protocol)
        self._lines: SimpleQueue[Text | None] = SimpleQueue()
        self._printer = threading.Thread(target=self._print, daemon=True)
        self._listening = self._spoken = False
        self._next_gamma = 0.0

    def __enter__(self) -> Self:
        self._printer.start()
        return self

    def __exit__(self, *exception: object) -> None:
        self._lines.put(None)
        self._printer.join(timeout=10)

    def listen(self, take: Callable[[Operator], None]) -> None:
        """Pass typed commands to `take`, from another thread."""
        self._listening = True
        self._lines.put(plain(_HELP, "dim"))
        threading.Thread(target=self._read, args=(take,), daemon=True).start()

    def attended(self, *, expected: bool) -> bool:
        """Return whether someone may yet type. Unless one is `expected`, a silent pipe does not count."""
        return self._listening and (expected or self._spoken or input_is_terminal())

    def show_checks(self, checks: Iterable[Check]) -> None:
        for check in checks:
            self._lines.put(check_line(check))

    def take_note(self, event: Message) -> None:
        """Learn of something that happened earlier, without printing it."""
        self._board.apply(event)

    def show(self, event: Message) -> None:
        board = self._board
        board.apply(event)
        if not isinstance(event, events.Event):
            return
        line = board.describe(event)
        if isinstance(event, events.Prompt):
            options = [f"answer {choice}" for choice in event.choices] or list(event.actions)
            if event.topic == "exclude":
                options.insert(0, "confirm")
            line = "warning", f"{event.text} Type: {' | '.join(options)}" + " TEXT" * (options == ["answer"])
        elif (
            isinstance(event, events.Gamma)
            and event.time >= self._next_gamma
            and board.until
            and board.step is not None
        ):
            self._next_gamma = event.time + board.protocol.steps[board.step].seconds(board.protocol.task) / 6
            powers = ", ".join(f"{label} {power:.2f}" for label, power in event.log_power.items())
            line = "plain", f"Log relative power: {powers}; {clock_text(board.until - event.time)} left"
        if line:
            stamp = plain(f"{clock_text(board.elapsed(event.time)):>7}  ", "dim")
            self._lines.put(Text.assemble(stamp, plain(line[1], _STYLES[line[0]])))

    def _print(self) -> None:
        console = Console(stderr=True, soft_wrap=True)
        with suppress(OSError, SystemExit):  # a closed terminal must not end the session
            while (line := self._lines.get()) is not None:
                console.print(line)

    def _read(self, take: Callable[[Operator], None]) -> None:
        # Unbuffered, since a thread that holds the buffer's lock would abort the interpreter's exit.
        with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as source:
            # After Ctrl-D a terminal is still there, and STOP must work.
            while (line := source.readline()) or input_is_terminal():
                self._spoken = True
                if not line and os.name == "nt":  # Windows has dropped the line, at Ctrl-Z or Ctrl-C
                    line = b"stop"
                try:
                    if command := read_command(line.decode(errors="replace")):
                        take(command)
                except InputError as error:
                    self._lines.put(plain(error, "yellow"))
        self._listening = False
