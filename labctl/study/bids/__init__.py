"""Export a study as EEG-BIDS and Motion-BIDS."""

import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from labctl.archive.verdict import damage
from labctl.config.loading import load_settings
from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.store.study import Study
from labctl.study.bids.dataset import describe_dataset, participant_row
from labctl.study.bids.sessions import SessionWriter
from labctl.study.members import Member, readable_ids
from labctl.study.parallel import Workers

_DRAFT = ".labctl-draft"


class _Exported(NamedTuple):
    problems: dict[str, str]
    """For each session, why it was left out. Empty for one that was not."""
    row: dict[str, Any] | None = None


def export_bids(
    folder: Path, root: Path, *, workers: Workers = Workers(), for_sharing: bool = False, rig: Path | None = None
) -> dict[str, Any]:
    """Write a new BIDS data set, and return the sessions in it and those left out.

    Condition and dose are there only for participants who have been unblinded. All samples always are. One that is
    `for_sharing` has no dates, and no text that was typed or sent. `rig` describes the amplifier, as far as a session's
    own copy does not.
    """
    study = Study(folder.resolve())
    ids = readable_ids(study)
    facts = load_settings(rig, Rig)[0].eeg if rig else None
    with _whole_or_not_at_all(root.resolve()) as draft:
        writer = SessionWriter(draft, for_sharing, facts)
        results = workers.map("Exporting", partial(_export_participant, study, writer), ids)
        name = root.resolve().name if for_sharing else study.folder.name
        rows = {id: result.row for id, result in zip(ids, results, strict=True) if result.row}
        register = study.register()
        simulated = [id for id in rows if register.person(id).participant.simulated]
        describe_dataset(draft, name, list(rows.values()), simulated=simulated, for_sharing=for_sharing)
    problems = {name: problem for result in results for name, problem in result.problems.items()}
    return {
        "bids": str(root),
        "sessions": [name for name, problem in problems.items() if not problem],
        "left_out": {name: problem for name, problem in problems.items() if problem},
    }


@contextmanager
def _whole_or_not_at_all(root: Path) -> Iterator[Path]:
    """Yield a hidden folder to fill, which then becomes `root`. A draft that a crash left behind is thrown away."""
    # A folder that exists may be a disk of its own, or the working folder. It is filled, and not replaced.
    draft = root / _DRAFT if root.exists() else root.with_name(f".{root.name}{_DRAFT}")
    if root.exists() and any(path != draft for path in root.iterdir()):
        raise InputError(f"{root} is not empty, and nothing is ever overwritten. Choose a new folder.")
    shutil.rmtree(draft, ignore_errors=True)
    draft.mkdir(parents=True)
    try:
        yield draft
        if draft.parent != root:
            draft.rename(root)
        else:  # without its description, no tool takes it for a data set
            for path in sorted(draft.iterdir(), key=lambda path: path.name == "dataset_description.json"):
                path.rename(root / path.name)
    finally:
        shutil.rmtree(draft, ignore_errors=True)


def _export_participant(study: Study, writer: SessionWriter, id: str) -> _Exported:
    try:
        member = Member.open(study, id)
    except (InputError, OSError) as error:
        return _Exported({f"sub-{id}": str(error)})
    problems = {}
    intact = []
    for session in member.sessions:
        name = f"sub-{id}/{session.folder.name}"
        try:
            if lacks := damage(session):
                raise InputError(" ".join(lacks))
        except (InputError, OSError) as error:
            problems[name] = str(error)
            continue
        parts = [
            part for part in session.parts if part.entries and part.entries[-1].seen[part.header.streams[0]][0] > 1
        ]
        if parts:
            writer.write(session, parts)
            intact.append(session)
        problems[name] = "" if parts else "it holds no samples"
    row = participant_row(member.participant, intact, for_sharing=writer.for_sharing) if intact else None
    return _Exported(problems, row)
