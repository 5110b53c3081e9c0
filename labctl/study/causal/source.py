"""Where a causal method's data come from: one study, or tables."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from labctl.errors import InputError
from labctl.study.causal.data import Columns, Data
from labctl.study.parallel import Workers

if TYPE_CHECKING:  # tables need none of what reads a study, which takes a second to import
    from labctl.store.study import Study
    from labctl.study.members import Member


@dataclass(frozen=True)
class Source:
    """One study's folder, or tables. `channels` and `participants` narrow a study."""

    paths: Sequence[Path]
    channels: Sequence[str] = ()
    participants: Sequence[str] = ()
    workers: Workers = field(default_factory=Workers)

    def __post_init__(self) -> None:
        if len(self.paths) > 1 and any(path.is_dir() for path in self.paths):
            raise InputError("Give one study, or any number of tables.")
        if (self.channels or self.participants) and not self.is_study:
            raise InputError("--channels and --participants narrow a study, not a table.")

    @property
    def is_study(self) -> bool:
        return self.paths[0].is_dir()

    def channel_pattern(self, default: str) -> str:
        return "|".join(map(re.escape, self.channels)) or default

    def from_study(self, build: Callable[[Study, Member], Columns]) -> Data:
        return Data(*self.each_member("Building features", build))

    def each_member[Built](
        self, title: str, build: Callable[[Study, Member], Built]
    ) -> tuple[dict[str, Built], dict[str, str]]:
        """Return what `build` gives for each participant, and the reason for each whom it cannot serve."""
        from labctl.store.study import Study
        from labctl.study.members import readable_ids

        study = Study(self.paths[0].resolve())
        ids = readable_ids(study, self.participants)
        built = self.workers.map(title, partial(_attempt, study, build), ids)
        left_out = {id: result for id, result in zip(ids, built, strict=True) if isinstance(result, str)}
        groups = {id: result for id, result in zip(ids, built, strict=True) if not isinstance(result, str)}
        if len(rehearsals := [id for id in groups if study.participant(id).simulated]) < len(groups):
            left_out |= dict.fromkeys(rehearsals, "a rehearsal, in a study of real participants")
        if not (groups := {id: columns for id, columns in groups.items() if id not in left_out}):
            reasons = [f"{id}: {why}" for id, why in left_out.items()]
            raise InputError("\n".join(["No participant can be used.", *reasons]))
        return groups, left_out


def _attempt[Built](study: Study, build: Callable[[Study, Member], Built], id: str) -> Built | str:
    from labctl.study.members import Member

    try:
        return build(study, Member.open(study, id))
    except (InputError, OSError) as error:
        return str(error)
