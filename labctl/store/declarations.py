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
    sessions = tuple(visit.name for visit in design.visits)
    is_known = earlier and (earlier[-1].design, earlier[-1].sessions) == (content, sessions)
    return [] if is_known else [entries.Declared(person=participant.key, design=content, sessions=sessions)]


def orphan_objection(register: Register, design: Design, *, simulated: bool) -> str | None:
    """A session that has lost its name in the design would be given again, and left out of the analysis."""
    once_there = {name for declared in register.declarations(simulated=simulated) for name in declared.sessions}
    people = [person for person in register.people.values() if person.participant.simulated == simulated]
    had = {session.name for person in people for session in person.sessions.values()}
    lost = sorted(name for name in once_there & had if not design.visit(name))
    if not lost:
        return None
    return (
        f"The session '{lost[0]}' has been run, and is no longer in the design. "
        "Put it back: to add days to it, list a copy of its protocol that has another name."
    )


def read_declaration(entry: entries.Declared) -> Declaration:
    return Declaration.model_validate(entry.design, context=STORED)


def allocated_before(register: Register, declared: entries.Declared) -> int:
    """Return how many had had a blinded block before a design was sealed, rehearsals apart from real ones."""
    simulated = register.people[declared.person].participant.simulated
    earlier = register.entries[: register.entries.index(declared)]
    placed = [entry.person for entry in earlier if isinstance(entry, entries.Placed) and entry.use == "blinded"]
    return sum(register.people[key].participant.simulated == simulated for key in placed if key in register.people)
