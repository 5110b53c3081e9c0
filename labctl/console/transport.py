"""A replay's controls: pause, speed, the clock, and a timeline to click on."""

from collections.abc import Callable
from functools import partial

from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QColor, QKeySequence, QMouseEvent, QPainter, QPaintEvent, QShortcut
from PyQt6.QtWidgets import QHBoxLayout, QLabel, QVBoxLayout, QWidget

from labctl.config.quantities import clock_text
from labctl.console import theme
from labctl.console.messages import Outline, Pace, Seek
from labctl.console.widgets import Button, Line
from labctl.messages import Message

_SPEEDS = 0.25, 0.5, 1, 2, 4, 8, 16, 32, 64
_JUMP_S = 10.0
_JUST_BEGUN_S = 2.0  # of a step, from which "back" means the one before
_HEIGHT, _PARTS_HEIGHT = 46, 16
_KEYS = "Space pauses · ← → jump 10 s · Page Up and Down go by steps · − + change the speed"


class Timeline(QWidget):
    """The steps, with the stimulated ones lit, and where each later part begins."""

    def __init__(self, outline: Outline, seek: Callable[[float], None]) -> None:
        super().__init__()
        self._outline, self._seek = outline, seek
        self.elapsed = 0.0
        self.setFixedHeight(_HEIGHT)
        self.setCursor(Qt.CursorShape.PointingHandCursor)

    def x_of(self, elapsed: float) -> float:
        return elapsed / max(self._outline.seconds, 1e-3) * (self.width() - 2)

    def mouseReleaseEvent(self, event: QMouseEvent | None) -> None:
        if event:
            self._seek(event.position().x() / (self.width() - 2) * self._outline.seconds)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            for step in self._outline.steps:
                left, right = self.x_of(step.start), self.x_of(step.stop)
                box = QRectF(left, _PARTS_HEIGHT, max(right - left - 1, 1), _HEIGHT - _PARTS_HEIGHT)
                painter.fillRect(box, QColor(theme.STIMULATED if step.stimulated else theme.LINE))
                painter.setPen(QColor(theme.TEXT))
                title = painter.fontMetrics().elidedText(step.title, Qt.TextElideMode.ElideRight, int(box.width()) - 4)
                painter.drawText(box, Qt.AlignmentFlag.AlignCenter, title)
            for number, start in enumerate(self._outline.part_starts[1:], 2):
                painter.fillRect(QRectF(self.x_of(start) - 1, 0, 2, _HEIGHT), QColor(theme.VIOLET))
                painter.setPen(QColor(theme.VIOLET))
                painter.drawText(round(self.x_of(start)) + 4, _PARTS_HEIGHT - 4, f"part {number}")
            painter.fillRect(QRectF(self.x_of(self.elapsed), _PARTS_HEIGHT / 2, 2, _HEIGHT), QColor("white"))


class Transport(QWidget):
    def __init__(self, outline: Outline, send: Callable[[Message], None]) -> None:
        super().__init__()
        self._outline, self._send = outline, send
        self._pace = Pace(speed=1.0)
        self.timeline = Timeline(outline, self._seek)
        self.pause = Button("", self._toggle_pause)
        self.slower, self.faster = Button("Slower", self._slow_down), Button("Faster", self._speed_up)
        self.speed, self.clock = QLabel(), QLabel(objectName="heading")  # type: ignore[call-overload]
        self.pause.setFixedWidth(80)
        row = QHBoxLayout()
        for widget in (self.pause, self.slower, self.faster, self.speed, self.clock):
            row.addWidget(widget)
        row.addSpacing(20)
        row.addWidget(Line("caption", _KEYS), 1)
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        column.addWidget(self.timeline)
        column.addLayout(row)
        actions: dict[str, Callable[[], None]] = {
            "Space": self._toggle_pause,
            "-": self._slow_down,
            "+": self._speed_up,
            "Left": partial(self._jump, -_JUMP_S),
            "Right": partial(self._jump, _JUMP_S),
            "PgUp": self._step_back,
            "PgDown": self._step_on,
            "Home": partial(self._seek, 0.0),
            "End": partial(self._seek, outline.seconds),
        }
        for key, action in actions.items():
            QShortcut(QKeySequence(key), self).activated.connect(action)
        self.show_pace(self._pace)

    def show_pace(self, pace: Pace) -> None:
        self._pace = pace
        self.pause.setText("Play" if pace.paused else "Pause")
        self.speed.setText(f"{pace.speed:g}×  ")

    def show_time(self, elapsed: float, part: int) -> None:
        self.timeline.elapsed = elapsed
        self.timeline.update()
        of_part = f" · part {part}" if len(self._outline.part_starts) > 1 else ""
        self.clock.setText(f"{clock_text(elapsed)} of {clock_text(self._outline.seconds)}{of_part}")

    def _toggle_pause(self) -> None:
        self._change_pace(self._pace.speed, paused=not self._pace.paused)

    def _slow_down(self) -> None:
        slower = [speed for speed in _SPEEDS if speed < self._pace.speed]
        self._change_pace(max(slower, default=self._pace.speed), paused=self._pace.paused)

    def _speed_up(self) -> None:
        faster = [speed for speed in _SPEEDS if speed > self._pace.speed]
        self._change_pace(min(faster, default=self._pace.speed), paused=self._pace.paused)

    def _change_pace(self, speed: float, *, paused: bool) -> None:
        self.show_pace(Pace(speed=speed, paused=paused))
        self._send(self._pace)

    def _jump(self, seconds: float) -> None:
        self._seek(self.timeline.elapsed + seconds)

    def _step_back(self) -> None:
        earlier = [step.start for step in self._outline.steps if step.start < self.timeline.elapsed - _JUST_BEGUN_S]
        self._seek(max(earlier, default=0.0))

    def _step_on(self) -> None:
        later = [step.start for step in self._outline.steps if step.start > self.timeline.elapsed + 1e-3]
        self._seek(min(later, default=self._outline.seconds))

    def _seek(self, elapsed: float) -> None:
        self.timeline.elapsed = min(max(elapsed, 0.0), self._outline.seconds)
        self._send(Seek(elapsed=self.timeline.elapsed))
