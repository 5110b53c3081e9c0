"""One run of a session: who, what, where and how."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from labctl.archive.sessions import Part
from labctl.config.rig import Rig
from labctl.config.simulation import Fault, Simulation
from labctl.predictor.unmixing import Unmixing
from labctl.runner.experiment import Experiment
from labctl.runner.prescribing import StudyPrescriber
from labctl.runner.prescriptions import Case
from labctl.session.events import Event
from labctl.session.setup import rest_specs
from labctl.session.so_far import SoFar
from labctl.session.stimulation import RECOVERY_S
from labctl.stimulation.interface import Clock
from labctl.store.entries import new_key
from labctl.store.journal import PartFiles
from labctl.store.register import Participant, Person
from labctl.store.study import Study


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
    mouse: bool = False
    """Take the mouse in the participant's window for the tracker."""
    terminal: bool = False
    """Print progress to standard error, and take commands from standard input."""
    report: bool = True
    """Write ``report.html`` at the end."""
    faults: tuple[Fault, ...] = ()
    """Mishaps to rehearse, with the simulator."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """It runs on the rig at `rig_path`, or else on a `simulation`."""

    experiment: Experiment
    study: Study
    participant: Participant
    seed: int
    options: Options
    rig_path: Path | None = None
    simulation: Simulation | None = None
    session: str = field(default_factory=new_key)
    """Its key in the register."""
    folder_name: str = ""
    """By default ``ses-NAME``."""
    again: str = ""
    """Why it takes the place of an earlier session of its name."""
    part_number: int = 1
    earlier_parts: tuple[Part, ...] = ()
    amendments: tuple[str, ...] = ()
    dry: bool = False
    """Preflight only: the guard is asked for nothing, and keeps no books."""

    @property
    def part(self) -> Part:
        name = self.folder_name or f"ses-{self.experiment.protocol.name}"
        return Part(self.study.participant_folder(self.participant.id) / name, self.part_number)

    def person(self) -> Person:
        """Return what the register has on the participant, which for a new one is nothing."""
        return self.study.register().people.get(self.participant.key) or Person(self.participant)

    def so_far(self) -> SoFar:
        return SoFar.after(event for part in self.earlier_parts for event in part.messages(Event))

    def unmixing(self) -> Unmixing | None:
        """Return the participant's stored components, if the protocol's features need them."""
        specs = rest_specs(self.experiment.protocol, self.experiment.models, (), left_handed=False).values()
        stored = self.study.unmixing(self.participant.id) if any(spec.ica for spec in specs) else None
        return stored.without_excerpts() if stored else None

    def kept_frequencies(self) -> dict[str, float]:
        first = self.person().first_frequencies()
        return {key: first[key] for key, own in self.experiment.protocol.peaks.items() if own.keep and key in first}

    def recovering(self, clock: Clock) -> bool:
        """Return whether the amplifier may still be at its rail from the participant's last current."""
        # A check may name nobody, and still find the last participant under the cap.
        ended = self.study.register().last_current_ended() if self.dry else self.person().current_over_at
        return clock.wall() < ended + RECOVERY_S

    def prescriber(self, rig: Rig) -> StudyPrescriber:
        """Return what the guard needs. Only the guard's calls on it look up the participant's order."""
        case = Case(
            study=self.study,
            participant=self.participant,
            session=self.session,
            part=PartFiles(self.part.folder, self.part_number),
            protocol=self.experiment.protocol,
            protocol_path=self.experiment.path,
            protocol_in_file=self.experiment.in_file,
            has_design=bool(self.experiment.design),
            rig_path=self.rig_path,
            dry=self.dry,
        )
        return StudyPrescriber(rig, case, simulated=claims_simulator(rig))


def claims_simulator(rig: Rig) -> bool:
    """Return whether a rig has a token and only loopback ports. Preflight then has the simulator vouch for it."""
    ports = [device.port for device in (rig.stimulator, rig.marker_box) if device]
    return bool(rig.simulator_token) and all(re.fullmatch(r"socket://127\.0\.0\.1:\d+", port or "") for port in ports)
