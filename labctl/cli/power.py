"""``power``."""

from pathlib import Path
from typing import Annotated, Any

import typer

from labctl.cli import common


def power(
    design: Annotated[str, typer.Argument(help="A study's folder, a design file, or a bundled design's name.")] = ".",
    effect: Annotated[
        float | None, typer.Option(help="The share by which the condition raises the outcome. By default 0.1.")
    ] = None,
    difference: Annotated[float | None, typer.Option(help="Or the effect in the outcome's own unit.")] = None,
    effect_sd: Annotated[float, typer.Option(help="How much people differ in that effect, as an SD.")] = 0.0,
    contrast: Annotated[str | None, typer.Option(metavar="'A - B'", help="By default the design's first.")] = None,
    pilot: Annotated[Path | None, typer.Option(help="A study from which to take the variances.")] = None,
    participants: Annotated[int, typer.Option(min=2, max=1000, help="The most to try.")] = 300,
    out: Annotated[Path | None, typer.Option(help="The folder to write. By default the study's analysis/.")] = None,
    seed: common.Seed = None,
    jobs: common.Jobs = None,
    json: common.Json = False,
) -> None:
    """Work out a design's power for each number of participants, by simulating and analysing studies."""
    from labctl.config.bundled import bundled_designs, find_design
    from labctl.config.design import Design
    from labctl.study import power as work

    path = find_design(design)
    usual_out = Path("labctl-power") if path in bundled_designs().values() else path.parent / "analysis"
    found = work.power(
        Design.load(path),
        out or usual_out,
        effect=effect,
        difference=difference,
        effect_sd=effect_sd,
        contrast=contrast,
        pilot=pilot,
        most=participants,
        seed=seed or 0,
        workers=common.workers(jobs, None),
    )
    (common.print_json if json else _print_power)(found)


def _print_power(found: dict[str, Any]) -> None:
    from labctl.console.printing import say, show_table

    say(f"{found['contrast']}, in {found['outcome']}, if the effect is {found['effect_text']}:", "bold")
    show_table(["Participants", "Power"], [(row["participants"], f"{row['power']:.0%}") for row in found["power"]])
    most = found["power"][-1]["participants"]
    for wanted, size in found["needed"].items():
        say(f"A power of {float(wanted):.0%} takes {size or f'more than {most}'} participants.", "bold")
    sources = {"person": "people", "day": "days", "drift": "drift", "trial": "trials"}
    spread = ", ".join(f"{words} {found['spread'][name]:.2g}" for name, words in sources.items())
    say(f"Standard deviations ({found['unit'] or 'in its own unit'}): {spread}.")
    if assumed := [sources[name] for name in found["assumed"]]:
        say(f"Assumed, and not from a --pilot of yours: {', '.join(assumed)}.", "yellow")
    say(f"Plot: {found['plot']}")
