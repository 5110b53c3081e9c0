"""Values over the scalp."""

from typing import Any

import numpy as np

from labctl.eeg.montage import flat_positions

MIN_CHANNELS = 4


def draw_topography(panel: Any, values: dict[str, float], limits: tuple[float, float], colours: str = "viridis") -> Any:
    """Draw a head from above, and return the image for a colour bar. None if too few channels have a place."""
    from mne.viz import plot_topomap

    places = flat_positions(list(values))
    if len(places) < MIN_CHANNELS:
        panel.set_axis_off()
        return None
    levels, points = [values[label] for label in places], np.array(list(places.values()))
    return plot_topomap(
        levels,
        points * 0.1,
        sphere=0.1,
        axes=panel,
        vlim=limits,
        cmap=colours,
        contours=0,
        res=48,
        show=False,
    )[0]
