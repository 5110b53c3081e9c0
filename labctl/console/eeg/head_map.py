"""The electrodes from above, nose up, each with the sign of its quality."""

import html
from collections.abc import Callable, Sequence

import numpy as np
from PyQt6.QtCore import QEvent, QPointF, QRectF, Qt
from PyQt6.QtGui import QColor, QHelpEvent, QMouseEvent, QPainter, QPaintEvent, QPolygonF
from PyQt6.QtWidgets import QToolTip, QWidget

from labctl.console import theme
from labctl.eeg.montage import flat_positions

_IN_A_ROW = 16  # of those that have no place on the head
_KEY_HEIGHT = 30
_KEYS_IN_A_ROW = 4
_NEAR = 20.0  # pixels
_CENTRED = Qt.AlignmentFlag.AlignCenter


class HeadMap(QWidget):
    """Set `status` and `selected`, and call `update`. A click on an electrode goes to `select`."""

    def __init__(self, labels: Sequence[str], select: Callable[[int], None]) -> None:
        super().__init__()
        self._labels, self._select = labels, select
        self.status = ["good"] * len(labels)
        self.selected: int | None = None
        known = flat_positions(labels)
        self._has_head = bool(known)
        unknown = (label for label in labels if label not in known)
        rows = {label: np.array(divmod(index, _IN_A_ROW))[::-1] for index, label in enumerate(unknown)}
        beneath = {label: (-1.05, -1.45) + 0.14 * place * (1, -1) for label, place in rows.items()}
        places = known | beneath
        self._places = np.array([places[label] for label in labels])
        extremes = np.vstack([self._places, [(-1.1, -1.1), (1.1, 1.2)]]) if known else self._places
        self._low, self._high = extremes.min(axis=0) - 0.1, extremes.max(axis=0) + 0.1

    def place_of(self, channel: int) -> QPointF:
        return QPointF(*self._in_pixels(self._places[channel]))

    def mousePressEvent(self, event: QMouseEvent | None) -> None:
        if event and (channel := self._nearest(event.position())) is not None:
            self._select(channel)

    def event(self, event: QEvent | None) -> bool:
        if isinstance(event, QHelpEvent) and (channel := self._nearest(QPointF(event.pos()))) is not None:
            text = html.escape(f"{self._labels[channel]}: {self.status[channel]}")
            QToolTip.showText(event.globalPos(), f"<nobr>{text}</nobr>")
        return super().event(event)

    def paintEvent(self, event: QPaintEvent | None) -> None:
        with QPainter(self) as painter:
            painter.setRenderHint(QPainter.RenderHint.Antialiasing)
            painter.fillRect(self.rect(), QColor(theme.PANEL))
            if self._has_head:
                painter.setPen(QColor(theme.LINE))
                painter.drawEllipse(QPointF(*self._in_pixels(np.zeros(2))), *[1.08 * self._scale] * 2)
                nose = self._in_pixels(np.array([(-0.13, 1.07), (0, 1.22), (0.13, 1.07)]))
                painter.drawPolyline(QPolygonF([QPointF(*corner) for corner in nose]))
            self._draw_electrodes(painter)
            self._draw_key(painter)

    @property
    def _scale(self) -> float:
        return float((np.array([self.width(), max(self.height() - _KEY_HEIGHT, 1)]) / (self._high - self._low)).min())

    def _in_pixels(self, places: np.ndarray) -> np.ndarray:
        middle = self.width() / 2, (self.height() - _KEY_HEIGHT) / 2
        return middle + (places - (self._low + self._high) / 2) * (self._scale, -self._scale)

    def _nearest(self, point: QPointF) -> int | None:
        distances = np.linalg.norm(self._in_pixels(self._places) - (point.x(), point.y()), axis=1)
        return int(distances.argmin()) if distances.min() < _NEAR else None

    def _draw_electrodes(self, painter: QPainter) -> None:
        font, size = painter.font(), int(np.clip(0.13 * self._scale, 8, 20))
        font.setPixelSize(size)
        painter.setFont(font)
        for status, (x, y) in zip(self.status, self._in_pixels(self._places), strict=True):
            sign, colour = theme.CHANNELS[status]
            painter.setPen(QColor(colour))
            painter.drawText(QRectF(x - size, y - size, 2 * size, 2 * size), _CENTRED, sign)
        if self.selected is not None:
            painter.setPen(QColor(theme.TEXT))
            painter.drawEllipse(self.place_of(self.selected), 0.8 * size, 0.8 * size)

    def _draw_key(self, painter: QPainter) -> None:
        font = painter.font()
        font.setPixelSize(11)
        painter.setFont(font)
        width = min(self.width(), 300) / _KEYS_IN_A_ROW
        left = (self.width() - _KEYS_IN_A_ROW * width) / 2 + 4
        for index, (status, (sign, colour)) in enumerate(theme.CHANNELS.items()):
            row, column = divmod(index, _KEYS_IN_A_ROW)
            painter.setPen(QColor(colour))
            painter.drawText(QPointF(left + column * width, self.height() - 19 + 14 * row), f"{sign} {status}")
