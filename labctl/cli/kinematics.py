"""``kinematics``: a movement from any tracker's table."""

from pathlib import Path
from typing import Annotated

import typer

from labctl.cli import common


def kinematics(
    table: Annotated[Path, typer.Argument(help="One movement: a table, or a Qualisys, Vicon, Motive or TRC export.")],
    unit: Annotated[str | None, typer.Option(help="Of the positions, unless the file states it: m, cm or mm.")] = None,
    marker: Annotated[str | None, typer.Option(metavar="NAME", help="The marker to measure, of several.")] = None,
    columns: Annotated[
        str | None, typer.Option(metavar="T,X,Y,Z", help="Names, or numbers from 1, if the file leaves a doubt.")
    ] = None,
    time_unit: Annotated[str | None, typer.Option(help="s or ms. Default: what the file states, or else s.")] = None,
    rate: Annotated[float | None, typer.Option(help="Frames per second, if the file has frames for time.")] = None,
    smoothing: Annotated[float, typer.Option(help="The low-pass filter's cut-off, in Hz.")] = 6.0,
    max_gap: Annotated[float, typer.Option(help="The longest gap to bridge, in seconds.")] = 0.05,
    json: common.Json = False,
) -> None:
    """Measure the speed and smoothness of a movement."""
    from labctl.config.base import split_names
    from labctl.console.printing import say
    from labctl.reaching.tables import table_kinematics

    measures = table_kinematics(
        table,
        split_names(columns or ""),
        unit=unit,
        marker=marker,
        time_unit=time_unit,
        rate=rate,
        cutoff=smoothing,
        max_gap=max_gap,
    )
    result = measures.model_dump(exclude={"path"})
    if json:
        common.print_json(result)
    else:
        say("\n".join(f"{name:20}{'n/a' if value is None else format(value, '.4g')}" for name, value in result.items()))
