"""``view``."""

from pathlib import Path
from typing import Annotated

import typer


def view(rig: Annotated[Path, typer.Option(help="The rig file.")] = Path("rig.yaml")) -> None:
    """Show the EEG, its quality and the tracker, with no session: for putting on the cap."""
    from labctl.console.printing import say

    say("Opening the window. Close it, or press Ctrl-C, when you are done.", "dim", stderr=True)
    from labctl.runner.live.view import view as show

    if why := show(rig):
        say(f"The window has closed. {why}")
