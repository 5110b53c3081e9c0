"""Tables as people save them, and tables that stay text when people open them."""

import csv
import io
import math
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import chain, islice
from pathlib import Path
from typing import Any

from labctl.errors import InputError, matching, suggest
from labctl.io.numbers import parse_number
from labctl.io.reading import read_limited

MAX_BYTES = 500_000_000
MAX_COLUMNS, MAX_CELLS = 5000, 60_000_000
MISSING = {"", "na", "n/a", "nan", "null", "none", "#n/a"}
_NUMERIC = re.compile(r"[-+−]?(\d+([.,]\d*)?|[.,]\d+)([eE][-+]?\d+)?")
_SUMMARY = re.compile(r"(grand )?(totals?|sum|mean|average):?", re.IGNORECASE)
_LOOK = 200

NumberedRows = list[tuple[int, list[str]]]
"""Rows of cells, each with its line in the file."""


@dataclass(frozen=True)
class Table:
    """Cells as text. A table with no header has its columns named 1, 2, and so on."""

    path: Path
    names: list[str]
    rows: list[list[str]]
    lines: list[int]

    def index(self, column: str) -> int:
        """Find a column by name, in any letter case, or by its number from 1."""
        found = matching(column, self.names)
        if len(found) > 1:
            advice = f"Rename one, or give its number: {' or '.join(str(index + 1) for index in found)}."
            raise InputError(f"{self.path} has {len(found)} columns named '{column}'. {advice}")
        if found:
            return found[0]
        if column.isdecimal() and 1 <= int(column) <= len(self.names):
            return int(column) - 1
        raise InputError(f"{self.path} has no column '{column}'. {suggest(column, self.names)}")

    def text(self, column: str) -> list[str]:
        index = self.index(column)
        return [row[index].strip() for row in self.rows]

    def is_text(self, column: str) -> bool:
        """Return whether a column holds no number at all."""
        return not any(map(is_number, self.text(column)))

    def numbers(self, column: str) -> list[float]:
        """Return a column's values, with NaN for missing ones."""
        return self.numbers_at(self.index(column))

    def numbers_at(self, index: int) -> list[float]:
        """Return `numbers` for the column at an index from 0."""
        cells = [row[index].strip() for row in self.rows]
        try:
            values = list(map(float, cells))
            if math.isfinite(sum(values)):
                return values
        except ValueError:
            pass
        return [self._number(cell, index, line) for cell, line in zip(cells, self.lines, strict=True)]

    @cached_property
    def _decimal_commas(self) -> bool:
        """Whether some cell shows that commas here cannot be separating thousands."""
        telling = re.compile(r"-?(\d+,(\d{1,2}|\d{4,})|0,\d+|\d{4,},\d+)([eE].*)?")
        return any(telling.fullmatch(cell.strip()) for row in self.rows for cell in row)

    def _number(self, cell: str, index: int, line: int) -> float:
        where = f"{self.path}:{line}: column '{self.names[index]}'"
        if cell.lower() in MISSING:
            return math.nan
        if not _NUMERIC.fullmatch(cell):
            raise InputError(f"{where} holds '{cell:.40}', which is not a number.")
        digits, sign = cell.lstrip("+-−"), -1 if cell[0] in "-−" else 1
        try:
            value = float(digits.replace(",", ".")) if self._decimal_commas else parse_number(digits)
        except InputError as error:
            raise InputError(f"{where}: {error}") from None
        if math.isinf(value):
            raise InputError(f"{where} holds '{cell:.40}', which is too large.")
        return sign * value


def read_table(path: Path) -> Table:
    """Read a workbook, or text split by tabs, semicolons, commas or spaces, past any title."""
    return find_table(path, read_rows(path))


def find_table(path: Path, numbered: NumberedRows) -> Table:
    """Tell the title, the header and the body of a table apart."""
    width = _usual(len(row) for _, row in numbered[:_LOOK])
    filled = _usual(_filled(row) for _, row in numbered[:_LOOK])
    first = next(i for i, (_, row) in enumerate(numbered) if not _is_title(row, filled))
    head = [cell.strip() for cell in numbered[first][1]]
    below = numbered[min(first + 1, len(numbered) - 1)][1]
    has_header = not any(map(is_number, head)) or any(
        cell.lower() not in MISSING and not is_number(cell) and is_number(under)
        for cell, under in zip(head, below, strict=False)
    )
    names = head if has_header else []
    unnamed = [""] * (max(width, len(head)) - len(names))
    return make_table(path, names + unnamed, numbered[first + has_header :])


def make_table(path: Path, names: list[str], body: NumberedRows) -> Table:
    """Fit rows under their columns' names. A column with an empty name gets its number."""
    width = len(names)
    for line, row in body:
        if len(row) != width:
            if any(map(str.strip, row[width:])):
                raise InputError(f"{path}:{line}: This row has {len(row)} cells where the table has {width}.")
            row.extend([""] * (width - len(row)))
    if not body:
        raise InputError(f"{path} has a header but no rows.")
    if len(body) > 1 and _SUMMARY.fullmatch(word := next(filter(str.strip, body[-1][1])).strip()):
        raise InputError(f"{path}:{body[-1][0]}: This row of '{word}' would count as data. Remove it.")
    names = [name or str(number) for number, name in enumerate(names, 1)]
    return Table(path, names, [row for _, row in body], [line for line, _ in body])


def read_rows(path: Path) -> NumberedRows:
    """Return the rows that are not empty."""
    source = read_limited(path, MAX_BYTES, "a table")
    numbered = []
    widest = 0
    if path.suffix.lower() == ".xlsx":
        from labctl.io.workbooks import sheet_rows

        rows = sheet_rows(path, source, MAX_BYTES)
    else:
        rows = _text_rows(source)
    try:
        for line, row in rows:
            if any(map(str.strip, row)):
                numbered.append((line, row))
                if (widest := max(widest, len(row))) > MAX_COLUMNS or widest * len(numbered) > MAX_CELLS:
                    limits = f"{MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells"
                    raise InputError(f"{path}:{line}: A table may have {limits}.")
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as 'CSV UTF-8'.") from None
    except csv.Error as error:
        raise InputError(f"{path} is not a table: {error}.") from None
    if not numbered:
        raise InputError(f"{path} is empty.")
    return numbered


def _text_rows(source: bytes) -> Iterator[tuple[int, list[str]]]:
    reader = _split(io.TextIOWrapper(io.BytesIO(source), "utf-8-sig"))
    for row in reader:
        yield reader.line_num, row


def _split(text: Iterator[str]) -> Any:
    """Use the first separator that most of the opening lines contain."""
    first = list(islice(text, _LOOK))
    lines, opening = chain(first, text), [line for line in first if line.strip()]
    for separator in "\t;|,":
        if 2 * sum(separator in line for line in opening) > len(opening):
            return csv.reader(lines, delimiter=separator, skipinitialspace=True)
    return csv.reader((line.strip() for line in lines), delimiter=" ", skipinitialspace=True)


def _is_title(row: list[str], usually_filled: int) -> bool:
    sparse = _filled(row) < usually_filled and _filled(row) <= max(1, usually_filled // 2)
    return (sparse and not all(is_number(cell) for cell in row if cell.strip())) or (
        row[0].startswith("#") and _filled(row) < usually_filled
    )


def is_number(cell: str) -> bool:
    return bool(_NUMERIC.fullmatch(cell.strip()))


def _filled(row: list[str]) -> int:
    return sum(bool(cell.strip()) for cell in row)


def _usual(counts: Iterable[int]) -> int:
    tally = Counter(counts)
    return max(tally, key=lambda count: (tally[count], count))


def format_table(columns: Sequence[str], rows: Iterable[Mapping[str, object]]) -> bytes:
    """Return a TSV file's bytes, with ``n/a`` for what is missing."""
    text = io.StringIO()
    writer = csv.writer(text, delimiter="\t", lineterminator="\n")
    writer.writerow(map(_cell, columns))
    writer.writerows([_cell(row.get(column)) for column in columns] for row in rows)
    return text.getvalue().encode()


def _cell(value: object) -> str:
    if value is None or value == "" or (isinstance(value, float) and math.isnan(value)):
        return "n/a"
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, float):
        return f"{value:.12g}"
    # A spreadsheet would run text that begins like a formula.
    text = " ".join(str(value).split())
    return f"'{text}" if text.startswith(("=", "+", "-", "@")) and not is_number(text) else text
