"""Apply a model to a recording."""

import math
from pathlib import Path

from labctl.archive.sessions import Part, RecordedSession
from labctl.config.rig import Amplifier
from labctl.errors import InputError
from labctl.io.reading import read_record
from labctl.predictor.model import Model, Prediction, predict
from labctl.predictor.offline import read_rest, spec_for
from labctl.predictor.unmixing import Unmixing
from labctl.session.events import RestEnded
from labctl.streams.recordings import open_eeg
from labctl.study.blinding import refuse_blinded_eeg, session_part


def predict_file(
    path: Path,
    model: Model,
    *,
    start: float = 0.0,
    stop: float | None = None,
    ica: Path | None = None,
    left_handed: bool = False,
    mains: float | None = None,
    source: Amplifier | None = None,
) -> Prediction:
    """Predict from the EEG between `start` and `stop`.

    For a recording in its session's folder, the defaults are that session's: its first rest, its
    participant's handedness, and their components.
    """
    unmixing = read_record(ica, Unmixing) if ica else None
    ended, planned = None, math.inf
    if found := session_part(path):
        session, part = found
        left_handed |= part.header.setup.left_handed
        unmixing = unmixing or session.study.unmixing(session.participant)
        if (start, stop) == (0, None):
            ended, protocol = _first_rest(session, part), part.header.setup.protocol
            start, stop = ended.start_s or 0.0, ended.stop_s
            planned = protocol.measured_rests[ended.step].duration
    refuse_blinded_eeg(path, start, stop)
    file = open_eeg(path, source)
    file.marks.not_reference += ended.marks().not_reference if ended else []
    spec = spec_for(path, file, model.features, unmixing, left_handed=left_handed)
    rest = read_rest(file, start=start, stop=stop, mains=mains, unmixing=unmixing, planned=planned)
    return predict(rest.features(spec), model, left_handed=left_handed)


def _rests_in(part: Part) -> dict[int, RestEnded]:
    """Return the last attempt at each rest of which the part's recording has EEG."""
    return {rest.step: rest for rest in part.messages(RestEnded) if rest.start_s is not None}


def _first_rest(session: RecordedSession, part: Part) -> RestEnded:
    """Return the last attempt at the first rest that this part holds."""
    if rests := _rests_in(part):
        return rests[min(rests)]
    others = [other.recording.name for other in session.parts if _rests_in(other)]
    advice = f"Give {others[0]}, or" if others else "To predict all the same,"
    raise InputError(
        f"{part.recording} holds no rest that ran to its end. {advice} choose EEG with --start and --stop."
    )
