"""Short sessions on the virtual clock, and the command line in this process."""

import json
import shutil
import subprocess
import sysconfig
import textwrap
from contextlib import contextmanager
from pathlib import Path
from unittest import mock

from typer.testing import CliRunner

from labctl.cli import app
from labctl.config.simulation import Fault, Simulation
from labctl.runner import launch
from labctl.runner.job import Options
from labctl.runner.loop import Loop
from labctl.session.inputs import Operator
from labctl.store.study import Study

ROOT = Path(__file__).parents[2]
HEAD = """\
name: test
task: {countdown: 0 s, baseline: 0.3 s, planning: 0.4-0.6 s, go: 2 s, feedback: 0.3 s}
stimulation:
  conditions:
    real: {frequency: 70 Hz, amplitude: 1 mApp}
    sham: {frequency: 85 Hz, amplitude: 1 uApp}
  ramp: 1 s
  electrodes: {centre: C3, returns: [Cz, F3], diameter: 20 mm}
steps:
"""
NO_RAMP = HEAD.replace("ramp: 1 s", "ramp: 0 s").replace("{frequency: 85 Hz, amplitude: 1 uApp}", "none")
THREE = HEAD.replace("    real: {", "    alpha: {frequency: 10 Hz, amplitude: 0.8 mApp}\n    gamma: {")
OWN = HEAD.replace("frequency: 70 Hz", "frequency: {peak: 8-13 Hz, rest: before, channel: Pz}")
CALIBRATE = "calibrate: {hold: 1.5 s, explore: 4.5 s}"


def protocol_file(folder, *steps, head=HEAD):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "test.yaml"
    path.write_text(head + textwrap.indent("".join(f"- {step}\n" for step in steps), "  "), encoding="utf-8")
    return path


def new_study(folder, first="real"):
    """Make a study whose first participant has `first` in block A, and whose second the other."""
    places = (first, "sham" if first == "real" else "real") * 500
    with mock.patch("labctl.stimulation.allocation.balanced_list", lambda rng: places):
        (study := Study(folder)).create()
    return study


def design_file(study, text, *steps, head="name: visit\n"):
    """Write a study's design, and its one protocol."""
    (study / "protocols").mkdir(parents=True, exist_ok=True)
    timing = HEAD.splitlines()[1]
    stimulation = "stimulation: {ramp: 1 s, electrodes: {centre: C3, returns: [Cz], diameter: 20 mm}}"
    written = protocol_file(study / "protocols", *steps, head=f"{head}{timing}\n{stimulation}\nsteps:\n")
    written.replace(written.with_stem(head.split()[1]))
    (study / "design.yaml").write_text(textwrap.dedent(text), encoding="utf-8")
    return study / "design.yaml"


def slower_tracker():
    """A whole cohort is simulated and read sooner with a quarter of the tracker's samples."""
    return mock.patch("labctl_sim.sources.Tracker.RATE", 240.0)


def files_in(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file() and path.suffix != ".lock"}


def options(*faults, report=False):
    return Options(fast=True, report=report, faults=tuple(map(Fault.parse, faults)))


def simulate(
    folder,
    *steps,
    faults=(),
    head=HEAD,
    traits=None,
    participant="P1",
    seed=1,
    report=False,
    channels=32,
    simulation=None,
    **more,
):
    """Run steps in the study ``folder/study``, with a participant who makes no mistakes unless told to."""
    return launch.run(
        protocol_file(folder, *steps, head=head),
        participant,
        study=folder / "study",
        rig=Simulation(channels=channels, traits={"mistakes": 0} | (traits or {}), **(simulation or {})),
        options=options(*faults, report=report),
        seed=seed,
        **more,
    )


@contextmanager
def saying(*commands):
    """Within this, each session is given these commands, each as (seconds since its start, action, text)."""
    attend = Loop._attend

    def attend_and_say(loop):
        if not hasattr(loop, "unsaid"):
            loop.unsaid, loop.began = list(commands), loop.room.clock.now()
        while loop.unsaid and loop.room.clock.now() >= loop.began + loop.unsaid[0][0]:
            _, action, text, *more = loop.unsaid.pop(0)
            loop.command(Operator(action=action, text=text, **dict(*more)))
        attend(loop)

    with mock.patch.object(Loop, "_attend", attend_and_say):
        yield


def since_start(session, event):
    return event.time - session.parts[0].entries[0].time


def bids_errors(root):
    validator = shutil.which("bids-validator-deno", path=sysconfig.get_path("scripts"))
    verdict = subprocess.run([validator, root, "--format", "json"], capture_output=True, text=True, check=False)
    return [issue for issue in json.loads(verdict.stdout)["issues"]["issues"] if issue["severity"] == "error"]


def cli(*arguments, **more):
    """Run a command, and return what it printed. labctl's errors are raised."""
    return CliRunner().invoke(app, [str(argument) for argument in arguments], catch_exceptions=False, **more)


def cli_json(*arguments):
    return json.loads(cli(*arguments, "--json").stdout)
