"""The engine's part in locked trains: it has the estimator fitted on a rest, and hands that to the guard."""

from collections import deque
from dataclasses import dataclass, field

import numpy as np

from labctl.config.rhythm import Rhythm
from labctl.config.rig import Source
from labctl.config.roles import EEG
from labctl.eeg.names import find_channels, mirror
from labctl.errors import InputError, matching, suggest
from labctl.phase.messages import FoundRhythm, Lock
from labctl.session.setup import Setup
from labctl.streams.layouts import Channels, EegLayout, OtherLayout, TrackerLayout

LONGEST_FIT_S = 180.0
"""Of a longer rest, only so much of its end is used."""
_GAP_S = 0.025
_RATE_DIGITS = 1  # so that another computer's rounding cannot change the model


def rhythm_weights(
    rhythm: Rhythm, layout: EegLayout | TrackerLayout | OtherLayout, *, left_handed: bool
) -> dict[str, float]:
    """Return the weight in the rhythm of each channel that the estimator reads.

    Other EEG channels help to forecast it. Of another stream, labctl cannot tell which would.
    """
    labels, names = layout.channels.labels, [rhythm.channel, *rhythm.around]
    if isinstance(layout, OtherLayout) and layout.text:
        raise InputError(f"The stream '{rhythm.stream}' holds text, and so no rhythm. Choose another.")
    if isinstance(layout, EegLayout):
        names = [mirror(name, labels) if left_handed else name for name in names]
        found = find_channels(names, labels)
    else:
        found = {name: places[0] for name in names if (places := matching(name, labels))}
    for name in (name for name in names if name not in found):
        raise InputError(
            f"The stream '{rhythm.stream}' has no channel '{name}' for the rhythm. {suggest(name, labels)}"
        )
    weights = dict.fromkeys(labels if isinstance(layout, EegLayout) else (), 0.0)
    centre, *around = (labels[found[name]] for name in names)
    return weights | dict.fromkeys(around, -1 / max(len(around), 1)) | {centre: 1.0}


def lock_for(setup: Setup, found: FoundRhythm | None) -> Lock | None:
    """Return None if there is no estimator, or if the stream has changed since an earlier part fitted it."""
    rhythm = setup.protocol.rhythm
    if not (rhythm and found and found.model) or setup.loop_delay is None:
        return None
    layout = setup.layout_of(rhythm.stream)
    rate = layout.sfreq if isinstance(layout, EegLayout) else found.model.sfreq
    if not set(found.labels) <= set(layout.channels.labels) or rate != found.model.sfreq:
        return None
    channels = layout.channels.only(found.labels)
    source = Source(name=layout.name, source_id=layout.source_id) if isinstance(layout, OtherLayout) else None
    return Lock(
        model=found.model, columns=channels.columns, scales=channels.scales, delay=setup.loop_delay, source=source
    )


@dataclass
class RhythmData:
    """Collects the rhythm's stream during a rest. `rate` is None where only the timestamps can be trusted."""

    rhythm: Rhythm
    weights: dict[str, float]
    channels: Channels
    rate: float | None
    mains: float
    bad_channels: frozenset[str] = frozenset()
    """Those of the EEG that the operator has marked."""
    _batches: deque[tuple[np.ndarray, np.ndarray]] = field(default_factory=deque)

    @classmethod
    def of(cls, setup: Setup, rhythm: Rhythm) -> RhythmData:
        layout = setup.layout_of(rhythm.stream)
        weights = rhythm_weights(rhythm, layout, left_handed=setup.left_handed)
        rate = layout.sfreq if isinstance(layout, EegLayout) else None
        return cls(rhythm, weights, layout.channels.only(tuple(weights)), rate, setup.mains)

    def extend(self, times: np.ndarray, data: np.ndarray) -> None:
        self._batches.append((times, data))
        while self._batches[0][0][-1] < times[-1] - LONGEST_FIT_S:
            self._batches.popleft()

    def fit(self) -> FoundRhythm:
        from labctl.phase.fit import fit  # which loads SciPy

        times = np.concatenate([np.empty(0), *(times for times, _ in self._batches)])
        if len(times) < 2 or times[-1] <= times[0]:
            return FoundRhythm(reason="Its stream sent no samples.")
        marked = self.bad_channels if self.rhythm.stream == EEG else frozenset()
        if needed := [label for label, weight in self.weights.items() if weight and label in marked]:
            return FoundRhythm(reason=f"{needed[0]} is marked bad.")
        weights = {label: weight for label, weight in self.weights.items() if label not in marked}
        channels = self.channels.only(tuple(weights))
        samples = np.concatenate([channels.read(data) for _, data in self._batches])
        steps = np.diff(times)
        is_gap = np.abs(steps) > max(_GAP_S, 3 * (times[-1] - times[0]) / len(steps))
        rate = self.rate or round(float(1 / steps[~is_gap].mean()), _RATE_DIGITS)
        pieces = np.split(samples, np.flatnonzero(is_gap) + 1)
        try:
            model = fit(pieces, rate, np.array([*weights.values()]), self.rhythm.band, (self.mains,))
        except InputError as error:
            return FoundRhythm(reason=str(error))
        return FoundRhythm(labels=channels.labels, model=model)
