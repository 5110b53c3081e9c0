"""The operator's window."""

from collections import deque
from collections.abc import Callable

import numpy as np
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QCloseEvent, QColor, QKeySequence, QShortcut
from PyQt6.QtWidgets import QHBoxLayout, QListWidget, QListWidgetItem, QSlider, QVBoxLayout, QWidget

from labctl.config.quantities import clock_text
from labctl.config.roles import EEG, TRACKER
from labctl.console import theme
from labctl.console.board import Board, Tone
from labctl.console.controls import Controls, mouse_button, restyle, text_label
from labctl.console.eeg_views import EegViews
from labctl.console.messages import ConsoleConfig, Playhead, Seek
from labctl.console.plots import ReachViews
from labctl.console.rhythm_view import RhythmView
from labctl.messages import Message
from labctl.session import events
from labctl.session.inputs import Operator

Chunks = dict[str, tuple[np.ndarray, np.ndarray] | None]
_LOG_LINES = 500
_MARKS = {"done": "✓", "skip": "–", "end": "–"}


class ConsoleWindow(QWidget):
    """Feed it with `receive` and `refresh`. Commands leave through `send`, and STOP also through `stop`."""

    def __init__(self, config: ConsoleConfig, send: Callable[[Message], None], stop: Callable[[], None]) -> None:
        super().__init__()
        self._config, self._send, self._stop = config, send, stop
        self.board = Board(config.setup.protocol)
        self._playhead: float | None = None
        self._arrivals: dict[str, deque[tuple[float, int]]] = {
            name: deque() for name in config.streams if name in (EEG, TRACKER)
        }
        self._gaps = 0
        self.setWindowTitle("labctl console")
        self.setStyleSheet(theme.STYLE)
        self.resize(1280, 800)

        self.heading = text_label("heading")
        self.current = text_label("current")
        self.alarm = text_label("alarm")
        self.stop_button = mouse_button("STOP  (Esc)", self._press_stop)
        self.stop_button.setObjectName("stop")
        self.timetable = _list()
        self.log = _list()
        self.health = text_label("caption")
        self.timetable.addItems([""] * len(config.setup.protocol.steps))
        self.eeg = EegViews(config.setup) if config.setup.eeg else None
        self.rhythm = RhythmView(config.setup) if config.setup.protocol.rhythm else None
        self.reach = ReachViews(config.setup)
        self.controls = Controls(send, self._press_stop)
        self.slider = QSlider(Qt.Orientation.Horizontal)
        self._lay_out()
        if span := config.replay_span:
            self.slider.setFocus()
            self.slider.setRange(0, int(span[1] - span[0]))
            self.slider.actionTriggered.connect(lambda: send(Seek(time=span[0] + self.slider.sliderPosition())))
        else:
            shortcut = QShortcut(QKeySequence(Qt.Key.Key_Escape), self)
            shortcut.setContext(Qt.ShortcutContext.ApplicationShortcut)
            shortcut.activated.connect(self._press_stop)

    def receive(self, item: Message) -> None:
        if isinstance(item, Playhead):
            self._playhead = item.time
            if item.rewound:
                self.board, self._gaps = Board(self.board.protocol), 0
                self.log.clear()
                if self.eeg:
                    self.eeg.clear()
            return
        self.board.apply(item)
        self._gaps += isinstance(item, events.Notice) and item.topic == "gap"
        if line := self.board.describe(item):
            assert isinstance(item, events.Event)
            self._log(line[0], f"{clock_text(item.time - (self.board.began or item.time))}  {line[1]}")

    def refresh(self, now: float, chunks: Chunks) -> None:
        """Redraw, with the samples that have come since the last call."""
        board, time = self.board, self._playhead or now
        if self.eeg:
            self.eeg.update_from(board, self._on_session_clock(chunks.get(EEG), time))
        if self.rhythm and (rhythm := board.protocol.rhythm):
            self.rhythm.update_from(board, self._on_session_clock(chunks.get(rhythm.stream), time), time)
        self.reach.update_from(board, chunks.get(TRACKER))
        self.controls.show_prompt(board.prompt)
        self.current.setText(board.stimulation_text(time))
        restyle(self.current, "on", board.current is not None)
        self.alarm.setText("\n".join(f"{alarm.text} {alarm.remedy}" for alarm in board.alarms.values()))
        self.alarm.setVisible(bool(board.alarms))
        self._draw_timetable(time)
        self._draw_health(now, chunks)
        if (span := self._config.replay_span) and not self.slider.isSliderDown():
            self.slider.setValue(int(time - span[0]))

    def closeEvent(self, event: QCloseEvent | None) -> None:
        if event and not self._config.replay_span:
            event.ignore()
            self._log("warning", "This window closes with the session. Use End.")

    def _lay_out(self) -> None:
        top = QHBoxLayout()
        titles = QVBoxLayout()
        middle = QHBoxLayout()
        left = QVBoxLayout()
        titles.addWidget(text_label("caption", self._config.title))
        titles.addWidget(self.heading)
        top.addLayout(titles, 1)
        top.addWidget(self.current)
        top.addWidget(self.stop_button)
        left.addWidget(self.timetable, 1)
        left.addWidget(self.health)
        self.timetable.setFixedWidth(250)
        self.log.setFixedHeight(118)
        middle.addLayout(left)
        if self.eeg:
            middle.addWidget(self.eeg, 7)
        middle.addWidget(self.reach, 3)
        page = QVBoxLayout(self)
        page.addLayout(top)
        page.addWidget(self.alarm)
        page.addLayout(middle, 1)
        if self.rhythm:
            page.addWidget(self.rhythm.plot)
        page.addWidget(self.log)
        page.addWidget(self.slider if self._config.replay_span else self.controls)
        self.stop_button.setEnabled(not self._config.replay_span)
        self.alarm.hide()

    def _press_stop(self) -> None:
        self._stop()
        self._send(Operator(action="stop"))

    def _on_session_clock(
        self, chunk: tuple[np.ndarray, np.ndarray] | None, time: float
    ) -> tuple[np.ndarray, np.ndarray] | None:
        """A replay's samples carry today's timestamps, and the newest belongs at its playhead."""
        return (chunk[0] - chunk[0][-1] + time, chunk[1]) if chunk and self._config.replay_span else chunk

    def _log(self, tone: Tone, text: str) -> None:
        item = QListWidgetItem(" ".join(text.split()))
        item.setForeground(QColor(theme.TONES[tone]))
        self.log.addItem(item)
        if self.log.count() > _LOG_LINES:
            self.log.takeItem(0)
        self.log.scrollToBottom()

    def _draw_timetable(self, time: float) -> None:
        board, protocol = self.board, self.board.protocol
        if board.step is None:
            self.heading.setText("Starting")
        else:
            left = f" · {clock_text(board.until - time)} left" if board.until else ""
            self.heading.setText(
                f"Step {board.step + 1} of {len(protocol.steps)}: {protocol.steps[board.step].title}{left}"
            )
        for index, step in enumerate(protocol.steps):
            item, seconds = self.timetable.item(index), step.seconds(protocol.task)
            mark = "▶" if index == board.step else _MARKS.get(board.outcomes.get(index, ""), "·")
            label = protocol.stimulated_blocks[index][0] if index in protocol.stimulated_blocks else ""
            text = "  ".join(filter(None, [mark, step.title, label, clock_text(seconds) if seconds else ""]))
            if item and item.text() != text:
                item.setText(text)
                item.setForeground(QColor(theme.BLUE if index == board.step else theme.MUTED))
                if index == board.step:
                    self.timetable.scrollToItem(item)

    def _draw_health(self, now: float, chunks: Chunks) -> None:
        lines = []
        for name, arrivals in self._arrivals.items():
            chunk = chunks.get(name)
            arrivals.append((now, len(chunk[0]) if chunk else 0))
            while arrivals[0][0] < now - 3:
                arrivals.popleft()
            rate = sum(count for _, count in list(arrivals)[1:]) / max(now - arrivals[0][0], 1e-3)
            state = "STOPPED" if name in self.board.alarms else f"{round(rate, -1):.0f} samples/s"
            lines.append(f"{'EEG' if name == EEG else 'Tracker'}: {state}")
        for name in self._config.setup.others:
            lines.append(f"{name}: {'STOPPED' if name in self.board.alarms else 'recorded'}")
        self.health.setText("\n".join([*lines, f"Gaps: {self._gaps}"]))


def _list() -> QListWidget:
    listing = QListWidget()
    listing.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    listing.setSelectionMode(QListWidget.SelectionMode.NoSelection)
    listing.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    listing.setVerticalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
    listing.setWordWrap(True)
    return listing
