"""``dose.jsonl``: a participant's doses, derived from the register for people and their scripts."""

import json

from labctl.io.files import replace
from labctl.store.register import Person
from labctl.store.study import Study


def write_ledger(study: Study, person: Person) -> None:
    rows = [
        {
            "number": number,
            "session": session.name if (session := person.sessions.get(dose.intended.session)) else "",
            **dose.intended.model_dump(include={"step", "wall", "steady", "planned"}),
            "delivered": dose.settled.at_least if dose.settled else None,
            "at_most": dose.at_most,
        }
        for number, dose in enumerate(person.doses.values(), 1)
    ]
    if rows:
        lines = "".join(f"\n{json.dumps(row, separators=(',', ':'))}" for row in rows)
        replace(study.participant_folder(person.id) / "dose.jsonl", lines.encode())
