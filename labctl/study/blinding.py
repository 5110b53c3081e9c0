"""Keep commands on files from unblinding by accident."""

import json
import math
from pathlib import Path

from labctl.archive.samples import begins_as_recorded
from labctl.archive.sessions import Part, RecordedSession
from labctl.archive.summary import revealed_order
from labctl.errors import InputError
from labctl.session.inputs import ClockOffset
from labctl.session.stimulation import LEAD_S, RECOVERY_S
from labctl.streams import xdf
from labctl.streams.header import is_own_markers

Span = tuple[float, float]
_CHOOSE_A_REST = "Choose a rest with --start and --stop (the report lists them)"


def session_part(path: Path) -> tuple[RecordedSession, Part] | None:
    """Return the session and part whose recording this is, or a link to it, if it lies in its session's folder."""
    path = path.resolve() if path.is_symlink() else path
    if not (path.is_file() and (path.parent / "journal.jsonl").exists()):
        return None
    session = RecordedSession.open(path)
    for part in session.parts:
        if path.name in (part.recording.name, part.recording.with_suffix(".repaired.xdf").name):
            return (session, part) if begins_as_recorded(part) else None
    return None


def refuse_blinded_eeg(path: Path, start: float, stop: float | None, *, instead: str = _CHOOSE_A_REST) -> None:
    """Refuse to measure a session's EEG from `start` to `stop` if that covers a block that is still blinded.

    Real current saturates the amplifier, so even the quality of those samples tells the condition. `instead` is
    the advice of a command that has no --start and --stop.
    """
    found = session_part(path)
    if found and revealed_order(found[0]) is not None:
        return
    for begin, end in _masked_in_session(path, found[1]) if found else _masked_by_markers(path):
        if start < end - 0.5 and (stop is None or stop > begin):
            # A session's folder that was copied out of its study never hears of the unblinding.
            is_in_study = found and found[0].registered
            way_out = "unblind first" if is_in_study else "use the recording in its study, once that is unblinded"
            raise InputError(f"The EEG from {max(begin, 0):.0f} s on holds a blinded block. {instead}, or {way_out}.")


def _masked_in_session(path: Path, part: Part) -> list[Span]:
    """Return the spans in seconds from the first EEG sample."""
    first_stream = part.header.streams[0]
    with xdf.Reader(path) as reader:
        first = next((block for block in reader.blocks() if block.stream == 1), None)
        origin = float(reader.decode(first)[0][0]) if first else 0.0
    origin += next((note.offset for note in part.messages(ClockOffset) if note.stream == first_stream), 0.0)
    return [(begin - origin, end - origin) for begin, end in part.masked_spans()]


def _masked_by_markers(path: Path) -> list[Span]:
    """A copy of a recording, wherever it lies, still has labctl's markers."""
    if not path.is_file() or not xdf.is_xdf(path):
        return []
    markers = []
    with xdf.Reader(path) as reader:
        for block in reader.blocks():
            if not any(map(is_own_markers, reader.headers.values())):
                return []  # another program's
            if is_own_markers(reader.headers[block.stream]):
                markers += [json.loads(text) for (text,) in reader.decode(block)[1]]
    origin = markers[0]["time"] if markers else 0.0  # the session and its EEG begin together
    ends = [marker["time"] for marker in markers if marker["kind"] == "CurrentOff" and marker["confirmed"]]
    starts = [marker["time"] for marker in markers if marker["kind"] == "CurrentOn" and not marker["condition"]]
    return [
        (start - LEAD_S - origin, next((end for end in ends if end > start), math.inf) + RECOVERY_S - origin)
        for start in starts
    ]
