"""What the loop needs of its surroundings, live or virtual."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import suppress

import numpy as np

from labctl.config.rig import Rig
from labctl.config.roles import EEG, TRACKER
from labctl.errors import InputError
from labctl.messages import Message
from labctl.predictor.spec import FeatureSpec
from labctl.runner import monitor_checks, preflight
from labctl.runner.experiment import Experiment
from labctl.session.events import Measure
from labctl.session.setup import Setup, possible_specs
from labctl.stimulation.interface import Clock
from labctl.stimulation.monitor.objections import is_calibrated
from labctl.store.journal import Check
from labctl.streams.header import Header, marker_header
from labctl.streams.layouts import EegLayout, OtherLayout, TrackerLayout, eeg_layout, other_layout, tracker_layout
from labctl.streams.monitor import MonitorLayout, monitor_column, monitor_layout

Take = Callable[[str, np.ndarray, np.ndarray], None]


class Room(ABC):
    """Devices, windows and the guard. All that they say, except samples, lands in `inbox`."""

    clock: Clock
    rig_source: bytes

    def __init__(self, experiment: Experiment, rig: Rig) -> None:
        self.experiment, self.rig = experiment, rig
        self.inbox: deque[Message] = deque()
        self.headers: dict[str, Header] = {}
        """Of the streams to record, by their names in the session. The EEG comes first."""
        self.eeg: EegLayout | None = None
        self.tracker: TrackerLayout | None = None
        self.others: dict[str, OtherLayout] = {}
        self.monitor: MonitorLayout | None = None
        self.loop_delay: float | None = None

    @property
    def marker_header(self) -> Header:
        return marker_header(next(iter(self.headers.values())))

    def read_layouts(self, *, left_handed: bool) -> Iterator[Check]:
        """Work out each stream's layout from the headers that were found, and check them."""
        yield from preflight.simulator_check(self.rig, self.headers)
        for name, header in self.headers.items():
            try:
                yield from self._read_layout(name, header, left_handed=left_handed)
            except InputError as error:
                yield preflight.fail(name, error)
        try:
            self._read_monitor()
        except InputError as error:
            yield preflight.fail("monitor", error)

    def _read_monitor(self) -> None:
        protocol, stream = self.experiment.protocol, monitor_checks.monitor_stream(self.rig, self.headers)
        if stream and is_calibrated(self.rig):
            self.monitor = monitor_layout(self.headers[stream], self.rig, stream=stream)
            monitor_checks.require_fit_monitor(protocol, self.monitor)
            self.loop_delay = monitor_checks.loop_delay(protocol, self.rig, self.monitor)

    def _read_layout(self, name: str, header: Header, *, left_handed: bool) -> Iterator[Check]:
        if name == EEG and self.rig.eeg:
            self.eeg = eeg_layout(header, self.rig.eeg)
            if self.rig.monitor and monitor_checks.monitor_stream(self.rig, self.headers) == EEG:
                with suppress(InputError):  # the monitor's own check says what is wrong
                    self.eeg = self.eeg.without(monitor_column(header, self.rig.monitor))
            yield preflight.ok(name, f"'{header.name}', {len(self.eeg.labels)} channels with known units.")
            yield from preflight.channel_checks(self.experiment, self.eeg, left_handed=left_handed)
            yield from preflight.memory_checks(self.experiment, self.eeg)
        elif name == TRACKER:
            self.tracker = tracker_layout(header, self.rig.tracker)
            yield preflight.ok(name, f"'{header.name}', {len(self.tracker.markers)} markers with known units.")
        else:
            self.others[name] = other_layout(header)
            yield preflight.ok(name, f"{header} is recorded too, with {header.n_channels} channel(s).")

    def needed_specs(self, *, left_handed: bool) -> list[FeatureSpec]:
        """Return the features that the protocol's steps read, as far as this EEG can give them."""
        assert self.eeg
        experiment, labels = self.experiment, self.eeg.labels
        specs = possible_specs(experiment.protocol, experiment.models, labels, left_handed=left_handed)
        return [spec for spec in dict.fromkeys(specs.values()) if not spec.objections(labels, self.eeg.sfreq)]

    @abstractmethod
    def connect(self, *, left_handed: bool) -> Iterator[Check]:
        """Find the devices and check them."""

    @abstractmethod
    def begin(self, setup: Setup) -> None:
        """Called once preflight has passed, before the first input."""

    @abstractmethod
    def gather(self, take: Take, until: float) -> None:
        """Hand over samples. Return when there are some, or an input, or at `until` at the latest."""

    @abstractmethod
    def send(self, output: Message | Measure) -> None:
        """Pass an output of the engine to whoever it is for. Never blocks."""

    @abstractmethod
    def publish(self, text: str, time: float) -> None:
        """Send a marker."""

    @abstractmethod
    def stop_current(self) -> None:
        """Press STOP."""

    @abstractmethod
    def break_down(self, fault: str) -> None:
        """Make one of labctl's own processes fail, for a rehearsal."""

    def clock_offset(self, stream: str) -> float:
        return 0.0

    def has_console(self) -> bool:
        return False
