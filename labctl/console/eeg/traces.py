"""Scrolling traces, a page of channels at a time.

They are drawn as pixels. A line through each sample of 128 channels would take time from the participant's frames.
"""

import math
from collections.abc import Callable, Sequence

import numpy as np
from PyQt6.QtCore import QRectF, Qt
from PyQt6.QtGui import QColor, QImage, QMouseEvent, QPainter, QPaintEvent, QWheelEvent
from PyQt6.QtWidgets import QWidget

from labctl.console import theme
from labctl.console.eeg.envelope import SECONDS, Envelope

_NAMES_WIDTH, _AXIS_HEIGHT = 58, 16
_FARTHEST_ROWS = 2.0  # that a trace may stray from its own
_COLOURS = theme.PANEL, theme.LINE, theme.BLUE, theme.AMBER, theme.FAINT, theme.TEXT
_BACKGROUND, _GRID, _GOOD, _FAULTY, _MARKED, _SELECTED = range(len(_COLOURS))
_RIGHT = Qt.AlignmentFlag.AlignRight | Qt.AlignmentFlag.AlignVCenter


class Traces(QWidget):
    """Set what it shows, and call `update`. A click goes to `select`, and the wheel to `turn`."""

    def __init__(
        self, labels: Sequence[str], envelope: Envelope, select: Callable[[int], None], turn: Callable[[int], None]
    ) -> None:
        super().__init__()
        self._labels, self._envelope = labels, envelope
        self._select, self._turn = select, turn
        self.shown = range(len(labels))
        self.microvolts_a_row = 100.0
        self.status = ["good"] * len(labels)
        self.selected: int | None = None
        self.setAttribute(Qt.WidgetAttribute.WA_OpaquePaintEvent)

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and 0 <= (row := round(event.position().y() / self._row_height) - 1) < len(self.shown):
            self._select(self.shown[row])

    def wheelEvent(self, event: QWheelEvent | None) -> None:
        if event and (notches := event.angleDelta().y()):
            self._turn(1 if notches < 0 else -1)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        area = QRectF(_NAMES_WIDTH, 0, self.width() - _NAMES_WIDTH, self.height() - _AXIS_HEIGHT)
        colours = np.array([self._colour_of(channel) for channel in self.shown], np.uint8)
        size = (area.size() * self.devicePixelRatioF()).toSize()
        width, height = max(size.width(), 1), max(size.height(), 1)
        pixels = self._pixels(width, height, colours).tobytes()
        image = QImage(pixels, width, height, width, QImage.Format.Format_Indexed8)
        image.setColorTable([QColor(colour).rgb() for colour in _COLOURS])
        with QPainter(self) as painter:
            painter.fillRect(self.rect(), QColor(theme.PANEL))
            painter.drawImage(area, image)
            self._write_names(painter, colours)
            painter.setPen(QColor(theme.MUTED))
            for second in range(1, int(SECONDS)):
                x = area.right() - second * area.width() / SECONDS
                painter.drawText(QRectF(x - 30, area.bottom(), 42, _AXIS_HEIGHT), _RIGHT, f"−{second} s")

    @property
    def _row_height(self) -> float:
        return max(self.height() - _AXIS_HEIGHT, 1) / (len(self.shown) + 1)

    def _colour_of(self, channel: int) -> int:
        if channel == self.selected:
            return _SELECTED
        return {"good": _GOOD, "marked": _MARKED}.get(self.status[channel], _FAULTY)

    def _pixels(self, width: int, height: int, colours: np.ndarray) -> np.ndarray:
        """Return each pixel's colour. In each column, a trace is one upright stroke."""
        pixels = np.full((height, width), _BACKGROUND, np.uint8)
        pixels[:, (np.arange(1, SECONDS) * width / SECONDS).astype(int)] = _GRID
        page = slice(self.shown.start, self.shown.stop)
        firsts = np.arange(width) * len(self._envelope.low) // width
        low = np.minimum.reduceat(self._envelope.low[:, page], firsts)
        high = np.maximum.reduceat(self._envelope.high[:, page], firsts)
        # Each stroke is stretched to meet the one before it.
        met_low = np.minimum(low[1:], high[:-1])
        met_high = np.maximum(high[1:], low[:-1])
        low[1:] = met_low
        high[1:] = met_high
        baselines = np.arange(1, len(self.shown) + 1, dtype=np.float32)

        def in_pixels(microvolts: np.ndarray) -> np.ndarray:
            swing = np.clip(np.nan_to_num(microvolts) / self.microvolts_a_row, -_FARTHEST_ROWS, _FARTHEST_ROWS)
            return ((baselines - swing) * (height / (len(self.shown) + 1))).astype(np.int32).clip(0, height - 1)

        tops = in_pixels(high)
        lengths = np.where(np.isnan(low), 0, in_pixels(low) - tops + 1).ravel()
        # Counting on through all strokes, each pixel lies one row under the last, but for a stroke's first.
        beginnings = (tops * width + np.arange(width, dtype=np.int32)[:, None]).ravel()
        counted_before = np.cumsum(lengths) - lengths
        places = np.repeat(beginnings - counted_before * width, lengths)
        places += np.arange(len(places)) * width
        pixels.ravel()[places] = np.repeat(np.tile(colours, width), lengths)
        return pixels

    def _write_names(self, painter: QPainter, colours: np.ndarray) -> None:
        """Where rows are too close for every name, some are left out. That of the selected one never is."""
        font = painter.font()
        font.setPixelSize(11)
        painter.setFont(font)
        line = painter.fontMetrics().height() - 2
        named = list(range(0, len(self.shown), math.ceil(line / self._row_height)))
        if self.selected is not None and self.selected in self.shown:
            own = self.shown.index(self.selected)
            named = [own, *(row for row in named if abs(row - own) * self._row_height >= line)]
        for row in named:
            channel = self.shown[row]
            font.setStrikeOut(self.status[channel] == "marked")
            painter.setFont(font)
            painter.setPen(QColor(theme.MUTED if colours[row] in (_GOOD, _MARKED) else _COLOURS[colours[row]]))
            place = QRectF(0, (row + 1) * self._row_height - line, _NAMES_WIDTH - 4, 2 * line)
            painter.drawText(place, _RIGHT, self._labels[channel])
        font.setStrikeOut(False)
        painter.setFont(font)
