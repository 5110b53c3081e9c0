"""Options and output that several commands share."""

from collections.abc import Callable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from labctl import progress
from labctl.errors import InputError

if TYPE_CHECKING:
    from labctl.study.parallel import Workers

Json = Annotated[bool, typer.Option("--json", help="Print the result as one JSON object.")]
Headless = Annotated[bool, typer.Option("--headless", help="Open no window.")]
Fast = Annotated[bool, typer.Option("--fast", help="Run the simulation on a virtual clock, with no windows.")]
Session = Annotated[Path, typer.Argument(help="A session's folder: STUDY/sub-ID/ses-NAME.")]
Protocol = Annotated[str, typer.Argument(help="A protocol file, or a name: demo, day1, day2.")]
Seed = Annotated[
    int | None, typer.Option(min=0, max=2**32 - 1, help="Decides targets, timing and the simulated participant.")
]
EegFrom = Annotated[Path | None, typer.Option(help="Stream this recording as the amplifier, once.")]
Faults = Annotated[
    list[str] | None, typer.Option("--fault", metavar="NAME@SECONDS", help="Rehearse a mishap. May be repeated.")
]
Jobs = Annotated[int | None, typer.Option(min=1, help="Processes at a time. By default one for each core.")]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask scheduler, or 'local' to start one.")]
LeftHanded = Annotated[bool, typer.Option("--left-handed", help="Mirror workspace, montage and model channels.")]


def patient(command: Callable[..., None]) -> Callable[..., None]:
    """Show progress while a command runs. Not for those that print as they go, or ask."""
    return progress.shown()(command)


def workers(jobs: int | None, dask: str | None) -> "Workers":
    from labctl.study.parallel import Workers

    return Workers(jobs, dask)


def refuse_overwrite(path: Path) -> None:
    if path.exists():
        raise InputError(f"{path} exists, and nothing is ever overwritten. Choose another name.")


def print_json(result: dict[str, Any]) -> None:
    from pydantic_core import to_json

    progress.make_way()
    print(to_json(result, ensure_ascii=True, inf_nan_mode="null").decode())


def print_left_out(reasons: dict[str, str]) -> None:
    from labctl.console.printing import say

    for who, why in reasons.items():
        say(f"Left out {who}: {why}", "yellow")


def print_summary(summary: dict[str, Any]) -> None:
    """Print the result of `labctl.store.summary.summarise`."""
    from labctl.config.quantities import clock_text
    from labctl.console.printing import say, show_table

    say(f"\nSession {summary['protocol']} of participant {summary['participant']}: {summary['outcome']}.", "bold")
    if summary["blocks"]:
        show_table(
            ["Block", "Stimulation", "Reached", "Failed", "Void", "Mean speed"],
            [
                (
                    f"{block['step']} {block['title']}",
                    block["stimulation"]
                    and " ".join(
                        filter(None, [block["stimulation"], block["condition"], clock_text(block["delivered_s"])])
                    ),
                    block["reached"],
                    block["failed"],
                    block["void"],
                    block["mean_speed_m_s"] and f"{block['mean_speed_m_s']:.3f} m/s",
                )
                for block in summary["blocks"]
            ],
        )
    for prediction in summary["predictions"]:
        say(f"Prediction: {prediction['text']}")
    for concern in summary["concerns"]:
        say(concern, "yellow")
    folder = Path(summary["session"])
    say(f"Files: {folder}\n  {', '.join(sorted(path.name for path in folder.iterdir()))}")
