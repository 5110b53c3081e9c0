"""What the loop needs of its surroundings, live or virtual."""

from abc import ABC, abstractmethod
from collections import deque
from collections.abc import Callable, Iterator

import numpy as np

from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.messages import Message
from labctl.predictor.spec import FeatureSpec
from labctl.runner import preflight
from labctl.runner.experiment import Experiment
from labctl.session.events import Measure
from labctl.session.setup import Setup, rest_specs
from labctl.stimulation.interface import Clock
from labctl.store.journal import Check
from labctl.streams.header import Header
from labctl.streams.layouts import EegLayout, TrackerLayout, eeg_layout, tracker_layout

Take = Callable[[str, np.ndarray, np.ndarray], None]


class Room(ABC):
    """Devices, windows and the guard. All that they say, except samples, lands in `inbox`."""

    clock: Clock
    rig_source: bytes

    def __init__(self, experiment: Experiment, rig: Rig) -> None:
        self.experiment, self.rig = experiment, rig
        self.inbox: deque[Message] = deque()
        self.headers: dict[str, Header] = {}
        self.eeg: EegLayout | None = None
        self.tracker: TrackerLayout | None = None

    @property
    def streams(self) -> tuple[str, ...]:
        return ("eeg", "tracker") if self.experiment.protocol.needs_tracker else ("eeg",)

    def read_layouts(self, *, left_handed: bool) -> Iterator[Check]:
        """Work out `eeg` and `tracker` from the headers that were found, and check them."""
        for key, header in self.headers.items():
            try:
                if key == "eeg":
                    yield from preflight.simulator_check(self.rig, header)
                    self.eeg = eeg_layout(header, self.rig.eeg)
                    yield preflight.ok(key, f"'{header.name}', {len(self.eeg.labels)} channels with known units.")
                    yield from preflight.channel_checks(self.experiment, self.eeg, left_handed=left_handed)
                    yield from preflight.memory_checks(self.experiment, self.eeg)
                else:
                    self.tracker = tracker_layout(header, self.rig.tracker)
                    yield preflight.ok(key, f"'{header.name}', {len(self.tracker.markers)} markers with known units.")
            except InputError as error:
                yield preflight.fail(key, error)

    def needed_specs(self, *, left_handed: bool) -> list[FeatureSpec]:
        """Return the features that the protocol's steps read, as far as this EEG can give them."""
        assert self.eeg
        try:
            specs = rest_specs(
                self.experiment.protocol, self.experiment.models, self.eeg.labels, left_handed=left_handed
            )
        except InputError:  # `read_layouts` has said so
            return []
        return [spec for spec in dict.fromkeys(specs.values()) if not spec.objections(self.eeg.labels, self.eeg.sfreq)]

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
