"""``sim``."""

from contextlib import suppress
from pathlib import Path
from typing import Annotated

import typer

from labctl.cli import common, files
from labctl.errors import InputError, command_line


def sim(
    rig_out: Annotated[Path, typer.Option(help="Where to write the rig file for these devices.")],
    current_log: Annotated[Path | None, typer.Option(help="Log the emulator's current to this TSV file.")] = None,
    driver: Annotated[str, typer.Option(help="The device to emulate: waveplayer or keysight33250a.")] = "waveplayer",
    monitor: Annotated[bool, typer.Option(help="Wire the stimulator's output to the amplifier.")] = True,
    delay: Annotated[str, typer.Option(help="With a monitor, the amplifier's hidden delay.")] = "30 ms",
    tremor: Annotated[bool, typer.Option("--tremor", help="Let the hand shake, at about 5 Hz.")] = False,
    seed: common.Seed = None,
    eeg_from: common.EegFrom = None,
    stream: files.Stream = None,
    unit: files.Unit = None,
    labels: files.Labels = "",
    exclude: files.Exclude = "",
    faults: common.Faults = None,
) -> None:
    """Run the simulated devices alone, until interrupted."""
    from labctl.config.quantities import TIME
    from labctl.config.simulation import Fault, Simulation
    from labctl.console.printing import say
    from labctl.io.files import replace
    from labctl.runner import simulator

    if rig_out.exists() and b"simulator_token" not in rig_out.read_bytes():
        raise InputError(f"{rig_out} is not a simulator's rig, so it is not overwritten. Choose another name.")
    if current_log and current_log.exists():
        raise InputError(f"{current_log} exists, and nothing is ever overwritten. Move it, or choose another name.")
    if (seconds := TIME.parse(delay)) > 1:
        raise InputError(f"--delay is at most 1 s. Write it like '30 ms', not '{delay}'.")
    recording = files.stand_in(eeg_from, stream, unit, labels, exclude)
    simulation = Simulation(
        seed=seed or 0,
        driver=driver,
        monitor=monitor,
        delay=seconds,
        self_tested=False,
        traits={"tremor": simulator.TREMOR_M} if tremor else {},
        faults=tuple(map(Fault.parse, faults or ())),
        **recording,
    )
    simulator.check_faults(simulation)

    def ready(rig: str) -> None:
        replace(rig_out, rig.encode())
        run = command_line("run", "demo", "--participant", "P1", "--rig", rig_out)
        say(f"Simulating. In another terminal: {run}\nAdd --manual to arm and answer by hand. Ctrl-C ends this.")

    with suppress(KeyboardInterrupt):
        simulator.serve(simulation, ready=ready, current_log=current_log)
