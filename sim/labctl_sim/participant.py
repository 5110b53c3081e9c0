"""Who the simulated participant is."""

import zlib
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from labctl.config.simulation import Simulation
from labctl.errors import InputError, suggest
from labctl_sim.devices.base import Current

RESPONDER_SHARE, NEGATIVE_SHARE = 0.3, 0.2
D_PRIME = 2.5
MUSCLE_SPREAD = 0.4  # in log units
_NEAR = 1.03  # a device gives a frequency and an amplitude only so exactly


def generator(seed: int, *names: str) -> np.random.Generator:
    """Return random numbers that belong to one part of one simulation alone."""
    return np.random.Generator(np.random.SFC64([seed, *(zlib.crc32(name.encode()) for name in names)]))


@dataclass(frozen=True)
class Participant:
    effect: float
    """How much faster they reach under 1 mApp, in standard deviations of their trials."""
    gamma: float
    """Strength of the high-gamma sources, in standard deviations within a group."""
    vigour: float
    alpha: float
    alpha_hz: float
    muscle: float = 1.0
    """How tense their scalp is all the time, against the usual. It shares the band with gamma."""
    mistakes: float = 0.05
    """Share of trials in which they start early or miss the cue."""
    beta_cause: float = 0.0
    """How much beta over the left motor cortex, which then waxes and wanes, slows the reach that follows it."""
    beta_mediator: float = 0.0
    """With 1, current acts on speed only by lowering that beta, which recovers over half a minute."""
    speed_gain: float = 0.0
    """The share by which they reach faster under the one current that they are attuned to."""
    alpha_gain: float = 0.0
    """The share by which that current leaves their alpha sources with more power, for the rest of the session."""
    tremor: float = 0.0
    """By how many metres their hand shakes up and down, at about 5 Hz."""
    attuned_from_hz: float = 0.0
    attuned_to_hz: float = 0.0
    attuned_ma_pp: float = 0.0

    def is_attuned_to(self, current: Current) -> bool:
        in_range = self.attuned_from_hz / _NEAR <= current.hz <= self.attuned_to_hz * _NEAR
        return in_range and self.attuned_ma_pp / _NEAR <= current.ma_pp <= self.attuned_ma_pp * _NEAR

    @property
    def responder(self) -> bool:
        return self.effect > 0

    @classmethod
    def draw(cls, simulation: Simulation) -> Self:
        rng = generator(simulation.seed, simulation.participant)
        kind, size = rng.random(), rng.random()
        kind = kind if simulation.rank is None else simulation.rank
        if kind < RESPONDER_SHARE:
            effect = 0.6 + 0.9 * size
        else:
            effect = -0.5 - 0.6 * size if kind < RESPONDER_SHARE + NEGATIVE_SHARE else 0.0
        effect = simulation.traits.get("effect", effect)
        drawn = cls(
            effect=effect,
            gamma=rng.normal(D_PRIME / 2 if effect > 0 else -D_PRIME / 2),
            vigour=rng.lognormal(0, 0.12),
            alpha=rng.lognormal(0, 0.25),
            alpha_hz=rng.normal(10, 0.7),
            muscle=rng.lognormal(0, MUSCLE_SPREAD),
        )
        for trait in simulation.traits.keys() - vars(drawn).keys():
            raise InputError(f"The simulated participant has no trait '{trait}'. {suggest(trait, vars(drawn))}")
        return replace(drawn, **simulation.traits)
