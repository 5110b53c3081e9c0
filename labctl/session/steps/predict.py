"""A prediction from an earlier rest, and what it decides."""

from labctl.config.steps import Predict
from labctl.predictor import model
from labctl.predictor.rest import Features
from labctl.session import events
from labctl.session.context import Plan, Session


def predict(s: Session, step: Predict) -> Plan[None]:
    rest = s.protocol.rest_read_by(s.step, step)
    assert rest is not None
    features = s.progress.rests.get(rest) or Features(problems=("The rest was skipped.",))
    result = model.predict(features, s.setup.models.get(s.step), left_handed=s.setup.left_handed)
    s.emit(events.Predicted(step=s.step, result=result, hidden=s.protocol.blinded and step.policy == "observe"))
    yield from ()


def gated_out(s: Session) -> bool:
    """Return whether a policy forbids current. Only a prediction of 'responder' lets it flow."""
    gates = [i for i, step in enumerate(s.protocol.steps) if isinstance(step, Predict) and step.policy != "observe"]
    return any(s.progress.predictions.get(gate, model.Prediction()).prediction != "responder" for gate in gates)
