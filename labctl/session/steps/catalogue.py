"""Which plan carries out which kind of step."""

from collections.abc import Callable
from typing import Any

from labctl.config.steps import Step
from labctl.session.context import Plan, Session
from labctl.session.steps import calibrate, feedback, predict, reach, rest, texts

StepPlan = Callable[[Session, Any], Plan[None]]

_PLANS: dict[str, StepPlan] = {
    "calibrate": calibrate.calibrate,
    "rest": rest.rest,
    "reach": reach.reach,
    "practice": reach.reach,
    "predict": predict.predict,
    "feedback": feedback.feedback,
    "break": texts.take_break,
    "instructions": texts.instruct,
    "questionnaire": texts.question,
}


def plan_for(step: Step) -> StepPlan:
    """Return labctl's plan for a step, or the ``run`` method of a lab's own kind."""
    return _PLANS.get(step.kind) or (lambda session, step: step.run(session))
