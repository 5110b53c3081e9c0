"""A four-shell spherical head: what a dipole inside it gives at the electrodes."""

from collections.abc import Sequence

import numpy as np

from labctl.eeg.montage import positions

RADIUS = 0.09


def lead_field(labels: Sequence[str], dipoles: np.ndarray) -> np.ndarray:
    """Return ``(n_dipoles, n_channels, 3)``, for places ``(n_dipoles, 3)`` given in head radii."""
    import mne

    info = mne.create_info(list(labels), 500.0, "eeg")
    scalp = {label: place * RADIUS for label, place in positions(labels).items()}
    info.set_montage(mne.channels.make_dig_montage(scalp, coord_frame="head"))
    with mne.use_log_level("error"):
        space = mne.setup_volume_source_space(pos={"rr": dipoles * RADIUS, "nn": np.ones_like(dipoles) / np.sqrt(3)})
        forward = mne.make_forward_solution(info, None, space, mne.make_sphere_model((0.0, 0.0, 0.0), RADIUS))
    return forward["sol"]["data"].reshape(len(labels), -1, 3).transpose(1, 0, 2)
