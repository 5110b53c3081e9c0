"""Keep commands on files from unblinding by accident."""

from pathlib import Path

from labctl.errors import InputError
from labctl.session.inputs import ClockOffset
from labctl.store.sessions import Part, RecordedSession
from labctl.store.summary import revealed_order
from labctl.streams import xdf


def session_part(path: Path) -> tuple[RecordedSession, Part] | None:
    """Return the session and part whose recording this is, if it lies in its session's folder."""
    if not (path.is_file() and (path.parent / "journal.jsonl").exists()):
        return None
    session = RecordedSession.open(path)
    return next(((session, part) for part in session.parts if path.name.split(".")[0] == part.recording.stem), None)


def refuse_blinded_eeg(path: Path, start: float, stop: float | None) -> None:
    """Refuse to measure a session's EEG from `start` to `stop` if that covers a block that is still blinded.

    Real current saturates the amplifier, so even the quality of those samples tells the condition.
    """
    if not (found := session_part(path)) or revealed_order(found[0]) is not None:
        return
    with xdf.Reader(path) as reader:
        first = next((block for block in reader.blocks() if block.stream == 1), None)
        origin = float(reader.decode(first)[0][0]) if first else 0.0
    origin += next((note.offset for note in found[1].messages(ClockOffset) if note.stream == "eeg"), 0.0)
    for begin, end in found[1].masked_spans():
        if start < end - origin - 0.5 and (stop is None or stop > begin - origin):
            raise InputError(
                f"The EEG from {begin - origin:.0f} s on holds a blinded block. Choose a rest with --start and "
                "--stop (the report lists them), or unblind first."
            )
