"""A whole study, as its register has it."""

import warnings
from pathlib import Path

import pandas as pd

from labctl.api import AnyPath
from labctl.api.sessions import Session
from labctl.errors import InputError, suggest
from labctl.store import study as store
from labctl.study.members import Member, readable_ids


class Study:
    def __init__(self, path: AnyPath) -> None:
        self.folder = Path(path)
        self._stored = store.Study(self.folder)
        self._stored.require()

    def __fspath__(self) -> str:
        return str(self.folder)

    def __repr__(self) -> str:
        return f"<Study {self.folder}>"

    def participants(self) -> list[str]:
        return readable_ids(self._stored)

    def sessions(self, name: str | None = None) -> list[Session]:
        """Return the sessions that count, or only those of one protocol.

        Whoever has withdrawn, is excluded or lacks files is left out, with a warning.
        """
        sessions = []
        for id in self.participants():
            try:
                sessions += [Session(one.folder, one.parts) for one in Member.open(self._stored, id).sessions]
            except InputError as error:
                warnings.warn(f"Left out {id}: {error}", stacklevel=2)
        names = [session.header.setup.protocol.name for session in sessions]
        if name is not None and name not in names:
            raise InputError(f"No session is of a protocol named '{name}'. {suggest(name, names)}")
        return [session for session, own in zip(sessions, names, strict=True) if name in (None, own)]

    def trials(self, logged: str | None = None) -> pd.DataFrame:
        """Return `Session.trials` of all `sessions`, after the columns `participant` and `session`."""
        tables, lack = {}, InputError(f"{self.folder} has no sessions.")
        for session in self.sessions():
            try:
                tables[session.participant, session.header.setup.protocol.name] = session.trials(logged)
            except InputError as error:
                if logged is None:
                    raise
                lack = error  # not every session has the lab's own task
        if not tables:
            raise lack
        filled = {key: table for key, table in tables.items() if len(table)} or tables
        whose = ["participant", "session"]
        return pd.concat(filled, names=whose).reset_index(whose, allow_duplicates=True).reset_index(drop=True)

    def unblind(self, reason: str, participant: str | None = None) -> dict[str, dict[str, str]]:
        """Reveal the conditions, as ``labctl unblind`` does. That is logged, and cannot be undone."""
        return self._stored.unblind(reason, participant).orders
