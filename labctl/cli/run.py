"""``demo``, ``run`` and ``resume``."""

from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from labctl.cli import common, files
from labctl.errors import InputError

if TYPE_CHECKING:
    from labctl.archive.sessions import RecordedSession
    from labctl.runner.job import Options

Manual = Annotated[bool, typer.Option("--manual", help="On the simulator too, arm and answer by hand.")]
Mouse = Annotated[bool, typer.Option("--mouse", help="Do the task yourself, with the mouse as the tracker.")]
NoConsole = Annotated[
    bool, typer.Option("--no-console", help="Work from the terminal, with only the participant's window.")
]


def demo(
    study: Annotated[Path, typer.Option(help="Where the session goes.")] = Path("labctl-demo"),
    headless: common.Headless = False,
    fast: common.Fast = False,
    mouse: Mouse = False,
    seed: common.Seed = None,
    json: common.Json = False,
) -> None:
    """Run a simulated session of about 45 seconds."""
    from labctl.config.bundled import bundled_folder
    from labctl.store.study import Study

    taken = {*Study(study).register().by_id, *(path.name.removeprefix("sub-") for path in study.glob("sub-*"))}
    participant = next(name for number in count(1) if (name := f"demo{number}") not in taken)
    protocol = str(bundled_folder() / ("demo-mouse.yaml" if mouse else "demo.yaml"))
    no_console = mouse  # on one screen it would cover the task
    run(
        protocol,
        participant,
        study,
        sim=True,
        headless=headless,
        no_console=no_console,
        fast=fast,
        mouse=mouse,
        seed=seed,
        json=json,
    )


def run(
    protocol: common.Protocol,
    participant: Annotated[str, typer.Option(metavar="ID", help="Letters and digits.")],
    study: Annotated[Path, typer.Option(help="The study's folder.")] = Path(),
    rig: Annotated[Path | None, typer.Option(help="The rig file.")] = None,
    sim: Annotated[bool, typer.Option("--sim", help="Run on the simulator.")] = False,
    headless: common.Headless = False,
    no_console: NoConsole = False,
    fast: common.Fast = False,
    manual: Manual = False,
    mouse: Mouse = False,
    seed: common.Seed = None,
    eeg_from: common.EegFrom = None,
    stream: files.Stream = None,
    unit: files.Unit = None,
    labels: files.Labels = "",
    exclude: files.Exclude = "",
    faults: common.Faults = None,
    monitor: Annotated[bool, typer.Option("--monitor", help="With --sim, let the rig have a monitor.")] = False,
    days_later: Annotated[
        float, typer.Option(min=0, max=10_000, help="With --sim and --fast, rehearse as if it were so many days later.")
    ] = 0.0,
    left_handed: common.LeftHanded = False,
    stratum: Annotated[str | None, typer.Option(help="In a stratified study, a new participant's stratum.")] = None,
    again: Annotated[
        str | None, typer.Option(metavar="REASON", help="Run a session anew that failed. The first is kept.")
    ] = None,
    json: common.Json = False,
) -> None:
    """Run a protocol for a participant."""
    sim = sim or (mouse and rig is None)
    if sim == (rig is not None):
        raise InputError("Give either --rig RIG or --sim.")
    if (eeg_from or monitor or days_later) and not sim:
        raise InputError("--eeg-from, --monitor and --days-later work only with --sim.")
    options = _begin(headless, no_console, fast, manual, faults, mouse=mouse)
    recording = files.stand_in(eeg_from, stream, unit, labels, exclude)
    from labctl.config.simulation import Simulation
    from labctl.runner import launch

    session = launch.run(
        protocol,
        participant,
        study=study,
        rig=rig or Simulation(monitor=monitor, days_later=days_later, **recording),
        options=options,
        seed=seed,
        left_handed=left_handed or None,
        stratum=stratum,
        again=again,
    )
    _conclude(session, fast=fast, manual=manual, json=json)


def resume(
    session: common.Session,
    rig: Annotated[Path | None, typer.Option(help="The rig file, if it has moved, or another.")] = None,
    protocol: Annotated[Path | None, typer.Option(help="The protocol file, if it has moved.")] = None,
    holds: Annotated[
        Literal["session", "file"] | None, typer.Option(help="If the protocol file has changed, which one holds.")
    ] = None,
    headless: common.Headless = False,
    no_console: NoConsole = False,
    fast: common.Fast = False,
    manual: Manual = False,
    faults: common.Faults = None,
    json: common.Json = False,
) -> None:
    """Go on with a session that crashed or was ended early."""
    options = _begin(headless, no_console, fast, manual, faults)
    from labctl.runner import launch

    ask = common.asker("The protocol has changed, and nobody said which one holds.")
    resumed = launch.resume(session, rig=rig, options=options, protocol=protocol, holds=holds, ask=ask)
    _conclude(resumed, fast=fast, manual=manual, json=json)


def _begin(
    headless: bool, no_console: bool, fast: bool, manual: bool, faults: list[str] | None, *, mouse: bool = False
) -> Options:
    from labctl.console.printing import say

    say("Starting, and checking the rig.", "dim", stderr=True)
    from labctl.config.simulation import Fault
    from labctl.runner.job import Options

    parsed = tuple(map(Fault.parse, faults or ()))
    return Options(
        headless=headless, console=not no_console, fast=fast, manual=manual, mouse=mouse, terminal=True, faults=parsed
    )


def _conclude(session: RecordedSession, *, fast: bool, manual: bool, json: bool) -> None:
    from labctl.archive.summary import summarise
    from labctl.console.printing import say
    from labctl.runner.advice import resume_command

    summary = summarise(session)
    (common.print_json if json else common.print_summary)(summary)
    if summary["outcome"] == "ended":
        say(f"To go on with it, run: {resume_command(session.folder, fast=fast, manual=manual)}", "bold", stderr=json)
    raise typer.Exit(int(summary["outcome"] != "completed"))
