"""Features and predictions from a recorded file."""

import math
from pathlib import Path

from labctl.config.rig import Amplifier
from labctl.errors import InputError
from labctl.predictor.features import Features
from labctl.predictor.rest import MAX_VALUES, RestData
from labctl.predictor.spec import FeatureSpec
from labctl.predictor.unmixing import Unmixing, unmixing_objections
from labctl.streams.eeg_file import EegFile
from labctl.streams.recordings import open_eeg


def read_rest(
    file: EegFile,
    *,
    start: float = 0.0,
    stop: float | None = None,
    mains: float | None = None,
    unmixing: Unmixing | None = None,
    planned: float = math.inf,
) -> RestData:
    """Read the EEG from `start` to `stop`, in seconds since its first sample, of a rest that was `planned` so long."""
    end = math.inf if stop is None else stop
    if not 0 <= start < end:
        raise InputError(f"The start ({start:g} s) must be at least 0 and before the stop ({end:g} s).")
    rest = RestData(
        file.layout,
        mains or file.mains,
        start=start,
        stop=end,
        planned=planned,
        marks=file.marks,
        unmixing=unmixing,
        may_spill=True,
    )
    for times, data in file.chunks(start, end):
        rest.extend(times, data)
        if rest.complete:
            break
        if len(rest.epochs) * file.layout.sfreq * len(file.layout.labels) > MAX_VALUES:
            raise InputError(f"This is over {MAX_VALUES:,} values. Choose a rest with --start and --stop.")
    if rest.span is None:
        raise InputError(f"The recording has no EEG from {start:g} s on.")
    if stop is not None and not rest.complete and rest.span[1] < stop - 1.5 / file.layout.sfreq:
        raise InputError(f"The recording ends at {rest.span[1]:g} s, before the stop ({stop:g} s).")
    rest.mark_bad(file.marks.bad_at(end))
    return rest


def file_features(
    path: Path,
    spec: FeatureSpec,
    *,
    start: float = 0.0,
    stop: float | None = None,
    mains: float | None = None,
    source: Amplifier | None = None,
    unmixing: Unmixing | None = None,
    left_handed: bool = False,
) -> Features:
    """Return the features of a recording, exactly as a live session computes them."""
    file = open_eeg(path, source)
    spec = spec_for(path, file, spec, unmixing, left_handed=left_handed)
    return read_rest(file, start=start, stop=stop, mains=mains, unmixing=unmixing).features(spec)


def spec_for(
    path: Path, file: EegFile, spec: FeatureSpec, unmixing: Unmixing | None, *, left_handed: bool
) -> FeatureSpec:
    """Return the features to take from this file, or say why it cannot give them."""
    spec = spec.mirrored(file.layout.labels) if left_handed else spec
    objections = spec.objections(file.layout.labels, file.layout.sfreq)
    of_components = unmixing_objections(unmixing, spec, file.layout.labels, ("RECORDING", "--out", "COMPONENTS"))
    objections += [f"{reason}\nThen give --ica COMPONENTS." for reason in of_components]
    if objections:
        raise InputError("\n".join(f"{path}: {reason}" for reason in objections))
    return spec
