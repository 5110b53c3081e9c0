"""Fit, review and store each participant's components."""

from collections.abc import Sequence
from functools import partial
from pathlib import Path

from labctl.eeg.names import find_channels
from labctl.errors import InputError, command_line, suggest
from labctl.io.files import replace
from labctl.io.reading import read_record
from labctl.predictor.decompose import decompose
from labctl.predictor.offline import read_rest
from labctl.predictor.unmixing import Unmixing
from labctl.report.components import components_page
from labctl.store.study import Study
from labctl.streams.eeg_file import EegFile
from labctl.study.members import Member, unstimulated_rests
from labctl.study.parallel import Workers


def fit_participant(study: Study, id: str, *, exclude: Sequence[str] = (), n_components: int = 64) -> Unmixing:
    """Fit to the rests of the first day, on the channels that every one of their sessions has."""
    member = Member.open(study, id)
    if member.first_day is None:
        raise InputError("there is no session without stimulation to fit components to")
    _check_names(exclude, member.first_day.header.setup.required_eeg.labels)
    first = member.first_day.header.setup.required_eeg.labels
    others = [eeg.labels for session in member.sessions if (eeg := session.header.setup.eeg)]
    absent = [label for cap in others for label in set(first) - set(find_channels(first, cap))]
    rests = (rest for _, _, rest in unstimulated_rests(member.first_day))
    return decompose(rests, without=[*exclude, *absent], n_components=n_components)


def fit_file(
    file: EegFile, *, exclude: Sequence[str] = (), n_components: int = 64, start: float = 0.0, stop: float | None = None
) -> Unmixing:
    """Fit to a recording, by default all of it."""
    _check_names(exclude, file.layout.labels)
    return decompose([read_rest(file, start=start, stop=stop)], without=exclude, n_components=n_components)


def _check_names(exclude: Sequence[str], labels: Sequence[str]) -> None:
    if stray := [name for name in exclude if name not in find_channels(exclude, labels)]:
        raise InputError(f"There is no channel '{stray[0]}' to exclude. {suggest(stray[0], labels)}")


def store(unmixing: Unmixing, path: Path, title: str) -> None:
    """Write the components, and beside them the page on which to review them."""
    # Neither command names a folder, so the page stays right wherever it is moved.
    study, id = Study(path.parent.parent), path.parent.name.removeprefix("sub-")
    if study.exists and path == study.unmixing_path(id):
        command, where = command_line("ica", ".", "--participant", id), "the study's folder"
    else:
        command, where = command_line("ica", title, "--out", path.name), "this page's folder"
    replace(path.with_suffix(".html"), components_page(unmixing, title, command=command, where=where))
    replace(path, unmixing.model_dump_json().encode())


def review(path: Path, title: str, *, keep: Sequence[int], drop: Sequence[int]) -> Unmixing:
    """Change which of the stored components are kept. Sessions that have run hold their own copy."""
    if not path.exists():
        raise InputError(f"There is no {path} to review. Run 'labctl ica' without --keep and --drop first.")
    store(changed := read_record(path, Unmixing).reviewed(keep=keep, drop=drop), path, title)
    return changed


def fit_study(
    study: Study,
    ids: Sequence[str],
    workers: Workers,
    *,
    exclude: Sequence[str] = (),
    n_components: int = 64,
    refit: bool = False,
) -> dict[str, Unmixing | str]:
    """Return each participant's components, or why they have none. Stored ones stand, unless `refit` is set."""
    work = partial(_fit_and_store, Study(study.folder.resolve()), exclude, n_components, refit)
    return dict(zip(ids, workers.map("Fitting components", work, ids), strict=True))


def _fit_and_store(study: Study, exclude: Sequence[str], n_components: int, refit: bool, id: str) -> Unmixing | str:
    try:
        if not refit and (stored := study.unmixing(id)):
            return stored
        unmixing = fit_participant(study, id, exclude=exclude, n_components=n_components)
    except (InputError, OSError) as error:
        return str(error)
    store(unmixing, study.unmixing_path(id), f"participant {id}")
    return unmixing
