"""Options and output that the causal commands share."""

import glob
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labctl.cli import common

if TYPE_CHECKING:
    from labctl.study.causal.finding import Finding
    from labctl.study.causal.source import Source

Paths = Annotated[list[Path], typer.Argument(metavar="STUDY|TABLE...", help="A study, or CSV, TSV or Excel tables.")]
Target = Annotated[str | None, typer.Option(metavar="COLUMN", help="The effect. A study has a default.")]
Channels = Annotated[str, typer.Option(metavar="A,B", help="Of a study, these channels.")]
Participants = Annotated[str, typer.Option(metavar="A,B", help="Of a study, only these participants.")]
Out = Annotated[Path | None, typer.Option(help="The folder for table and picture. By default STUDY/analysis, or here.")]
_MOST_ROWS = 30


def source_of(paths: list[Path], channels: str, participants: str, jobs: int | None, dask: str | None = None) -> Source:
    from labctl.config.base import split_names
    from labctl.study.causal.source import Source

    paths = [found for path in paths for found in _matching(path)]
    return Source(paths, split_names(channels), split_names(participants), common.workers(jobs, dask))


def _matching(path: Path) -> list[Path]:
    """Windows' terminals leave a wildcard, as in ``tables/*.csv``, to the program."""
    if path.exists():
        return [path]
    return sorted(map(Path, glob.glob(str(path.expanduser())))) or [path]  # noqa: PTH207


def folder_for(source: Source, out: Path | None) -> Path:
    return out or (source.paths[0] / "analysis" if source.is_study else Path())


def present(finding: Finding, source: Source, out: Path | None, json: bool) -> None:
    from labctl.console.printing import say

    paths = finding.save(folder_for(source, out))
    tables = {name: rows for name, rows in finding.more.items() if isinstance(rows, list)}
    if json:
        rows = [row | {old: row[new] for new, old in finding.former_names.items()} for row in finding.rows]
        rest = {"rows": rows, "left_out": finding.left_out, "table": str(paths[0]), "picture": str(paths[1])}
        common.print_json(finding.summary | {"assumptions": finding.assumptions} | tables | rest)
        return
    for rows in (finding.rows, *tables.values()):
        _show(rows)
    for key, value in finding.summary.items():
        if value is not None and not isinstance(value, dict):
            say(f"{key}: {(', '.join(value) or 'none') if isinstance(value, list) else _short(value)}", "bold")
    common.print_left_out(finding.left_out)
    say(f"Assumes: {finding.assumptions}\nWrote {', '.join(map(str, paths))}.")


def _show(rows: list[dict[str, Any]]) -> None:
    """Of a long table, show the first rows that found something."""
    from labctl.console.printing import say, show_table

    shown = rows
    if len(rows) > _MOST_ROWS:
        shown = [row for row in rows if row.get("cause", row.get("mediator", True))][:_MOST_ROWS]
    if shown:
        show_table(list(shown[0]), [[_short(value) for value in row.values()] for row in shown])
    if len(shown) < len(rows):
        say(f"The file has all {len(rows):,} rows.", "dim")


def _short(value: object) -> object:
    return (f"{value:.3g}" if value == value else None) if isinstance(value, float) else value
