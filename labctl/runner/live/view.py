"""``labctl view``: watch a rig's streams with no session. It records nothing, and opens no port."""

import signal
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import suppress
from functools import partial
from pathlib import Path

import numpy as np
from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QApplication

from labctl.config.loading import load_settings
from labctl.config.rig import Rig, Source
from labctl.config.roles import EEG, TRACKER
from labctl.console.app import REFRESH_MS
from labctl.console.rates import Rate
from labctl.console.viewer import ViewerWindow
from labctl.console.widgets import fit_on_screen
from labctl.errors import InputError
from labctl.io.children import has_screen
from labctl.session.stimulation import RECOVERY_S
from labctl.store.study import Study
from labctl.streams import loopback, lsl
from labctl.streams.header import Header, marker_header
from labctl.streams.layouts import EegLayout, TrackerLayout, eeg_layout, tracker_layout
from labctl.streams.monitor import monitor_column

_FIRST_LOOK_S = 1.0  # for a running session's markers to show themselves, before any EEG does
_LOOK_EVERY_S = 0.5


def view(rig_path: Path) -> str:
    """Show the window until it is closed. Returns why, if it closed by itself."""
    rig = load_settings(rig_path, Rig)[0]
    if not has_screen():
        raise InputError("There is no screen to show it on. Run labctl on the lab computer's desktop.")
    if rig.simulator_token:
        loopback.confine()
    app = QApplication([])
    window = ViewerWindow(rig.name, rig.mains)
    viewer = _Viewer(rig, window, masked_until=_recovered_at(Study(rig_path.parent)))
    timer = QTimer()
    timer.timeout.connect(viewer.refresh)
    timer.start(REFRESH_MS)
    signal.signal(signal.SIGINT, lambda *details: window.close())
    fit_on_screen(window)
    window.show()
    app.exec()
    return viewer.why_closed


def _recovered_at(study: Study) -> float:
    """Return when the amplifier is sure to be off its rail, after the last current in the rig's study."""
    with suppress(InputError):
        return study.register().last_current_ended() + RECOVERY_S
    return 0.0


class _Watched[L]:
    """A stream that may come late, go, and come back changed. `show` is told its layout each time."""

    def __init__(
        self, key: str, source: Source, read_layout: Callable[[Header], L], show: Callable[[L | None], None]
    ) -> None:
        self._key, self._source, self._read_layout, self._show = key, source, read_layout, show
        self._inlet: lsl.Inlet | None = None
        self.rate = Rate()
        self.problem = ""

    @property
    def header(self) -> Header | None:
        return self._inlet.header if self._inlet else None

    def look(self, directory: lsl.Directory) -> None:
        try:
            info = directory.one(self._source, self._key)
            if not self._inlet or self._inlet.uid != info.uid():
                self._show(None)
                self._inlet = lsl.Inlet(info, buffer_s=5)
                self._show(self._read_layout(self._inlet.header))
                self.problem = ""
        except InputError as error:
            self._show(None)
            self._inlet = None
            self.problem = f"{self._key}: {error}"

    def pull(self, now: float) -> np.ndarray | None:
        samples = self._inlet.pull()[1] if self._inlet else ()
        self.rate.count(now, len(samples))
        return np.asarray(samples) if len(samples) else None

    def describe(self) -> str:
        if not self.header:
            return ""
        return f"'{self.header.name}': {self.rate if self.rate.hz else 'SENDS NO SAMPLES'}"


class _Viewer:
    def __init__(self, rig: Rig, window: ViewerWindow, *, masked_until: float) -> None:
        self._rig, self._window, self._masked_until = rig, window, masked_until
        self._directory = lsl.Directory()
        self._next_look = time.monotonic() + _FIRST_LOOK_S
        self._eeg = _Watched[EegLayout](EEG, rig.eeg, self._eeg_layout, window.show_eeg) if rig.eeg else None
        layout = partial(tracker_layout, settings=rig.tracker)
        self._tracker = _Watched[TrackerLayout](TRACKER, rig.tracker, layout, window.show_tracker)
        self.why_closed = ""

    def refresh(self) -> None:
        now, window = time.monotonic(), self._window
        if now >= self._next_look:
            self._next_look = now + _LOOK_EVERY_S
            self._look()
        if self.why_closed:
            window.close()
            return
        if self._eeg:
            self._draw_eeg(self._eeg, now)
        samples = self._tracker.pull(now)
        if window.markers and samples is not None:
            window.markers.take(samples)
        places = window.markers.describe() if window.markers else []
        window.tracker_state.show_text("\n".join(filter(None, [self._tracker.describe(), *places])))

    def _look(self) -> None:
        # A rig that says nothing of a tracker may well have none.
        wants_tracker = "tracker" in self._rig.model_fields_set or not self._eeg
        for watched in (self._eeg, self._tracker):
            if watched:
                watched.look(self._directory)
        problems = [self._eeg.problem if self._eeg else "", self._tracker.problem if wants_tracker else ""]
        self._window.problems.show_text("\n".join(filter(None, problems)))
        if self._eeg and self._eeg.header and self._directory.matching(marker_header(self._eeg.header).address):
            self.why_closed = (
                "A session is running on this amplifier. Its console has the EEG, and hides it for blinding."
            )

    def _eeg_layout(self, header: Header) -> EegLayout:
        rig = self._rig
        assert rig.eeg
        layout = eeg_layout(header, rig.eeg)
        if rig.monitor and rig.monitor_source and header.matches(rig.monitor_source):
            return layout.without(monitor_column(header, rig.monitor))
        return layout

    def _draw_eeg(self, eeg: _Watched[EegLayout], now: float) -> None:
        panel, samples = self._window.eeg, eeg.pull(now)
        lines = [eeg.describe()]
        if panel is not None:
            is_masked = time.time() < self._masked_until
            panel.set_masked(is_masked)
            if samples is not None and not is_masked:
                panel.take(samples)
            if eeg.rate.hz:
                lines += _quality_lines(panel.labels, panel.quality.status)
        self._window.eeg_state.show_text("\n".join(filter(None, lines)))


def _quality_lines(labels: tuple[str, ...], status: list[str]) -> list[str]:
    if not status:
        return []
    by_status = defaultdict(list)
    for label, own in zip(labels, status, strict=True):
        by_status[own].append(label)
    good = f"{len(by_status.pop('good', []))} of {len(labels)} channels are good."
    return [good, *(f"{fault.capitalize()}: {', '.join(names)}" for fault, names in by_status.items())]
