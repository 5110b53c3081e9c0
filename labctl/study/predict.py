"""Apply a model to a recording."""

from pathlib import Path

from labctl.config.rig import Amplifier
from labctl.files import read_record
from labctl.predictor.model import Model, Prediction, predict
from labctl.predictor.offline import file_features
from labctl.predictor.unmixing import Unmixing
from labctl.session.events import RestEnded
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
    if found := session_part(path):
        session, part = found
        left_handed |= part.header.setup.left_handed
        unmixing = unmixing or session.study.unmixing(session.participant)
        rests = {rest.step: rest for rest in part.messages(RestEnded) if rest.start_s is not None}
        if rests and (start, stop) == (0, None):
            start, stop = rests[min(rests)].start_s or 0.0, rests[min(rests)].stop_s
    refuse_blinded_eeg(path, start, stop)
    features = file_features(
        path,
        model.features,
        start=start,
        stop=stop,
        mains=mains,
        source=source,
        unmixing=unmixing,
        left_handed=left_handed,
    )
    return predict(features, model, left_handed=left_handed)
