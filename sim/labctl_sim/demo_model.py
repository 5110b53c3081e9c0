"""Train the demo's predictor on simulated rests: ``python -m labctl_sim.demo_model protocols/demo-model.json``."""

import sys
from pathlib import Path

import numpy as np

from labctl.config.simulation import Simulation
from labctl.predictor.model import Model
from labctl.predictor.rest import RestData
from labctl.predictor.spec import FeatureSpec
from labctl.streams.layouts import EegLayout
from labctl_sim import scalp
from labctl_sim.devices.base import Current
from labctl_sim.participant import Participant, generator

SEED = 2020


def simulated_rest(person: Participant, seconds: float, rng: np.random.Generator, channels: int = 128) -> RestData:
    head, count = scalp.Scalp(person, channels, rng), round(seconds * scalp.SFREQ)
    layout = EegLayout(labels=head.labels, columns=tuple(range(channels)), scales=(1.0,) * channels, sfreq=scalp.SFREQ)
    rest = RestData(layout, scalp.MAINS_HZ)
    for first in range(0, count, 1000):
        times = np.arange(first, min(first + 1000, count)) / scalp.SFREQ
        rest.extend(times, head.read(len(times), moving=False, current=Current()))
    return rest


def train(participants: int = 100, seconds: float = 30.0) -> Model:
    people = [Participant.draw(Simulation(seed=SEED, participant=str(number))) for number in range(participants)]
    rests = (
        simulated_rest(person, seconds, generator(SEED, str(number), "rest")) for number, person in enumerate(people)
    )
    features = np.array([list(rest.features(FeatureSpec()).log_power.values()) for rest in rests])
    responder = np.array([person.responder for person in people])
    source = f"simulated rests of {seconds:g} s, seed {SEED}, labelled by the simulator's planted effect"
    return Model.fit(features, responder, FeatureSpec(), simulated=True, source=source)


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(train().model_dump_json(indent=2) + "\n", encoding="utf-8")
