"""Band power and behaviour in each reach of one participant's first day."""

import math
from collections import deque
from collections.abc import Iterator

import numpy as np

from labctl.archive.samples import on_session_clock
from labctl.archive.sessions import Part
from labctl.errors import InputError
from labctl.session import events
from labctl.store.study import Study
from labctl.study.causal.bands import BandMeter, Bands
from labctl.study.causal.data import Columns
from labctl.study.members import Member, counting_trials

BEHAVIOUR = ("log_reach_time", "log_narj", "mean_speed_m_s")


def trial_columns(study: Study, member: Member, *, channels: str, bands: Bands, whole_reach: bool = False) -> Columns:
    """Return a row for each reach, with log band power at the channels that match a pattern.

    ``CHANNEL BAND`` is that of the second after the go cue, or with `whole_reach` of all the reach;
    ``CHANNEL BAND plan`` is that of the second before it.
    """
    meter = BandMeter(study, member, channels, bands)
    rows, counting = [], counting_trials(meter.session)
    for part in meter.session.parts:
        own = [trial for trial in part.messages(events.TrialEnded) if trial in counting]
        for trial, eeg in _trial_eeg(part, own, whole_reach):
            reach, (before, *during) = trial.kinematics, meter.powers(eeg)
            assert reach
            logs = np.log([*np.mean(during, axis=0), *before, reach.duration_s, reach.narj])
            rows.append([*logs, reach.mean_speed_m_s])
    if not rows:
        raise InputError("the first day has no reaches with whole EEG")
    names = [*meter.names, *(f"{name} plan" for name in meter.names), *BEHAVIOUR]
    return dict(zip(names, np.array(rows).T, strict=True))


def _trial_eeg(
    part: Part, trials: list[events.TrialEnded], whole_reach: bool
) -> Iterator[tuple[events.TrialEnded, np.ndarray]]:
    """Yield whole seconds of EEG from one before each go cue. A trial whose EEG has a gap is passed over."""
    layout, waiting = part.header.setup.eeg, deque(trials)
    recent: deque[tuple[np.ndarray, np.ndarray]] = deque()
    for stream, times, data in on_session_clock(part) if trials else ():
        if stream != "eeg" or not waiting:
            continue
        trial = waiting[0]
        start = (trial.go or 0) - 1
        seconds = 1 + (math.ceil(trial.time - start - 1) if whole_reach else 1)
        recent.append((times, data))
        while recent and recent[0][0][-1] < start:
            recent.popleft()
        if times[-1] >= start + seconds + 0.1:
            stamps, samples = (np.concatenate(column) for column in zip(*recent, strict=True))
            window = slice(first := int(np.argmax(stamps >= start)), first + seconds * round(layout.sfreq))
            if window.stop <= len(stamps) and abs(stamps[window.stop - 1] - start - seconds) < 0.05:
                yield trial, layout.microvolts(samples[window])
            waiting.popleft()
