"""The open prompt, and the console's buttons. None opens a dialog, which would stand between the operator and STOP."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtWidgets import QGridLayout, QHBoxLayout, QLineEdit, QScrollArea, QVBoxLayout, QWidget

from labctl.console.widgets import CommandButton, Paragraph, StretchingButton, restyle
from labctl.console.words import means_stop
from labctl.session.events import Prompt
from labctl.session.inputs import Action, Operator

_ALWAYS: tuple[Action, ...] = ("note", "adverse", "pause", "repeat", "skip", "end")
_WHEN_ASKED: tuple[Action, ...] = ("arm", "confirm", "continue", "answer")
_TWO_CLICKS = ("repeat", "skip", "end")
_SECOND_CLICK_MS = 4000
_DOUBLE_CLICK_MS = 400
_LETTERS_IN_A_ROW, _LETTERS_ROUND_A_CHOICE = 150, 8
_MOST_ROWS = 3


class Choices(QScrollArea):
    """A button for each: as many in a row as their length allows. Beyond a few rows, it scrolls."""

    def __init__(self, choose: Callable[[str], None]) -> None:
        super().__init__()
        self._choose = choose
        self.buttons: list[StretchingButton] = []
        self.setWidgetResizable(True)
        self.setFrameShape(QScrollArea.Shape.NoFrame)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)

    def offer(self, choices: tuple[str, ...]) -> None:
        self.setVisible(bool(choices))
        self.buttons = [StretchingButton(choice, partial(self._choose, choice), "choice") for choice in choices]
        columns = max(_LETTERS_IN_A_ROW // (max(map(len, choices), default=0) + _LETTERS_ROUND_A_CHOICE), 1)
        panel = QWidget()
        grid = QGridLayout(panel)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.setSpacing(4)
        for index, button in enumerate(self.buttons):
            grid.addWidget(button, *divmod(index, columns))
        self.setWidget(panel)
        rows = grid.rowCount()
        self.setFixedHeight(grid.sizeHint().height() * min(rows, _MOST_ROWS) // rows + 2)


class Controls(QWidget):
    """The open prompt, a field for a note, reason or answer, and a button for each command."""

    def __init__(self, send: Callable[[Operator], None], stop: Callable[[], None]) -> None:
        super().__init__()
        self._send, self._stop = send, stop
        self._prompt: Prompt | None = None
        self.question = Paragraph("prompt", most_lines=3)
        self.choices = Choices(self._answer)
        self.field = QLineEdit(placeholderText="Type a note, answer or reason, then click")  # type: ignore[call-overload]
        self.field.returnPressed.connect(self._enter)
        self.buttons: dict[Action, CommandButton] = {
            action: CommandButton(_title(action), partial(self._click, action)) for action in _ALWAYS + _WHEN_ASKED
        }
        self._just_answered = QTimer()
        self._just_answered.setSingleShot(True)
        row = QHBoxLayout()
        row.addWidget(self.field, 1)
        for button in self.buttons.values():
            row.addWidget(button)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.question)
        column.addWidget(self.choices)
        column.addLayout(row)
        self._lay_out()

    def show_prompt(self, prompt: Prompt | None) -> None:
        if prompt is not self._prompt:
            self._prompt = prompt
            self._lay_out()

    def _enter(self) -> None:
        """Someone who is used to the terminal may type a command here. Any other line is a note."""
        line = self.field.text()
        word, _, rest = line.strip().partition(" ")
        if means_stop(line):  # the line is kept all the same
            self._stop()
        typed = next((action for action in _ALWAYS if action == word.casefold().rstrip(":,")), None)
        is_no_answer = typed in ("adverse", "note") or (typed == "pause" and not rest)
        if self.buttons["answer"].isEnabled() and not is_no_answer:
            self._click("answer")
        elif typed and not (rest and typed in _TWO_CLICKS):  # a note may well begin with "end of" or "repeat"
            self.field.setText(rest)
            self._click(typed)
        else:
            self._click("note")

    def _lay_out(self) -> None:
        prompt = self._prompt
        self.question.show_text(prompt.text if prompt else "")
        self.choices.offer(prompt.choices if prompt else ())
        for action, button in self.buttons.items():
            wanted = bool(prompt and action in prompt.actions and action != "end")
            wanted &= not (prompt and prompt.choices and action == "answer")  # each choice has a button of its own
            button.setEnabled(wanted or action in _ALWAYS)
            restyle(button, "wanted", wanted)

    def _answer(self, text: str, *, is_typed: bool = False) -> None:
        """The second half of a double click would land on the next question. Text that was typed since is meant."""
        if self._prompt and (is_typed or not self._just_answered.isActive()):
            self._just_answered.start(_DOUBLE_CLICK_MS)
            self._send(Operator(action="answer", text=text, question=self._prompt.question))

    def _click(self, action: Action) -> None:
        button, title = self.buttons[action], _title(action)
        if action in _TWO_CLICKS and button.text() == title and not button.property("wanted"):
            button.setText("Sure?")
            QTimer.singleShot(_SECOND_CLICK_MS, lambda: button.setText(title))
            return
        button.setText(title)
        if action in ("arm", "confirm", "continue"):
            self._send(Operator(action=action))
            return
        if action == "answer":
            self._answer(self.field.text(), is_typed=bool(self.field.text()))
        elif action != "note" or self.field.text():
            self._send(Operator(action=action, text=self.field.text()))
        self.field.clear()


def _title(action: Action) -> str:
    return "Adverse event" if action == "adverse" else action.capitalize()
