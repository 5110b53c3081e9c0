"""The console's plots of behaviour and of gamma power."""

import html
from collections.abc import Sequence
from itertools import cycle

import numpy as np
import pyqtgraph as pg
from PyQt6.QtCore import Qt
from PyQt6.QtWidgets import QHBoxLayout, QSizePolicy, QVBoxLayout, QWidget
from scipy.spatial import ConvexHull

from labctl.console import theme
from labctl.console.board import Board
from labctl.reaching.hand import locate
from labctl.session.setup import Setup

_FEWEST_TRIALS = 10  # that an axis spans, so that its ticks are whole
SIDES = {"From behind": [0, 1], "From above": [0, 2]}


def new_plot(title: str) -> pg.PlotWidget:
    """Return a plot that takes whatever room it is given."""
    plot = pg.PlotWidget(background=theme.PANEL, enableMenu=False)
    plot.setTitle(title, color=theme.MUTED, size="9pt")
    plot.setMouseEnabled(False, False)
    plot.hideButtons()
    plot.setFocusPolicy(Qt.FocusPolicy.NoFocus)
    plot.getAxis("left").setStyle(maxTextLevel=0, hideOverlappingLabels=False)  # more would collide in a low plot
    plot.getAxis("left").setTickDensity(0.7)
    plot.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Ignored)
    return plot


def new_side_view(title: str) -> pg.PlotWidget:
    plot = new_plot(title)
    plot.setAspectLocked()
    plot.hideAxis("left")
    plot.hideAxis("bottom")
    return plot


def _show_scales(plot: pg.PlotWidget, shown: bool) -> None:
    """Those of an empty plot would mean nothing."""
    for side in ("left", "bottom"):
        plot.showAxis(side, shown)


class GammaPlot:
    """The predictor's features through the rests."""

    def __init__(self, channels: Sequence[str]) -> None:
        colours = dict(zip(channels, cycle(theme.SERIES)))
        key = [f'<span style="color:{colour}">{html.escape(name)}</span>' for name, colour in colours.items()]
        self.plot = new_plot(" ".join(["Power by min:", *key[:3]]))
        _show_scales(self.plot, False)
        self._curves = {name: self.plot.plot(pen=colour) for name, colour in colours.items()}
        self._drawn: object = None

    def update_from(self, board: Board) -> None:
        if self._drawn is (newest := board.gamma[-1] if board.gamma else None):
            return
        self._drawn = newest
        _show_scales(self.plot, bool(newest))
        minutes = np.array([elapsed for elapsed, _ in board.gamma]) / 60
        joined = np.append(np.diff(minutes) < 5 / 60, False)[: len(minutes)]
        for name, curve in self._curves.items():
            curve.setData(minutes, [event.log_power.get(name, np.nan) for _, event in board.gamma], connect=joined)


class ReachViews(QWidget):
    """The hand and its target from two sides, and speed and score by trial."""

    def __init__(self, setup: Setup) -> None:
        super().__init__()
        self._tracker = setup.tracker
        self._hand: np.ndarray | None = None
        self._points: list[tuple[tuple[float, ...], str, int]] = []
        self._drawn: tuple[object, int] = None, -1
        column, sides = QVBoxLayout(self), QHBoxLayout()
        column.setContentsMargins(0, 0, 0, 0)
        column.addLayout(sides, 1)
        self._sides = []
        for title, axes in SIDES.items():
            plot = new_side_view(title)
            dots = pg.ScatterPlotItem(pen=None)
            self._sides.append((axes, plot, plot.plot(pen=theme.LINE), dots))
            plot.addItem(dots)
            sides.addWidget(plot)
        self._series = {}
        self._trial_plots = []
        for name, title in (("speed", "Mean speed, m/s, by trial"), ("score", "Score; × is a failed trial")):
            plot = new_plot(title)
            self._series[name] = plot.plot(pen=None, symbol="o", symbolSize=6, symbolPen=None)
            plot.getAxis("bottom").setStyle(maxTextLevel=0)
            self._trial_plots.append(plot)
            column.addWidget(plot, 1)
        self._failures = plot.plot(pen=None, symbol="x", symbolSize=8, symbolPen=None, symbolBrush=theme.RED)
        plot.setYRange(0, 100)
        self._brushes = {colour: pg.mkBrush(colour) for colour in (theme.MUTED, theme.TEXT, *theme.SERIES)}

    def update_from(self, board: Board, chunk: tuple[np.ndarray, np.ndarray] | None) -> None:
        if chunk and self._tracker and board.home:
            (self._hand,) = locate(self._tracker.metres(chunk[1][-1:]), np.array(board.home.offsets))
        if self._drawn != (board.workspace, len(board.trials)):
            self._drawn = board.workspace, len(board.trials)
            self._draw_workspace(board)
            self._draw_trials(board)
        points: list[tuple[tuple[float, ...], str, int]] = [(board.home.home, theme.MUTED, 7)] if board.home else []
        if board.scene.target:
            points.append((board.scene.target, theme.GREEN if board.scene.kind == "go" else theme.AMBER, 16))
        if self._hand is not None and not np.isnan(self._hand[0]):
            points.append((tuple(self._hand.round(2)), theme.TEXT, 11))
        if points == self._points:
            return
        self._points = points
        for axes, _, _, dots in self._sides:
            dots.setData(
                [
                    {"pos": np.array(place)[axes], "brush": self._brushes[colour], "size": size}
                    for place, colour, size in points
                ]
            )

    def _draw_workspace(self, board: Board) -> None:
        for axes, plot, outline, _ in self._sides if board.workspace else ():
            assert board.workspace
            corners = np.array(board.workspace.corners)[:, axes]
            if not np.ptp(corners, axis=0).all():  # a planar tracker's workspace, seen from behind
                continue
            ring = corners[np.append(vertices := ConvexHull(corners).vertices, vertices[0])]
            outline.setData(ring)
            plot.setRange(
                xRange=(ring[:, 0].min(), ring[:, 0].max()), yRange=(ring[:, 1].min(), ring[:, 1].max()), padding=0.12
            )

    def _draw_trials(self, board: Board) -> None:
        numbered = list(enumerate((trial for trial in board.trials if trial.outcome != "void"), 1))
        for plot in self._trial_plots:
            _show_scales(plot, bool(numbered))
            plot.setXRange(0, max(len(numbered) + 1, _FEWEST_TRIALS))
        blocks = list(dict.fromkeys(trial.step for _, trial in numbered))
        reached = [(number, trial, trial.kinematics) for number, trial in numbered if trial.kinematics]
        places = [number for number, _, _ in reached]
        brushes = [self._brushes[theme.SERIES[blocks.index(trial.step) % 4]] for _, trial, _ in reached]
        self._series["speed"].setData(places, [reach.mean_speed_m_s for _, _, reach in reached], symbolBrush=brushes)
        self._series["score"].setData(places, [trial.score for _, trial, _ in reached], symbolBrush=brushes)
        failed = [number for number, trial in numbered if not trial.kinematics]
        self._failures.setData(failed, [0] * len(failed))
