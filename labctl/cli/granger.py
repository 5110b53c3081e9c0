"""``causal granger``."""

import shutil
from typing import Annotated, Literal

import typer

from labctl.cli import common
from labctl.cli.findings import Channels, Out, Participants, Paths, folder_for, present, source_of
from labctl.errors import InputError

Names = Annotated[str, typer.Option(metavar="A,B", help="Use only these series, beside any targets.")]
Size = Annotated[int, typer.Option(min=0, max=2000, help="By default the method's own.", show_default=False)]


def granger(
    paths: Paths,
    target: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN", help="A series, or STATE=CLASS. May be repeated. By default every series."),
    ] = None,
    effects: Annotated[bool, typer.Option("--effects", help="Reverse time, to find what the targets drive.")] = False,
    method: Annotated[
        Literal["cmlp", "gcmlp", "gclstm", "var"] | None, typer.Option(help="By default cmlp, or with --thesis gcmlp.")
    ] = None,
    lags: Annotated[int, typer.Option(min=1, max=200, help="How many rows to look back.")] = 5,
    columns: Names = "",
    normalise: Annotated[Literal["total", "median", "quantile"] | None, typer.Option(help="Even out rows.")] = None,
    standards: Annotated[str, typer.Option(metavar="A,B", help="Normalise by these internal standards.")] = "",
    smooth: Annotated[int, typer.Option(min=0, metavar="ROWS", help="Savitzky-Golay window. Leaks the future.")] = 0,
    pooled: Annotated[bool, typer.Option("--pooled", help="Standardise the replicates together.")] = False,
    resamples: Annotated[int, typer.Option(min=0, max=100_000, help="With 0, strengths only.")] = 30,
    threshold: Annotated[float | None, typer.Option(min=0, help="Discover by the thesis's rule instead.")] = None,
    keep_trends: Annotated[
        bool, typer.Option("--keep-trends", help="Find slower causes, and take a shared drift for one.")
    ] = False,
    thesis: common.Thesis = False,
    validate: Annotated[bool, typer.Option("--validate", help="Forecast each replicate from the others.")] = False,
    controls: Annotated[int, typer.Option(min=0, max=1000, metavar="RUNS", help="Repeat on spoilt data.")] = 0,
    penalty: Annotated[float | None, typer.Option(min=0, help="By default chosen on held-out data.")] = None,
    class_weights: Annotated[str, typer.Option(metavar="A=W,B=W", help="By default classes weigh the same.")] = "",
    hidden: Size = 0,
    joint: Size = 0,
    batch: Size = 0,
    epochs: Size = 0,
    seed: Annotated[int, typer.Option(min=0, max=2**32 - 1)] = 0,
    channels: Channels = "",
    participants: Participants = "",
    out: Out = None,
    jobs: common.Jobs = None,
    dask: common.Dask = None,
    json: common.Json = False,
) -> None:
    """Find which time series drive which, by nonlinear Granger causality."""
    from labctl.causal.granger.prepare import Preparation
    from labctl.causal.granger.settings import Settings, default_method
    from labctl.config.base import split_names
    from labctl.study.causal.granger import Checks, causal_granger

    source = source_of(paths, channels, participants, jobs, dask)
    weights = map(_weight, split_names(class_weights))
    method = method or default_method(thesis)
    scratch = folder_for(source, out) / ".granger-progress"
    finding = causal_granger(
        source,
        target or (),
        columns=split_names(columns),
        effects=effects,
        preparation=Preparation(normalise, tuple(split_names(standards)), smooth, by_replicate=not pooled),
        settings=Settings(method, lags, penalty, hidden, joint, batch, epochs, tuple(weights)),
        checks=Checks(resamples, threshold, validate, controls, seed, keep_trends),
        thesis=thesis,
        scratch=scratch,
    )
    present(finding, source, out, json)
    shutil.rmtree(scratch, ignore_errors=True)  # only now, since a table that cannot be written must not cost the fits


def _weight(text: str) -> tuple[str, float]:
    name, _, number = text.rpartition("=")
    try:
        return name.strip(), float(number)
    except ValueError:
        raise InputError(f"'{text}' is not a class and its weight, such as rem=9.") from None
