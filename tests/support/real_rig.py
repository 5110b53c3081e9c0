"""A rig that labctl takes for real, worked from a real terminal. Its stimulator is an emulator in this process."""

import os
import pty
import re
import shlex
import threading
from contextlib import suppress

import psutil

from helpers import CALIBRATE, HEAD, NO_RAMP, new_study, protocol_file
from labctl.streams.clock import LiveClock
from labctl_sim.devices.base import Cable
from labctl_sim.devices.keysight import KeysightEmulator
from labctl_sim.devices.waveplayer import WavePlayerEmulator
from labctl_sim.server import SerialServer
from processes import LABCTL, Running, wait_for

CTRL_D, CTRL_Z, CTRL_BACKSLASH = "\x04", "\x1a", "\x1c"


class InTerminal(Running):
    """A labctl command as the foreground job of a shell on a pseudo-terminal."""

    def __init__(self, arguments, log, session=None):
        self.log, self.session, self.journal, self._heard = log, session, "journal.jsonl", 0
        self._keyboard, screen = pty.openpty()
        line = f"{shlex.join([*LABCTL, *map(str, arguments)])}; exit $?"
        command = ["setsid", "--ctty", "bash", "-m", "-c", line]
        self.process = psutil.Popen(
            command, stdin=screen, stdout=screen, stderr=screen, env=os.environ | {"NO_COLOR": "1"}
        )
        os.close(screen)
        log.touch()
        self._open = True
        self._reader = threading.Thread(target=self._copy_screen, daemon=True)
        self._reader.start()

    def press(self, keys):
        os.write(self._keyboard, keys.encode())

    def type(self, line):
        self.press(f"{line}\n")

    def shows(self, text):
        return wait_for(lambda: text in self.log.read_text(errors="replace"), f"'{text}' in {self.log}")

    def close_terminal(self):
        self._open = False
        self._reader.join()

    def finish(self):
        status = super().finish()
        self.close_terminal()
        return status

    def _copy_screen(self):
        os.set_blocking(self._keyboard, False)
        with self.log.open("ab", buffering=0) as log:
            while self._open | bool(text := self._read()):
                log.write(text)
        os.close(self._keyboard)

    def _read(self):
        with suppress(OSError):
            return os.read(self._keyboard, 65536)
        LiveClock().sleep(0.01)
        return b""


class RealRig:
    """`readings` has the time and the current, every 5 ms."""

    def __init__(self, lab, driver="waveplayer", device=None):
        self.lab, self.driver = lab, driver
        self.head = NO_RAMP if driver == "keysight33250a" else HEAD
        self.device = device or (KeysightEmulator() if driver == "keysight33250a" else WavePlayerEmulator())
        self.cable = Cable(self.device)
        self._server = SerialServer().plug_in(self.cable)
        self.port = self._server.url
        lab.simulator("--driver", driver)  # for its streams
        self.edit_rig(r"simulator_token.*\n", "")
        self.edit_rig(r"socket://[\d.:]+\d", self.port)
        self.edit_rig(r"amplitude: 2 mApp", "amplitude: 1 mApp")
        self.study = new_study(lab.study)
        self.readings, self._metering = [], True
        self._meter = threading.Thread(target=self._read_current, daemon=True)
        self._meter.start()

    def edit_rig(self, pattern, replacement):
        self.lab.rig.write_text(re.sub(pattern, replacement, self.lab.rig.read_text()))

    def start(self, *arguments, session=None):
        return self.lab.start(*arguments, kind=InTerminal, session=session)

    def run(self, *steps, options=("--headless",)):
        steps = steps or ("reach: {duration: 300 s, stimulation: A}",)
        self.protocol = protocol_file(self.lab.folder, CALIBRATE, *steps, head=self.head)
        where = "--participant", "P1", "--study", self.lab.study, "--rig", self.lab.rig
        return self.start("run", self.protocol, *where, *options, session=self.lab.study / "sub-P1/ses-test")

    def resume(self, running, *options):
        resumed = self.start("resume", running.session, "--headless", *options, session=running.session)
        resumed.journal = f"journal-{len(list(running.session.glob('journal*.jsonl'))) + 1}.jsonl"
        return resumed

    def calibrate(self):
        """Read the dummy load truly. Return the exit status."""
        calibrating = self.start("calibrate", "--rig", self.lab.rig)
        calibrating.type("dummy load\n1 kOhm")
        for level in (1, 2):
            wait_for(lambda: f"Level {level}" in calibrating.log.read_text() or calibrating.process.poll())  # noqa: B023
            if calibrating.process.poll() is None:
                calibrating.type(f"{self.current().ma_pp:.5f} Vpp")
        status = calibrating.finish()
        self.readings.clear()
        return status

    def arm(self, running, ma_pp=1.0):
        """Arm the block that waits, and wait for its plateau."""
        prompt = running.expect("Prompt", topic="arm")
        running.type("arm")
        running.expect("CurrentOn")
        wait_for(lambda: self.current().ma_pp > 0.97 * ma_pp, "the plateau")
        return prompt

    def current(self):
        with self._server.lock:
            self.cable.catch_up(now := LiveClock.now())
            return self.device.current(now)

    def fail(self, fault):
        with self._server.lock:
            self.cable.fail(fault, LiveClock.now())

    def wait_until_off(self):
        wait_for(lambda: not self.current().size, "the current to end")

    @property
    def largest(self):
        return max((current.size for _, current in self.readings), default=0)

    def close(self):
        self._metering = False
        self._meter.join()
        self._server.close()

    def _read_current(self):
        while self._metering:
            self.readings.append((LiveClock.now(), self.current()))
            LiveClock().sleep(0.005)
