"""Speed and smoothness of a movement."""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy import fft, signal

from labctl.messages import Record

GRID_HZ = 1000.0
_SPARC_STEP = 5
_MOVING_SHARE = 0.1  # of peak speed
_PATH_POINTS = 24


class Kinematics(Record):
    """Measures of one movement, in metres and seconds."""

    duration_s: float
    mean_speed_m_s: float
    peak_speed_m_s: float
    reaction_time_s: float
    movement_speed_m_s: float
    path_length_m: float
    narj: float
    movement_narj: float | None = None
    """From the onset of movement, so without the reaction time. Sessions from before format 3 have none."""
    sparc: float | None
    path: tuple[tuple[float, float, float], ...]


@cache
def _lowpass(cutoff: float) -> np.ndarray:
    return signal.butter(4, cutoff, fs=GRID_HZ, output="sos")


class Motion(NamedTuple):
    """A movement at 1 kHz: ``(3, n_times)`` places, and the size of its velocity and of its jerk."""

    places: np.ndarray
    speed: np.ndarray
    jerkiness: np.ndarray


def smoothed(times: np.ndarray, positions: np.ndarray, *, start: float, stop: float, cutoff: float) -> Motion:
    """Return the movement from `start` to `stop` in `positions` of shape ``(n_times, 3)``.

    All the data are resampled to 1 kHz and low-passed (fourth order, zero phase) before they are
    differentiated, so pass some from beyond each end if there are any.
    """
    before = int((start - times[0]) * GRID_HZ)
    grid = start + np.arange(-before, int((times[-1] - start) * GRID_HZ + 1e-6) + 1) / GRID_HZ
    uniform = np.array([np.interp(grid, times, axis) for axis in positions.T])
    margin = round(3 * GRID_HZ / cutoff)
    padded = np.pad(uniform, ((0, 0), (margin, margin)), "reflect", reflect_type="odd")
    smooth = signal.sosfiltfilt(_lowpass(cutoff), padded)
    velocity = np.gradient(smooth, axis=1) * GRID_HZ
    jerk = np.gradient(np.gradient(velocity, axis=1), axis=1) * GRID_HZ**2
    window = slice(margin + before, margin + before + round((stop - start) * GRID_HZ) + 1)
    speed, jerkiness = (np.linalg.norm(rate[:, window], axis=0) for rate in (velocity, jerk))
    return Motion(smooth[:, window], speed, jerkiness)


def measure(times: np.ndarray, positions: np.ndarray, *, start: float, stop: float, cutoff: float = 6.0) -> Kinematics:
    return measure_motion(smoothed(times, positions, start=start, stop=stop, cutoff=cutoff), stop - start)


def measure_motion(motion: Motion, duration: float) -> Kinematics:
    """NARJ is T³ times the mean magnitude of jerk (Mastakouri 2020, 4.3.4). The onset is at a tenth of peak speed."""
    places, speed, jerkiness = motion
    slow = np.flatnonzero(speed[: speed.argmax()] < _MOVING_SHARE * speed.max())
    onset = int(slow[-1]) + 1 if len(slow) else 0
    marks = np.linspace(0, len(speed) - 1, _PATH_POINTS).round().astype(int)
    return Kinematics(
        duration_s=duration,
        mean_speed_m_s=speed.mean(),
        peak_speed_m_s=speed.max(),
        reaction_time_s=onset / GRID_HZ,
        movement_speed_m_s=speed[onset:].mean(),
        path_length_m=speed.mean() * duration,
        narj=duration**3 * jerkiness.mean(),
        movement_narj=max(duration - onset / GRID_HZ, 0.0) ** 3 * jerkiness[onset:].mean(),
        sparc=sparc(speed[::_SPARC_STEP], GRID_HZ / _SPARC_STEP) if speed.max() > 1e-9 else None,
        path=places[:, marks].T.round(4).tolist(),
    )


def sparc(speed: np.ndarray, sfreq: float, *, fmax: float = 10.0, threshold: float = 0.05) -> float:
    """Return the spectral arc length of a speed profile (Balasubramanian et al. 2015).

    This is minus the length of the normalised magnitude spectrum, up to the last frequency below
    `fmax` at which it reaches `threshold`, with that range of frequencies scaled to one.
    """
    n_fft = 16 * 2 ** int(np.ceil(np.log2(len(speed))))
    magnitude = np.abs(fft.rfft(speed, n_fft))[: int(fmax * n_fft / sfreq) + 1]
    magnitude /= magnitude.max()
    curve = magnitude[: np.flatnonzero(magnitude >= threshold)[-1] + 1]
    return -float(np.hypot(1 / max(len(curve) - 1, 1), np.diff(curve)).sum())
