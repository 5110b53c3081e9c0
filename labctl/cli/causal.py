"""``causal``: which brain features cause performance."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from labctl.cli import common

if TYPE_CHECKING:
    from labctl.study.causal import Finding, Source

app = typer.Typer(help="Causal analyses, on a study or on tables.", no_args_is_help=True, rich_markup_mode=None)

Paths = Annotated[list[Path], typer.Argument(metavar="STUDY|TABLE...", help="A study, or CSV, TSV or Excel tables.")]
Target = Annotated[str | None, typer.Option(metavar="COLUMN", help="The effect. A study has a default.")]
Channels = Annotated[str, typer.Option(metavar="A,B", help="Of a study, these channels.")]
Participants = Annotated[str, typer.Option(metavar="A,B", help="Of a study, only these participants.")]
Out = Annotated[Path | None, typer.Option(help="The folder for table and picture. By default STUDY/analysis, or here.")]
_MOST_ROWS = 30


@app.command()
def features(
    paths: Paths,
    target: Target = None,
    channels: Channels = "",
    participants: Participants = "",
    out: Out = None,
    jobs: common.Jobs = None,
    json: common.Json = False,
) -> None:
    """Select causes from each feature's state while planning and while moving."""
    from labctl.study.causal import causal_features

    source = _source(paths, channels, participants, jobs)
    _present(causal_features(source, target), source, out, json)


@app.command()
def sypi(
    paths: Paths,
    target: Target = None,
    max_lag: Annotated[int, typer.Option(min=1, max=50, help="The longest lag to look for, in rows.")] = 5,
    test: Annotated[
        Literal["linear", "kernel"], typer.Option(help="Partial correlation, or conditional HSIC.")
    ] = "linear",
    lags: Annotated[Literal["test", "lasso"], typer.Option(help="A scale-free test, or the thesis's rule.")] = "test",
    channels: Channels = "",
    participants: Participants = "",
    out: Out = None,
    jobs: common.Jobs = None,
    json: common.Json = False,
) -> None:
    """Select the time series that cause a target series, with hidden series about."""
    from labctl.study.causal import causal_sypi

    source = _source(paths, channels, participants, jobs)
    _present(causal_sypi(source, target, max_lag=max_lag, test=test, lags=lags), source, out, json)


@app.command()
def pair(
    paths: Paths,
    columns: Annotated[str, typer.Option(metavar="X,Y", help="By default a table's only two.")] = "",
    target: Target = None,
    participants: Participants = "",
    out: Out = None,
    jobs: common.Jobs = None,
    json: common.Json = False,
) -> None:
    """Tell cause from effect in two variables."""
    from labctl.config.base import split_names
    from labctl.study.causal import causal_pair

    source = _source(paths, "", participants, jobs)
    _present(causal_pair(source, split_names(columns), target), source, out, json)


@app.command()
def mediation(
    paths: Paths,
    target: Target = None,
    channels: Channels = "",
    participants: Participants = "",
    out: Out = None,
    jobs: common.Jobs = None,
    json: common.Json = False,
) -> None:
    """Test whether a change in beta power carries stimulation's effect."""
    from labctl.study.causal import causal_mediation

    source = _source(paths, channels, participants, jobs)
    _present(causal_mediation(source, target), source, out, json)


@app.command()
def multitask(
    paths: Paths,
    target: Target = None,
    channels: Channels = "",
    participants: Participants = "",
    out: Out = None,
    jobs: common.Jobs = None,
    json: common.Json = False,
) -> None:
    """Predict each participant's trials from the others' prior and their own first twenty."""
    from labctl.study.causal import causal_multitask

    source = _source(paths, channels, participants, jobs)
    _present(causal_multitask(source, target), source, out, json)


def _source(paths: list[Path], channels: str, participants: str, jobs: int | None) -> "Source":
    from labctl.config.base import split_names
    from labctl.study.causal import Source

    return Source(paths, split_names(channels), split_names(participants), common.workers(jobs, None))


def _present(finding: "Finding", source: "Source", out: Path | None, json: bool) -> None:
    from labctl.console.printing import say, show_table

    table, picture = finding.save(out or (source.paths[0] / "analysis" if source.is_study else Path()))
    if json:
        rest = {"rows": finding.rows, "left_out": finding.left_out, "table": str(table), "picture": str(picture)}
        common.print_json(finding.summary | {"assumptions": finding.assumptions} | rest)
        return

    def short(value: object) -> object:
        return f"{value:.3g}" if isinstance(value, float) else value

    rows = finding.rows
    if len(rows) > _MOST_ROWS:
        rows = [row for row in rows if row.get("cause", row.get("mediator", True))][:_MOST_ROWS]
    if rows:
        show_table(list(rows[0]), [[short(value) for value in row.values()] for row in rows])
    for key, value in finding.summary.items():
        if not isinstance(value, dict):
            say(f"{key}: {(', '.join(value) or 'none') if isinstance(value, list) else short(value)}", "bold")
    common.print_left_out(finding.left_out)
    say(f"Assumes: {finding.assumptions}\nWrote {table} and {picture}.")
