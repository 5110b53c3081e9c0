"""A design is sealed in the register when its first session begins, and so is each later change to it."""

from labctl.config.base import STORED
from labctl.config.design import Declaration, Design
from labctl.store import entries
from labctl.store.register import Participant, Register
from labctl.store.study import Study


def new_declaration(study: Study, design: Design | None, participant: Participant) -> list[entries.Declared]:
    """Return the entry to add, unless the design is as it was last sealed. A rehearsal seals nothing for real ones."""
    if design is None:
        return []
    content = design.declaration.model_dump(mode="json", exclude={"description"})
    earlier = study.register().declarations(simulated=participant.simulated)
    is_known = earlier and earlier[-1].design == content
    return [] if is_known else [entries.Declared(person=participant.key, design=content)]


def read_declaration(entry: entries.Declared) -> Declaration:
    return Declaration.model_validate(entry.design, context=STORED)


def allocated_before(register: Register, declared: entries.Declared) -> int:
    """Return how many had had a blinded block before a design was sealed, rehearsals apart from real ones."""
    simulated = register.people[declared.person].participant.simulated
    earlier = register.entries[: register.entries.index(declared)]
    placed = [entry.person for entry in earlier if isinstance(entry, entries.Placed) and entry.use == "blinded"]
    return sum(register.people[key].participant.simulated == simulated for key in placed if key in register.people)
