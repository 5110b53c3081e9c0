"""``kinematics``: a movement from any tracker's table."""

from pathlib import Path
from typing import Annotated

import typer

from labctl.cli import common


def kinematics(
    table: Annotated[Path, typer.Argument(help="One movement, as CSV or TSV.")],
    columns: Annotated[str, typer.Option(metavar="T,X,Y,Z", help="Names, or numbers from 1.")],
    unit: Annotated[str, typer.Option(help="Of the positions: m, cm or mm.")],
    time_unit: Annotated[str, typer.Option(help="s or ms.")] = "s",
    smoothing: Annotated[float, typer.Option(help="The low-pass filter's cut-off, in Hz.")] = 6.0,
    max_gap: Annotated[float, typer.Option(help="The longest gap to bridge, in seconds.")] = 0.05,
    json: common.Json = False,
) -> None:
    """Measure the speed and smoothness of a movement."""
    from labctl.config.base import split_names
    from labctl.console.printing import say
    from labctl.reaching.tables import table_kinematics

    measures = table_kinematics(
        table, split_names(columns), unit=unit, time_unit=time_unit, cutoff=smoothing, max_gap=max_gap
    )
    result = measures.model_dump(exclude={"path"})
    if json:
        common.print_json(result)
    else:
        say("\n".join(f"{name:20}{'n/a' if value is None else format(value, '.4g')}" for name, value in result.items()))
