"""Unblinding, and keeping commands from doing it by accident."""

from pathlib import Path

from labctl.errors import InputError
from labctl.session.inputs import ClockOffset
from labctl.store.sessions import RecordedSession
from labctl.store.summary import revealed_order
from labctl.streams import xdf


def refuse_blinded_eeg(path: Path, start: float, stop: float | None) -> None:
    """Refuse to measure a session's EEG from `start` to `stop` if that covers a block that is still blinded.

    Real current saturates the amplifier, so even the quality of those samples tells the condition.
    """
    if not (path.parent / "journal.jsonl").exists():
        return
    session = RecordedSession.open(path)
    for part in session.parts:
        if path.name.split(".")[0] != part.recording.stem or revealed_order(session) is not None:
            continue
        with xdf.Reader(path) as reader:
            first = next((block for block in reader.blocks() if block.stream == 1), None)
            origin = float(reader.decode(first)[0][0]) if first else 0.0
        origin += next((note.offset for note in part.messages(ClockOffset) if note.stream == "eeg"), 0.0)
        for begin, end in part.masked_spans():
            if start < end - origin - 0.5 and (stop is None or stop > begin - origin):
                raise InputError(
                    f"The EEG from {begin - origin:.0f} s on holds a blinded block. Choose a rest with --start and "
                    "--stop (the report lists them), or unblind first."
                )
