"""The console as a process."""

import gc
from queue import SimpleQueue
from typing import Any

from PyQt6.QtCore import QTimer
from PyQt6.QtWidgets import QApplication

from labctl.console.messages import ConsoleConfig
from labctl.console.widgets import fit_on_screen
from labctl.console.window import ConsoleWindow
from labctl.display.messages import DisplayReady
from labctl.io.pipes import Closed, Link, StopLine
from labctl.streams.clock import LiveClock
from labctl.streams.lsl import Tap

REFRESH_MS = 100


def serve(connection: Any, config: ConsoleConfig, stop_line: StopLine | None) -> None:
    inbox: SimpleQueue[Any] = SimpleQueue()
    link, app = Link(connection, inbox.put), QApplication([])
    taps = {stream: Tap(address) for stream, address in config.streams.items()}
    window = ConsoleWindow(config, link.send, stop_line.press if stop_line else lambda: None)

    def refresh() -> None:
        # Samples first, then events: a mask that was ordered before a sample is in place before it is drawn.
        chunks = {stream: tap.pull() for stream, tap in taps.items()}
        while not inbox.empty():
            if isinstance(item := inbox.get(), Closed):
                app.exit()
                return
            window.receive(item)
        window.refresh(LiveClock.now(), chunks)
        link.beat(LiveClock.now())

    timer = QTimer()
    timer.timeout.connect(refresh)
    timer.start(REFRESH_MS)
    corners = [screen.geometry().topLeft() for screen in app.screens()]
    free = [corner for corner in corners if (corner.x(), corner.y()) != config.covered_monitor]
    if config.covered_monitor and free:
        window.setScreen(app.screenAt(free[0]))
        window.move(free[0])
    fit_on_screen(window)
    window.show()
    gc.freeze()
    link.send(DisplayReady())
    app.exec()
    link.close()
