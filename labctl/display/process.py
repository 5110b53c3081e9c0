"""The participant's window as a process."""

from typing import Any

import pyglet

from labctl.display.messages import DisplayConfig
from labctl.io.pipes import StopLine


def serve(connection: Any, config: DisplayConfig, stop_line: StopLine | None) -> None:
    if not config.has_tone:
        pyglet.options["audio"] = ("silent",)  # or importing PsychoPy opens the sound card, and complains without one
    from labctl.display.window import show

    show(connection, config, stop_line)
