"""Synthetic EEG: rhythms and background mixed through the head, with artefacts and the amplifier's range."""

import numpy as np
from scipy import signal

from labctl_sim.devices.base import Current
from labctl_sim.head import CAP, dipole_patterns, surface_pattern
from labctl_sim.participant import Participant

SFREQ = 500.0
RANGE_UV = 3276.7
MAINS_HZ = 50.0
SENSOR_UV = 1.2
GAMMA_UV, GAMMA_STEP = 2.6, 0.3  # RMS, and its change in log units for each SD of the trait
DRIFT_SD, DRIFT_S = 0.35, 240.0
ARTEFACT_UV_PER_MA = 60_000.0
RECOVERY_S = 0.4
RAIL_S, RAILS_AT_MA = 20.0, 0.1
"""After current of this size, the amplifier stays at its rail for so long."""
BETA_UV, WAXING_S, PRIMED_S = 3.5, 3.0, 30.0
STEADY_MUSCLE_UV = 0.7
"""At the top of the head, in someone of usual tension. There is twice as much at the rim."""
EYES_CLOSED_ALPHA = 2.0
"""The factor on its amplitude."""
ENTRAINING_S = 15.0
"""So long of the current that someone is attuned to leaves its after-effect. A sham that fades is over before."""
TIRING_S = 900.0
"""The time constant with which alpha, beta and muscle grow over a session."""

_BLOCK = 1000
_PLANTED_BETA = 3.0
_BACKGROUND = CAP[:32]
_ALPHA, _BETA, _GAMMA = ("PO3", "PO4"), ("C3", "C4"), ("CCP3h", "CCP4h", "CPz")
_TEMPLES = "FT9", "FT10"

# The rows of the sources, after those of the background and alpha.
_TEMPLE_ROWS, _BETA_ROWS, _GAMMA_ROWS = slice(34, 36), slice(36, 38), slice(38, 41)
_CHANGING_ROWS = slice(32, 41)  # from alpha on
_LEFT_BETA = _BETA_ROWS.start - _CHANGING_ROWS.start
_WHEN_TIRED = np.repeat([0.3, 0.2, 0.2, 0.0], [2, 2, 2, 3])
_WHEN_MOVING = np.repeat([-0.4, 0.6, -0.9, 0.25], [2, 2, 2, 3])
"""How the log amplitude of alpha, temporal muscle, beta and gamma changes. A faster reach changes it more."""


class _Noise:
    """White noise through a filter, scaled to a given RMS."""

    def __init__(self, b: np.ndarray, a: np.ndarray, rms: float) -> None:
        impulse = signal.lfilter(b, a, signal.unit_impulse(4000))
        self._b, self._a = b * rms / np.linalg.norm(impulse), a
        self._state = np.zeros(max(len(a), len(b)) - 1)

    def shape(self, white: np.ndarray) -> np.ndarray:
        shaped, self._state = signal.lfilter(self._b, self._a, white, zi=self._state)
        return shaped


def _one_over_f(knee_hz: float, rms: float) -> _Noise:
    """Alternating poles and zeros give power that falls as 1/f, and faster above the knee."""
    poles, zeros = (np.exp(-2 * np.pi * np.array(hz) / SFREQ) for hz in ([0.7, 4.0, knee_hz], [1.7, 10.0]))
    return _Noise(np.poly(zeros), np.poly(poles), rms)


def _rhythm(fmin: float, fmax: float, rms: float) -> _Noise:
    b, a = signal.butter(2, (fmin, fmax), "bandpass", fs=SFREQ)
    return _Noise(b, a, rms)


class Scalp:
    """Its random numbers never depend on the current."""

    def __init__(self, person: Participant, n_channels: int, rng: np.random.Generator) -> None:
        self.labels, self._rng = CAP[:n_channels], rng
        self._gamma, self.drift = person.gamma, rng.normal(0, DRIFT_SD)
        self._sources = [
            *(_one_over_f(knee, 8.0) for knee in rng.permutation(np.geomspace(4, 14, len(_BACKGROUND)))),
            *(
                _rhythm(person.alpha_hz + shift - 1, person.alpha_hz + shift + 1, 9 * person.alpha)
                for shift in (-0.3, 0.3)
            ),
            *(_rhythm(40, 220 - 30 * side, 2.5) for side in (0, 1)),  # temporal muscles
            *(_rhythm(16 + 2 * side, 22 + 2 * side, BETA_UV) for side in (0, 1)),
            *(_rhythm(75 + 5 * k, 165 + 5 * k, GAMMA_UV * share) for k, share in enumerate((1, 0.9, 0.6))),
        ]
        brain = dipole_patterns(self.labels, (*_BACKGROUND, *_ALPHA, *_BETA, *_GAMMA))
        steady, beta, gamma = np.split(brain, [-5, -3])
        muscles = [surface_pattern(self.labels, place, 0.25) for place in _TEMPLES]
        blink = surface_pattern(self.labels, "Fpz", 0.45)
        mains = rng.normal(1, 0.3, n_channels)
        self._mixing = np.vstack([steady, *muscles, beta, gamma, blink, mains]).astype(np.float32)
        towards_rim = 2 - surface_pattern(self.labels, "Cz", 1.0)
        self._steady_muscle = (STEADY_MUSCLE_UV * person.muscle * towards_rim).astype(np.float32)
        self._artefact = 0.05 + surface_pattern(self.labels, "C3", 0.5)
        self._ready = np.empty((0, n_channels), np.float32)
        self._changing = np.empty((0, len(_WHEN_MOVING)), np.float32)  # the sources within `_ready` that can change
        self._last_beta = np.full(int(SFREQ), BETA_UV * _PLANTED_BETA, np.float32)  # its usual size
        self._made = self._read = 0
        self._effort = self._charge = self._railed_for = 0.0
        self._person = person
        self._waxing = _Noise(np.ones(1), np.array([1, -np.exp(-1 / (WAXING_S * SFREQ))]), 0.5)
        self.eyes_closed = False
        self.shows_current = True
        """Unless its amplifier adds the artefact itself."""
        self._attuned_for = 0.0
        self.primed = 0.0
        """How far current has shifted the left beta, from 0 to 1."""

    def beta_pace(self) -> float:
        """Return the factor on speed that the left beta's power over the last second gives."""
        if not self._person.beta_cause:
            return 1.0
        power = np.average(self._last_beta**2, weights=np.hanning(SFREQ) ** 2)
        return float((power / (BETA_UV * _PLANTED_BETA) ** 2) ** (-0.2 * self._person.beta_cause))

    def read(self, count: int, *, moving: float, current: Current) -> np.ndarray:
        """Return the next ``(count, n_channels)`` in µV. `moving` is 0 at rest, and 1 in a reach of usual speed."""
        while len(self._ready) < count:
            self._make_block()
        data, changing = self._ready[:count], self._changing[:count]
        self._ready, self._changing = self._ready[count:], self._changing[count:]
        seconds = count / SFREQ
        self._effort += (min(moving, 2.0) - self._effort) * min(1.0, seconds / 0.2)
        goal = min(current.ma_pp, 1.0)
        self.primed += (goal - self.primed) * min(1.0, seconds / (1.0 if goal > self.primed else PRIMED_S))
        changes = _WHEN_MOVING * self._effort
        changes[_LEFT_BETA] -= 0.6 * self._person.beta_mediator * self._person.effect * self.primed
        self._attuned_for += seconds * self._person.is_attuned_to(current)
        alpha = self._alpha_factor()
        changes[: len(_ALPHA)] += np.log(alpha)
        gains = np.exp(changes, dtype=np.float32)
        if self._effort > 1e-3 or self._person.beta_mediator or alpha != 1:
            data += (changing * (gains - 1)) @ self._mixing[_CHANGING_ROWS]
        if self._person.beta_cause:
            beta = changing[:, _LEFT_BETA] * gains[_LEFT_BETA]
            self._last_beta = np.concatenate([self._last_beta, beta])[count:]
        if self.shows_current:
            self._add_artefact(data, current)
        self._read += count
        return data

    def _add_artefact(self, data: np.ndarray, current: Current) -> None:
        count, seconds = len(data), len(data) / SFREQ
        self._charge = max(current.size, self._charge * np.exp(-seconds / RECOVERY_S) - 0.01 * seconds, 0.0)
        if self._charge:
            wave = np.sin(2 * np.pi * current.hz * (self._read + np.arange(count)) / SFREQ) * current.ma_pp / 2
            offset = current.ma_dc + 0.02 * self._charge
            data += np.outer(
                ((wave + offset) * ARTEFACT_UV_PER_MA).astype(np.float32), self._artefact.astype(np.float32)
            )
            np.clip(data, -RANGE_UV, RANGE_UV, out=data)
        if current.size >= RAILS_AT_MA:
            self._railed_for = RAIL_S
        elif self._railed_for > 0:
            data[: round(self._railed_for * SFREQ)] = np.where(self._artefact < 0, -RANGE_UV, RANGE_UV)
            self._railed_for -= seconds

    def _alpha_factor(self) -> float:
        after_effect = np.sqrt(1 + self._person.alpha_gain) if self._attuned_for >= ENTRAINING_S else 1.0
        return float(after_effect * (EYES_CLOSED_ALPHA if self.eyes_closed else 1.0))

    def _make_block(self) -> None:
        rng, time = self._rng, (self._made + np.arange(_BLOCK)) / SFREQ
        white = rng.standard_normal((len(self._sources), _BLOCK))
        sources = np.array([source.shape(row) for source, row in zip(self._sources, white, strict=True)], np.float32)
        keep = np.exp(-_BLOCK / SFREQ / DRIFT_S)
        self.drift = keep * self.drift + rng.normal(0, DRIFT_SD * np.sqrt(1 - keep**2))
        sources[_GAMMA_ROWS] *= np.exp(GAMMA_STEP * (self._gamma + self.drift))
        clenched = np.where(rng.random((2, 1)) < 0.03, 3.0, 1.0)  # or a swallow
        sources[_TEMPLE_ROWS] *= clenched * np.sqrt(self._person.muscle)
        tired = 1 - np.exp(-time[0] / TIRING_S)
        sources[_CHANGING_ROWS] *= np.exp(_WHEN_TIRED * tired)[:, None]
        if self._person.beta_cause:
            sources[_BETA_ROWS.start] *= _PLANTED_BETA * np.exp(self._waxing.shape(rng.standard_normal(_BLOCK)))
        blink = np.zeros(_BLOCK)
        if rng.random() < 0.5:
            start = rng.integers(_BLOCK - 150)
            blink[start : start + 150] = rng.normal(130, 20) * np.hanning(150)
        mains = sum(size * np.sin(2 * np.pi * MAINS_HZ * k * time) for k, size in ((1, 6.0), (2, 0.8), (3, 1.5)))
        block = np.vstack([sources, blink, mains], dtype=np.float32).T @ self._mixing
        noise = rng.standard_normal(block.shape, np.float32)
        block += np.float32(SENSOR_UV) * noise
        # Each electrode lies over muscle fibres of its own. This difference peaks at 125 Hz. Run backwards, it is
        # as good as fresh noise, which would be slow to draw.
        fibres = noise - np.roll(noise, 2, axis=0)
        block += self._steady_muscle * fibres[::-1]
        self._ready = np.concatenate([self._ready, block])
        self._changing = np.concatenate([self._changing, sources[_CHANGING_ROWS].T])
        self._made += _BLOCK
