"""Band power and behaviour in each reach of one participant's first day."""

import math
from collections import deque
from collections.abc import Iterator
from enum import Enum, auto

import numpy as np

from labctl.archive.samples import on_session_clock
from labctl.archive.sessions import Part
from labctl.errors import InputError
from labctl.store.study import Study
from labctl.study.causal.bands import BandMeter, Bands
from labctl.study.causal.data import Columns
from labctl.study.members import Member, counting_trials
from labctl.tasks.reach.records import TrialEnded

BEHAVIOUR = ("log_reach_time", "log_narj", "log_movement_narj", "mean_speed_m_s")


class Window(Enum):
    """When a reach's band power is measured. A movement changes the EEG, so only the first can hold its causes."""

    SECOND_BEFORE_GO = auto()
    SECOND_AFTER_GO = auto()
    WHOLE_REACH = auto()

    def span(self, trial: TrialEnded) -> tuple[float, int]:
        """Return its start, and its length in whole seconds."""
        assert trial.go is not None
        if self is Window.SECOND_BEFORE_GO:
            return trial.go - 1, 1
        if self is Window.SECOND_AFTER_GO:
            return trial.go, 1
        return trial.go, math.ceil(trial.time - trial.go)


def trial_columns(study: Study, member: Member, *, channels: str, bands: Bands, window: Window) -> Columns:
    """Return a row for each reach, with log band power at the channels that match a pattern.

    ``CHANNEL BAND`` is that of the `window`, and ``CHANNEL BAND plan`` that of the second before it.
    """
    meter = BandMeter(study, member, channels, bands)
    rows, counting = [], counting_trials(meter.session)
    if window is Window.SECOND_BEFORE_GO:
        # A hand that is already under way at the cue has moved within the window.
        counting = [trial for trial in counting if trial.kinematics and trial.kinematics.reaction_time_s > 0]
    for part in meter.session.parts:
        own = [trial for trial in part.messages(TrialEnded) if trial in counting]
        for trial, eeg in _trial_eeg(part, own, window):
            reach, (before, *during) = trial.kinematics, meter.powers(eeg)
            assert reach
            movement_narj = reach.movement_narj or np.nan  # older sessions have none
            logs = np.log([*np.array(during).mean(axis=0), *before, reach.duration_s, reach.narj, movement_narj])
            rows.append([*logs, reach.mean_speed_m_s])
    if not rows:
        raise InputError("the first day has no reaches with whole EEG")
    names = [*meter.names, *(f"{name} plan" for name in meter.names), *BEHAVIOUR]
    return dict(zip(names, np.array(rows).T, strict=True))


def _trial_eeg(part: Part, trials: list[TrialEnded], window: Window) -> Iterator[tuple[TrialEnded, np.ndarray]]:
    """Yield the EEG of each trial's window, and of the second before it. A trial whose EEG has a gap is passed over."""
    layout, waiting = part.header.setup.required_eeg, deque(trials)
    recent: deque[tuple[np.ndarray, np.ndarray]] = deque()
    for stream, times, data in on_session_clock(part) if trials else ():
        if stream != "eeg" or not waiting:
            continue
        trial = waiting[0]
        opens, length = window.span(trial)
        start, seconds = opens - 1, length + 1
        recent.append((times, data))
        while recent and recent[0][0][-1] < start:
            recent.popleft()
        if times[-1] >= start + seconds + 0.1:
            stamps, samples = (np.concatenate(column) for column in zip(*recent, strict=True))
            first = int(np.argmax(stamps >= start))
            stop = first + seconds * round(layout.sfreq)
            if stop <= len(stamps) and abs(stamps[stop - 1] - start - seconds) < 0.05:
                yield trial, layout.microvolts(samples[first:stop])
            waiting.popleft()
