"""Turn a device's channels into EEG in microvolts and hand markers in metres."""

import re
from functools import cached_property

import numpy as np

from labctl.config.quantities import LENGTH, POTENTIAL, Dimension
from labctl.config.rig import Amplifier, Tracker, unit_size
from labctl.errors import InputError, suggest
from labctl.messages import Record
from labctl.streams.header import Header

MIN_EEG_RATE = 100.0
_FARTHEST_M = 1e9
_NOT_EEG = re.compile(r"[hv]?eog|ecg|ekg|emg|aux|tri?g|status|marker|sample|counter|acc", re.IGNORECASE)
_COMPONENT = re.compile(r"(.*?)[_:. ]?(x|y|z|conf|confidence|valid)", re.IGNORECASE)


class EegLayout(Record):
    """Where the EEG channels are in a stream, and the size of their unit in µV."""

    labels: tuple[str, ...]
    columns: tuple[int, ...]
    scales: tuple[float, ...]
    sfreq: float

    @cached_property
    def _conversion(self) -> tuple[slice | list[int], np.ndarray | None]:
        leading = self.columns == tuple(range(len(self.columns)))
        columns = slice(len(self.columns)) if leading else list(self.columns)
        return columns, None if set(self.scales) == {1.0} else np.array(self.scales)

    def microvolts(self, data: np.ndarray) -> np.ndarray:
        """Return the EEG in ``(n_times, n_stream_channels)`` as float32 µV."""
        columns, scales = self._conversion
        return np.asarray(data[:, columns] if scales is None else data[:, columns] * scales, np.float32)


def unseen(places: np.ndarray) -> np.ndarray:
    """Mark which of ``(..., 3)`` metres stand for a hidden marker. Trackers give NaN, the origin, or a huge number."""
    size = np.abs(places) @ np.ones(3)
    return ~((size > 0) & (size < _FARTHEST_M))


class TrackerLayout(Record):
    """Where each hand marker's right, up, forward and validity columns are in a stream."""

    markers: tuple[str, ...]
    columns: tuple[tuple[int, int, int], ...]
    scales: tuple[tuple[float, float, float], ...]
    validity: tuple[int | None, ...]

    @cached_property
    def _arrays(self) -> tuple[np.ndarray, np.ndarray]:
        return np.ravel(self.columns), np.ravel(self.scales)

    def metres(self, data: np.ndarray) -> np.ndarray:
        """Return ``(n_times, n_markers, 3)`` in metres, NaN where a marker was not seen."""
        columns, scales = self._arrays
        places = (data.take(columns, axis=1) * scales).reshape(len(data), -1, 3)
        hidden = unseen(places)
        for marker, column in enumerate(self.validity):
            if column is not None:
                hidden[:, marker] |= ~(data[:, column] > 0)
        places[hidden] = np.nan
        return places


def eeg_layout(header: Header, settings: Amplifier) -> EegLayout:
    """Find the EEG channels of a stream, or say what the rig must add."""
    if header.format == "string" or header.rate < MIN_EEG_RATE:
        found = f"holds {header.format} at {header.rate:g} Hz"
        raise InputError(f"Stream '{header.name}' {found}. EEG must be numbers at {MIN_EEG_RATE:g} Hz or more.")
    labels = settings.labels or tuple(channel.get("label", "") for channel in header.channels)
    if len(labels) != len(header.channels) or not all(labels):
        count = len(header.channels)
        raise InputError(f"Stream '{header.name}' needs names for its {count} channels. Set 'eeg.labels'.")
    folded = [label.casefold() for label in labels]
    excluded = {name.casefold() for name in settings.exclude}
    if stray := [name for name in settings.exclude if name.casefold() not in folded]:
        raise InputError(f"'eeg.exclude' names '{stray[0]}', which is no channel. {suggest(stray[0], labels)}")
    columns = [
        column
        for column, channel in enumerate(header.channels)
        if (channel.get("type") or "eeg").lower() == "eeg"
        and not _NOT_EEG.match(labels[column])
        and folded[column] not in excluded
    ]
    if len(columns) < 2:
        raise InputError(f"Stream '{header.name}' has fewer than two EEG channels.")
    if twice := [labels[column] for column in columns if folded.count(folded[column]) > 1]:
        raise InputError(f"Stream '{header.name}' has two channels named '{twice[0]}'. Set 'eeg.labels'.")
    return EegLayout(
        labels=tuple(labels[column] for column in columns),
        columns=tuple(columns),
        scales=tuple(_scale(header, column, POTENTIAL, settings.unit, "eeg.unit") for column in columns),
        sfreq=header.rate,
    )


def tracker_layout(header: Header, settings: Tracker) -> TrackerLayout:
    """Find the hand's markers in a stream, or say what the rig must add."""
    points = _tracked_points(header)
    if not points or header.format == "string":
        raise InputError(f"Stream '{header.name}' has no X, Y and Z channels. Check 'tracker.name'.")
    if not settings.markers and len(points) > 3:
        advice = f"List those on the hand in 'tracker.markers': {', '.join(points)}."
        raise InputError(f"Stream '{header.name}' tracks {len(points)} points. {advice}")
    by_folded = {name.casefold(): point for name, point in points.items()}
    markers = settings.markers or tuple(points)
    if absent := [name for name in markers if name.casefold() not in by_folded]:
        raise InputError(f"Stream '{header.name}' has no marker '{absent[0]}'. {suggest(absent[0], points)}")
    chosen = [by_folded[name.casefold()] for name in markers]
    axes = (settings.axes.right, settings.axes.up, settings.axes.forward)

    def signed_scale(point: dict[str, int], axis: str) -> float:
        size = _scale(header, point[axis[-1]], LENGTH, settings.unit, "tracker.unit")
        return -size if axis.startswith("-") else size

    return TrackerLayout.model_validate(
        {
            "markers": markers,
            "columns": [[point[axis[-1]] for axis in axes] for point in chosen],
            "scales": [[signed_scale(point, axis) for axis in axes] for point in chosen],
            "validity": [point.get("valid") for point in chosen],
        }
    )


def _tracked_points(header: Header) -> dict[str, dict[str, int]]:
    """Group columns by marker, as ``{name: {'x': column, 'y': ..., 'z': ..., 'valid': ...}}``."""
    if not any(header.channels) and len(header.channels) % 3 == 0:
        starts = range(0, len(header.channels), 3)
        return {str(start // 3 + 1): {"x": start, "y": start + 1, "z": start + 2} for start in starts}
    points: dict[str, dict[str, int]] = {}
    for column, channel in enumerate(header.channels):
        kind = channel.get("type", "").lower()
        by_type = re.fullmatch(r"position([xyz])|(confidence)", kind)
        by_label = _COMPONENT.fullmatch(channel.get("label", ""))
        if kind.startswith("orientation") or not (match := by_type or by_label):
            continue
        part = match[match.lastindex or 0].lower()
        name = (by_label and by_label[1]) or channel.get("marker") or channel.get("object") or "hand"
        points.setdefault(name, {}).setdefault(part if part in "xyz" else "valid", column)
    return {name: point for name, point in points.items() if point.keys() >= {"x", "y", "z"}}


def _scale(header: Header, column: int, dimension: Dimension, rig_unit: str | None, key: str) -> float:
    if rig_unit:
        return unit_size(rig_unit, dimension)
    channel = header.channels[column]
    unit = channel.get("unit", "")
    stated = dimension.factor(unit)
    # BrainAmp's connector lists a scaling factor in both of its modes, but it applies to raw data only.
    if unit == "INT_16" and channel.get("scalingfactor"):
        stated = POTENTIAL.parse(f"{channel['scalingfactor']} uV")
    if not stated:
        lack = f"the unknown unit '{unit}'" if unit else "no unit"
        which = channel.get("label") or column + 1
        raise InputError(f"Channel {which} of stream '{header.name}' has {lack}. Set '{key}'.")
    return stated
