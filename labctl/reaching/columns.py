"""Which columns of a table hold a movement, and in what unit."""

import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from labctl.config.quantities import Dimension
from labctl.errors import InputError, matching, suggest
from labctl.reaching.exports import UNIT, Export

# 'in' is a unit only in brackets.
_NAME_AND_UNIT = re.compile(rf"(.+?)[ _/(\[]+({UNIT}|(?<=[(\[])in)[)\]]?", re.IGNORECASE)
_TIME = re.compile(r"t|times?|time[ _]?stamps?|seconds|sec|ms", re.IGNORECASE)
_FRAME = re.compile(
    r"(n|#)?[ _]?(frames?|samples?)[ _.-]?(#|n|no\.?|nr\.?|num|number|id|idx|index|count|counter)?", re.IGNORECASE
)
_NOT_A_POSITION = re.compile(r"(?:^|[ _.])(rot|rotation|orientation|quat|vel|velocity|accel|acceleration|gyro)$")


class Marker(NamedTuple):
    name: str
    columns: tuple[int, ...]
    """The indexes of X, Y and Z."""


def choose_columns(
    export: Export, columns: Sequence[str], marker: str | None, *, prefer_frames: bool
) -> tuple[int | None, tuple[int, ...]]:
    """Return the index of the time or frame column, if there is one, and those of X, Y and Z."""
    if columns and marker is not None:
        raise InputError("--columns and --marker both say which marker to measure. Give one of them.")
    if not columns:
        axes = _choose_marker(export, marker).columns
        return _find_clock(export, axes, prefer_frames), axes
    # With a rate, from the file or from --rate, frames or rows give a time, though no column has that name.
    timed_by_frames = (export.rate or prefer_frames) and _TIME.fullmatch(columns[0]) and not _named(export, _TIME)
    indexes = tuple(_index(export, column) for column in (columns[1:] if timed_by_frames else columns))
    if len(columns) != 4 or len(set(indexes)) != len(indexes):
        raise InputError(f"Give four different columns, T,X,Y,Z, not '{','.join(columns)}'.")
    if timed_by_frames:
        return _find_clock(export, indexes, prefer_frames), indexes
    return indexes[0], indexes[1:]


def is_frame_counter(name: str) -> bool:
    """Return whether a column is named as one that counts frames."""
    return bool(_FRAME.fullmatch(name))


def unit_size(export: Export, index: int, dimension: Dimension, option: str, given: str | None) -> float | None:
    """Return the size of a column's unit, from the file or else the option. None if neither tells it."""
    name = export.table.names[index]
    stated = export.units.get(index) or _split_unit(name)[1]
    given_size = dimension.factor(given) if given else None
    if not stated:
        return given_size
    size = dimension.factor(stated.lower())
    says = f"{export.table.path} says that '{name}' is in {stated}"
    if size is None:
        raise InputError(f"{says}, which labctl cannot read as {dimension.name}. Convert it, or choose another column.")
    if given and given_size != size:
        raise InputError(f"{says}, but {option} says {given}. Leave out {option}, or correct the file.")
    return size


def _choose_marker(export: Export, wanted: str | None) -> Marker:
    path, markers = export.table.path, _markers(export.table.names)
    names = [marker.name for marker in markers]
    if not markers:
        advice = "Say which hold the time and the position with --columns T,X,Y,Z, by name or by number from 1."
        untimed = "If none holds the time, write T for it, and add --rate."
        raise InputError(f"{path} has no columns that are named as X, Y and Z. {advice} {untimed}")
    if wanted is None and len(set(names)) > 1:
        listed = ", ".join(dict.fromkeys(names))
        raise InputError(f"{path} has {len(markers)} markers. Choose the hand's with --marker NAME: {listed}.")
    found = markers if wanted is None else [markers[index] for index in _matches(wanted, names)]
    if not found:
        raise InputError(f"{path} has no marker '{wanted}'. {suggest(wanted or '', names)}")
    if len(found) > 1:
        choices = " or ".join(_as_option(export, marker) for marker in found)
        advice = "Choose one" if wanted is None else "In place of --marker, choose one"
        raise InputError(f"{path} has {len(found)} markers named '{wanted or names[0]}'. {advice} with {choices}.")
    return found[0]


def _markers(names: list[str]) -> list[Marker]:
    """Find the columns whose names differ only by an X, a Y and a Z, as in 'hand X', 'x_mm' or 'X1'."""
    bare_names = [_split_unit(name)[0] for name in names]
    # The text before and after a letter -> the letter -> the columns that are named so.
    families: dict[tuple[str, str], dict[str, list[int]]] = defaultdict(lambda: {"x": [], "y": [], "z": []})
    for index, name in enumerate(bare_names):
        for letter in re.finditer("[xyzXYZ]", name):
            families[name[: letter.start()], name[letter.end() :]][letter[0].lower()].append(index)
    markers = []
    for (before, after), axes in families.items():
        name = (before.rstrip(" _.:-") + after).strip(" _.:-") or "XYZ"
        if not _NOT_A_POSITION.search(name.lower()):
            # A name that occurs twice gives two markers.
            markers += [Marker(name, columns) for columns in zip(*axes.values(), strict=False)]
    return markers


def _as_option(export: Export, marker: Marker) -> str:
    """Return the --columns that picks a marker, and what tells it from its namesake."""
    clock = _find_clock(export, marker.columns, prefer_frames=False)
    numbers = ["T" if index is None else str(index + 1) for index in (clock, *marker.columns)]
    kind = export.kinds.get(marker.columns[0])
    rate = " --rate FPS" if clock is None else ""
    return f"--columns {','.join(numbers)}{rate} ({kind or marker.name})"


def _find_clock(export: Export, axes: tuple[int, ...], prefer_frames: bool) -> int | None:
    times, frames = _named(export, _TIME), _named(export, _FRAME)
    others = [index for index in range(len(export.table.names)) if index not in axes]
    if found := (frames or times) if prefer_frames else (times or frames):
        if len(found) > 1:
            names = " and ".join(f"'{export.table.names[index]}'" for index in found)
            raise InputError(f"{export.table.path} has the times {names}. Choose one with --columns T,X,Y,Z.")
        return found[0]
    # In a table of four columns that begins with the odd one, that is time in any language.
    return 0 if others == [0] else None


def _named(export: Export, pattern: re.Pattern[str]) -> list[int]:
    return [index for index, name in enumerate(export.table.names) if pattern.fullmatch(_split_unit(name)[0])]


def _index(export: Export, column: str) -> int:
    found = _matches(column, export.table.names)
    # The table knows columns by their numbers too, and explains a name that fits none or several.
    return found[0] if len(found) == 1 else export.table.index(column)


def _matches(word: str, names: Sequence[str]) -> list[int]:
    """Find a name in full, or else without the 'Subject:' that Vicon and Motive put before it."""
    in_full = matching(word, names)
    if in_full or word.isdecimal():
        return in_full
    return matching(word, [name.rpartition(":")[2] for name in names])


def _split_unit(name: str) -> tuple[str, str]:
    """Return 'X' and 'mm' for 'X (mm)', 'X [mm]' or 'X_mm'."""
    match = _NAME_AND_UNIT.fullmatch(name)
    return (match[1], match[2]) if match else (name, "")
