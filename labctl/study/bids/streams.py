"""A part's streams as BIDS files: EEG, motion, and further ones. Samples pass through, so memory stays small."""

import gzip
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow
import pyarrow.csv
import pybv

from labctl.archive.samples import in_large_batches, on_session_clock
from labctl.archive.sessions import Part
from labctl.config.roles import EEG, TRACKER
from labctl.streams.layouts import EegLayout, OtherLayout, TrackerLayout
from labctl.study.bids.events import Marker
from labctl.study.bids.files import write_json, write_table

TASK = "reach"
_ROWS_AT_ONCE = 8192

Write = Callable[[np.ndarray, np.ndarray], None]


@dataclass
class Converted:
    """The times of each numeric stream's samples, and what the others said."""

    times: dict[str, np.ndarray] = field(default_factory=dict)
    markers: list[Marker] = field(default_factory=list)


def draft_table(folder: Path, stream: str) -> Path:
    return folder / f"draft-{stream}"  # on Windows, a name that begins "AUX." is a device


def convert(part: Part, folder: Path, vhdr: Path | None) -> Converted:
    """Write the EEG, and a `draft_table` for each other numeric stream, with its samples' latencies last."""
    setup, converted = part.header.setup, Converted()
    times: dict[str, list[np.ndarray]] = {}
    with ExitStack() as stack:
        eeg = stack.enter_context(_begin_brainvision(vhdr, setup.eeg).open("wb")) if vhdr and setup.eeg else None
        tables: dict[str, Write] = {}
        for stream, stamps, data in in_large_batches(on_session_clock(part)):
            if data.dtype == object:
                converted.markers += [(time, stream, " ".join(row)) for time, row in zip(stamps, data, strict=True)]
                continue
            times.setdefault(stream, []).append(stamps)
            if stream == EEG and eeg:
                eeg.write(np.ascontiguousarray(setup.required_eeg.microvolts(data), "<f4").data)
                continue
            if stream == TRACKER and setup.tracker:
                data = setup.tracker.metres(data).reshape(len(data), -1).astype(np.float32)
            if stream not in tables:
                tables[stream] = stack.enter_context(
                    _table_writer(draft_table(folder, stream), packed=stream != TRACKER)
                )
            tables[stream](data, stamps - times[stream][0][0])
    converted.times = {stream: np.concatenate(parts) for stream, parts in times.items()}
    return converted


def _begin_brainvision(vhdr: Path, eeg: EegLayout) -> Path:
    """pybv writes the header, for float32 in µV. The data file is then plain samples, one after another."""
    header = {"sfreq": eeg.sfreq, "ch_names": list(eeg.labels), "resolution": 1, "unit": "µV", "fmt": "binary_float32"}
    place = {"fname_base": vhdr.stem, "folder_out": vhdr.parent, "overwrite": True}
    pybv.write_brainvision(data=np.zeros((len(eeg.labels), 1)), **header, **place)
    return vhdr.with_suffix(".eeg")


@contextmanager
def _table_writer(path: Path, *, packed: bool) -> Iterator[Write]:
    options = pyarrow.csv.WriteOptions(
        include_header=False, delimiter="\t", null_string="n/a", batch_size=_ROWS_AT_ONCE
    )

    def write(values: np.ndarray, latency: np.ndarray) -> None:
        columns = [*(pyarrow.array(column, from_pandas=True) for column in values.T), latency.round(6)]
        pyarrow.csv.write_csv(pyarrow.table(columns, names=list(map(str, range(len(columns))))), file, options)

    # BIDS wants neither a name nor a date in a gzip header.
    with path.open("wb") as plain, gzip.GzipFile("", "wb", 1, plain, mtime=0) if packed else nullcontext(plain) as file:
        yield write


def file_physio(
    table: Path, stem: Path, layout: OtherLayout, times: np.ndarray, *, start_s: float, source: str
) -> None:
    """Give a further stream's table its name and its description, in which `source` says where it came from."""
    table.rename(f"{stem}_physio.tsv.gz")
    latency = "latency_" if "latency" in layout.labels else "latency"
    sidecar: dict[str, Any] = {
        "SamplingFrequency": layout.rate or len(times) / max(float(np.ptp(times)), 1.0),
        "StartTime": start_s,
        "Columns": [*layout.labels, latency],
        latency: {"Description": "From the first sample. It shows any gap, or irregular rate.", "Units": "s"},
    }
    for label, unit in zip(layout.labels, layout.units, strict=True):
        described = {"Description": f"A channel of the stream{source}."}
        sidecar.setdefault(label, described | ({"Units": unit} if unit else {}))
    write_json(Path(f"{stem}_physio.json"), sidecar)


def file_motion(table: Path, stem: Path, layout: TrackerLayout, times: np.ndarray) -> Path:
    stem.parent.mkdir(exist_ok=True)
    target = table.rename(f"{stem}_motion.tsv")
    channels = [
        {"name": f"{marker}_{axis}", "component": axis, "type": "POS", "tracked_point": marker, "units": "m"}
        for marker in layout.markers
        for axis in "xyz"
    ] + [{"name": "latency", "type": "LATENCY", "units": "s"}]
    write_table(Path(f"{stem}_channels.tsv"), channels)
    sidecar = {
        "TaskName": TASK,
        "TaskDescription": "Reaching. x points to the participant's right, y up and z forward.",
        "SamplingFrequency": round(1 / float(np.median(np.diff(times)))),
        "SamplingFrequencyEffective": (len(times) - 1) / float(times[-1] - times[0]),
        "MissingValues": "n/a",
        "TrackedPointsCount": len(layout.markers),
    }
    write_json(target.with_suffix(".json"), sidecar)
    return target
