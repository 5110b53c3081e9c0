"""Export a study as EEG-BIDS and Motion-BIDS. Samples are streamed, so memory stays small."""

import csv
import datetime
import json
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import mne
import mne_bids
import numpy as np
import pyarrow
import pyarrow.csv
import pybv
from filelock import FileLock

from labctl.archive.samples import on_session_clock
from labctl.archive.sessions import Part, RecordedSession
from labctl.archive.verdict import damage
from labctl.errors import InputError
from labctl.store.study import Study
from labctl.streams.layouts import TrackerLayout
from labctl.study.bids_events import event_table
from labctl.study.members import Member, readable_ids
from labctl.study.parallel import Workers
from labctl.tables import format_table

TASK = "reach"
_LOCK = ".export.lock"
_DRAFT = ".labctl-draft"
_MOTION_ROWS = 100_000


def export_bids(folder: Path, root: Path, *, workers: Workers = Workers()) -> dict[str, Any]:
    """Write a new BIDS data set, and return the sessions in it and those left out.

    Condition and dose are there only for participants who have been unblinded. The raw EEG always is.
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
        parts = [part for part in session.parts if part.entries and part.entries[-1].seen["eeg"][0] > 1]
        for part in parts:
            _export_part(session, part, root)
        outcomes[name] = "" if parts else "it holds no EEG"
    return outcomes


def _export_part(session: RecordedSession, part: Part, root: Path) -> None:
    setup, began = part.header.setup, datetime.datetime.fromisoformat(part.header.started).astimezone(datetime.UTC)
    run = part.number if len(session.parts) > 1 else None
    path = mne_bids.BIDSPath(session.participant, setup.protocol.name, TASK, run=run, datatype="eeg", root=root)
    with mne.use_log_level("error"):
        # mne-bids describes one blank sample, which the recording then replaces. It would load a whole recording, or
        # guess a file's format from its path, where it is misled by a folder such as "study.data".
        labels = list(setup.eeg.labels)
        raw = mne.io.RawArray(np.zeros((len(labels), 1)), mne.create_info(labels, setup.eeg.sfreq, "eeg"))
        raw.set_meas_date(began)
        raw.info["line_freq"], raw.info["subject_info"] = setup.mains, {"hand": 2 if setup.left_handed else 1}
        with FileLock(root / _LOCK):  # mne-bids also edits the files that all participants share
            path = mne_bids.write_raw_bids(raw, path, allow_preload=True, format="BrainVision")
        motion = path.directory / "motion.tsv"
        eeg_times, motion_times = _convert(part, path.fpath, motion)
        duration = (len(eeg_times) - 1) / setup.eeg.sfreq
        described = {"RecordingDuration": duration, "ElectricalStimulation": bool(setup.protocol.blocks)}
        mne_bids.update_sidecar_json(path.copy().update(extension=".json"), described)

    columns, rows = event_table(session, part, eeg_times)
    table = path.copy().update(suffix="events", extension=".tsv").fpath
    table.write_bytes(format_table(["onset", "duration", *columns], rows))
    _write_json(table.with_suffix(".json"), columns)
    if setup.tracker and len(motion_times) > 1:
        stem = f"sub-{path.subject}_ses-{path.session}_task-{TASK}_tracksys-hand" + f"_run-{path.run}" * bool(run)
        start = began + datetime.timedelta(seconds=float(motion_times[0] - eeg_times[0]))
        _file_motion(motion, path.directory.parent / "motion" / stem, setup.tracker, motion_times, start)
    else:
        motion.unlink()


def _convert(part: Part, vhdr: Path, motion_table: Path) -> tuple[np.ndarray, np.ndarray]:
    """Write the EEG and the motion, and return the times of the samples in each."""
    setup = part.header.setup
    labels, times = list(setup.eeg.labels), {"eeg": [np.empty(0)], "tracker": [np.empty(0)]}
    # pybv writes the header, for float32 in µV. The data file is then plain samples, one after another.
    header = {"sfreq": setup.eeg.sfreq, "ch_names": labels, "resolution": 1, "unit": "µV", "fmt": "binary_float32"}
    place = {"fname_base": vhdr.stem, "folder_out": vhdr.parent, "overwrite": True}
    pybv.write_brainvision(data=np.zeros((len(labels), 1)), **header, **place)
    with ExitStack() as stack:
        eeg = stack.enter_context(vhdr.with_suffix(".eeg").open("wb"))
        motion = stack.enter_context(_motion_writer(motion_table))
        for stream, stamps, data in on_session_clock(part):
            times[stream].append(stamps)
            if stream == "eeg":
                eeg.write(setup.eeg.microvolts(data).astype("<f4").tobytes())
            elif setup.tracker:
                motion(setup.tracker.metres(data).reshape(len(data), -1), stamps - times[stream][1][0])
    return np.concatenate(times["eeg"]), np.concatenate(times["tracker"])


@contextmanager
def _motion_writer(path: Path) -> Iterator[Any]:
    waiting: list[np.ndarray] = []
    options = pyarrow.csv.WriteOptions(include_header=False, delimiter="\t", null_string="n/a")

    def flush() -> None:
        *places, latency = np.concatenate(waiting).T
        columns = [pyarrow.array(column.astype(np.float32), from_pandas=True) for column in places]
        table = pyarrow.table([*columns, latency.round(6)], names=[str(n) for n in range(len(columns) + 1)])
        pyarrow.csv.write_csv(table, file, options)
        waiting.clear()

    def write(places: np.ndarray, latency: np.ndarray) -> None:
        waiting.append(np.column_stack([places, latency]))
        if len(waiting) * len(places) > _MOTION_ROWS:
            flush()

    with path.open("wb") as file:
        yield write
        if waiting:
            flush()


def _file_motion(table: Path, stem: Path, layout: TrackerLayout, times: np.ndarray, start: datetime.datetime) -> None:
    stem.parent.mkdir(exist_ok=True)
    target = table.rename(f"{stem}_motion.tsv")
    channels = [
        {"name": f"{marker}_{axis}", "component": axis, "type": "POS", "tracked_point": marker, "units": "m"}
        for marker in layout.markers
        for axis in "xyz"
    ] + [{"name": "latency", "type": "LATENCY", "units": "s"}]
    Path(f"{stem}_channels.tsv").write_bytes(format_table(list(channels[0]), channels))
    sidecar = {
        "TaskName": TASK,
        "TaskDescription": "Reaching in three dimensions. x points to the participant's right, y up and z forward.",
        "SamplingFrequency": round(1 / float(np.median(np.diff(times)))),
        "SamplingFrequencyEffective": (len(times) - 1) / float(times[-1] - times[0]),
        "MissingValues": "n/a",
        "TrackedPointsCount": len(layout.markers),
    }
    _write_json(target.with_suffix(".json"), sidecar)
    (scans,) = stem.parents[1].glob("*_scans.tsv")
    row = {"filename": f"motion/{target.name}", "acq_time": f"{start:%Y-%m-%dT%H:%M:%S.%fZ}"}
    listed = list(csv.DictReader(scans.read_text(encoding="utf-8-sig").splitlines(), delimiter="\t"))
    scans.write_bytes(format_table(list(listed[0]), [*listed, row]))


def _write_json(path: Path, content: dict[str, Any]) -> None:
    path.write_text(json.dumps(content, indent=2) + "\n", encoding="utf-8")
