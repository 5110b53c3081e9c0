"""Everything that the engine knows before its first input."""

from collections.abc import Sequence

from labctl.config.base import unless_given
from labctl.config.conditions import Peak
from labctl.config.protocol import Protocol
from labctl.config.roles import EEG, TRACKER
from labctl.config.steps import Feedback, Predict
from labctl.errors import InputError
from labctl.messages import Record
from labctl.predictor.model import Model, step_spec
from labctl.predictor.spec import FeatureSpec
from labctl.predictor.unmixing import Unmixing
from labctl.streams.layouts import EegLayout, OtherLayout, TrackerLayout
from labctl.streams.monitor import MonitorLayout


class Setup(Record):
    """The protocol is stored with its defaults filled in, so that later releases read it the same."""

    protocol: Protocol
    models: dict[int, Model]
    eeg: EegLayout | None
    tracker: TrackerLayout | None
    others: dict[str, OtherLayout] = {}
    """The further streams that the rig records, by their names in the session."""
    mains: float
    seed: int
    left_handed: bool = False
    unmixing: Unmixing | None = None
    corrections: tuple[tuple[int, str, str], ...] = ()
    """The step, question and answer of each correction since the last part."""
    recovering: float = 0.0
    """The seconds for which the amplifier may still be at its rail from earlier current."""
    kept_frequencies: dict[str, float] = unless_given({})
    """The person's own from earlier sessions, by the keys of their peaks."""
    monitor: MonitorLayout | None = unless_given()
    loop_delay: float | None = unless_given()
    """From a command to the timestamp that the rhythm's stream gives that moment."""

    def layout_of(self, stream: str) -> EegLayout | TrackerLayout | OtherLayout:
        layout = self.eeg if stream == EEG else self.tracker if stream == TRACKER else self.others.get(stream)
        if not layout:
            raise InputError(f"This session has no stream '{stream}'.")
        return layout

    @property
    def required_eeg(self) -> EegLayout:
        if not self.eeg:
            raise InputError("This session has no EEG.")
        return self.eeg

    def spec_of_rest(self, index: int) -> FeatureSpec | None:
        """Return the features to take from a rest: its predict step's, else any that this EEG can give."""
        if not self.eeg:
            return None
        specs = self._needed_specs()
        default = FeatureSpec().mirrored() if self.left_handed else FeatureSpec()
        candidates = [specs[index]] if index in specs else [*specs.values(), default]
        return next((spec for spec in candidates if not spec.objections(self.eeg.labels, self.eeg.sfreq)), None)

    def needs_features(self, index: int) -> bool:
        """Return whether a step reads the features of the EEG that is recorded in this one."""
        return index in self._needed_specs()

    def _needed_specs(self) -> dict[int, FeatureSpec]:
        return possible_specs(self.protocol, self.models, self.required_eeg.labels, left_handed=self.left_handed)


def peak_spec(own: Peak, cap: Sequence[str], *, left_handed: bool) -> FeatureSpec:
    spec = FeatureSpec(band=own.peak, channels=(own.channel,))
    return spec.mirrored(cap) if left_handed else spec


def possible_specs(
    protocol: Protocol, models: dict[int, Model], cap: Sequence[str], *, left_handed: bool
) -> dict[int, FeatureSpec]:
    """As `rest_specs`, but none if they cannot be mirrored. Preflight refuses that, but stored sessions may have it."""
    try:
        return rest_specs(protocol, models, cap, left_handed=left_handed)
    except InputError:
        return {}


def rest_specs(
    protocol: Protocol, models: dict[int, Model], cap: Sequence[str], *, left_handed: bool
) -> dict[int, FeatureSpec]:
    """Return the features that steps need, by the index of the step during which that EEG is recorded."""
    specs = {}
    for index, step in enumerate(protocol.steps):
        if isinstance(step, Predict | Feedback):
            recorded_in = protocol.rest_read_by(index, step) if isinstance(step, Predict) else index
            assert recorded_in is not None
            spec = step_spec(step, models.get(index))
            specs[recorded_in] = spec.mirrored(cap) if left_handed else spec
    return specs
