"""Widgets that no text can make larger, so that STOP stays on the screen. None takes its text for HTML."""

from collections.abc import Callable

from PyQt6.QtCore import Qt, QTimer
from PyQt6.QtGui import QMouseEvent, QPainter, QPaintEvent, QResizeEvent
from PyQt6.QtWidgets import QLabel, QPushButton, QSizePolicy, QTextEdit, QWidget

_LONGEST_LINE = 400  # letters; no screen has room for more
_BUTTON_MARGINS = 24


def _one_line(text: str) -> str:
    return " ".join(text.split())[:_LONGEST_LINE]


class Line(QLabel):
    """Takes the width that is left over, and ends in dots if that is too little."""

    def __init__(self, name: str, text: str = "") -> None:
        super().__init__()
        self.setObjectName(name)
        self.setTextFormat(Qt.TextFormat.PlainText)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.show_text(text)

    def show_text(self, text: str) -> None:
        self.setText(_one_line(text) or " ")

    def paintEvent(self, event: QPaintEvent | None) -> None:
        area = self.contentsRect()
        shown = self.fontMetrics().elidedText(self.text(), Qt.TextElideMode.ElideRight, area.width())
        with QPainter(self) as painter:
            painter.drawText(area, int(self.alignment()), shown)


class Paragraph(QTextEdit):
    """As tall as its text, up to `most_lines`. Beyond that it scrolls. With no text, it is not there."""

    def __init__(self, name: str, most_lines: int) -> None:
        super().__init__()
        self._most_lines = most_lines
        self._text = ""
        self.setObjectName(name)
        self.setReadOnly(True)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setTextInteractionFlags(Qt.TextInteractionFlag.NoTextInteraction)
        self.hide()

    def show_text(self, text: str) -> None:
        if text != self._text:
            self._text = text
            self.setPlainText(text)
            self.setVisible(bool(text))
            self._fit()

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        QTimer.singleShot(0, self._fit)  # a scroll bar that appeared within this event would lie over the text

    def _fit(self) -> None:
        document = self.document()
        assert document
        tallest = self._most_lines * self.fontMetrics().lineSpacing() + 2 * document.documentMargin()
        needed = document.size().height()
        self.setFixedHeight(round(min(needed, tallest)) + 2 * self.frameWidth() + 2)
        policy = Qt.ScrollBarPolicy
        self.setVerticalScrollBarPolicy(policy.ScrollBarAlwaysOn if needed > tallest + 2 else policy.ScrollBarAlwaysOff)


class Button(QPushButton):
    """Takes no keyboard focus, so that a stray space bar presses nothing."""

    def __init__(self, text: str, clicked: Callable[[], None], name: str = "") -> None:
        super().__init__(text)
        self.setObjectName(name)
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.clicked.connect(lambda: clicked())


class CommandButton(Button):
    """A double click is one click. Its second half would confirm, repeat or undo the first."""

    def mouseDoubleClickEvent(self, event: QMouseEvent | None) -> None:
        pass


class StretchingButton(CommandButton):
    """For a user's text. It takes the width that it is given, and leaves out the middle of what does not fit."""

    def __init__(self, text: str, clicked: Callable[[], None], name: str = "") -> None:
        super().__init__("", clicked, name)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.show_text(text)

    def show_text(self, text: str) -> None:
        self._whole = " ".join(text.split())
        room = max(self.width() - _BUTTON_MARGINS, 0)
        self.setText(self.fontMetrics().elidedText(self._whole, Qt.TextElideMode.ElideMiddle, room).replace("&", "&&"))

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        self.show_text(self._whole)


def restyle(widget: QWidget, name: str, value: bool) -> None:
    """Set a property that the style sheet depends on."""
    if widget.property(name) != value and (style := widget.style()):
        widget.setProperty(name, value)
        style.polish(widget)


def forbid_menus(window: QWidget) -> None:
    """Text fields and scroll bars have one by default, and an open menu would swallow STOP."""
    for widget in window.findChildren(QWidget):
        widget.setContextMenuPolicy(Qt.ContextMenuPolicy.NoContextMenu)


def fit_on_screen(window: QWidget, *, width: int = 1280, height: int = 800) -> None:
    """Give a window its size, or less on a small screen. Its contents can never make it larger."""
    title_bar = 40
    screen, layout = window.screen(), window.layout()
    assert screen and layout
    layout.setSizeConstraint(layout.SizeConstraint.SetNoConstraint)
    window.setMinimumSize(1000, 560)
    room = screen.availableGeometry()
    window.resize(min(width, room.width()), min(height, room.height() - title_bar))
