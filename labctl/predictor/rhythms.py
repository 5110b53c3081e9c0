"""What a design takes from a rest: a person's own frequency, and a band's absolute power."""

import numpy as np

from labctl.eeg.peaks import Spectrum, find_summit
from labctl.eeg.power import band_bins
from labctl.errors import InputError
from labctl.predictor.features import FoundPeak
from labctl.predictor.rest import RestData
from labctl.predictor.spec import FeatureSpec


def own_frequency(rest: RestData, spec: FeatureSpec) -> FoundPeak:
    """Look for a peak in the spec's band, at its one channel."""
    try:
        (spectrum,) = _spectra(rest, spec)
    except InputError as error:
        return FoundPeak(reason=str(error))
    summit = find_summit(spectrum, spec.band, rest.mains)
    if summit is None:
        return FoundPeak(reason="The spectrum has no peak in that range.")
    height_db = round(summit.height_db, 1)
    if not summit.is_clear:
        reason = f"The spectrum has no clear peak: at {summit.hz:g} Hz it is {height_db:g} dB over its 1/f fit."
        return FoundPeak(height_db=height_db, reason=reason)
    return FoundPeak(hz=summit.hz, height_db=height_db)


def band_level(rest: RestData, spec: FeatureSpec) -> float:
    """Return the power in dB of 1 µV²/Hz, averaged over channels. Raises `InputError` if the rest is not usable."""
    powers = [one.density[band_bins(one.freqs, spec.band, rest.mains)].mean() for one in _spectra(rest, spec)]
    return float(np.mean(10 * np.log10(powers)))


def _spectra(rest: RestData, spec: FeatureSpec) -> list[Spectrum]:
    reasons = spec.objections(rest.layout.labels, rest.layout.sfreq)
    if reasons or not rest.epochs:
        raise InputError(" ".join(reasons or rest.features(None).problems))
    return rest.measure(spec).spectra(spec.band)
