"""A guard by itself, on a virtual clock."""

from helpers import CALIBRATE, HEAD, new_study, protocol_file
from labctl.config.loading import parse_settings
from labctl.config.rig import Rig
from labctl.config.simulation import Simulation
from labctl.io.pipes import Beat
from labctl.runner.experiment import Experiment
from labctl.runner.fast import VirtualClock
from labctl.runner.job import Job, Options
from labctl.stimulation import requests as say
from labctl.stimulation.guard.machine import Guard
from labctl.store.register import Participant
from labctl.store.study import Study
from labctl_sim.world import World

BLOCKS = CALIBRATE, "reach: {duration: 60 s, stimulation: A}", "reach: {duration: 60 s, stimulation: B}"
PARTICIPANT = Participant(id="P", key="P")
HEAD = HEAD.replace("ramp: 1 s", "ramp: 5 s")


class Room:
    """A guard on a real rig, as far as it can tell. Block A is `first`."""

    def __init__(self, folder, *, head=HEAD, first="real", driver="waveplayer", rig=("", ""), blocks=BLOCKS):
        self.clock, self.study = VirtualClock(), Study(folder / "study")
        self.world = World(Simulation(channels=4, driver=driver), self.clock, "socket://127.0.0.1:1")
        text = self.world.rig_text().replace("simulator_token", "#").replace(*rig)
        self.rig = parse_settings(text.encode(), Rig, "rig")
        self.experiment = Experiment.load(protocol_file(folder, *blocks, head=head))
        if not self.study.exists:
            new_study(self.study.folder, first).record(PARTICIPANT.enrolment())
        self.opened = self.replace_guard()

    def replace_guard(self, part=1, **hooks):
        job = Job(
            experiment=self.experiment,
            study=self.study,
            participant=PARTICIPANT,
            seed=0,
            options=Options(),
            session=self.experiment.protocol.name,
            part_number=part,
        )
        self.guard = Guard(job.prescriber(self.rig), self.clock, self.world.open_port, **hooks)
        return self.guard.open()

    def counted(self, step=1):
        return self.study.register().person("P").most_in_block("test", step)

    def send(self, *requests):
        return [reply for request in requests for reply in self.guard.handle(request)]

    def start(self, step=1, **more):
        return self.send(say.Prepare(step=step, **more), say.Arm(step=step, by="operator"), say.Start(step=step))[-1]

    def wait(self, seconds, *, beat=True):
        """Return the replies, and keep the current at each tenth of a second in `trace`."""
        replies, self.trace = [], []
        for _ in range(round(seconds * 10)):
            self.trace.append(self.world.current().size)
            self.clock.sleep(0.1)
            replies += self.send(*[Beat()] * beat) + self.guard.poll()
        return replies

    @property
    def sealed_log(self):
        return self.study.sealed.log("test").read_text()
