"""The gains that were measured on this computer. A rig file can be an old copy, and its calibration with it."""

import datetime
from pathlib import Path

from labctl.config.rig import Rig
from labctl.io.files import append_line, computer_folder, read_lines
from labctl.messages import Record

SAME_GAIN = 0.05


class Measurement(Record):
    """A single reading, or if `saved`, the calibration that came of some."""

    wiring: str
    date: datetime.date
    gain: float
    saved: bool


def note_gain(wiring: str, gain: float, *, saved: bool) -> None:
    _log().parent.mkdir(parents=True, exist_ok=True)
    append_line(_log(), Measurement(wiring=wiring, date=datetime.date.today(), gain=gain, saved=saved))


def outdated_calibration(rig: Rig) -> str | None:
    """Return why the rig's calibration no longer holds, if the last one or any reading since contradicts it."""
    calibration = rig.calibration
    if not calibration or not calibration.gain:
        return None
    measured = [one for one in read_lines(_log(), Measurement) if one.wiring == calibration.wiring]
    if all(one.date < calibration.date for one in measured):  # it was made under another user's account
        return None
    last_saved = max((index for index, one in enumerate(measured) if one.saved), default=0)
    for one in measured[last_saved:]:
        if abs(calibration.gain / one.gain - 1) > SAME_GAIN:
            return (
                f"The rig's calibration says {calibration.gain:g} mA/V, but a later reading on {one.wiring}, on "
                f"{one.date}, gave {one.gain:.3g} mA/V. Use the rig file that was calibrated last, or run "
                "'labctl calibrate' with a dummy load."
            )
    return None


def _log() -> Path:
    return computer_folder() / "measurements.jsonl"
