"""Which plan carries out each kind of step that belongs to no task."""

from labctl.session.context import StepPlan
from labctl.session.steps import feedback, predict, rest, texts

PLANS: dict[str, StepPlan] = {
    "rest": rest.rest,
    "predict": predict.predict,
    "feedback": feedback.feedback,
    "break": texts.take_break,
    "instructions": texts.instruct,
    "questionnaire": texts.question,
}
