"""What a BIDS data set says about the EEG. It states only what is known."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from labctl.archive.sessions import Part
from labctl.config.base import Settings
from labctl.config.loading import load_settings
from labctl.config.rig import Amplifier, AmplifierFacts
from labctl.eeg.montage import HEAD_RADIUS_M, positions
from labctl.errors import InputError
from labctl.session.events import RestEnded
from labctl.study.bids.files import write_json, write_table

_TEMPLATE = (
    "These positions were NOT measured. They are the standard ones of the 10-5 system, found by each channel's name, "
    f"on a sphere of {HEAD_RADIUS_M * 100:g} cm radius. x points to the right ear, y to the nasion, and z up."
)


class _RigsAmplifier(Settings):
    """The rest of a stored rig may name a driver that is no longer installed."""

    eeg: Amplifier

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"eeg": data.get("eeg")} if isinstance(data, dict) else data


def facts_of(part: Part, otherwise: AmplifierFacts | None) -> AmplifierFacts:
    """Return what the part's own copy of the rig says, and for the rest what is said `otherwise`."""
    sources = [otherwise] if otherwise else []
    with suppress(InputError, OSError):
        sources.insert(0, load_settings(part.file("rig.yaml"), _RigsAmplifier)[0].eeg)
    known = {name: value for source in reversed(sources) for name, value in source if value is not None}
    return AmplifierFacts.model_construct(**{name: known.get(name) for name in AmplifierFacts.model_fields})


def describe_eeg(stem: Path, part: Part, facts: AmplifierFacts, *, task: str, n_samples: int) -> None:
    """Write ``STEM_eeg.json`` and ``STEM_channels.tsv``."""
    setup = part.header.setup
    eeg = setup.required_eeg
    cutoffs = {"HighpassFilter": facts.highpass, "LowpassFilter": facts.lowpass, "NotchFilter": facts.notch}
    filters = {name: {"CutoffFrequency": hz} for name, hz in cutoffs.items() if hz}
    is_placed = len(positions(eeg.labels)) == len(eeg.labels)
    sidecar = {
        "TaskName": task,
        "Manufacturer": facts.maker,
        "ManufacturersModelName": facts.model,
        "SamplingFrequency": eeg.sfreq,
        "PowerLineFrequency": setup.mains,
        "EEGReference": facts.reference or "n/a",
        "EEGGround": facts.ground,
        "EEGPlacementScheme": "10-5, by the channels' names" if is_placed else None,
        "EEGChannelCount": len(eeg.labels),
        "HardwareFilters": filters or "n/a",
        "SoftwareFilters": "n/a",
        "RecordingType": "continuous",
        "RecordingDuration": (n_samples - 1) / eeg.sfreq,
        "ElectricalStimulation": bool(setup.protocol.stimulated_blocks),
    }
    write_json(Path(f"{stem}_eeg.json"), sidecar)

    bad = part.bad_channels()
    was_judged = any(rest.features.spectrum for rest in part.messages(RestEnded))
    channels = [
        {
            "name": label,
            "type": "EEG",
            "units": "µV",
            "low_cutoff": facts.highpass,
            "high_cutoff": facts.lowpass,
            "notch": facts.notch,
            "status": "bad" if label in bad else "good" if was_judged else None,
            "status_description": bad.get(label),
        }
        for label in eeg.labels
    ]
    write_table(Path(f"{stem}_channels.tsv"), channels)


def describe_electrodes(stem: Path, labels: Sequence[str]) -> None:
    """Write a session's electrodes, if their names tell their places."""
    if not (places := positions(labels)):
        return
    rows = []
    for label in labels:
        metres = (HEAD_RADIUS_M * places[label]).round(5).tolist() if label in places else [None] * 3
        rows.append({"name": label} | dict(zip("xyz", metres, strict=True)))
    write_table(Path(f"{stem}_space-CapTrak_electrodes.tsv"), rows)
    system = {"EEGCoordinateSystem": "CapTrak", "EEGCoordinateUnits": "m", "EEGCoordinateSystemDescription": _TEMPLATE}
    write_json(Path(f"{stem}_space-CapTrak_coordsystem.json"), system)
