"""Train the demo's predictor on simulated rests: ``python -m labctl_sim.demo_model protocols/demo-model.json``."""

import sys
from pathlib import Path

import numpy as np

from labctl.config.simulation import Simulation
from labctl.predictor import grid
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
    """Half wear the small cap, so that the model knows both."""
    rests, responder = [], []
    for number in range(participants):
        person = Participant.draw(Simulation(seed=SEED, participant=str(number)))
        rest = simulated_rest(person, seconds, generator(SEED, str(number), "rest"), 32 if number % 2 else 128)
        rests.append(rest.features(FeatureSpec()).observation())
        responder.append(person.responder)
    found = grid.search(np.array([[rest.log_powers for rest in rests]]), np.array(responder))
    return Model.fit(
        rests,
        responder,
        FeatureSpec(),
        simulated=True,
        source=f"simulated rests of {seconds:g} s, seed {SEED}, labelled by the simulator's planted effect",
        nested_accuracy=found.nested_accuracy,
        max_statistic_p=found.max_statistic_p,
    )


if __name__ == "__main__":
    Path(sys.argv[1]).write_text(train().model_dump_json(indent=2) + "\n", encoding="utf-8")
