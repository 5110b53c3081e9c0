"""The operator's window."""

from collections.abc import Callable

import numpy as np
from PyQt6.QtCore import Qt
from PyQt6.QtGui import QCloseEvent, QKeySequence, QShortcut
from PyQt6.QtWidgets import QHBoxLayout, QLabel, QVBoxLayout, QWidget

from labctl.config.quantities import clock_text
from labctl.config.roles import EEG, TRACKER
from labctl.console import theme
from labctl.console.board import Board
from labctl.console.controls import Controls
from labctl.console.eeg.panel import EegPanel
from labctl.console.lists import Log, Timetable
from labctl.console.messages import ConsoleConfig, Pace, Rewind
from labctl.console.plots import GammaPlot, ReachViews
from labctl.console.rates import Rate
from labctl.console.rhythm_view import RhythmView
from labctl.console.transport import Transport
from labctl.console.widgets import Button, Line, Paragraph, forbid_menus, restyle
from labctl.display.messages import Playhead
from labctl.messages import Message
from labctl.session import events
from labctl.session.inputs import Operator

Chunk = tuple[np.ndarray, np.ndarray]
Chunks = dict[str, Chunk | None]
_MASKED = "EEG is hidden during blinded blocks, real or sham.\nIt is still being recorded."
_LEFT_WIDTH = 220


class ConsoleWindow(QWidget):
    """Feed it with `receive` and `refresh`. Commands leave through `send`, and STOP also through `stop`."""

    def __init__(self, config: ConsoleConfig, send: Callable[[Message], None], stop: Callable[[], None]) -> None:
        super().__init__()
        self._config, self._send, self._stop = config, send, stop
        setup = config.setup
        self.board = Board(setup.protocol)
        self._playhead: float | None = None
        self._rates = {name: Rate() for name in config.streams if name in (EEG, TRACKER)}
        self._gaps = 0
        self.setWindowTitle("labctl console")
        self.setStyleSheet(theme.STYLE)

        self.heading = Line("heading")
        self.current = QLabel(objectName="current", textFormat=Qt.TextFormat.PlainText)  # type: ignore[call-overload]
        self.alarm = Paragraph("alarm", most_lines=5)
        self.stop_button = Button("STOP  (Esc)", self._press_stop, "stop")
        self.timetable, self.log = Timetable(), Log()
        self.health = Paragraph("health", most_lines=5)
        spec = setup.spec_of_rest(-1)
        self._gamma = GammaPlot(spec.channels) if spec else None
        self.eeg: EegPanel | None = None
        if setup.eeg:
            self.eeg = EegPanel(
                setup.eeg,
                setup.mains,
                mask_text=_MASKED,
                band=spec.band if spec else None,
                extra=self._gamma.plot if self._gamma else None,
                mark=None if config.outline else self._mark,
            )
        self.rhythm = RhythmView(setup) if setup.protocol.rhythm else None
        self.reach = ReachViews(setup) if setup.tracker else None
        self.controls = None if config.outline else Controls(send, self._press_stop)
        self.transport = Transport(config.outline, send) if config.outline else None
        self._lay_out()
        forbid_menus(self)
        if self.controls is not None:
            shortcut = QShortcut(QKeySequence(Qt.Key.Key_Escape), self)
            shortcut.setContext(Qt.ShortcutContext.ApplicationShortcut)
            shortcut.activated.connect(self._press_stop)

    def receive(self, item: Message) -> None:
        match item:
            case Playhead():
                self._playhead = item.time
            case Pace() if self.transport:
                self.transport.show_pace(item)
            case Rewind():
                self.board, self._gaps = Board(self.board.protocol), 0
                self.log.clear()
                if self.eeg is not None:
                    self.eeg.clear()
            case _:
                self.board.apply(item)
                self._gaps += isinstance(item, events.Notice) and item.topic == "gap"
                if isinstance(item, events.Event) and (line := self.board.describe(item)):
                    self.log.write(line[0], f"{clock_text(self.board.elapsed(item.time))}  {line[1]}")

    def refresh(self, now: float, chunks: Chunks) -> None:
        """Redraw, with the samples that have come since the last call."""
        board = self.board
        time = now if self._playhead is None else self._playhead
        self._draw_eeg(self._on_session_clock(chunks.get(EEG), time))
        if self.rhythm and (rhythm := board.protocol.rhythm):
            self.rhythm.update_from(board, self._on_session_clock(chunks.get(rhythm.stream), time), time)
        if self.reach:
            self.reach.update_from(board, chunks.get(TRACKER))
        if self.controls:
            self.controls.show_prompt(board.prompt)
        if self.transport:
            self.transport.show_time(board.elapsed(time), board.part)
        self.heading.show_text(self._heading(time))
        self.current.setText(board.stimulation_text(time))
        restyle(self.current, "on", bool(board.current or board.armed))
        # That current may be flowing comes first, so that no other alarm can push it out of sight.
        alarms = sorted(board.alarms.values(), key=lambda alarm: alarm.key != "current")
        self.alarm.show_text("\n".join(f"{alarm.text} {alarm.remedy}" for alarm in alarms))
        self.timetable.update_from(board)
        self.log.catch_up()
        self._draw_health(now, chunks)

    def closeEvent(self, event: QCloseEvent | None) -> None:
        if event and self.controls:
            event.ignore()
            self.log.write("warning", "This window closes with the session. Use End.")

    def _lay_out(self) -> None:
        titles = QVBoxLayout()
        titles.setSpacing(0)
        titles.addWidget(Line("caption", self._config.title))
        titles.addWidget(self.heading)
        top = QHBoxLayout()
        top.addLayout(titles, 1)
        self.current.setMinimumWidth(1)  # so that it gives way to STOP
        top.addWidget(self.current)
        top.addWidget(self.stop_button)
        self.stop_button.setVisible(self.controls is not None)

        left = QVBoxLayout()
        left.addWidget(self.timetable, 1)
        left.addWidget(self.health)
        for widget in (self.timetable, self.health):
            widget.setFixedWidth(_LEFT_WIDTH)
        panels = QHBoxLayout()
        panels.addLayout(left)
        for panel, share in ((self.eeg, 3), (self.reach, 1)):
            if panel is not None:
                panels.addWidget(panel, share)
        middle = QWidget()
        middle.setLayout(panels)
        middle.setMinimumHeight(100)  # it gives way, when alarms and prompts need the room
        panels.setContentsMargins(0, 0, 0, 0)

        page = QVBoxLayout(self)
        page.addLayout(top)
        page.addWidget(self.alarm)
        page.addWidget(middle, 10)
        if self.rhythm:
            page.addWidget(self.rhythm.plot, 2)
        self.log.setMinimumHeight(44)
        self.log.setSizePolicy(self.log.sizePolicy().horizontalPolicy(), self.log.sizePolicy().Policy.Ignored)
        page.addWidget(self.log, 2)
        page.addWidget(self.controls or self.transport)

    def _press_stop(self) -> None:
        self._stop()
        self._send(Operator(action="stop"))

    def _mark(self, label: str, bad: bool) -> None:
        self._send(Operator(action="bad" if bad else "good", text=label))

    def _on_session_clock(self, chunk: Chunk | None, time: float) -> Chunk | None:
        """A replay's samples carry today's timestamps, and the newest belongs at its playhead."""
        return (chunk[0] - chunk[0][-1] + time, chunk[1]) if chunk and self.transport else chunk

    def _draw_eeg(self, chunk: Chunk | None) -> None:
        if self.eeg is None:
            return
        self.eeg.set_masked(self.board.masked)
        self.eeg.set_marked(self.board.bad_channels)
        if chunk:
            self.eeg.take(chunk[1][chunk[0] >= self.board.eeg_shown_from])
        if self._gamma:
            self._gamma.update_from(self.board)

    def _heading(self, time: float) -> str:
        board, steps = self.board, self.board.protocol.steps
        if board.step is None:
            return "Starting"
        progress = f"{clock_text(board.until - time)} left" if board.until else board.trial_text()
        return " · ".join(filter(None, [progress, f"Step {board.step + 1} of {len(steps)}: {steps[board.step].title}"]))

    def _draw_health(self, now: float, chunks: Chunks) -> None:
        lines = []
        for name, rate in self._rates.items():
            chunk = chunks.get(name)
            rate.count(now, len(chunk[0]) if chunk else 0)
            state = "STOPPED" if name in self.board.alarms else "recorded" if self.transport else str(rate)
            lines.append(f"{'EEG' if name == EEG else 'Tracker'}: {state}")
        lines.append(f"Gaps: {self._gaps}")
        for name in self._config.setup.others:
            lines.append(f"{name}: {'STOPPED' if name in self.board.alarms else 'recorded'}")
        self.health.show_text("\n".join(lines))
