"""A person's own frequency: from a rest's peak, from an earlier session, or the protocol's fallback."""

from labctl.config.conditions import Peak
from labctl.predictor.features import FoundPeak
from labctl.predictor.spec import FeatureSpec
from labctl.session.context import Session
from labctl.session.events import FrequencyChosen
from labctl.session.setup import peak_spec


def wanted_from_rest(s: Session, name: str | None) -> dict[str, FeatureSpec]:
    """Return where to look for each peak that this rest is to give."""
    known = s.setup.kept_frequencies | s.so_far.frequencies
    labels, left_handed = s.setup.required_eeg.labels, s.setup.left_handed
    return {
        key: peak_spec(own, labels, left_handed=left_handed)
        for key, own in s.protocol.peaks.items()
        if own.rest == name and key not in known
    }


def choice(own: Peak, found: FoundPeak) -> FrequencyChosen:
    if found.hz:
        return FrequencyChosen(peak=own.key, hz=found.hz, source="peak", height_db=found.height_db)
    return FrequencyChosen(
        peak=own.key, hz=own.fallback, source="fallback" if own.fallback else "none", height_db=found.height_db
    )


def own_frequencies(s: Session) -> dict[str, float] | None:
    """Return all that the conditions need, or None if one is lacking.

    No block is stimulated then, whatever its condition, since to stimulate the others would tell which they are.
    """
    assert s.protocol.stimulation
    found = {}
    for key, own in s.protocol.stimulation.peaks.items():
        if key not in s.so_far.frequencies:  # it is kept, or its rest was skipped
            kept = s.setup.kept_frequencies.get(key)
            s.emit(FrequencyChosen(peak=key, hz=kept, source="kept") if kept else choice(own, FoundPeak()))
        if not (hz := s.so_far.frequencies[key]):
            return None
        found[key] = hz
    return found
