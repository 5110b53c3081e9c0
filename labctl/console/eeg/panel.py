"""Traces, head map and spectrum, with their buttons. They are masked as one."""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QGridLayout, QHBoxLayout, QLabel, QStackedWidget, QVBoxLayout, QWidget

from labctl.console import theme
from labctl.console.eeg.envelope import Band, Envelope, bands_at
from labctl.console.eeg.head_map import HeadMap
from labctl.console.eeg.quality import RunningQuality
from labctl.console.eeg.traces import Traces
from labctl.console.plots import new_plot
from labctl.console.widgets import Button, Line, StretchingButton
from labctl.streams.layouts import EegLayout

_PAGE_SIZES = 16, 32, 64
_SCALES = 2, 5, 10, 20, 50, 100, 200, 500, 1000, 5000  # µV from one row to the next
_HUGE_UV = 1e12


class EegPanel(QStackedWidget):
    """`mark` is told to mark a channel as bad, or as good. Without it there is no such button.

    `band` is shaded in the spectrum, and `extra` is put under that.
    """

    def __init__(
        self,
        layout: EegLayout,
        mains: float,
        *,
        mask_text: str,
        band: Band | None = None,
        extra: QWidget | None = None,
        mark: Callable[[str, bool], None] | None = None,
    ) -> None:
        super().__init__()
        self._layout, self._mains, self._mark = layout, mains, mark
        self.labels = layout.labels
        self._bands = bands_at(layout.sfreq)
        self._page_sizes = [*(size for size in _PAGE_SIZES if size < len(layout.labels)), len(layout.labels)]
        self._page_size = self._page_sizes[0]
        self._marked = frozenset[str]()
        self.quality = RunningQuality(layout.sfreq, mains)
        self.envelope = Envelope(layout.sfreq, len(layout.labels), self._bands[0])
        self.traces = Traces(layout.labels, self.envelope, self.select, self._turn)
        self.head = HeadMap(layout.labels, self.select)
        self.buttons = {
            "earlier": Button("▲", partial(self._turn, -1), "tool"),
            "later": Button("▼", partial(self._turn, 1), "tool"),
            "rows": Button("", self._change_page_size, "tool"),
            "smaller": Button("−", partial(self._zoom, 1), "tool"),
            "larger": Button("+", partial(self._zoom, -1), "tool"),
            "filter": Button("", self._change_filter, "tool"),
        }
        self.mark_button = StretchingButton("", self._toggle_mark, "tool")
        self._scale_label, self.selection = QLabel(), Line("caption")
        spectrum = self._spectrum_plot(band)

        shown = QWidget()
        side = QVBoxLayout()
        side.addWidget(self.head, 4)
        for plot in filter(None, [spectrum, extra]):
            side.addWidget(plot, 2)
        grid = QGridLayout(shown)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addLayout(self._toolbar(), 0, 0, 1, 2)
        grid.addWidget(self.traces, 1, 0)
        grid.addLayout(side, 1, 1)
        grid.setColumnStretch(0, 2)
        grid.setColumnStretch(1, 1)
        grid.setRowStretch(1, 1)
        self.addWidget(shown)
        self.addWidget(QLabel(mask_text, objectName="caption", alignment=Qt.AlignmentFlag.AlignCenter))  # type: ignore[call-overload]
        self._show_page(0)

    def clear(self) -> None:
        self.envelope.clear()
        self.quality = RunningQuality(self._layout.sfreq, self._mains)
        self._restate()

    def set_masked(self, masked: bool) -> None:
        if masked != (self.currentIndex() == 1):
            self.setCurrentIndex(int(masked))
            self.clear()

    def set_marked(self, labels: frozenset[str]) -> None:
        if labels != self._marked:
            self._marked = labels
            self._restate()

    def take(self, samples: np.ndarray) -> None:
        """Draw the next samples, which are as the stream has them."""
        if len(samples):
            data = np.nan_to_num(self._layout.microvolts(samples)).clip(-_HUGE_UV, _HUGE_UV)
            self.envelope.extend(data)
            self.traces.update()
            if self.quality.extend(data):
                self._restate()

    def select(self, channel: int) -> None:
        self.traces.selected = self.head.selected = channel
        self._show_page(channel)

    def _toolbar(self) -> QHBoxLayout:
        row, buttons = QHBoxLayout(), self.buttons
        row.setSpacing(3)
        groups: list[list[QWidget]] = [
            [buttons["earlier"], buttons["later"], buttons["rows"]],
            [buttons["smaller"], buttons["larger"], self._scale_label],
            [buttons["filter"]],
        ]
        for group in groups:
            for widget in group:
                row.addWidget(widget)
            row.addSpacing(10)
        row.addWidget(self.selection, 3)
        if self._mark:
            row.addWidget(self.mark_button, 2)
        return row

    def _spectrum_plot(self, band: Band | None) -> pg.PlotWidget:
        plot = new_plot("log10 µV²/Hz, by Hz")
        plot.setRange(xRange=(0, min(self._layout.sfreq / 2, 200)), yRange=(-3, 2.5))
        if band:
            plot.addItem(pg.LinearRegionItem(band, movable=False, brush="#5aa9ff22", pen=pg.mkPen(None)))
        self._usual_spectrum, self._own_spectrum = plot.plot(pen=theme.BLUE), plot.plot(pen=theme.TEXT)
        return plot

    def _turn(self, pages: int) -> None:
        count = math.ceil(len(self.labels) / self._page_size)
        self._show_page((self.traces.shown.start // self._page_size + pages) % count * self._page_size)

    def _change_page_size(self) -> None:
        self._page_size = _after(self._page_size, self._page_sizes)
        self._show_page(self.traces.shown.start if self.traces.selected is None else self.traces.selected)

    def _zoom(self, steps: int) -> None:
        place = _SCALES.index(self.traces.microvolts_a_row) + steps
        self.traces.microvolts_a_row = _SCALES[min(max(place, 0), len(_SCALES) - 1)]
        self._restate()

    def _change_filter(self) -> None:
        self.envelope.use_band(_after(self.envelope.band, self._bands))
        self._restate()

    def _toggle_mark(self) -> None:
        if self._mark and self.traces.selected is not None:
            label = self.labels[self.traces.selected]
            self._mark(label, label not in self._marked)

    def _show_page(self, channel: int) -> None:
        first = channel - channel % self._page_size
        self.traces.shown = range(first, min(first + self._page_size, len(self.labels)))
        self._restate()

    def _restate(self) -> None:
        """Bring all but the samples up to date."""
        labels, shown, selected = self.labels, self.traces.shown, self.traces.selected
        measured = self.quality.status or ["good"] * len(labels)
        status = ["marked" if label in self._marked else own for label, own in zip(labels, measured, strict=True)]
        self.traces.status = self.head.status = status
        self.buttons["rows"].setText(f"{shown.start + 1}–{shown.stop} of {len(labels)}")
        self.buttons["filter"].setText("{:g}–{:g} Hz".format(*self.envelope.band))
        self._scale_label.setText(f"{self.traces.microvolts_a_row:g} µV")
        self.selection.show_text("Click a channel" if selected is None else f"{labels[selected]}: {status[selected]}")
        self.mark_button.setEnabled(selected is not None)
        self.mark_button.show_text("Mark good" if selected is not None and status[selected] == "marked" else "Mark bad")
        self._draw_spectra()
        self.traces.update()
        self.head.update()

    def _draw_spectra(self) -> None:
        quality, selected = self.quality, self.traces.selected
        self._usual_spectrum.setData([], [])
        self._own_spectrum.setData([], [])
        if quality.status:
            self._usual_spectrum.setData(quality.freqs[1:], quality.spectrum(None)[1:])
        if quality.status and selected is not None:
            self._own_spectrum.setData(quality.freqs[1:], quality.spectrum(selected)[1:])


def _after[T](present: T, choices: list[T]) -> T:
    return choices[(choices.index(present) + 1) % len(choices)]
