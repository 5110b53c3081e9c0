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
Reason = Annotated[str, typer.Option(metavar="TEXT", help="Why. It is logged, with the date and your user name.")]
Headless = Annotated[bool, typer.Option("--headless", help="Open no window.")]
Fast = Annotated[bool, typer.Option("--fast", help="Run the simulation on a virtual clock, with no windows.")]
StudyFolder = Annotated[Path, typer.Argument(help="The study's folder.")]
Session = Annotated[Path, typer.Argument(help="A session's folder: STUDY/sub-ID/ses-NAME.")]
Protocol = Annotated[str, typer.Argument(help="A protocol file, or a name: demo, day1, day2.")]
Seed = Annotated[
    int | None, typer.Option(min=0, max=2**32 - 1, help="Decides targets, timing and the simulated participant.")
]
EegFrom = Annotated[Path | None, typer.Option(help="Stream this recording as the amplifier, once.")]
Faults = Annotated[
    list[str] | None, typer.Option("--fault", metavar="NAME@SECONDS", help="Rehearse a mishap. May be repeated.")
]
Jobs = Annotated[int | None, typer.Option(min=1, help="Workers at a time. By default one for each core.")]
Dask = Annotated[str | None, typer.Option(metavar="ADDRESS", help="Use this Dask scheduler, or 'local' to start one.")]
Thesis = Annotated[
    bool, typer.Option("--thesis", help="Use the thesis's method as published. It finds things in noise more often.")
]
LeftHanded = Annotated[bool, typer.Option("--left-handed", help="Mirror workspace, montage and model channels.")]


def with_progress(command: Callable[..., None]) -> Callable[..., None]:
    """Show progress while a command runs. Not for those that print as they go, or ask."""
    return progress.shown()(command)


def workers(jobs: int | None, dask: str | None) -> Workers:
    from labctl.study.parallel import Workers

    return Workers(jobs, dask)


def asker(if_nobody: str) -> Callable[[str], str]:
    """Return a function that puts a question on the terminal. It reads no further than its answer's line."""
    from labctl.console.printing import say

    def ask(question: str) -> str:
        say(f"{question}:", stderr=True)
        with open(0, "rb", buffering=0, closefd=False) as source:
            if not (line := source.readline()):
                raise InputError(if_nobody)
        return line.decode(errors="replace").strip()

    return ask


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
    """Print the result of `labctl.archive.summary.summarise`."""
    from labctl.archive.summary import dose_text
    from labctl.console.printing import say, show_table

    say(f"\nSession {summary['protocol']} of participant {summary['participant']}: {summary['outcome']}.", "bold")
    if summary["blocks"]:
        show_table(
            ["Block", "Stimulation", "Reached", "Failed", "Void", "Mean speed"],
            [
                (
                    f"{block['step']} {block['title']}",
                    block["stimulation"]
                    and " ".join(filter(None, [block["stimulation"], block["condition"], dose_text(block)])),
                    *(block[count] if block["is_reaching"] else None for count in ("reached", "failed", "void")),
                    block["mean_speed_m_s"] and f"{block['mean_speed_m_s']:.3f} m/s",
                )
                for block in summary["blocks"]
            ],
        )
    for frequency in summary["frequencies"]:
        say(frequency["text"])
    if summary["rhythm"]:
        say(summary["rhythm"])
    for prediction in summary["predictions"]:
        say(f"Prediction: {prediction['text']}")
    for concern in summary["concerns"]:
        say(concern, "yellow")
    for remark in summary["remarks"]:
        say(remark)
    folder = Path(summary["session"])
    say(f"Files: {folder}\n  {', '.join(sorted(path.name for path in folder.iterdir()))}")
