"""Recordings in the formats that MNE reads: BrainVision, EDF, BDF, EEGLAB and FIF."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np

from labctl.config.quantities import POTENTIAL
from labctl.config.rig import Amplifier
from labctl.errors import InputError
from labctl.io.tables import read_table
from labctl.streams import edf
from labctl.streams.eeg_file import OPTION, Chunks, EegFile
from labctl.streams.header import Header
from labctl.streams.layouts import eeg_channels, eeg_layout
from labctl.streams.marks import Marks

_READ_S = 30
_FORMATS = "XDF, BrainVision (.vhdr), EDF, BDF, EEGLAB (.set) and FIF"
# MNE takes any other unit in an EDF file for volts. The third is µV in Shift JIS.
_EDF_SCALED = {"uV": "uV", "µV": "uV", "\x83\xcaV": "uV", "mV": "mV"}


def describe(path: Path) -> tuple[Header, int]:
    """Return the recording as one stream, and its number of samples."""
    raw = _read(path)
    return _header(path, raw), int(raw.n_times)


def open_eeg(path: Path, settings: Amplifier) -> EegFile:
    raw = _read(path)
    everything = _header(path, raw)
    labels, columns = eeg_channels(everything, settings, option=OPTION)
    renamed = {raw.ch_names[column]: label for column, label in zip(columns, labels, strict=True)}
    if path.suffix.lower() in edf.SUFFIXES and len(columns) < len(raw.ch_names):
        # MNE raises every signal to the rate of the fastest, which may be an ECG.
        raw = _read(path, include=list(renamed), exclude_after_unique=True)
    picks = [raw.ch_names.index(name) for name in renamed]
    channels = [everything.channels[column] | {"label": label} for column, label in zip(columns, labels, strict=True)]
    header = Header.create(path.stem, "EEG", rate=float(raw.info["sfreq"]), channels=channels)
    layout = eeg_layout(header, Amplifier(unit=settings.unit), option=OPTION)
    # Back to the file's own numbers, of which its unit or the user's tells the size.
    from_volts = np.array([1e6 / float(channel["microvolts_in_mne"]) for channel in channels])
    onsets = _record_onsets(path, raw)
    per_record = raw.n_times // len(onsets)

    def times_of(samples: np.ndarray) -> np.ndarray:
        return onsets[samples // per_record] + samples % per_record / layout.sfreq

    def index_at(seconds: float) -> int:
        record = max(int(onsets.searchsorted(seconds, "right")) - 1, 0)
        return int(record * per_record + min((seconds - onsets[record]) * layout.sfreq, per_record))

    def chunks(start: float, stop: float) -> Chunks:
        end, step = min(raw.n_times, index_at(stop) + 2), round(_READ_S * layout.sfreq)
        for first in range(max(0, index_at(start) - 1), end, step):
            last = min(first + step, end)
            try:
                volts = raw.get_data(picks, start=first, stop=last, verbose="error").T
            except ValueError, RuntimeError, AssertionError:  # MNE's readers raise many kinds
                raise InputError(f"{path} is damaged or cut short after {first / layout.sfreq:g} s.") from None
            yield times_of(np.arange(first, last)), layout.microvolts(volts * from_volts)

    marks = _marks(path, raw, renamed, has_pauses=len(onsets) > 1)
    return EegFile(layout, raw.info["line_freq"] or _bids_mains(path), chunks, marks)


def _read(path: Path, **options: Any) -> Any:
    import mne

    path.stat()  # a missing file gets the usual message
    if path.suffix.lower() in edf.SUFFIXES:
        options["encoding"] = "latin1"  # it reads any annotation, and only their first letters matter here
    try:
        raw = mne.io.read_raw(path, verbose="error", **options)
    except Exception as error:  # MNE's readers raise many kinds
        raise InputError(_cause(path, error)) from None
    if not raw.ch_names or not raw.n_times:
        raise InputError(f"{path} has no signals.")
    return raw


def _cause(path: Path, error: Exception) -> str:
    if isinstance(error, FileNotFoundError) and error.filename:
        absent = Path(error.filename).name
        if path.suffix.lower() == ".vhdr":
            advice = "If the files were renamed, correct DataFile and MarkerFile in it with a text editor."
            return f"{path}: The header still names {absent}, which is not beside it. {advice}"
        return f"{path} needs {absent} beside it."
    cause = str(error).splitlines()[0] if str(error) else type(error).__name__
    return f"{path} cannot be read as a recording: {cause}\nIt is damaged, or none of {_FORMATS}."


def _header(path: Path, raw: Any) -> Header:
    kinds = raw.get_channel_types()
    for row in _bids_table(path, "channels", "name", "type"):
        if row["name"] in raw.ch_names:
            kinds[raw.ch_names.index(row["name"])] = row["type"]
    channels = [
        {"label": name, "type": kind, "unit": unit, "microvolts_in_mne": repr(POTENTIAL.factor(taken_for) or 1e6)}
        for name, kind, (unit, taken_for) in zip(raw.ch_names, kinds, _units(path, raw), strict=True)
    ]
    return Header.create(path.stem, "EEG", rate=float(raw.info["sfreq"]), channels=channels, format="double64")


def _units(path: Path, raw: Any) -> list[tuple[str, str]]:
    """Return for each channel the unit that the file states, and the one that MNE has taken its numbers to be in."""
    if path.suffix.lower() in edf.SUFFIXES:
        # Some programs write UTF-8 there.
        stated = [signal.unit for signal in edf.read_header(path).signals if not signal.is_annotations]
        return [(_EDF_SCALED.get(unit, unit.replace("Â", "")), _EDF_SCALED.get(unit, "V")) for unit in stated]
    if path.suffix.lower() == ".vhdr":
        return [(raw._orig_units[name],) * 2 for name in raw.ch_names]
    return [("uV", "uV") if path.suffix.lower() == ".set" else ("V", "V")] * len(raw.ch_names)


def _record_onsets(path: Path, raw: Any) -> np.ndarray:
    """A recording with no pauses counts as one record."""
    if path.suffix.lower() not in edf.SUFFIXES or not (header := edf.read_header(path)).has_pauses:
        return np.zeros(1)
    return edf.record_onsets(path, header, round(raw.n_times / raw.info["sfreq"] / header.record_s))


def _marks(path: Path, raw: Any, renamed: dict[str, str], *, has_pauses: bool) -> Marks:
    """`renamed` has labctl's label for each of MNE's EEG channels."""
    marks = Marks(lowpass=raw.info["lowpass"])
    if _is_cut_short(path, raw):
        marks.notes.append(f"The file is cut short after {raw.n_times / raw.info['sfreq']:g} s, and was read that far.")
    for onset, duration, text, names in _annotations(path, raw, has_pauses=has_pauses):
        channels = tuple(renamed[name] for name in names if name in renamed)
        if channels or not names:
            marks.add_annotation(onset, duration, text, channels)
    for row in _bids_table(path, "events", "onset", "duration", "trial_type"):
        if re.fullmatch(r"-?[\d.]+(e-?\d+)?", row["onset"]):
            duration = 0.0 if row["duration"] == "n/a" else float(row["duration"])
            marks.add_annotation(float(row["onset"]), duration, row["trial_type"])
    listed = _bids_table(path, "channels", "name", "status")
    bad = [*raw.info["bads"], *(row["name"] for row in listed if row["status"] == "bad")]
    marks.bad_channels = [renamed[name] for name in bad if name in renamed]
    return marks


def _annotations(path: Path, raw: Any, *, has_pauses: bool) -> Iterator[tuple[float, float, str, tuple[str, ...]]]:
    """Yield each one's onset, duration and text, and the channels to which it is confined."""
    import mne

    # After a pause, MNE drops the annotations that seem to lie past the end.
    for one in mne.read_annotations(path, encoding="latin1") if has_pauses else raw.annotations:
        onset = float(one["onset"] - raw.first_time)
        if not (path.suffix.lower() == ".vhdr" and one["description"].startswith("Bad Interval")):
            yield onset, float(one["duration"]), one["description"], tuple(one.get("ch_names", ()))
    # And it forgets to which channel BrainVision's bad intervals belong. There, both samples and channels count from 1.
    if path.suffix.lower() == ".vhdr" and (named := re.search(rb"^MarkerFile=(.*\S)", path.read_bytes(), re.MULTILINE)):
        markers = [path.parent / named[1].decode(errors="replace"), path.with_suffix(".vmrk")]
        content = next((file.read_bytes() for file in markers if file.is_file()), b"")
        for found in re.findall(rb"^Mk\d+=Bad Interval,[^,]*,(\d+),(\d+),(\d*)", content, re.MULTILINE):
            first, length, channel = (int(number or 0) for number in found)
            rate = raw.info["sfreq"]
            names = tuple(raw.ch_names[channel - 1 : channel]) if channel else ()
            yield (first - 1) / rate, length / rate, "Bad Interval", names


def _is_cut_short(path: Path, raw: Any) -> bool:
    """MNE goes by the file's size, whatever its header says."""
    if path.suffix.lower() in edf.SUFFIXES:
        header = edf.read_header(path)
        return bool(raw.n_times / raw.info["sfreq"] < (header.records - 0.5) * header.record_s)
    if path.suffix.lower() != ".vhdr":
        return False
    n_channels = len(raw.ch_names)
    part_of_a_sample = Path(raw.filenames[0]).stat().st_size % (int(raw.n_times) * n_channels)
    return 0 < part_of_a_sample < 4 * n_channels


def _bids_table(path: Path, suffix: str, *columns: str) -> list[dict[str, str]]:
    """BIDS keeps marks in tables beside the recording. Return the rows of one, if it has these columns."""
    sidecar = path.with_name(f"{path.stem.removesuffix('_eeg')}_{suffix}.tsv")
    if not path.stem.endswith("_eeg") or not sidecar.exists() or sidecar.read_bytes().strip().count(b"\n") < 1:
        return []
    table = read_table(sidecar)
    if not set(columns) <= set(table.names):
        return []
    return [dict(zip(columns, cells, strict=True)) for cells in zip(*map(table.text, columns), strict=True)]


def _bids_mains(path: Path) -> float | None:
    sidecar = path.with_suffix(".json")
    if not path.stem.endswith("_eeg") or not sidecar.exists():
        return None
    try:
        mains = json.loads(sidecar.read_bytes()).get("PowerLineFrequency")
    except ValueError, AttributeError:
        raise InputError(f"{sidecar} is not a BIDS description of a recording.") from None
    return float(mains) if mains in (50, 60) else None
