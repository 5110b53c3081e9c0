"""``causal``: which brain features cause performance."""

from typing import Annotated, Literal

import typer

from labctl.cli import common, granger
from labctl.cli.findings import Channels, Out, Participants, Paths, Target, present, source_of

app = typer.Typer(help="Causal analyses, on a study or on tables.", no_args_is_help=True, rich_markup_mode=None)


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
    from labctl.study.causal.methods import causal_features

    source = source_of(paths, channels, participants, jobs)
    present(causal_features(source, target), source, out, json)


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
    from labctl.study.causal.methods import causal_sypi

    source = source_of(paths, channels, participants, jobs)
    present(causal_sypi(source, target, max_lag=max_lag, test=test, lags=lags), source, out, json)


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
    from labctl.study.causal.methods import causal_pair

    source = source_of(paths, "", participants, jobs)
    present(causal_pair(source, split_names(columns), target), source, out, json)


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
    from labctl.study.causal.methods import causal_mediation

    source = source_of(paths, channels, participants, jobs)
    present(causal_mediation(source, target), source, out, json)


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
    from labctl.study.causal.methods import causal_multitask

    source = source_of(paths, channels, participants, jobs)
    present(causal_multitask(source, target), source, out, json)


app.command()(granger.granger)
