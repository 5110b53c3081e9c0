"""EEG channels that the operator marks as bad. They are still recorded, but nothing is measured from them."""

from labctl.config.base import split_names
from labctl.eeg.names import find_channels
from labctl.errors import InputError, suggest
from labctl.session import events
from labctl.session.context import Session


def mark(s: Session, typed: str, *, bad: bool) -> None:
    """Mark the channels of a list such as ``C3, C4``. Raises `InputError`, with none marked, if one is unknown."""
    labels = s.setup.required_eeg.labels
    names = split_names(typed)
    if not names:
        raise InputError(f"Name the channel, as in '{'bad' if bad else 'good'} {labels[0]}'.")
    found = find_channels(names, labels)
    if unknown := [name for name in names if name not in found]:
        name = unknown[0]
        advice = "Put commas between channels, and a reason in a note." if " " in name else suggest(name, labels)
        raise InputError(f"Nothing was marked: there is no channel '{name}'. {advice}")
    for index in dict.fromkeys(found.values()):
        s.emit(events.ChannelMarked(label=labels[index], bad=bad))
    if s.round and pause_if_locked_to_bad(s):
        s.halt()


def restate_marks(s: Session) -> None:
    """So that each part's recording says by itself which channels are bad."""
    for label in sorted(s.so_far.bad_channels):
        s.emit(events.ChannelMarked(label=label, bad=True))


def pause_if_locked_to_bad(s: Session) -> bool:
    """Ask for a pause, and return True, if this step's trains would be timed by a channel that is marked bad."""
    found = s.so_far.rhythm
    if not (s.protocol.steps[s.step].is_locked and found and found.model):
        return False
    read = {found.labels[index] for index in found.model.channels}
    if marked := ", ".join(sorted(read & s.so_far.bad_channels)):
        advice = "Mend it, mark it good and continue; or skip this block."
        s.request_pause(f"Trains are timed by {marked}, which is marked bad. {advice}", cause="channel", unplanned=True)
    return bool(marked)
