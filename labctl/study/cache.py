"""Keep what has been read of each participant, so that a growing study is not read anew each time.

It lies in their own folder, and so is erased with them.
"""

import hashlib
import hmac
import pickle
import secrets
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path
from typing import Any

from labctl import plugins
from labctl.errors import HeldError
from labctl.io.files import computer_folder, replace, write_durably
from labctl.store.entries import Unblinded
from labctl.store.study import Study
from labctl.study.parallel import Workers

FOLDER = ".cache"
_SIGNATURE_BYTES = 32
_DERIVED = ".html", ".tsv"


def each_participant[Result](
    study: Study,
    ids: Sequence[str],
    workers: Workers,
    read: Callable[[str], Result],
    *,
    settings: object,
    keep: Callable[[Result], bool],
) -> list[Result]:
    """Return what `read` gives for each, calling it only for those of whom something has changed.

    The result must depend on nothing but their folder, their entries in the register, and the text of `settings`.
    Only a result of which `keep` approves is written into the study.
    """
    name = hashlib.sha256(repr(settings).encode()).hexdigest()[:16]
    keys = _keys(study, ids)
    files = {id: study.participant_folder(id) / FOLDER / name for id in ids}
    found = {id: result for id in ids if (result := _load(files[id], keys[id])) is not None}
    missing = [id for id in ids if id not in found]
    for id, result in zip(missing, workers.map("Reading participants", read, missing), strict=True):
        found[id] = result
        if keep(result):
            _save(files[id], keys[id], result)
    return [found[id] for id in ids]


def _keys(study: Study, ids: Sequence[str]) -> dict[str, bytes]:
    """Each stands for all that a result depends on, as it is before the reading begins."""
    register = study.register()
    entries = defaultdict(list)
    for entry in register.entries:
        if not isinstance(entry, Unblinded):  # each unblinding names everyone again, and the order says all
            entries[entry.person].append(entry.id)
    shared = _secret(), _software(), str(study.folder.resolve())
    keys = {}
    for id in ids:
        person = register.person(id)
        files = [state for state in _states(study.participant_folder(id)) if not state[0].endswith(_DERIVED)]
        own = id, entries[person.key], person.order, files
        keys[id] = hashlib.sha256(repr((shared, own)).encode()).digest()
    return keys


def _secret() -> bytes:
    """Loading a pickle can run any code. So only one that this user signed is loaded, and none that was sent."""
    path = computer_folder() / "cache.key"
    with suppress(OSError):
        if len(secret := path.read_bytes()) == _SIGNATURE_BYTES:
            return secret
    secret = secrets.token_bytes(_SIGNATURE_BYTES)
    with suppress(OSError):  # then nothing is ever found
        path.parent.mkdir(parents=True, exist_ok=True)
        path.touch(mode=0o600)
        write_durably(path, secret, mode="wb")
    return secret


def _software() -> object:
    """labctl's version does not change with each commit, so its files are looked at."""
    source = [state for state in _states(Path(__file__).parents[1]) if state[0].endswith(".py")]
    return source, version("numpy"), version("scipy"), sorted(plugins.installed("steps"))


def _states(folder: Path) -> Iterator[tuple[str, int, int, int]]:
    """Yield each file's path, size and times of change."""
    for root, folders, names in folder.walk(follow_symlinks=True):
        folders[:] = sorted(name for name in folders if name not in (FOLDER, "__pycache__"))
        for name in sorted(names):
            with suppress(OSError):
                state = (path := root / name).stat()
                yield str(path), state.st_size, state.st_mtime_ns, state.st_ctime_ns


def _load(path: Path, key: bytes) -> Any:
    try:
        stored = path.read_bytes()
    except OSError:
        return None
    signature, pickled = stored[:_SIGNATURE_BYTES], stored[_SIGNATURE_BYTES:]
    if not hmac.compare_digest(signature, hmac.digest(key, pickled, "sha256")):
        return None
    try:
        return pickle.loads(pickled)
    except ImportError, AttributeError:  # a lab's own step has been renamed
        return None


def _save(path: Path, key: bytes, result: object) -> None:
    """A study on a disk that cannot be written is read each time. A folder that was erased stays away."""
    pickled = pickle.dumps(result)
    with suppress(OSError, HeldError):
        path.parent.mkdir(exist_ok=True)
        replace(path, hmac.digest(key, pickled, "sha256") + pickled)
