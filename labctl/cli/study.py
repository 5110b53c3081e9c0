"""``init`` and ``unblind``."""

from pathlib import Path
from typing import Annotated

import typer

from labctl.cli import common

StudyFolder = Annotated[Path, typer.Argument(help="The study's folder.")]


def init(
    study: StudyFolder,
    strata: Annotated[
        str, typer.Option(metavar="A,B", help="Balance the allocation within each of these groups.")
    ] = "",
    search: Annotated[bool, typer.Option(help="Look for LSL streams and serial ports, to start the rig from.")] = True,
    json: common.Json = False,
) -> None:
    """Start a study: a concealed allocation, and protocols and a rig to edit."""
    from labctl.config.base import split_names
    from labctl.console.printing import say
    from labctl.study import create

    found = create.find_devices() if search else create.Findings()
    create.init(study, strata=split_names(strata), found=found)
    if json:
        common.print_json({"study": str(study), "streams": found.streams, "ports": found.ports})
        return
    for kind, things in (("stream", found.streams), ("port", found.ports)):
        for name, details in things:
            say(f"Found {kind} {name} ({details})")
    say(f"Made {study}. Edit rig.yaml and protocols/ there, and leave sealed/ closed. Then, in that folder:")
    say("  labctl calibrate\n  labctl check day2 --rig rig.yaml\n  labctl run day1 --participant P01 --rig rig.yaml")


def unblind(
    study: StudyFolder,
    reason: Annotated[str, typer.Option(help="Why. It is logged, with the date and your user name.")],
    participant: Annotated[
        str | None, typer.Option(metavar="ID", help="Only this one; by default everyone so far.")
    ] = None,
    json: common.Json = False,
) -> None:
    """Reveal which blocks were real and which sham."""
    from labctl.console.printing import show_table
    from labctl.store.study import Study

    entry = Study(study).unblind(reason, participant)
    if json:
        common.print_json(entry.model_dump())
    else:
        show_table(
            ["Participant", "Block A", "Block B"],
            [(who, order["A"], order["B"]) for who, order in entry.orders.items()],
        )
