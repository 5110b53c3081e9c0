"""Which plan carries out each kind of step: the engine's own, a task's, or a lab's."""

from typing import Any

from labctl.session.context import Plan, Session, StepPlan
from labctl.session.steps import catalogue
from labctl.tasks.reach import block, calibration

_PLANS: dict[str, StepPlan] = catalogue.PLANS | {
    "calibrate": calibration.calibrate,
    "reach": block.reach,
    "practice": block.reach,
}


def carry_out_step(session: Session, step: Any) -> Plan[None]:
    plan = _PLANS.get(step.kind)
    return plan(session, step) if plan else step.run(session)
