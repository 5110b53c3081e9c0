"""One run of a session: who, what, where and how."""

import os
import re
from dataclasses import dataclass, field
from pathlib import Path

from labctl.config.rig import Rig
from labctl.config.simulation import Fault, Simulation
from labctl.predictor.spec import FeatureSpec
from labctl.predictor.unmixing import Unmixing
from labctl.runner.experiment import Experiment
from labctl.session.events import Event
from labctl.session.progress import Progress
from labctl.session.setup import rest_specs
from labctl.stimulation.ledger import Ledger
from labctl.stimulation.prescriber import Prescriber
from labctl.store.sessions import Part
from labctl.store.study import Participant, Study


@dataclass(frozen=True, kw_only=True)
class Options:
    """How a session is run. None of it changes what the protocol does."""

    headless: bool = False
    """Open no window."""
    console: bool = True
    """Open the operator's window, where there is a screen."""
    fast: bool = False
    """Run the simulator and everything else in this process, on a virtual clock."""
    manual: bool = False
    """On a simulated rig too, wait for the operator to arm and answer."""
    terminal: bool = False
    """Print progress to standard error, and take commands from standard input."""
    report: bool = True
    """Write ``report.html`` at the end."""
    faults: tuple[Fault, ...] = ()
    """Mishaps to rehearse, with the simulator."""


@dataclass(frozen=True, kw_only=True)
class Job:
    experiment: Experiment
    study: Study
    participant: Participant
    seed: int
    options: Options
    simulation: Simulation | None = None
    part_number: int = 1
    history: list[Event] = field(default_factory=list)
    """The events of earlier parts."""
    dry: bool = False
    """Preflight only: the guard is asked for nothing, and keeps no books."""

    @property
    def part(self) -> Part:
        return Part(self.study.session_folder(self.participant.id, self.experiment.protocol.name), self.part_number)

    def progress(self) -> Progress:
        return Progress.after(self.history)

    def specs(self) -> list[FeatureSpec]:
        experiment = self.experiment
        return [*rest_specs(experiment.protocol, experiment.models, left_handed=self.participant.left_handed).values()]

    def unmixing(self) -> Unmixing | None:
        """Return the participant's stored components, if the protocol's features need them."""
        return self.study.unmixing(self.participant.id) if any(spec.ica for spec in self.specs()) else None

    def books(self, rig: Rig) -> Prescriber:
        """Return what the guard needs. Only the guard's calls on it read the sealed folder."""
        protocol, who = self.experiment.protocol, self.participant.id
        return Prescriber(
            rig,
            protocol.name,
            Ledger(Path(os.devnull)) if self.dry else self.study.ledger(who),
            Path(os.devnull) if self.dry else self.study.sealed.folder / f"sub-{who}_ses-{protocol.name}.jsonl",
            blinded=protocol.blinded,
            simulated=claims_simulator(rig),
            protocol=protocol,
            participant=who,
            stratum=self.participant.stratum,
            sealed=self.study.sealed,
        )


def claims_simulator(rig: Rig) -> bool:
    """Return whether a rig has a token and only loopback ports. Preflight then has the simulator vouch for it."""
    ports = [device.port for device in (rig.stimulator, rig.marker_box) if device]
    return bool(rig.simulator_token) and all(re.fullmatch(r"socket://127\.0\.0\.1:\d+", port or "") for port in ports)
