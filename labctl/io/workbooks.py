"""The rows of an Excel workbook's table, as text."""

import io
import warnings
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from typing import Any
from zipfile import BadZipFile, ZipFile

import openpyxl

from labctl.errors import InputError

_LOOK = 200


def sheet_rows(path: Path, source: bytes, limit: int) -> Iterator[tuple[int, list[str]]]:
    """Yield the numbered rows of the one sheet that has several columns. It may unpack to `limit` bytes."""
    try:
        if sum(member.file_size for member in ZipFile(io.BytesIO(source)).infolist()) > limit:
            raise InputError(f"{path} unpacks to over {limit / 1e6:g} MB, too large to be a table.")
        with warnings.catch_warnings(action="ignore"):  # of styles and extensions, which are not read
            sheets = openpyxl.load_workbook(io.BytesIO(source), read_only=True, data_only=True).worksheets
        tables = [sheet for sheet in sheets if any(sum(map(bool, row)) > 1 for row in islice(_rows(sheet), _LOOK))]
        if len(tables) > 1:
            titles = ", ".join(f"'{sheet.title}'" for sheet in tables)
            raise InputError(f"{path} has tables on the sheets {titles}. Save the one that you mean by itself.")
        yield from enumerate(_rows((tables or sheets)[0]), 1)
    except BadZipFile, KeyError, SyntaxError:
        raise InputError(f"{path} is not an Excel workbook. Save it again as .xlsx, or as CSV.") from None


def _rows(sheet: Any) -> Iterator[list[str]]:
    sheet.reset_dimensions()  # the stated ones take in every cell that was ever formatted
    for row in sheet.iter_rows(values_only=True):
        filled = max((place for place, cell in enumerate(row, 1) if cell is not None), default=0)
        yield ["" if cell is None else str(cell) for cell in row[:filled]]
