"""Turn a device's channels into EEG in microvolts and hand markers in metres."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from labctl.config.quantities import LENGTH, POTENTIAL, Dimension
from labctl.config.rig import Amplifier, Tracker, unit_size
from labctl.eeg.names import find_channels, identify
from labctl.errors import InputError, matching, suggest
from labctl.messages import Record
from labctl.streams.header import Header

MIN_EEG_RATE = 100.0
_FARTHEST_M = 1e9
_OPTITRACK = re.compile(r"optitrack|naturalpoint|natnet|motive", re.IGNORECASE)
_COMPONENT = re.compile(r"(.*?)[_:. ]?(x|y|z|conf|confidence|valid)", re.IGNORECASE)


class Channels(NamedTuple):
    """Some of a stream's columns, with their names, and the factors to labctl's units."""

    labels: tuple[str, ...]
    columns: tuple[int, ...]
    scales: tuple[float, ...]

    def only(self, labels: tuple[str, ...]) -> Channels:
        picks = [self.labels.index(label) for label in labels]
        return Channels(labels, tuple(self.columns[pick] for pick in picks), tuple(self.scales[pick] for pick in picks))

    def read(self, data: np.ndarray) -> np.ndarray:
        return data.take(self.columns, axis=1) * self.scales


@dataclass(frozen=True, eq=False)
class _Conversion:
    """Which columns to take, and what to multiply them by. Kept as bare arrays, they would break a layout's `==`."""

    columns: slice | np.ndarray
    scales: np.ndarray | None

    def of(self, data: np.ndarray) -> np.ndarray:
        taken = data[:, self.columns] if isinstance(self.columns, slice) else data.take(self.columns, axis=1)
        return taken if self.scales is None else taken * self.scales


class EegLayout(Record):
    """Where the EEG channels are in a stream, and the size of their unit in µV."""

    labels: tuple[str, ...]
    columns: tuple[int, ...]
    scales: tuple[float, ...]
    sfreq: float

    @property
    def channels(self) -> Channels:
        return Channels(self.labels, self.columns, self.scales)

    def without(self, column: int) -> EegLayout:
        kept = self.channels.only(
            tuple(one for one, own in zip(self.labels, self.columns, strict=True) if own != column)
        )
        return EegLayout(**kept._asdict(), sfreq=self.sfreq)

    @cached_property
    def _conversion(self) -> _Conversion:
        leading = self.columns == tuple(range(len(self.columns)))
        columns = slice(len(self.columns)) if leading else np.array(self.columns)
        return _Conversion(columns, None if set(self.scales) == {1.0} else np.array(self.scales))

    def microvolts(self, data: np.ndarray) -> np.ndarray:
        """Return the EEG in ``(n_times, n_stream_channels)`` as float32 µV."""
        return np.asarray(self._conversion.of(data), np.float32)


def unseen(places: np.ndarray) -> np.ndarray:
    """Mark which of ``(..., 3)`` metres stand for a hidden marker. Trackers give NaN, the origin, or a huge number."""
    size = np.abs(places) @ np.ones(3)
    return ~((size > 0) & (size < _FARTHEST_M))


class TrackerLayout(Record):
    """Where each hand marker's right, up, forward and validity columns are in a stream.

    In a tracker of one plane, the scale of "up" is zero.
    """

    markers: tuple[str, ...]
    columns: tuple[tuple[int, int, int], ...]
    scales: tuple[tuple[float, float, float], ...]
    validity: tuple[int | None, ...]

    @property
    def planar(self) -> bool:
        return not self.scales[0][1]

    @property
    def channels(self) -> Channels:
        labels = tuple(f"{marker}_{axis}" for marker in self.markers for axis in ("right", "up", "forward"))
        return Channels(labels, sum(self.columns, ()), sum(self.scales, ()))

    @cached_property
    def _conversion(self) -> _Conversion:
        return _Conversion(np.ravel(self.columns), np.ravel(self.scales))

    def metres(self, data: np.ndarray) -> np.ndarray:
        """Return ``(n_times, n_markers, 3)`` in metres, NaN where a marker was not seen."""
        places = self._conversion.of(data).reshape(len(data), -1, 3)
        hidden = unseen(places)
        for marker, column in enumerate(self.validity):
            if column is not None:
                hidden[:, marker] |= ~(data[:, column] > 0)
        places[hidden] = np.nan
        return places


class OtherLayout(Record):
    """A stream that is recorded as it comes. `rate` is 0 if it is irregular."""

    name: str
    type: str
    source_id: str
    rate: float
    text: bool
    labels: tuple[str, ...]
    units: tuple[str, ...]

    @property
    def channels(self) -> Channels:
        return Channels(self.labels, tuple(range(len(self.labels))), (1.0,) * len(self.labels))


def other_layout(header: Header) -> OtherLayout:
    """Channels are numbered unless each has a label of its own."""
    header.require_supported()
    labels = [channel.get("label", "") for channel in header.channels]
    if len({*labels, "", "time", "part"}) < len(labels) + 3:  # its tables have those two columns as well
        labels = [f"channel{number}" for number in range(1, len(labels) + 1)]
    return OtherLayout(
        name=header.name,
        type=header.type,
        source_id=header.source_id,
        rate=header.rate,
        text=header.format == "string",
        labels=tuple(labels),
        units=tuple(channel.get("unit", "") for channel in header.channels),
    )


def could_be_eeg(header: Header) -> bool:
    return header.format != "string" and header.rate >= MIN_EEG_RATE and header.n_channels > 1


def eeg_layout(header: Header, settings: Amplifier, *, option: str = "'eeg.{}'") -> EegLayout:
    """Find the EEG channels of a stream, or say what `settings` must add. `option` is how a user names one."""
    header.require_supported()
    if header.format == "string" or header.rate < MIN_EEG_RATE:
        found = f"holds {header.format} at {header.rate:g} Hz"
        raise InputError(f"Stream '{header.name}' {found}. EEG must be numbers at {MIN_EEG_RATE:g} Hz or more.")
    labels, columns = eeg_channels(header, settings, option=option)
    return EegLayout(
        labels=labels,
        columns=columns,
        scales=tuple(_scale(header, column, POTENTIAL, settings.unit, option.format("unit")) for column in columns),
        sfreq=header.rate,
    )


def eeg_channels(header: Header, settings: Amplifier, *, option: str) -> tuple[tuple[str, ...], tuple[int, ...]]:
    """Return the labels and the columns of a stream's EEG."""
    labels = settings.labels or tuple(channel.get("label", "") for channel in header.channels)
    naming = f"Set {option.format('labels')} to all of them, in order."
    if len(labels) != len(header.channels) or not all(labels):
        given = f", not {len(settings.labels)}" if settings.labels else ""
        raise InputError(f"Stream '{header.name}' needs names for its {len(header.channels)} channels{given}. {naming}")
    excluded = _excluded(settings.exclude, labels, option=option)
    columns = tuple(
        column
        for column, (channel, site) in enumerate(zip(header.channels, identify(labels), strict=True))
        # An electrode's name from the user counts for more than the type that the stream gives.
        if (channel.get("type") or "eeg").lower() == "eeg" or (settings.labels and site.electrode)
        if site.kind != "not EEG" and column not in excluded
    )
    if len(columns) < 2:
        found = f"Stream '{header.name}' has fewer than two EEG channels among: {', '.join(labels):.300}."
        raise InputError(f"{found} If their names mislead, set {option.format('labels')}.")
    folded = [labels[column].casefold() for column in columns]
    if twice := [labels[column] for column in columns if folded.count(labels[column].casefold()) > 1]:
        raise InputError(f"Stream '{header.name}' has two channels named '{twice[0]}'. {naming}")
    return tuple(labels[column] for column in columns), columns


def _excluded(names: Sequence[str], labels: Sequence[str], *, option: str) -> set[int]:
    found = find_channels(names, labels)
    if stray := [name for name in names if name not in found]:
        problem = f"{option.format('exclude')} names '{stray[0]}', which is no channel."
        raise InputError(f"{problem} {suggest(stray[0], labels)}")
    excluded = {labels[index].casefold() for index in found.values()}
    return {index for index, label in enumerate(labels) if label.casefold() in excluded}


def tracker_layout(header: Header, settings: Tracker) -> TrackerLayout:
    """Find the hand's markers in a stream, or say what the rig must add."""
    header.require_supported()
    axes = (settings.axes.right, settings.axes.up, settings.axes.forward)
    used = sorted(axis[-1] for axis in axes if axis != "none")
    points = _tracked_points(header, used)
    names = [name for name, _ in points]
    if not points or header.format == "string":
        advice = "Check 'tracker.name'."
        if header.format != "string" and _tracked_points(header, ["x", "y"]):
            advice = "If it tracks one plane, set 'tracker.axes' like {right: x, up: none, forward: y}."
        wanted = f"{', '.join(used[:-1])} and {used[-1]}".upper().replace("AND", "and")
        raise InputError(f"Stream '{header.name}' has no {wanted} channels. {advice}")
    if not settings.markers and len(points) > 3:
        advice = f"List those on the hand in 'tracker.markers': {', '.join(names)}."
        raise InputError(f"Stream '{header.name}' tracks {len(points)} points. {advice}")
    markers, chosen = settings.markers or tuple(names), []
    for name in markers:
        found = matching(name, names)
        if not found:
            raise InputError(f"Stream '{header.name}' has no marker '{name}'. {suggest(name, names)}")
        if len(found) > 1:
            advice = "Give it a name of its own in the tracker's software, or choose a rigid body."
            raise InputError(f"Stream '{header.name}' has {len(found)} markers named '{name}'. {advice}")
        chosen.append(points[found[0]][1])
    # OptiTrack's confidence is really the mean error, so 0 is a perfect fit. A lost body repeats its position.
    makers = (header.name, header.note("acquisition/manufacturer"), header.note("acquisition/model"))
    has_validity = not _OPTITRACK.search(" ".join(makers))

    def column(point: dict[str, int], axis: str) -> int:
        return point[used[0] if axis == "none" else axis[-1]]

    def signed_scale(point: dict[str, int], axis: str) -> float:
        if axis == "none":
            return 0.0
        size = _scale(header, point[axis[-1]], LENGTH, settings.unit, "'tracker.unit'")
        return -size if axis.startswith("-") else size

    return TrackerLayout.model_validate(
        {
            "markers": markers,
            "columns": [[column(point, axis) for axis in axes] for point in chosen],
            "scales": [[signed_scale(point, axis) for axis in axes] for point in chosen],
            "validity": [point.get("valid") if has_validity else None for point in chosen],
        }
    )


def _tracked_points(header: Header, axes: list[str]) -> list[tuple[str, dict[str, int]]]:
    """Group columns by marker, as ``(name, {'x': column, 'y': ..., 'z': ..., 'valid': ...})``. Names may repeat."""
    count = len(header.channels)
    if not any(header.channels) and (count == 2 or count % 3 == 0):
        unlabelled = [dict(zip("xyz", range(start, count), strict=False)) for start in range(0, count, 3)]
        return [(str(number), point) for number, point in enumerate(unlabelled, 1) if point.keys() >= set(axes)]
    points: list[tuple[str, dict[str, int]]] = []
    latest: dict[str, dict[str, int]] = {}
    for column, channel in enumerate(header.channels):
        kind = channel.get("type", "").lower()
        by_type = re.fullmatch(r"position([xyz])|(confidence)", kind)
        by_label = _COMPONENT.fullmatch(channel.get("label", ""))
        if kind.startswith("orientation") or not (match := by_type or by_label):
            continue
        part = match[match.lastindex or 0].lower()
        part = part if part in "xyz" else "valid"
        name = _marker_name(channel, part, known=[*latest])
        if name not in latest or (part in latest[name] and part != "valid"):
            latest[name] = {}
            points.append((name, latest[name]))
        latest[name].setdefault(part, column)
    return [(name, point) for name, point in points if point.keys() >= set(axes)]


def _marker_name(channel: dict[str, str], part: str, *, known: list[str]) -> str:
    """A label usually begins with it. But "Hand_Quality" is no y of a marker "Hand_Qualit"."""
    label, tagged = channel.get("label", ""), channel.get("marker") or channel.get("object")
    by_label = _COMPONENT.fullmatch(label)
    is_only_its_type = tagged and label.lower() == channel.get("type", "").lower()
    if by_label and by_label[1] and not is_only_its_type and (part != "valid" or by_label[2].lower() not in "xyz"):
        return by_label[1]
    if part == "valid" and (owners := [name for name in known if label.startswith(name)]):
        return max(owners, key=len)
    return tagged or "hand"


def _scale(header: Header, column: int, dimension: Dimension, rig_unit: str | None, key: str) -> float:
    if rig_unit:
        return unit_size(rig_unit, dimension)
    channel = header.channels[column]
    unit = channel.get("unit", "")
    stated = None
    with suppress(InputError):
        stated = unit_size(unit, dimension)
    # BrainAmp's connector lists a scaling factor in both of its modes, but it applies to raw data only.
    if unit == "INT_16" and channel.get("scalingfactor"):
        stated = POTENTIAL.parse(f"{channel['scalingfactor']} uV")
    if not stated:
        lack = f"the unknown unit '{unit}'" if unit else "no unit"
        which = channel.get("label") or column + 1
        raise InputError(f"Channel {which} of stream '{header.name}' has {lack}. Set {key}.")
    return stated
