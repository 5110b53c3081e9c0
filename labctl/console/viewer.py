"""The window of ``labctl view``: the EEG, its quality and the tracker, for setting up."""

from collections import deque
from itertools import cycle

import numpy as np
import pyqtgraph as pg
from PyQt6.QtWidgets import QHBoxLayout, QVBoxLayout, QWidget

from labctl.console import theme
from labctl.console.eeg.panel import EegPanel
from labctl.console.plots import SIDES, new_side_view
from labctl.console.widgets import Line, Paragraph
from labctl.streams.layouts import EegLayout, TrackerLayout

_MASKED = "The EEG is hidden until the amplifier has recovered from the last block.\nIt could tell the condition."
_TRAIL = 30  # looks, of a tenth of a second each
_LEAST_SPAN_M = 0.4


class Markers(QWidget):
    """The hand's markers from two sides, each with the path that it has just taken."""

    def __init__(self, layout: TrackerLayout) -> None:
        super().__init__()
        self._layout = layout
        self._trail: deque[np.ndarray] = deque(maxlen=_TRAIL)
        self._sides = []
        column = QVBoxLayout(self)
        column.setContentsMargins(0, 0, 0, 0)
        for (title, axes), upwards in zip(SIDES.items(), ("up", "forward"), strict=True):
            plot = new_side_view(f"{title}: → right, ↑ {upwards}")
            colours = [colour for _, colour in zip(layout.markers, cycle(theme.SERIES))]
            paths = [plot.plot(pen=colour, connect="finite") for colour in colours]
            plot.addItem(dots := pg.ScatterPlotItem(pen=None, size=9))
            self._sides.append((axes, plot, paths, dots))
            column.addWidget(plot)
        self._brushes = np.array([pg.mkBrush(colour) for colour in colours])
        self._low, self._high = np.full(3, np.inf), np.full(3, -np.inf)

    def take(self, samples: np.ndarray) -> None:
        (places,) = self._layout.metres(samples[-1:])
        seen = ~np.isnan(places[:, 0])
        self._trail.append(places)
        self._low = np.vstack([self._low, places[seen]]).min(axis=0)
        self._high = np.vstack([self._high, places[seen]]).max(axis=0)
        for axes, plot, paths, dots in self._sides:
            for path, own in zip(paths, np.swapaxes(self._trail, 0, 1), strict=True):
                path.setData(own[:, axes])
            dots.setData(pos=places[seen][:, axes], brush=list(self._brushes[seen]))
            if seen.any():  # all that the hand has reached stays in view, or moving would look like standing
                middle, half = (self._low + self._high) / 2, np.maximum(self._high - self._low, _LEAST_SPAN_M) / 2
                across, upwards = ((middle[axis] - half[axis], middle[axis] + half[axis]) for axis in axes)
                plot.setRange(xRange=across, yRange=upwards)

    def describe(self) -> list[str]:
        """Return each marker's place in centimetres, by which a wrong unit or axis shows."""
        places = zip(self._layout.markers, self._trail[-1], strict=True) if self._trail else ()
        where = "{:.0f} right, {:.0f} up, {:.0f} forward, cm"
        return [f"{name}: {'NOT IN VIEW' if np.isnan(own[0]) else where.format(*100 * own)}" for name, own in places]


class ViewerWindow(QWidget):
    """It begins empty, and gains each panel when its stream has been found."""

    def __init__(self, title: str, mains: float) -> None:
        super().__init__()
        self._mains = mains
        self.eeg: EegPanel | None = None
        self.markers: Markers | None = None
        self.setWindowTitle("labctl view")
        self.setStyleSheet(theme.STYLE)
        self.problems = Paragraph("prompt", most_lines=5)
        self.eeg_state = Paragraph("health", most_lines=5)
        self.tracker_state = Paragraph("health", most_lines=5)
        self._panels = QHBoxLayout()
        states = QHBoxLayout()
        states.addWidget(self.eeg_state, 3)
        states.addWidget(self.tracker_state, 1)
        page = QVBoxLayout(self)
        page.addWidget(Line("heading", f"{title} · nothing is recorded"))
        page.addWidget(self.problems)
        page.addLayout(self._panels, 1)
        page.addLayout(states)
        page.addStretch(0)

    def show_eeg(self, layout: EegLayout | None) -> None:
        if self.eeg is not None:
            self.eeg.deleteLater()
        self.eeg = EegPanel(layout, self._mains, mask_text=_MASKED) if layout else None
        if self.eeg is not None:
            self._panels.insertWidget(0, self.eeg, 3)

    def show_tracker(self, layout: TrackerLayout | None) -> None:
        if self.markers:
            self.markers.deleteLater()
        self.markers = Markers(layout) if layout else None
        if self.markers:
            self._panels.addWidget(self.markers, 1)
