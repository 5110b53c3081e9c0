"""The runner's view of the simulator, which it finds through an entry point."""

import time
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from pathlib import Path
from queue import SimpleQueue
from typing import Any, ClassVar, Protocol

import numpy as np

from labctl import plugins
from labctl.config import protocol as protocols
from labctl.config.roles import TRACKER
from labctl.config.simulation import Fault, Simulation
from labctl.errors import InputError, LabctlError, suggest
from labctl.io.children import Child
from labctl.io.pipes import Closed, Link
from labctl.stimulation.interface import Clock
from labctl.streams import loopback
from labctl.streams.header import Header

LINGER_S = 3.0
TREMOR_M = 0.004


class World(Protocol):
    """A participant and the devices around them."""

    FAULTS: ClassVar[Collection[str]]
    headers: dict[str, Header]

    def __init__(self, simulation: Simulation, clock: Clock, port: str) -> None: ...

    @classmethod
    def truth(cls, simulation: Simulation) -> dict[str, float]:
        """Return the traits that the participant was given."""

    def rig_text(self) -> str:
        """Return the rig file that fits these devices."""

    def samples(self, streams: Collection[str]) -> Iterator[tuple[str, np.ndarray, np.ndarray]]:
        """Yield what each stream has produced since the last call."""

    def hear(self, marker: str) -> None:
        """Take in one of labctl's markers."""

    def open_port(self, port: str, **options: Any) -> Any:
        """Return a connection to the stimulator's emulator that runs on the world's clock."""


class Simulator(Protocol):
    """The module that the entry point names."""

    World: type[World]

    def serve(
        self,
        simulation: Simulation,
        *,
        ready: Callable[[str], None],
        done: Callable[[], bool],
        current_log: Path | None,
    ) -> None:
        """Run in real time over LSL and a socket until `done`. `ready` gets the rig's text."""


def _simulator() -> Simulator:
    simulator: Simulator = plugins.load("simulators", "default")
    return simulator


def world_class() -> type[World]:
    return _simulator().World


def create_world(simulation: Simulation, clock: Clock, port: str) -> World:
    return world_class()(simulation, clock, port)


def fit_for(simulation: Simulation, protocol: protocols.Protocol, faults: tuple[Fault, ...]) -> Simulation:
    """Return it with these faults, and with what locked trains need: a monitor, and for the hand a tremor."""
    changes: dict[str, Any] = {"faults": faults}
    if protocol.rhythm:
        changes["monitor"] = True
    if protocol.rhythm and protocol.rhythm.stream == TRACKER:
        changes["traits"] = {"tremor": TREMOR_M} | simulation.traits
    return simulation.model_copy(update=changes)


def check_faults(simulation: Simulation, also: Collection[str] = ()) -> None:
    """Refuse a fault that neither the simulator knows nor is among `also`."""
    known = [*world_class().FAULTS, *also] if simulation.faults else []
    for fault in simulation.faults:
        if fault.name not in known:
            raise InputError(f"There is no fault '{fault.name}'. {suggest(fault.name, known)}")


def serve(
    simulation: Simulation,
    *,
    ready: Callable[[str], None],
    done: Callable[[], bool] = lambda: False,
    current_log: Path | None = None,
) -> None:
    """Run the simulated devices in this process, with LSL kept on this computer."""
    loopback.confine()
    _simulator().serve(simulation, ready=ready, done=done, current_log=current_log)


@contextmanager
def simulator_process(simulation: Simulation) -> Iterator[bytes]:
    """Run the simulated devices in a process of their own, and yield their rig file's contents."""
    loopback.confine()
    replies: SimpleQueue[Any] = SimpleQueue()
    child = Child("simulator", f"{__name__}:_serve_child", (simulation,), replies.put)
    try:
        reply = replies.get()
        if not isinstance(reply, str):
            raise reply if isinstance(reply, Exception) else LabctlError("The simulator failed to start.")
        yield reply.encode()
    finally:
        child.kill()


def _serve_child(connection: Any, simulation: Simulation) -> None:
    """If the runner dies, the devices stay a little longer, so that the guard can switch them off."""
    gone: list[float] = []
    link = Link(connection, lambda item: gone.append(time.monotonic()) if isinstance(item, Closed) else None)
    try:
        serve(simulation, ready=link.send, done=lambda: bool(gone) and time.monotonic() > gone[0] + LINGER_S)
    except (LabctlError, OSError) as error:
        link.send(error)
        link.close()
