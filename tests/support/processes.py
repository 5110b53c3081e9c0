"""Real labctl processes, driven and watched from outside."""

import json
import os
import re
import signal
import subprocess
import sys
import time
from contextlib import suppress
from itertools import pairwise

import psutil

LABCTL = [sys.executable, "-m", "labctl"]
PATIENCE_S = 150  # on a slow and busy computer, or under Wine, the windows take most of a minute to open
OWN_TERMINAL = {"creationflags": subprocess.CREATE_NEW_CONSOLE} if os.name == "nt" else {"start_new_session": True}
CTRL_C_AT_ITS_TERMINAL = """
import ctypes, sys
kernel = ctypes.windll.kernel32
kernel.FreeConsole()
assert kernel.AttachConsole(int(sys.argv[1]))
kernel.SetConsoleCtrlHandler(None, True)
assert kernel.GenerateConsoleCtrlEvent(0, 0)
"""


def wait_for(condition, what="the condition", timeout=PATIENCE_S):
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"Waited {timeout} s for {what}."
        time.sleep(0.02)
    return result


def xdotool(*arguments):
    return subprocess.run(["xdotool", *map(str, arguments)], capture_output=True, text=True, check=False).stdout


class Running:
    """A labctl command, with the session folder that it writes."""

    def __init__(self, arguments, log, session=None, stdin=subprocess.PIPE):
        self.log, self.session, self.journal, self._heard = log, session, "journal.jsonl", 0
        with log.open("w") as errors, log.with_suffix(".out").open("w") as output:
            self.process = psutil.Popen(
                [*LABCTL, *map(str, arguments)], stdin=stdin, stdout=output, stderr=errors, **OWN_TERMINAL
            )

    def type(self, line):
        self.process.stdin.write(f"{line}\n".encode())
        self.process.stdin.flush()

    def messages(self):
        path = self.session / self.journal
        lines = path.read_bytes().split(b"\n")[1:-1] if path.exists() else []
        entries = (json.loads(line) for line in lines if not line.endswith(b'{"kind":"Tick"}}'))
        return [message for entry in entries for message in (entry["input"], *entry.get("outputs", ()))]

    def expect(self, kind, **fields):
        """Wait for the next message of this kind, after the last one that was expected."""

        def arrived():
            ended = self.process.poll() is not None
            for index, message in enumerate(self.messages()[self._heard :], self._heard + 1):
                if message["kind"] == kind and fields.items() <= message.items():
                    self._heard = index
                    return message
            assert not ended, f"labctl ended before {kind} {fields}:\n{self.log.read_text()}"
            return None

        try:
            return wait_for(arrived, f"{kind} {fields}")
        except AssertionError as error:
            raise AssertionError(f"{error}\n{self.log.read_text()}") from None

    def child(self, role):
        """Tell the children apart by what they have loaded: Qt's widgets, PsychoPy's OpenGL, or neither."""

        def find():
            for child in self.process.children(recursive=True):
                with suppress(psutil.Error):
                    loaded = " ".join(region.path for region in child.memory_maps())
                    guess = "display" if "libGLU" in loaded else "console" if "Qt6Widgets" in loaded else "guard"
                    if guess == role and "liblsl" in loaded and (role != "guard" or "scipy/signal" not in loaded):
                        return child
            return None

        return wait_for(find, f"the {role}'s process")

    def latest(self, name):
        """Return the child that the session's log names last, on any system."""
        log = (self.session / "session.log").read_text(encoding="utf-8")
        return psutil.Process(int(re.findall(rf"Started the {name}, as process (\d+)", log)[-1]))

    def to_all(self, *acts):
        """Each child has left the terminal's process group, so each is dealt with. `acts` are psutil's methods."""
        processes = [*self.process.children(recursive=True), self.process]
        for act in acts:
            for process in processes:
                with suppress(psutil.NoSuchProcess):
                    getattr(process, act)()

    def kill_all(self):
        """All are held first, so that none acts on another's end."""
        self.to_all("suspend", "kill")

    def interrupt(self):
        """As Ctrl-C. On Windows, only a process that is attached to its terminal can send that."""
        if os.name == "nt":
            subprocess.run([sys.executable, "-c", CTRL_C_AT_ITS_TERMINAL, str(self.process.pid)], check=True)
        else:
            for process in [*self.process.children(recursive=True), self.process]:
                process.send_signal(signal.SIGINT)

    def close_terminal(self):
        if self.process.stdin:
            with suppress(OSError):
                self.process.stdin.close()

    def finish(self):
        status = self.process.wait(2 * PATIENCE_S)
        assert "Traceback" not in self.log.read_text(), self.log.read_text()
        return status

    @property
    def output(self):
        return self.log.with_suffix(".out").read_text()


class Lab:
    def __init__(self, folder):
        self.folder, self.study, self._started = folder, folder / "study", []
        self.rig, self._current_log = folder / "rig.yaml", folder / "current.tsv"

    def start(self, *arguments, kind=Running, **more):
        self._started.append(kind(arguments, self.folder / f"{len(self._started)}.log", **more))
        return self._started[-1]

    def simulator(self, *arguments, monitor=False):
        arguments = *arguments, "--monitor" if monitor else "--no-monitor"
        running = self.start("sim", "--rig-out", self.rig, "--current-log", self._current_log, *arguments)
        wait_for(lambda: self.rig.exists() and self.currents(), "the simulator")
        return running

    def run(self, protocol, *arguments, name="test", participant="P1", **more):
        where = ["--participant", participant, "--study", self.study]
        rig = [] if "--sim" in arguments else ["--rig", self.rig]
        session = self.study / f"sub-{participant}" / f"ses-{name}"
        return self.start("run", protocol, *where, *rig, *arguments, session=session, **more)

    def resume(self, running, *arguments, part=2):
        resumed = self.start("resume", running.session, *arguments, session=running.session)
        resumed.journal = f"journal-{part}.jsonl"
        return resumed

    def currents(self):
        rows = self._current_log.read_text().split("\n")[1:-1]
        return [tuple(map(float, row.split("\t"))) for row in rows]

    def wait_for_current(self, on):
        wait_for(lambda: (self.currents()[-1][1] > 0) == on, f"the current to be {'on' if on else 'off'}")

    def seconds_of_current(self):
        rows = self.currents()
        return sum(later[0] - row[0] for row, later in pairwise(rows) if row[1] > 0)

    def clean_up(self):
        for running in self._started:
            with suppress(ProcessLookupError, psutil.Error):
                running.kill_all()
            running.process.wait()
            running.close_terminal()
