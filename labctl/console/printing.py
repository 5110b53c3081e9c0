"""Printing in which users' text stays text: no markup, and no control characters."""

import re
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from labctl import progress

if TYPE_CHECKING:
    from labctl.store.journal import Check

_STATUS_STYLES = {"ok": "green", "warn": "yellow", "fail": "bold red"}


def plain(value: object, style: str = "") -> Text:
    return Text(re.sub(r"[\x00-\x09\x0b-\x1f\x7f-\x9f]", " ", str(value)), style)


def say(value: object, style: str = "", *, stderr: bool = False) -> None:
    progress.make_way()
    Console(stderr=stderr, soft_wrap=True).print(plain(value, style))


def show_table(columns: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    table = Table(box=box.SIMPLE_HEAD, pad_edge=False)
    for column in columns:
        table.add_column(plain(column), overflow="fold")
    for row in rows:
        table.add_row(*(plain("" if cell is None else cell) for cell in row))
    progress.make_way()
    Console().print(table)


def show_checks(checks: Iterable[Check]) -> None:
    progress.make_way()
    for check in checks:
        Console(soft_wrap=True).print(check_line(check))


def check_line(check: Check) -> Text:
    status = plain(f"{check.status:5}", _STATUS_STYLES[check.status])
    return Text.assemble(status, plain(f"{check.name}: {check.message} {check.remedy}".strip()))
