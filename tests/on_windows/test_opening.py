"""Both windows open. The participant's draws each kind of scene before it says that it is ready."""

from contextlib import closing

from labctl.config.rig import Display
from labctl.console.messages import ConsoleConfig
from labctl.display.messages import DisplayConfig
from labctl.runner.live import windows


def test_both_windows_open(demo):
    setup = demo.header.setup
    shown = DisplayConfig.of(setup.protocol, Display(fullscreen=False), tracker=None, left_handed=False, mouse=False)
    with (
        closing(windows.open_display(shown, None, print)) as display,
        closing(windows.open_console(ConsoleConfig(title="test", setup=setup, streams={}), None, print)) as console,
    ):
        assert display.wait_until_ready() and console.wait_until_ready()
