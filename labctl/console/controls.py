"""The console's buttons. None opens a dialog, since a dialog would stand between the operator and STOP."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtWidgets import QHBoxLayout, QLabel, QLineEdit, QPushButton, QVBoxLayout, QWidget

from labctl.console.words import means_stop
from labctl.session.events import Prompt
from labctl.session.inputs import Action, Operator

_ALWAYS: tuple[Action, ...] = ("note", "pause", "repeat", "skip", "end")
_WHEN_ASKED: tuple[Action, ...] = ("arm", "confirm", "continue", "answer")
_TWO_CLICKS = ("repeat", "skip", "end")
_SECOND_CLICK_MS = 4000


def text_label(name: str = "", text: str = "") -> QLabel:
    """Return a label that never takes its text for HTML."""
    label = QLabel(text)
    label.setTextFormat(Qt.TextFormat.PlainText)
    label.setObjectName(name)
    label.setWordWrap(name in ("alarm", "prompt"))
    return label


def mouse_button(text: str, clicked: Callable[[], None]) -> QPushButton:
    """Return a button that takes no keyboard focus, so that a stray space bar presses nothing."""
    button = QPushButton(text.replace("&", "&&"))
    button.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    button.clicked.connect(lambda: clicked())
    return button


def restyle(widget: QWidget, name: str, value: bool) -> None:
    """Set a property that the style sheet depends on."""
    if widget.property(name) != value and (style := widget.style()):
        widget.setProperty(name, value)
        style.polish(widget)


class Controls(QWidget):
    """The open prompt, a field for a note, reason or answer, and a button for each command."""

    def __init__(self, send: Callable[[Operator], None], stop: Callable[[], None]) -> None:
        super().__init__()
        self._send, self._stop = send, stop
        self._prompt: Prompt | None = None
        self.question = text_label("prompt")
        self.field = QLineEdit(placeholderText="A note, an answer, or the reason for a command")  # type: ignore[call-overload]
        self.field.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)  # an open menu would swallow STOP
        self.field.returnPressed.connect(self._enter)
        self.buttons: dict[Action, QPushButton] = {
            action: mouse_button(action.capitalize(), partial(self._click, action)) for action in _ALWAYS + _WHEN_ASKED
        }
        self.choices: list[QPushButton] = []
        column = QVBoxLayout(self)
        self._asked = QHBoxLayout()
        row = QHBoxLayout()
        column.setContentsMargins(0, 0, 0, 0)
        self._asked.addWidget(self.question, 1)
        row.addWidget(self.field, 1)
        for button in self.buttons.values():
            row.addWidget(button)
        column.addLayout(self._asked)
        column.addLayout(row)
        self._lay_out()

    def show_prompt(self, prompt: Prompt | None) -> None:
        if prompt is not self._prompt:
            self._prompt = prompt
            self._lay_out()

    def _enter(self) -> None:
        """Someone who is used to the terminal may type "stop" here. The line is kept all the same."""
        if means_stop(self.field.text()):
            self._stop()
        self._click("answer" if self.buttons["answer"].isEnabled() else "note")

    def _lay_out(self) -> None:
        prompt = self._prompt
        self.question.setText(prompt.text if prompt else "")
        self.question.setVisible(bool(prompt))
        for action, button in self.buttons.items():
            wanted = bool(prompt and action in prompt.actions and action != "end")
            wanted &= not (prompt and prompt.choices and action == "answer")  # each choice has a button of its own
            button.setEnabled(wanted or action in _ALWAYS)
            restyle(button, "wanted", wanted)
        for button in self.choices:
            button.deleteLater()
        self.choices = [
            mouse_button(choice, partial(self._send, Operator(action="answer", text=choice)))
            for choice in (prompt.choices if prompt else ())
        ]
        for button in self.choices:
            self._asked.addWidget(button)

    def _click(self, action: Action) -> None:
        button, title = self.buttons[action], action.capitalize()
        if action in _TWO_CLICKS and button.text() == title and not button.property("wanted"):
            button.setText("Sure?")
            QTimer.singleShot(_SECOND_CLICK_MS, lambda: button.setText(title))
            return
        button.setText(title)
        takes_text = action not in ("arm", "confirm", "continue")
        if action != "note" or self.field.text():
            self._send(Operator(action=action, text=self.field.text() if takes_text else ""))
        if takes_text:
            self.field.clear()
