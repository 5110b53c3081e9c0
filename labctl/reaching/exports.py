"""The layouts in which trackers export their markers, each read as a table with one row of names."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from itertools import accumulate, zip_longest
from pathlib import Path

from labctl.config.quantities import parse_number
from labctl.errors import InputError
from labctl.io.tables import MISSING, NumberedRows, Table, find_table, is_number, make_table, read_rows

# Units that labctl cannot convert are known too, so that an option cannot silently overrule them.
UNIT = r"[mc]?m|(?:milli|centi)?met(?:er|re)s?|m?s|sec|seconds|[uµμ][ms]|ns|inch|inches|px|pixels"
_MOST_TITLES = 10


@dataclass(frozen=True)
class Export:
    """A table, and what its file says beside the columns' names."""

    table: Table
    rate: float | None = None
    """Frames per second."""
    units: dict[int, str] = field(default_factory=dict)
    """By column index."""
    kinds: dict[int, str] = field(default_factory=dict)
    """By column index, what is tracked: Motive gives a marker and its fitted twin the same name."""


def read_export(path: Path) -> Export:
    """Read a file of Qualisys, Vicon Nexus or OptiTrack Motive, a TRC file, or else a plain table."""
    rows = read_rows(path)
    # A file is known by its content, since all but TRC end in .csv or .tsv. Someone may have typed a title above it.
    for start in range(_MOST_TITLES):
        match _first_cell(rows, start):
            case "file_version" | "no_of_frames" | "no_of_cameras" | "no_of_markers":
                return _qualisys(path, rows[start:])
            case "format version":
                return _motive(path, rows[start:])
            case "pathfiletype":
                return _trc(path, rows[start:])
    if sections := _vicon_sections(rows):
        return _vicon(path, rows, sections)
    return _plain(find_table(path, rows))


def _plain(table: Table) -> Export:
    """A table may have a row of units under its names."""
    # A dash stands for no unit.
    cells = [cell.strip(" ()[]-") for cell in table.rows[0]]
    units = {index: cell for index, cell in enumerate(cells) if cell}
    if len(table.rows) > 1 and all(re.fullmatch(UNIT, unit) for unit in units.values()):
        return Export(replace(table, rows=table.rows[1:], lines=table.lines[1:]), units=units)
    return Export(table)


def _qualisys(path: Path, rows: NumberedRows) -> Export:
    """A setting a line, then perhaps the columns' names, then the frames."""
    head, body = _split_head(path, rows, first_cell_may_be_missing=True)
    settings = {row[0].upper(): [cell for cell in row[1:] if cell] for row in head}
    rate = _rate("".join(settings.get("FREQUENCY", [])))
    last = head[-1]
    if last[0].casefold() == "frame" or last[0].casefold().endswith(" x"):
        names = _without_empty_end(last)
    else:
        names = _qualisys_names(path, settings.get("MARKER_NAMES", []), body)
    table = make_table(path, names, body)
    if names[0].casefold() == "frame":
        return Export(table, rate)
    head_line = rows[len(head) - 1][0]
    return Export(_with_frames(table, head_line, "".join(settings.get("NO_OF_FRAMES", []))), rate)


def _qualisys_names(path: Path, markers: list[str], body: NumberedRows) -> list[str]:
    """Name the columns of an export that was made without the column header."""
    coordinates = [f"{marker} {axis}" for marker in markers for axis in "XYZ"]
    width = max(len(_without_empty_end(row)) for _, row in body)
    # Frame and Time come together or not at all. Markers at the end may be empty throughout.
    names = ["Frame", "Time", *coordinates] if width % 3 == 2 else coordinates
    has_words = any(not is_number(cell) and cell.strip().lower() not in MISSING for cell in body[0][1])
    if width % 3 == 1 or width > len(names) or has_words:
        advice = "Export the 3D data again, with 'Write column header'."
        raise InputError(f"{path}: The columns are not just X, Y and Z for each of its MARKER_NAMES. {advice}")
    return names


def _with_frames(table: Table, head_line: int, n_frames: str) -> Table:
    """Add frame numbers as the last column, so that the file's own columns keep their numbers."""
    frames = list(range(1, len(table.rows) + 1))
    if str(frames[-1]) != n_frames:
        # A frame in which every marker is hidden can be an empty line.
        frames = [line - head_line for line in table.lines]
    if str(frames[-1]) != n_frames:
        found = f"has {len(table.rows)} rows where NO_OF_FRAMES is '{n_frames}', so their times are unknown"
        raise InputError(f"{table.path} {found}. Export it again, with time data for every frame.")
    width = len(table.names)
    rows = [[*row[:width], str(frame)] for row, frame in zip(table.rows, frames, strict=True)]
    return Table(table.path, [*table.names, "Frame"], rows, table.lines)


def _motive(path: Path, rows: NumberedRows) -> Export:
    """A line of settings, then rows of types, names, IDs, perhaps parents, quantities and axes."""
    head, body = _split_head(path, rows)
    if len(head) < 5:
        raise InputError(f"{path} lacks the rows that name Motive's columns. Export it again, with its header.")
    settings = dict(zip(map(str.casefold, head[0][::2]), head[0][1::2], strict=False))
    kinds = head[1]
    markers = head[2]
    quantities = head[-2]
    axes = head[-1]
    names = ["Frame", "Time"]
    for marker, quantity, axis in zip_longest(markers[2:], quantities[2:], axes[2:], fillvalue=""):
        words = [marker, axis] if quantity.casefold() == "position" else [marker, quantity, axis]
        names.append(" ".join(words).strip())
    units = _units(len(names), settings.get("length units", ""))
    rate = _rate(settings.get("export frame rate", ""))
    return Export(make_table(path, names, body), rate, units, dict(enumerate(kinds)))


def _trc(path: Path, rows: NumberedRows) -> Export:
    """A title, the settings' names, their values, the markers' names, and X1, Y1, Z1 and so on."""
    if _first_cell(rows, 3) != "frame#":
        raise InputError(
            f"{path} begins as a TRC file, but its fourth row does not begin with 'Frame#'. Export it again."
        )
    keys, values, markers = (_cells(row) for _, row in rows[1:4])
    settings = dict(zip(map(str.casefold, keys), values, strict=False))
    # Most programs leave two empty cells after a marker's name, but not all.
    names = ["Frame", "Time", *(f"{marker} {axis}" for marker in markers[2:] if marker for axis in "XYZ")]
    units = _units(len(names), settings.get("units", ""))
    _, body = _split_head(path, rows[3:])
    return Export(make_table(path, names, body), _rate(settings.get("datarate", "")), units)


def _vicon_sections(rows: NumberedRows) -> list[int]:
    """Return where each section begins: a title, the rate, the names, 'Frame, Sub Frame, X, ...' and the units."""
    starts = [index - 3 for index in range(3, len(rows)) if _first_cell(rows, index) == "frame"]
    starts = [start for start in starts if _is_section_title(rows[start][1])]
    return [start for start in starts if _is_rate_row(rows[start + 1][1])]


def _vicon(path: Path, rows: NumberedRows, sections: list[int]) -> Export:
    starts = [start for start in sections if _first_cell(rows, start) == "trajectories"]
    if len(starts) != 1:
        titles = ", ".join(rows[start][1][0] for start in sections)
        raise InputError(f"{path} needs one Trajectories section, but has: {titles}. Export the trajectories again.")
    start = starts[0]
    # Sections of another shape, such as Events, end this one too.
    stop = next((index for index in range(start + 1, len(rows)) if _is_section_title(rows[index][1])), len(rows))
    if stop - start <= 5:
        raise InputError(f"{path}:{rows[start][0]}: The Trajectories section has no frames. Export it again.")
    rate, markers, axes, units = (_cells(row) for _, row in rows[start + 1 : start + 5])
    markers += [""] * (len(axes) - len(markers))
    # A marker's name stands over the first of its columns only.
    owners: Iterable[str] = accumulate(markers, lambda previous, marker: marker or previous)
    names = [f"{owner} {axis}".strip() if axis else "" for owner, axis in zip(owners, axes, strict=False)]
    table = make_table(path, names, rows[start + 5 : stop])
    return Export(table, _rate(rate[0]), dict(enumerate(units)))


def _is_rate_row(row: list[str]) -> bool:
    return is_number(row[0]) and not any(map(str.strip, row[1:]))


def _is_section_title(row: list[str]) -> bool:
    return not is_number(row[0]) and not any(map(str.strip, row[1:]))


def _split_head(
    path: Path, rows: NumberedRows, *, first_cell_may_be_missing: bool = False
) -> tuple[list[list[str]], NumberedRows]:
    """Return the rows above the first frame, and the frames."""
    for index, (_, row) in enumerate(rows):
        if is_number(row[0]) or (first_cell_may_be_missing and row[0].strip().lower() in MISSING):
            return [_cells(row) for _, row in rows[:index]], rows[index:]
    raise InputError(f"{path} has a header but no frames. Export it again.")


def _units(n_columns: int, length_unit: str) -> dict[int, str]:
    """Return the units of columns that are frame, time and then positions."""
    return {1: "s"} | dict.fromkeys(range(2, n_columns), length_unit)


def _rate(cell: str) -> float | None:
    """Return None unless a rate is stated: Qualisys writes EXT for an external trigger."""
    rate = parse_number(cell) if is_number(cell) and cell[0].isdigit() else 0
    return rate or None


def _first_cell(rows: NumberedRows, index: int) -> str:
    return rows[index][1][0].strip().casefold() if index < len(rows) else ""


def _cells(row: list[str]) -> list[str]:
    return [cell.strip() for cell in row]


def _without_empty_end(row: list[str]) -> list[str]:
    width = max(number for number, cell in enumerate(row, 1) if cell.strip())
    return row[:width]
