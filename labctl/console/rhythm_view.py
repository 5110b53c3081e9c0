"""The rhythm that trains are locked to, with each train, and their rate."""

import numpy as np
import pyqtgraph as pg

from labctl.console import theme
from labctl.console.board import Board
from labctl.console.plots import new_plot
from labctl.phase.controller import channels_of
from labctl.phase.estimator import Estimator
from labctl.session import events
from labctl.session.locking import lock_for
from labctl.session.setup import Setup

SHOWN_S = 5.0
RATE_OVER_S = 60.0
_DRAWN_HZ = 125.0
_HEIGHT = 90
_RANGE = 3.0  # times the rhythm's usual amplitude
_HIDDEN = "The rhythm and the rate of trains are hidden during blinded blocks."


class RhythmView:
    """It runs the person's estimator on the console's own samples. Where they hold an artefact, it draws nothing."""

    def __init__(self, setup: Setup) -> None:
        self._setup = setup
        self.plot = new_plot("")
        self.plot.setMaximumHeight(_HEIGHT)
        self.plot.hideAxis("left")
        self.plot.setRange(xRange=(-SHOWN_S, 0), yRange=(-_RANGE, _RANGE), padding=0)
        self._curve = self.plot.plot(pen=theme.BLUE, connect="finite")
        self._trains = self.plot.plot(pen=pg.mkPen(theme.AMBER, width=4), connect="pairs")
        self._fitted: events.RhythmFitted | None = None
        self._estimator: Estimator | None = None
        self._points = np.empty((0, 2))
        self._rank: float | None = None
        self.title = ""

    def update_from(self, board: Board, chunk: tuple[np.ndarray, np.ndarray] | None, now: float) -> None:
        if board.rhythm is not self._fitted:
            self._begin(board.rhythm)
        if board.masked or not self._estimator:
            self._points = self._points[:0]
            self._curve.setData([], [])
            self._trains.setData([], [])
            self._entitle(_HIDDEN if board.masked else "No rhythm has been fitted.")
            return
        if chunk:
            unmasked = chunk[0] >= board.eeg_shown_from
            self._follow(self._estimator, chunk[0][unmasked], chunk[1][unmasked])
        self._points = self._points[self._points[:, 0] > now - SHOWN_S]
        self._curve.setData(self._points[:, 0] - now, self._points[:, 1])
        trains = board.trains if board.current else []
        edges = [edge - now for train in trains[-20:] for edge in (train.time, train.time + train.seconds)]
        self._trains.setData(np.minimum(edges, 0.0), np.zeros(len(edges)))
        self._entitle(" · ".join([f"Rhythm at {self._lock.model.hz:g} Hz", self._power(), *self._rate(board, now)]))

    def _begin(self, fitted: events.RhythmFitted | None) -> None:
        self._fitted, self._estimator = fitted, None
        if lock := lock_for(self._setup, fitted.found if fitted else None):
            self._lock, self._channels, self._estimator = lock, channels_of(lock), Estimator(lock.model)

    def _follow(self, estimator: Estimator, times: np.ndarray, data: np.ndarray) -> None:
        model, samples, points = self._lock.model, self._channels(data), []
        step = max(int(model.sfreq / _DRAWN_HZ), 1)
        for start in range(0, len(times), step):
            estimator.push(samples[start : start + step])
            estimate = estimator.forecast(0.0)
            self._rank = estimator.rank(estimate, 0.0) if estimator.is_clean() else None
            value = np.nan if self._rank is None else estimate.real / model.scale
            points.append((times[start : start + step][-1] - self._lock.delay, value))
        self._points = np.concatenate([self._points, np.reshape(points, (-1, 2))])

    def _power(self) -> str:
        return "waiting for clean samples" if self._rank is None else f"power {100 * self._rank:.0f} %"

    def _rate(self, board: Board, now: float) -> list[str]:
        if not (board.current and board.current.in_trains):
            return []
        seconds = min(now - board.current.time, RATE_OVER_S)
        recent = sum(train.time > now - seconds for train in board.trains)
        return [f"{60 * recent / max(seconds, SHOWN_S):.0f} trains a minute"]

    def _entitle(self, title: str) -> None:
        if title != self.title:
            self.title = title
            self.plot.setTitle(title, color=theme.MUTED, size="9pt")
