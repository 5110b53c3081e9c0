"""Open recordings: XDF, and all that MNE reads (BrainVision, EDF, BDF, EEGLAB, FIF)."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from labctl.config.rig import Amplifier
from labctl.errors import InputError
from labctl.streams import xdf
from labctl.streams.header import Header
from labctl.streams.layouts import EegLayout, eeg_layout

Chunks = Iterator[tuple[np.ndarray, np.ndarray]]
_READ_S = 30


@dataclass(frozen=True)
class EegFile:
    """The EEG in a file.

    ``chunks(start, stop)`` yields seconds since the first sample, and ``(n_times, n_channels)`` in µV.
    It covers at least that span.
    """

    layout: EegLayout
    mains: float | None
    chunks: Callable[[float, float], Chunks]
    simulated: bool = False


def inspect(path: Path) -> dict[str, Any]:
    """List a recording's streams, each with `name`, `type`, `channels`, `rate`, `samples` and `labels`."""
    if path.suffix.lower() != ".xdf":
        raw = _read_raw(path)
        return {"streams": [_summary(_raw_header(path, raw), int(raw.n_times))], "unreadable_bytes": 0}
    counts: Counter[int] = Counter()
    with xdf.Reader(path) as reader:
        for block in reader.blocks():
            counts[block.stream] += block.n_samples
    return {
        "streams": [_summary(header, counts[stream]) for stream, header in reader.headers.items()],
        "unreadable_bytes": reader.size - reader.whole_bytes,
    }


def open_eeg(path: Path, settings: Amplifier | None = None) -> EegFile:
    """Open a recording's EEG. `settings` pick a stream, or supply what it does not state."""
    settings = settings or Amplifier()
    return _open_xdf(path, settings) if path.suffix.lower() == ".xdf" else _open_raw(path, settings)


def _summary(header: Header, n_samples: int) -> dict[str, Any]:
    return {
        "name": header.name,
        "type": header.type,
        "channels": len(header.channels),
        "rate": header.rate,
        "samples": n_samples,
        "labels": [channel.get("label", "") for channel in header.channels],
    }


def _open_xdf(path: Path, settings: Amplifier) -> EegFile:
    with xdf.Reader(path) as reader:
        blocks = list(reader.blocks())
    filled = {block.stream for block in blocks}
    found = [stream for stream, header in reader.headers.items() if stream in filled and header.matches(settings)]
    if len(found) != 1:
        listing = ", ".join(f"'{header.name}' ({header.type})" for header in reader.headers.values())
        advice = " Pick one by name with --stream." if found else ""
        raise InputError(f"{path} has {len(found)} matching EEG streams with data among: {listing}.{advice}")
    header = reader.headers[found[0]]
    # labctl's own recordings carry the layout that the session used, with the rig's units and exclusions.
    noted = header.note("labctl_layout") if settings == Amplifier() else ""
    layout = EegLayout.model_validate_json(noted) if noted else eeg_layout(header, settings)

    def chunks(start: float, stop: float) -> Chunks:
        origin = None
        with reader:
            for block in blocks:
                if block.stream == found[0]:
                    times, data = reader.decode(block)
                    origin = times[0] if origin is None else origin
                    if times[-1] - origin >= start - 1:
                        yield times - origin, layout.microvolts(data)

    return EegFile(
        layout, float(header.note("labctl_mains") or 0) or None, chunks, bool(header.note("simulator/token"))
    )


def _read_raw(path: Path) -> Any:
    import mne

    path.stat()  # a missing file gets the usual message
    try:
        return mne.io.read_raw(path, verbose="error")
    except Exception as error:  # MNE's readers raise many kinds
        formats = "XDF, BrainVision (.vhdr), EDF, BDF, EEGLAB (.set) and FIF"
        cause = str(error).splitlines()[0] if str(error) else type(error).__name__
        raise InputError(f"{path} cannot be read as a recording: {cause}\nlabctl reads {formats}.") from None


def _raw_header(path: Path, raw: Any) -> Header:
    kinds = raw.get_channel_types()
    channels = [{"label": name, "type": kind, "unit": "V"} for name, kind in zip(raw.ch_names, kinds, strict=True)]
    return Header.create(path.stem, "EEG", rate=float(raw.info["sfreq"]), channels=channels, format="double64")


def _open_raw(path: Path, settings: Amplifier) -> EegFile:
    raw = _read_raw(path)
    layout = eeg_layout(_raw_header(path, raw), settings)
    step = round(_READ_S * layout.sfreq)

    def chunks(start: float, stop: float) -> Chunks:
        end = int(min(raw.n_times, stop * layout.sfreq + 2))
        for first in range(max(0, int(start * layout.sfreq) - 1), end, step):
            last = min(first + step, end)
            data = raw.get_data(start=first, stop=last, verbose="error")
            yield np.arange(first, last) / layout.sfreq, layout.microvolts(data.T)

    return EegFile(layout, raw.info["line_freq"], chunks)
