"""Export a study as EEG-BIDS and Motion-BIDS."""

import datetime
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mne
import mne_bids
import numpy as np
from filelock import FileLock

from labctl.archive.sessions import Part, RecordedSession
from labctl.archive.spans import Grid
from labctl.archive.verdict import damage
from labctl.config.roles import EEG
from labctl.config.step_kinds import BUILT_IN
from labctl.errors import InputError
from labctl.io.tables import format_table
from labctl.session.setup import Setup
from labctl.store.study import Study
from labctl.streams.gaps import find_breaks
from labctl.study import bids_streams as streams
from labctl.study.bids_events import event_table
from labctl.study.bids_streams import TASK
from labctl.study.members import Member, readable_ids
from labctl.study.parallel import Workers

_LOCK = ".export.lock"
_DRAFT = ".labctl-draft"


def export_bids(folder: Path, root: Path, *, workers: Workers = Workers()) -> dict[str, Any]:
    """Write a new BIDS data set, and return the sessions in it and those left out.

    Condition and dose are there only for participants who have been unblinded. All samples always are.
    """
    study = Study(folder.resolve())
    ids = readable_ids(study)
    generated_by = [{"Name": "labctl", "Version": version("labctl")}]
    with _whole_or_not_at_all(root.resolve()) as draft:
        name = study.folder.name
        mne_bids.make_dataset_description(path=draft, name=name, generated_by=generated_by, verbose="error")
        results = workers.map("Exporting", partial(_export_participant, study, draft), ids)
        (draft / _LOCK).unlink(missing_ok=True)
    outcomes = {name: problem for result in results for name, problem in result.items()}
    return {
        "bids": str(root),
        "sessions": [name for name, problem in outcomes.items() if not problem],
        "left_out": {name: problem for name, problem in outcomes.items() if problem},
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


def _export_participant(study: Study, root: Path, id: str) -> dict[str, str]:
    try:
        member = Member.open(study, id)
    except (InputError, OSError) as error:
        return {f"sub-{id}": str(error)}
    outcomes = {}
    for session in member.sessions:
        name = f"sub-{id}/{session.folder.name}"
        try:
            if lacks := damage(session):
                raise InputError(" ".join(lacks))
        except (InputError, OSError) as error:
            outcomes[name] = str(error)
            continue
        parts = [
            part for part in session.parts if part.entries and part.entries[-1].seen[part.header.streams[0]][0] > 1
        ]
        for part in parts:
            _export_part(session, part, root)
        outcomes[name] = "" if parts else "it holds no samples"
    return outcomes


def _export_part(session: RecordedSession, part: Part, root: Path) -> None:
    """Events and further streams lie beside the EEG. Without any, they are behavioural data."""
    setup = part.header.setup
    began = datetime.datetime.fromisoformat(part.header.started).astimezone(datetime.UTC)
    run = part.number if len(session.parts) > 1 else None
    datatype = "eeg" if setup.eeg else "beh"
    only_rests = not setup.tracker and all(step.kind in BUILT_IN for step in setup.protocol.steps)
    name = "rest" if only_rests else TASK
    path = mne_bids.BIDSPath(session.participant, setup.protocol.name, name, run=run, datatype=datatype, root=root)
    folder = path.mkdir().directory
    with FileLock(root / _LOCK):  # some files are shared by all participants
        if setup.eeg:
            path = _describe_eeg(setup, path, began)
        else:
            streams.add_row(root / "participants.tsv", {"participant_id": f"sub-{path.subject}"})
    converted = streams.convert(part, folder, path.fpath if setup.eeg else None)
    if setup.eeg:
        eeg_times = converted.times.pop(EEG)
        grid = Grid.of(setup.eeg.sfreq, eeg_times)
        gaps = [gap.index for gap in find_breaks(eeg_times, setup.eeg.sfreq)]
        duration = (len(eeg_times) - 1) / setup.eeg.sfreq
        described = {"RecordingDuration": duration, "ElectricalStimulation": bool(setup.protocol.stimulated_blocks)}
        mne_bids.update_sidecar_json(path.copy().update(extension=".json"), described, verbose="error")
    else:
        grid, gaps = _milliseconds(part), []

    task = f"sub-{path.subject}_ses-{path.session}_task-{path.task}"
    of_run = f"_run-{path.run}" if run else ""
    columns, rows = event_table(session, part, grid, converted.markers, gaps)
    (folder / f"{task}{of_run}_events.tsv").write_bytes(format_table(["onset", "duration", *columns], rows))
    streams.write_json(folder / f"{task}{of_run}_events.json", columns | ({} if setup.eeg else {"TaskName": path.task}))
    for name, times in converted.times.items():
        table, start_s = streams.draft_table(folder, name), float(times[0] - grid.times[0])
        if name in setup.others:
            stem = folder / f"{task}{of_run}_recording-{name}"
            streams.file_physio(table, stem, setup.others[name], times, start_s=start_s)
        elif setup.tracker and len(times) > 1:
            stem = folder.parent / "motion" / f"{task}_tracksys-hand{of_run}"
            streams.file_motion(table, stem, setup.tracker, times, began + datetime.timedelta(seconds=start_s))
        else:
            table.unlink()


def _describe_eeg(setup: Setup, path: mne_bids.BIDSPath, began: datetime.datetime) -> mne_bids.BIDSPath:
    """mne-bids describes one blank sample, which the recording then replaces.

    It would load a whole recording, or guess a file's format from its path, and be misled by a folder "study.data".
    """
    eeg = setup.required_eeg
    with mne.use_log_level("error"):
        raw = mne.io.RawArray(np.zeros((len(eeg.labels), 1)), mne.create_info(list(eeg.labels), eeg.sfreq, "eeg"))
        raw.set_meas_date(began)
        raw.info["line_freq"] = setup.mains
        raw.info["subject_info"] = {"hand": 2 if setup.left_handed else 1}
        return mne_bids.write_raw_bids(raw, path, allow_preload=True, format="BrainVision")


def _milliseconds(part: Part) -> Grid:
    start = part.entries[0].time
    ends = np.array([0, round(1000 * (part.entries[-1].time - start))])
    return Grid.of(1000.0, start + ends / 1000, ends)
