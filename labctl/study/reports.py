"""Rebuild the tables and the report of every session in a study, as after unblinding."""

from pathlib import Path

from labctl.archive.sessions import RecordedSession
from labctl.errors import InputError
from labctl.runner.launch import rebuild
from labctl.store.reconciliation import require_readable
from labctl.store.study import Study
from labctl.study.parallel import Workers


def rebuild_all(study: Study, workers: Workers = Workers()) -> dict[str, str]:
    """Return each session's folder, with why it could not be rebuilt. That is empty for one that was."""
    require_readable(study)
    people = [person for person in study.register().by_id.values() if not person.erased]
    folders = [study.folder_of(person, session) for person in people for session in person.sessions.values()]
    problems = workers.map("Writing reports", _rebuild, [folder.absolute() for folder in folders])
    return dict(zip(map(str, folders), problems, strict=True))


def _rebuild(folder: Path) -> str:
    try:
        rebuild(RecordedSession.open(folder))
    except (InputError, OSError) as error:
        return str(error)
    return ""
