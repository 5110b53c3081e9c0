"""The timetable and the log."""

from PyQt6.QtCore import Qt
from PyQt6.QtGui import QColor, QResizeEvent
from PyQt6.QtWidgets import QListWidget, QListWidgetItem

from labctl.config.quantities import clock_text
from labctl.console import theme
from labctl.console.board import Board, Tone

_LOG_LINES = 500
_LONGEST_ENTRY = 1000
_MARKS = {"done": "✓", "skip": "–", "end": "–"}


class _List(QListWidget):
    def __init__(self) -> None:
        super().__init__()
        self.setFocusPolicy(Qt.FocusPolicy.NoFocus)
        self.setSelectionMode(QListWidget.SelectionMode.NoSelection)
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWordWrap(True)


class Timetable(_List):
    def update_from(self, board: Board) -> None:
        protocol = board.protocol
        self.addItems([""] * (len(protocol.steps) - self.count()))
        for index, step in enumerate(protocol.steps):
            item, seconds = self.item(index), step.seconds(protocol.task)
            mark = "▶" if index == board.step else _MARKS.get(board.outcomes.get(index, ""), "·")
            text = "  ".join(filter(None, [mark, step.title, step.stimulation, clock_text(seconds) if seconds else ""]))
            if item and item.text() != text:
                item.setText(text)
                item.setForeground(QColor(theme.BLUE if index == board.step else theme.MUTED))
                if index == board.step:
                    self.scrollToItem(item)


class Log(_List):
    """It shows its newest line, but stays where it is while the mouse is over it, so that it can be read."""

    def __init__(self) -> None:
        super().__init__()
        self._is_behind = False

    def write(self, tone: Tone, text: str) -> None:
        item = QListWidgetItem(" ".join(text.split())[:_LONGEST_ENTRY])
        item.setForeground(QColor(theme.TONES[tone]))
        self.addItem(item)
        if self.count() > _LOG_LINES:
            self.takeItem(0)
        self._is_behind = True

    def resizeEvent(self, event: QResizeEvent | None) -> None:
        super().resizeEvent(event)
        self._is_behind = True

    def catch_up(self) -> None:
        if self._is_behind and not self.underMouse():
            self._is_behind = False
            self.scrollToBottom()
