"""The cap, and how sources in the head reach it."""

from functools import cache

import numpy as np

from labctl.eeg.head import lead_field
from labctl.eeg.montage import positions

_SOURCE_DEPTH = 0.72  # of the radius

# The first 32 make a cap of their own, with the predictor's three channels.
CAP = tuple(
    """
    Fp1 Fp2 F7 F3 Fz F4 F8 FC5 FC1 FC2 FC6 T7 C3 Cz C4 T8 CCP3h CCP4h CP5 CP1 CP2 CP6 P7 P3 Pz P4 P8 O1 Oz O2
    TP9 TP10 AF7 AF3 AFz AF4 AF8 F5 F1 F2 F6 FT7 FC3 FCz FC4 FT8 C5 C1 C2 C6 TP7 CP3 CPz CP4 TP8 P5 P1 P2 P6
    PO7 PO3 POz PO4 PO8 FT9 FT10 PO9 PO10 F9 F10 P9 P10 Fpz Iz AFp1 AFp2 AFF5h AFF1h AFF2h AFF6h FFT9h FFT7h
    FFC5h FFC3h FFC1h FFC2h FFC4h FFC6h FFT8h FFT10h FTT9h FTT7h FCC5h FCC3h FCC1h FCC2h FCC4h FCC6h FTT8h
    FTT10h TTP7h CCP5h CCP1h CCP2h CCP6h TTP8h TPP7h CPP5h CPP3h CPP1h CPP2h CPP4h CPP6h TPP8h TPP10h PPO9h
    PPO5h PPO1h PPO2h PPO6h PPO10h POO9h POO1 POO2 POO10h OI1h OI2h TPP9h
    """.split()  # noqa: SIM905
)


@cache
def dipole_patterns(labels: tuple[str, ...], under: tuple[str, ...]) -> np.ndarray:
    """Return ``(len(under), len(labels))``: the potentials of a radial dipole beneath each named electrode.

    Each pattern is 1 at the electrode above its dipole.
    """
    directions = np.array([positions(CAP)[name] for name in under])
    radial = np.einsum("sck,sk->sc", lead_field(CAP, directions * _SOURCE_DEPTH), directions)
    return (radial / radial.max(axis=1, keepdims=True))[:, [CAP.index(label) for label in labels]]


def surface_pattern(labels: tuple[str, ...], around: str, width: float) -> np.ndarray:
    """Return the pattern of a source outside the skull, which falls off over `width` radians."""
    (centre,) = positions([around]).values()
    angles = np.arccos(np.clip(np.array(list(positions(labels).values())) @ centre, -1, 1))
    return np.exp(-0.5 * (angles / width) ** 2)
