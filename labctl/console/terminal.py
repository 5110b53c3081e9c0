"""The console's counterpart in a terminal: a line for each event, and typed commands."""

import os
import threading
from collections.abc import Callable, Iterable
from contextlib import suppress
from queue import SimpleQueue
from typing import Self, get_args

from rich.console import Console
from rich.text import Text

from labctl.config.protocol import Protocol
from labctl.config.quantities import clock_text
from labctl.console.board import Board
from labctl.console.printing import check_line, plain
from labctl.errors import suggest
from labctl.messages import Message
from labctl.session import events
from labctl.session.inputs import Action, Operator
from labctl.store.journal import Check

ACTIONS: tuple[str, ...] = get_args(Action)
_STYLES = {"step": "bold", "plain": "", "good": "green", "warning": "yellow", "alarm": "bold white on red"}
_HELP = (
    "Type: stop (or s), pause, continue, arm, repeat, skip, end, note TEXT. A reason may follow. Ctrl-C stops and ends."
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
        return self._listening and (expected or self._spoken or os.isatty(0))

    def show_checks(self, checks: Iterable[Check]) -> None:
        for check in checks:
            self._lines.put(check_line(check))

    def show(self, event: Message) -> None:
        if not isinstance(event, events.Event):
            return
        board = self._board
        board.apply(event)
        line = board.describe(event)
        if isinstance(event, events.Prompt):
            options = [f"answer {choice}" for choice in event.choices] or event.actions
            line = "warning", f"{event.text} Type: {' | '.join(options)}" + " TEXT" * (options == ("answer",))
        elif (
            isinstance(event, events.Gamma)
            and event.time >= self._next_gamma
            and board.until
            and board.step is not None
        ):
            self._next_gamma = event.time + board.protocol.steps[board.step].seconds(board.protocol.task) / 6
            powers = ", ".join(f"{label} {power:.2f}" for label, power in event.log_power.items())
            line = "plain", f"Gamma (log power): {powers}; {clock_text(board.until - event.time)} left"
        if line:
            stamp = plain(f"{clock_text(event.time - (board.began or event.time)):>7}  ", "dim")
            self._lines.put(Text.assemble(stamp, plain(line[1], _STYLES[line[0]])))

    def _print(self) -> None:
        console = Console(stderr=True, soft_wrap=True)
        with suppress(OSError, SystemExit):  # a closed terminal must not end the session
            while (line := self._lines.get()) is not None:
                console.print(line)

    def _read(self, take: Callable[[Operator], None]) -> None:
        # Unbuffered, since a thread that holds the buffer's lock would abort the interpreter's exit.
        with suppress(OSError), open(0, "rb", buffering=0, closefd=False) as source:
            for line in source:
                self._spoken = True
                word, _, text = line.decode(errors="replace").strip().partition(" ")
                word = "stop" if word.lower() == "s" else word.lower()
                if word in ACTIONS:
                    take(Operator.model_validate({"action": word, "text": text.strip()}))
                elif word:
                    self._lines.put(plain(f"Unknown command '{word}'. {suggest(word, ACTIONS)}", "yellow"))
        self._listening = False
