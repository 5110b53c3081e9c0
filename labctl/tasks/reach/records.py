"""What the reaching task puts into the journal, and the columns that it gives a table."""

from typing import Any, Literal

from labctl.reaching.kinematics import Kinematics
from labctl.session.events import Event, Point, Trial

Outcome = Literal["reached", "early", "timeout", "void"]

COLUMNS = """
    outcome reason start planning go end target_right target_up target_forward distance_m
    duration_s mean_speed_m_s reaction_time_s movement_speed_m_s peak_speed_m_s path_length_m narj movement_narj
    sparc score target_angle_deg rotation_deg cursor hand_angle_deg direction_error_deg
""".split()  # noqa: SIM905
SINCE_REVISION = dict.fromkeys(
    ["movement_narj", "target_angle_deg", "rotation_deg", "cursor", "hand_angle_deg", "direction_error_deg"], 4
)
"""Columns that earlier engines did not fill. Their sessions' tables stay as they were written."""

DESCRIPTIONS: dict[str, dict[str, str]] = {
    "outcome": {"Description": "reached, early, timeout, or void for a technical reason."},
    "target_right": {"Description": "The target, to the participant's right.", "Units": "m"},
    "target_up": {"Description": "The target, upwards.", "Units": "m"},
    "target_forward": {"Description": "The target, forwards.", "Units": "m"},
    "mean_speed_m_s": {"Description": "Mean hand speed from the go cue to the target.", "Units": "m/s"},
    "reaction_time_s": {"Description": "From the go cue to a tenth of peak speed.", "Units": "s"},
    "narj": {"Description": "Normalised average rectified jerk, from the go cue.", "Units": "m"},
    "movement_narj": {"Description": "The same, from the onset of movement.", "Units": "m"},
    "sparc": {"Description": "Spectral arc length of the speed."},
    "score": {"Description": "Shown to the participant, 0 to 100."},
    "rotation_deg": {"Description": "Of the cursor round home, anticlockwise from above.", "Units": "deg"},
    "cursor": {"Description": "1 if the cursor was shown."},
    "hand_angle_deg": {"Description": "The hand's direction at peak speed, less the target's.", "Units": "deg"},
    "direction_error_deg": {"Description": "The same for the cursor.", "Units": "deg"},
}
"""Of the columns that go into a BIDS data set."""


class HomeFound(Event):
    home: Point
    offsets: tuple[Point, ...]


class WorkspaceFound(Event):
    corners: tuple[Point, ...]


class TrialEnded(Trial):
    """`time` is when the outcome was decided: for a reach, the timestamp of the sample in the target."""

    outcome: Outcome
    target: Point
    distance_m: float
    start: float
    planning: float | None = None
    go: float | None = None
    kinematics: Kinematics | None = None
    score: int | None = None
    target_angle_deg: float | None = None
    """Of a fixed target."""
    rotation_deg: float = 0.0
    cursor: bool = True
    hand_angle_deg: float | None = None

    @property
    def direction_error_deg(self) -> float | None:
        if self.hand_angle_deg is None:
            return None
        return (self.hand_angle_deg + self.rotation_deg + 180) % 360 - 180

    def row(self) -> dict[str, Any]:
        """Return a value for each of `COLUMNS` that has one."""
        row = dict(self) | dict(self.kinematics or {})
        row |= dict(zip(("target_right", "target_up", "target_forward"), self.target, strict=True))
        return row | {"end": self.time, "direction_error_deg": self.direction_error_deg}
