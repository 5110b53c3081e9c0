"""All that the console draws from EEG. It is masked as one."""

import html
from collections import deque
from itertools import cycle

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QGridLayout, QLabel, QStackedWidget, QWidget

from labctl.console import theme
from labctl.console.board import Board
from labctl.console.plots import new_plot
from labctl.eeg.filters import LiveBandpass
from labctl.eeg.montage import flat_positions
from labctl.eeg.names import find_channels
from labctl.eeg.quality import Epoch, Meter, judge_channels, stack
from labctl.session.setup import Setup

TRACE_S = 5.0
TRACES = 12
SPACING_UV = 100.0
_TRACE_HZ = 125.0
_JUDGED_EPOCHS = 4


class EegViews(QStackedWidget):
    """Scrolling traces, a head map of channel quality, the spectrum and the running gamma power."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._layout, labels = setup.required_eeg, setup.required_eeg.labels
        self._meter = Meter(setup.required_eeg.sfreq, (setup.mains,))
        spec = setup.spec_of_rest(-1)
        watched = find_channels(spec.channels if spec else (), labels).values()
        spread = range(0, min(len(labels), 32), max(min(len(labels), 32) // TRACES, 1) + (len(labels) >= 32))
        self._picks = list(dict.fromkeys([*watched, *spread]))[:TRACES]
        self._step = max(int(setup.required_eeg.sfreq / _TRACE_HZ), 1)

        traces = new_plot(f"EEG, 1-40 Hz, {SPACING_UV:g} µV between traces", x_label="s")
        traces.getAxis("left").setTicks([[(-row * SPACING_UV, labels[pick]) for row, pick in enumerate(self._picks)]])
        traces.setRange(xRange=(-TRACE_S, 0), yRange=(-len(self._picks) * SPACING_UV, SPACING_UV), padding=0)
        self._trace = traces.plot(pen=theme.BLUE, connect="finite")
        spectrum = new_plot("Spectrum, log10 µV²/Hz", x_label="Hz")
        spectrum.setRange(xRange=(0, min(setup.required_eeg.sfreq / 2, 200)), yRange=(-3, 2.5))
        if spec:
            spectrum.addItem(pg.LinearRegionItem(spec.band, movable=False, brush="#5aa9ff22", pen=pg.mkPen(None)))
        self._spectrum = spectrum.plot(pen=theme.BLUE)
        colours = dict(zip(spec.channels if spec else (), cycle(theme.SERIES)))
        gamma = new_plot(f"Relative gamma {_key(colours)}", x_label="min")
        self._gamma = {name: gamma.plot(pen=colour) for name, colour in colours.items()}
        self._gamma_drawn: object = None

        shown = QWidget()
        grid = QGridLayout(shown)
        grid.setContentsMargins(0, 0, 0, 0)
        grid.addWidget(traces, 0, 0, 1, 3)
        for column, plot in enumerate((self._head_map(), spectrum, gamma)):
            grid.addWidget(plot, 1, column)
        grid.setRowStretch(0, 5)
        grid.setRowStretch(1, 4)
        mask = QLabel("EEG is hidden during blinded blocks, real or sham.\nIt is still being recorded.")
        mask.setObjectName("caption")
        mask.setAlignment(Qt.AlignmentFlag.AlignCenter)
        self.addWidget(shown)
        self.addWidget(mask)
        self.clear()

    def clear(self) -> None:
        sfreq = self._layout.sfreq
        self._filter = LiveBandpass(sfreq, 1.0, 40.0, order=2)
        self._recent = np.full((round(TRACE_S * sfreq), len(self._picks)), np.nan)
        self._pending = np.empty((0, len(self._layout.labels)), np.float32)
        self._epochs: deque[Epoch] = deque(maxlen=_JUDGED_EPOCHS)
        self._power: deque[np.ndarray] = deque(maxlen=_JUDGED_EPOCHS)
        self._count = 0
        self._trace.setData([], [])
        self._spectrum.setData([], [])

    def update_from(self, board: Board, chunk: tuple[np.ndarray, np.ndarray] | None) -> None:
        """Samples from before the mask was lifted are never drawn, however late they come."""
        if board.masked != (self.currentIndex() == 1):
            self.setCurrentIndex(int(board.masked))
            self.clear()
        if board.masked:
            return
        if chunk is not None:
            times, data = chunk
            fresh = np.nan_to_num(self._layout.microvolts(data[times >= (board.mask.time if board.mask else -np.inf)]))
            if len(fresh):
                self._scroll(fresh)
                self._judge(fresh)
        self._draw_gamma(board)

    def _head_map(self) -> pg.PlotWidget:
        plot = new_plot("Channels")
        plot.hideAxis("left")
        plot.hideAxis("bottom")
        plot.setAspectLocked()
        angles = np.linspace(0, 2 * np.pi, 80)
        plot.plot(1.08 * np.cos(angles), 1.08 * np.sin(angles), pen=theme.LINE)
        plot.plot([-0.13, 0, 0.13], [1.07, 1.22, 1.07], pen=theme.LINE)
        labels, known = self._layout.labels, flat_positions(self._layout.labels)
        others = {
            label: (index % 20 / 10 - 1, -1.2 - index // 20 / 10)
            for index, label in enumerate(n for n in labels if n not in known)
        }
        places = [(known | others)[label] for label in labels]
        self._dots = pg.ScatterPlotItem(
            pos=places,
            data=labels,
            size=8,
            pen=None,
            brush=theme.LINE,
            hoverable=True,
            tip=lambda x, y, data: html.escape(data),
        )
        plot.addItem(self._dots)
        plot.setTitle(_key(theme.CHANNELS), size="8pt")
        self._brushes = {name: pg.mkBrush(colour) for name, colour in theme.CHANNELS.items()}
        self.status: list[str] = []
        return plot

    def _scroll(self, data: np.ndarray) -> None:
        filtered = self._filter(data[:, self._picks])
        self._recent = np.concatenate([self._recent, filtered])[-len(self._recent) :]
        self._count += len(data)
        shown = np.clip(self._recent[-self._count % self._step :: self._step], -2 * SPACING_UV, 2 * SPACING_UV)
        shown = shown - SPACING_UV * np.arange(len(self._picks))
        shown[0] = np.nan  # breaks the one curve into traces
        self._trace.setData(np.tile(np.linspace(-TRACE_S, 0, len(shown)), len(self._picks)), shown.T.ravel())

    def _judge(self, data: np.ndarray) -> None:
        self._pending = np.concatenate([self._pending, data])
        if len(self._pending) < self._meter.n_times:
            return
        epoch, power = self._meter.measure(self._pending[-self._meter.n_times :])
        self._pending = self._pending[:0]
        self._epochs.append(epoch)
        self._power.append(np.median(power, axis=1))
        self.status = judge_channels(stack(self._epochs))
        self._dots.setBrush([self._brushes["noisy" if fault == "unsteady" else fault] for fault in self.status])
        self._spectrum.setData(self._meter.freqs[1:], np.log10(np.mean(self._power, axis=0)[1:] + 1e-12))

    def _draw_gamma(self, board: Board) -> None:
        if self._gamma_drawn is (newest := board.gamma[-1] if board.gamma else None):
            return
        self._gamma_drawn = newest
        minutes = np.array([event.time - (board.began or 0) for event in board.gamma]) / 60
        joined = np.append(np.diff(minutes) < 5 / 60, False)[: len(minutes)]
        for name, curve in self._gamma.items():
            curve.setData(minutes, [event.log_power.get(name, np.nan) for event in board.gamma], connect=joined)


def _key(colours: dict[str, str]) -> str:
    return " ".join(f'<span style="color:{colour}">{html.escape(name)}</span>' for name, colour in colours.items())
