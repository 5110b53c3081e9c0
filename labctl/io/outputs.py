"""Write results into a folder that may also hold the user's own files."""

import hashlib
import json
from collections.abc import Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from labctl.errors import HeldError, InputError
from labctl.io.files import is_held, replace

_MANIFEST = ".labctl-outputs.json"


class OutputFolder:
    """A file is replaced or removed only if labctl wrote it, and nobody has changed it since."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def require_free(self, names: Iterable[str], *, outdated: Iterable[str] = ()) -> None:
        """Refuse what `write` would. Call it before long work."""
        written, names = self._written(), list(names)
        touched = dict.fromkeys([*names, *(name for name in outdated if name in written)])
        if held := [self.folder / name for name in touched if is_held(self.folder / name)]:
            raise InputError(f"{HeldError.of(held)} Nothing was changed. Close that program, and try again.")
        for name in names:
            if (self.folder / name).exists() and written.get(name) != self._checksum(name):
                raise InputError(
                    f"{self.folder / name} is not as labctl wrote it, so it is not overwritten. "
                    "Move it, or choose another folder with --out."
                )

    def write(self, files: dict[str, bytes], *, outdated: Sequence[str] = ()) -> None:
        """Write all of `files` or none. The `outdated` ones are removed, or they would pass for part of this result."""
        self.require_free(files, outdated=outdated)
        self.folder.mkdir(parents=True, exist_ok=True)
        written = self._written()
        for name in outdated:
            if name not in files and name in written and written.pop(name) == self._checksum(name):
                (self.folder / name).unlink()
        try:
            for name, data in files.items():
                replace(self.folder / name, data)
                written[name] = hashlib.sha256(data).hexdigest()
        finally:
            replace(self.folder / _MANIFEST, json.dumps(written).encode())

    def _checksum(self, name: str) -> str:
        path = self.folder / name
        return hashlib.sha256(path.read_bytes()).hexdigest() if path.is_file() else ""

    def _written(self) -> dict[str, str]:
        with suppress(OSError, ValueError):
            return dict(json.loads((self.folder / _MANIFEST).read_bytes()))
        # The first release kept no list of what it wrote into a study's own analysis folder.
        if self.folder.name == "analysis" and (self.folder.parent / "study.json").exists() and self.folder.is_dir():
            return {path.name: self._checksum(path.name) for path in self.folder.iterdir()}
        return {}
