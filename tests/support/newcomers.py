"""Models trained on a small cohort, and the people who come after it."""

import numpy as np
from scipy import signal, special

from labctl.config.simulation import Simulation
from labctl.predictor.model import Model
from labctl.predictor.rest import RestData
from labctl.predictor.spec import FeatureSpec
from labctl.streams.layouts import EegLayout
from labctl_sim.devices.base import Current
from labctl_sim.head import CAP
from labctl_sim.participant import Participant, generator
from labctl_sim.scalp import Scalp

COHORT, RESPONDERS = 19, 7
RATE = 500
GAMMA = FeatureSpec()
ALIKE = np.full((3, 3), 0.6) + 0.4 * np.eye(3)
SHAPES = {
    "independent channels, all differ": (np.eye(3), [1, 1, 1]),
    "independent channels, one differs": (np.eye(3), [1, 0, 0]),
    "correlated channels, all differ": (ALIKE, [1, 1, 1]),
    "correlated channels, one differs": (ALIKE, [1, 0, 0]),
    "variances of 1, 4 and 16, all differ": (np.diag([1, 4, 16]), [1, 2, 4]),
}
"""The channels' covariance, and the direction in which responders differ."""


def forecasts(rng, fit, shape, *, d_prime, cohorts):
    """Return the probabilities that models give to newcomers, and whether each responds."""
    covariance, direction = SHAPES[shape]
    difference = np.array(direction) * d_prime / np.sqrt(direction @ np.linalg.solve(covariance, direction))

    def people(responder):
        return rng.multivariate_normal(np.zeros(3), covariance, len(responder)) + np.outer(responder, difference)

    known = np.arange(COHORT) < RESPONDERS
    newcomers = np.tile(known, 10)
    probabilities = []
    for _ in range(cohorts):
        weights, intercept = fit(people(known), known)
        probabilities.append(special.expit(people(newcomers) @ weights + intercept))
    return np.concatenate(probabilities), np.tile(newcomers, cohorts)


def brier(probabilities, responder):
    return np.mean((probabilities - responder) ** 2)


def simulated(seed, number, seconds, **traits):
    """Return whether someone responds, and their rest as ``(n_times, 32)``."""
    person = Participant.draw(
        Simulation(seed=seed, participant=str(number), rank=(number % 10 + 0.5) / 10, traits=traits)
    )
    head = Scalp(person, 32, generator(seed, str(number), "rest"))
    chunks = [head.read(RATE, moving=False, current=Current()) for _ in range(seconds)]
    return person.responder, np.concatenate(chunks)


def measured(data, spec=GAMMA, labels=CAP[:32]):
    layout = EegLayout(labels=labels, columns=range(len(labels)), scales=[1] * len(labels), sfreq=RATE)
    rest = RestData(layout, 50.0)
    rest.extend(np.arange(len(data)) / RATE, data.astype(np.float32))
    return rest.features(spec)


def filtered(data, hertz, kind, order=4):
    """As an amplifier would."""
    return signal.sosfilt(signal.butter(order, hertz, kind, fs=RATE, output="sos"), data - data[0], axis=0)


def trained(seed, seconds):
    labels, rests = zip(*(simulated(seed, number, seconds) for number in range(COHORT)), strict=True)
    return Model.fit([measured(rest).observation() for rest in rests], labels, GAMMA, simulated=True)
