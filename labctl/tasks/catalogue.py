"""Which plan carries out each kind of step: the engine's own, a task's, or a lab's."""

from typing import Any

from labctl.session.context import Plan, Session, StepPlan
from labctl.session.steps import catalogue
from labctl.session.stretches import with_stimulation
from labctl.tasks.reach import block, calibration
from labctl.tasks.reach.settings import Reach

_PLANS: dict[str, StepPlan] = catalogue.PLANS | {"calibrate": calibration.calibrate}


def carry_out_step(session: Session, step: Any) -> Plan[None]:
    if isinstance(step, Reach):  # it takes its own stretches, so that a pause waits for the end of a trial
        return block.reach(session, step)
    return with_stimulation(session, step, _PLANS.get(step.kind, _labs_own))


def _labs_own(session: Session, step: Any) -> Plan[None]:
    yield from step.run(session)
