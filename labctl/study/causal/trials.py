"""Features for the causal methods, built from one participant's recordings."""

import math
import re
from collections import deque
from collections.abc import Iterator

import numpy as np

from labctl.config.steps import Rest
from labctl.eeg.names import find_channels, mirror
from labctl.eeg.power import band_bins
from labctl.eeg.quality import Meter
from labctl.errors import InputError
from labctl.predictor.spec import FeatureSpec
from labctl.session import events
from labctl.store.samples import on_session_clock
from labctl.store.sessions import Part
from labctl.store.study import Study
from labctl.store.summary import revealed_order
from labctl.study import statistics
from labctl.study.causal_data import Columns
from labctl.study.members import Member, block_speeds, counting_trials, rests_at
from labctl.study.profiles import MIN_TRIALS

Bands = dict[str, tuple[float, float]]

REACH_BANDS: Bands = {"alpha": (8, 12), "beta": (12, 25), "low-gamma": (25, 45), "gamma": (60, 80)}
MULTITASK_BANDS: Bands = {"delta": (1, 4), "theta": (4, 8), "alpha": (8, 13), "beta": (13, 30), "gamma": (60, 90)}
BETA_BANDS: Bands = {"low-beta": (12, 20), "high-beta": (20, 30)}
MOTOR_STRIP = r"(FCC?|CC?P?)(z|[1-6]h?)"
BEHAVIOUR = ("log_reach_time", "log_narj", "mean_speed_m_s")


def trial_columns(study: Study, member: Member, *, channels: str, bands: Bands, whole_reach: bool = False) -> Columns:
    """Return a row for each reach of the first day, with log band power at the channels that match a pattern.

    ``CHANNEL BAND`` is that of the second after the go cue, or with `whole_reach` of all the reach;
    ``CHANNEL BAND plan`` is that of the second before it. A left-hander's channels are named as their mirror images.
    """
    if member.first_day is None:
        raise InputError("there is no session without stimulation")
    setup, unmixing = member.first_day.header.setup, study.unmixing(member.participant.id)
    labels, meter = setup.eeg.labels, Meter(setup.eeg.sfreq, (setup.mains,))
    cleaning = None
    if unmixing:
        labels = tuple(find_channels(labels, unmixing.labels))
        cleaning = unmixing.weights(setup.eeg.labels, np.ones(len(setup.eeg.labels), bool), labels).astype(np.float32)
    named = [mirror(label) if setup.left_handed else label for label in labels]
    picks = [index for index, name in enumerate(named) if re.fullmatch(channels, name, re.IGNORECASE)]
    masks = {
        name: band_bins(meter.freqs, band, (setup.mains,)) for name, band in bands.items() if band[1] <= meter.freqs[-1]
    }
    rows, counting = [], counting_trials(member.first_day)
    for part in member.first_day.parts:
        for trial, eeg in _trial_eeg(
            part, [one for one in part.messages(events.TrialEnded) if one in counting], whole_reach
        ):
            reach = trial.kinematics
            assert reach
            epochs = (eeg if cleaning is None else eeg @ cleaning).reshape(-1, meter.n_times, len(labels))
            before, *during = (meter.measure(epoch)[1][:, picks] for epoch in epochs)
            powers = [
                np.log(power[mask].mean(axis=0) + 1e-12)
                for power in (np.mean(during, axis=0), before)
                for mask in masks.values()
            ]
            rows.append([*np.ravel(powers), np.log(reach.duration_s), np.log(reach.narj), reach.mean_speed_m_s])
    if not rows or not picks:
        raise InputError("the first day has no reaches with whole EEG at the chosen channels")
    names = [f"{named[pick]} {band}{phase}" for phase in ("", " plan") for band in masks for pick in picks]
    return dict(zip([*names, *BEHAVIOUR], np.array(rows).T, strict=True))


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
                yield trial, np.nan_to_num(layout.microvolts(samples[window]))
            waiting.popleft()


def change_columns(study: Study, member: Member) -> Columns:
    """Return one row: each channel's change in beta power across the real and the sham block, and the response."""
    if (session := member.crossover) is None or session.outcome != "completed":
        raise InputError("the day of stimulation is missing or incomplete")
    if not (order := revealed_order(session)):
        raise InputError("still blinded: run 'labctl unblind'")
    setup, speeds = session.header.setup, block_speeds(session)
    if min(len(speeds.get(label, ())) for label in "AB") < MIN_TRIALS:
        raise InputError(f"a block has under {MIN_TRIALS} usable trials")
    by_condition = {condition: speeds[label] for label, condition in order.items()}
    response = statistics.compare(by_condition["real"], by_condition["sham"])

    rests = [index for index, step in enumerate(setup.protocol.steps) if isinstance(step, Rest)]
    if not all(rests and rests[0] < block < rests[-1] for block in setup.protocol.blocks):
        raise InputError("each stimulated block needs a rest before and after it")
    sides = {
        order[label]: (max(rest for rest in rests if rest < block), min(rest for rest in rests if rest > block))
        for block, (label, _) in setup.protocol.blocks.items()
    }
    unmixing = study.unmixing(member.participant.id)
    labels = tuple(find_channels(setup.eeg.labels, unmixing.labels)) if unmixing else setup.eeg.labels
    spec, powers = FeatureSpec(channels=labels, ica=bool(unmixing)), {}
    for name, ended, rest in rests_at(session, {step for pair in sides.values() for step in pair}, unmixing):
        if ended.features.problems:
            raise InputError(f"{name}: {' '.join(ended.features.problems)}")
        powers[ended.step] = rest.band_powers(spec, list(BETA_BANDS.values()))
    if any(step not in powers for pair in sides.values() for step in pair):
        raise InputError("a rest beside a stimulated block was skipped")
    row = {
        "effect_size": response.effect_size,
        "responder": statistics.is_responder(response.p_value, response.difference),
    }
    for condition, (before, after) in sides.items():
        names = [
            f"{mirror(label) if setup.left_handed else label} {band} {condition}"
            for band in BETA_BANDS
            for label in labels
        ]
        row |= zip(names, (powers[after] - powers[before]).ravel(), strict=True)
    return {name: np.array([value], float) for name, value in row.items()}
