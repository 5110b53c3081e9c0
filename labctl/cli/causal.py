"""``causal``: which brain features cause performance."""

from collections.abc import Callable
from typing import Annotated, Literal

import typer

from labctl.cli import common, granger
from labctl.cli.findings import Channels, Out, Participants, Paths, Target, present, source_of

app = typer.Typer(help="Causal analyses, on a study or on tables.", no_args_is_help=True, rich_markup_mode=None)


def sypi(
    paths: Paths,
    target: Target = None,
    max_lag: Annotated[int, typer.Option(min=1, max=50, help="The longest lag to look for, in rows.")] = 5,
    test: Annotated[
        Literal["linear", "kernel"], typer.Option(help="Partial correlation, or conditional HSIC.")
    ] = "linear",
    lags: Annotated[Literal["test", "lasso"], typer.Option(help="A scale-free test, or the thesis's rule.")] = "test",
    thesis: common.Thesis = False,
    channels: Channels = "",
    participants: Participants = "",
    out: Out = None,
    jobs: common.Jobs = None,
    json: common.Json = False,
) -> None:
    """Select the time series that cause a target series, with hidden series about."""
    from labctl.study.causal.methods import causal_sypi

    source = source_of(paths, channels, participants, jobs)
    present(causal_sypi(source, target, max_lag=max_lag, test=test, lags=lags, thesis=thesis), source, out, json)


def pair(
    paths: Paths,
    columns: Annotated[str, typer.Option(metavar="X,Y", help="By default a table's only two.")] = "",
    target: Target = None,
    pairs: Annotated[int, typer.Option(min=1, help="How many pairs you try in all, to allow for their number.")] = 1,
    unordered: Annotated[
        bool, typer.Option("--unordered", help="The rows are independent cases, not in the order of time.")
    ] = False,
    thesis: common.Thesis = False,
    participants: Participants = "",
    out: Out = None,
    jobs: common.Jobs = None,
    json: common.Json = False,
) -> None:
    """Tell cause from effect in two variables."""
    from labctl.config.base import split_names
    from labctl.study.causal.methods import causal_pair

    source = source_of(paths, "", participants, jobs)
    finding = causal_pair(source, split_names(columns), target, pairs=pairs, unordered=unordered, thesis=thesis)
    present(finding, source, out, json)


def _plain(method: str, description: str) -> Callable[..., None]:
    """Make the command of a method that has no options of its own."""

    def command(
        paths: Paths,
        target: Target = None,
        thesis: common.Thesis = False,
        channels: Channels = "",
        participants: Participants = "",
        out: Out = None,
        jobs: common.Jobs = None,
        json: common.Json = False,
    ) -> None:
        from labctl.study.causal import methods

        source = source_of(paths, channels, participants, jobs)
        present(getattr(methods, f"causal_{method}")(source, target, thesis=thesis), source, out, json)

    command.__name__, command.__doc__ = method, description
    return command


for each in (
    _plain("features", "Select causes from each feature's earlier and later state in each trial."),
    sypi,
    pair,
    _plain("mediation", "Test whether a change in beta power carries stimulation's effect."),
    _plain("multitask", "Predict each participant's trials from the others' prior and their own first twenty."),
    granger.granger,
):
    app.command()(common.with_progress(each))
