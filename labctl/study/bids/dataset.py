"""The files at the top of a BIDS data set: what it is, and who took part."""

import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from labctl.archive.sessions import RecordedSession
from labctl.store.register import Participant
from labctl.study.bids.files import write_json, write_table

Row = dict[str, Any]
_SEXES = {"F": "female", "M": "male", "O": "other"}
_AGE = re.compile(r"(\d{1,3})(?: *(?:y|years?|years old|Jahre|ans|años))?\.?", re.IGNORECASE)
_OLDEST = 89  # BIDS gives all who are older this age, since they are too few to stay unknown

_README = """\
EEG and reaching, recorded and exported by labctl {version}.

Each events.tsv has the cues, trials, rests and stimulation. The events.json beside it explains its columns.
A session that was resumed has one run for each part. The samples are as they were recorded: labctl filters nothing.
Electrode positions are standard ones, and were not measured.
"""
_SIMULATED = "\nThe data of these participants are SIMULATED: {}.\n"
_SHARED = (
    "\nDates have been removed, and so has all text that was typed or sent. Every session seems to begin in 1920.\n"
)


def participant_row(person: Participant, sessions: list[RecordedSession], *, for_sharing: bool) -> Row:
    """Sex and age are the last answers to the questions with those ids."""
    row: Row = {"participant_id": f"sub-{person.id}", "age": None, "sex": None}
    for _, question, answer in (one for session in sessions for one in session.answered() if one.answer):
        if question.id.casefold() == "sex":
            row["sex"] = _sex(answer) or (answer if question.choices or not for_sharing else None)
        elif question.id.casefold() == "age" and (years := _AGE.fullmatch(answer)):
            row["age"] = min(int(years[1]), _OLDEST)
    return row | {"hand": "L" if person.left_handed else "R"}


def describe_dataset(
    root: Path, name: str, participants: list[Row], *, simulated: list[str], for_sharing: bool
) -> None:
    generated_by = [{"Name": "labctl", "Version": version("labctl")}]
    description = {"Name": name, "BIDSVersion": "1.9.0", "DatasetType": "raw", "GeneratedBy": generated_by}
    write_json(root / "dataset_description.json", description)
    readme = _README.format(version=version("labctl"))
    if simulated:
        readme += _SIMULATED.format(", ".join(simulated))
    if for_sharing:
        readme += _SHARED
    (root / "README").write_text(readme, encoding="utf-8")
    if not participants:
        return
    write_table(root / "participants.tsv", participants)
    in_other_words = {row["sex"]: row["sex"] for row in participants if row["sex"]}
    columns = {
        "age": {"Description": f"As answered, and at most {_OLDEST}.", "Units": "year"},
        "sex": {"Description": "As answered.", "Levels": in_other_words | _SEXES},
        "hand": {"Description": "The hand that the study was set up for.", "Levels": {"R": "right", "L": "left"}},
    }
    write_json(root / "participants.json", columns)


def _sex(answer: str) -> str | None:
    """Only whole English words are translated. A lone 'M' may as well stand for 'mujer'."""
    return next((code for code, word in _SEXES.items() if word == answer.casefold()), None)
