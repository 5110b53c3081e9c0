"""Band power in short epochs of a participant's first day."""

import re

import numpy as np

from labctl.eeg.names import as_right_handed, find_channels, identify
from labctl.eeg.power import band_bins
from labctl.eeg.quality import Meter
from labctl.errors import InputError
from labctl.store.study import Study
from labctl.study.members import Member

Bands = dict[str, tuple[float, float]]

REACH_BANDS: Bands = {"alpha": (8, 12), "beta": (12, 25), "low-gamma": (25, 45), "gamma": (60, 80)}
MULTITASK_BANDS: Bands = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "beta": (13, 30), "gamma": (60, 90)}
MOTOR_STRIP, LANDMARKS = r"(FCC?|CC?P?)(z|[1-6]h?)", "C3|Cz|C4|Pz"


class BandMeter:
    """Measures the channels that match a pattern, cleaned with the participant's components if they have any.

    `names` are ``CHANNEL BAND``. A left-hander's channels are named as their mirror images. A channel that the
    operator left marked as bad has none, and is not in the average.
    """

    def __init__(self, study: Study, member: Member, channels: str, bands: Bands, seconds: float = 1.0) -> None:
        if member.first_day is None:
            raise InputError("there is no session without stimulation")
        self.session = member.first_day
        setup, unmixing = self.session.header.setup, study.unmixing(member.participant.id)
        cap, marked = setup.required_eeg.labels, self.session.so_far().bad_channels
        self._unmarked = np.array([label not in marked for label in cap])
        labels = tuple(label for label in cap if label not in marked)
        self._meter = Meter(setup.required_eeg.sfreq, (setup.mains,), seconds)
        self._cleaning = None
        if unmixing:
            labels = tuple(find_channels(labels, unmixing.labels))
            self._cleaning = unmixing.weights(cap, self._unmarked, labels).astype(np.float32)
        named = as_right_handed(labels, left_handed=setup.left_handed)
        freqs = self._meter.freqs
        self._picks = [
            index
            for (index, name), site in zip(named.items(), identify(list(named.values())), strict=True)
            if any(re.fullmatch(channels, one, re.IGNORECASE) for one in (name, site.electrode or name))
        ]
        if not self._picks:
            raise InputError("the first day has none of the chosen channels")
        masks = {name: band_bins(freqs, band, (setup.mains,)) for name, band in bands.items() if band[1] <= freqs[-1]}
        self._averaging = np.array([mask / mask.sum() for mask in masks.values()])
        self.names = [f"{named[pick]} {band}" for band in masks for pick in self._picks]
        self.n_times = self._meter.n_times

    def powers(self, eeg: np.ndarray) -> np.ndarray:
        """Return ``(n_epochs, n_names)`` in µV²/Hz, from whole epochs of ``(n_times, n_channels)`` in µV."""
        eeg = np.nan_to_num(eeg)
        eeg = eeg[:, self._unmarked] if self._cleaning is None else eeg @ self._cleaning
        spectra = [self._meter.power(epoch)[:, self._picks] for epoch in eeg.reshape(-1, self.n_times, len(eeg.T))]
        return (self._averaging @ spectra).reshape(len(spectra), -1) + 1e-12
