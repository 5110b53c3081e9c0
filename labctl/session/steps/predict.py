"""A prediction from an earlier rest, and what it decides."""

from labctl.config.quantities import clock_text
from labctl.config.steps import Predict
from labctl.predictor import model
from labctl.predictor.features import Features
from labctl.session import events
from labctl.session.context import Plan, Session
from labctl.session.steps.rest import listen


def predict(s: Session, step: Predict) -> Plan[None]:
    if step.policy == "wait":
        result = yield from _wait_for_state(s, step)
    else:
        rest = s.protocol.rest_read_by(s.step, step)
        assert rest is not None
        result = _classify(s, s.so_far.rests.get(rest) or Features(problems=("The rest was skipped.",)))
    s.emit(events.Predicted(step=s.step, result=result, hidden=s.protocol.blinded and step.policy == "observe"))


def _wait_for_state(s: Session, step: Predict) -> Plan[model.Prediction]:
    """Each further look is another chance of a false positive, so the rule is stricter than a single prediction's."""
    spec, window = s.setup.spec_of_rest(s.step), round(step.window)
    data, stop = yield from listen(s, events.Scene(kind="fixation"), step.timeout, spec)
    s.countdown(stop)
    assert step.threshold
    due = window
    streak = 0
    last = model.Prediction(reason="There was too little EEG to look at.")
    while (yield from s.wait(stop, done=lambda: data.seconds >= due)):  # noqa: B023
        due = data.seconds + round(step.every)
        last = _classify(s, (yield from s.measure(data.slide(window), spec)))
        s.emit(events.Look(result=last))
        streak = streak + 1 if (last.probability or 0) >= step.threshold else 0
        if streak == step.looks:
            return last
    if last.prediction is None:
        return last
    caveat = f"The state did not become favourable within {clock_text(step.timeout)}."
    return last.model_copy(update={"prediction": "non-responder", "caveats": (caveat, *last.caveats)})


def _classify(s: Session, features: Features) -> model.Prediction:
    return model.predict(features, s.setup.models.get(s.step), left_handed=s.setup.left_handed)


def gated_out(s: Session) -> bool:
    """Return whether a policy forbids current. Only a prediction of 'responder' lets it flow."""
    gates = [i for i, step in enumerate(s.protocol.steps) if isinstance(step, Predict) and step.policy != "observe"]
    return any(s.so_far.predictions.get(gate, model.Prediction()).prediction != "responder" for gate in gates)
