"""How one participant's resting beta power changed across each stimulated block."""

import numpy as np

from labctl.archive.summary import revealed_order
from labctl.config.steps import Rest
from labctl.eeg.names import as_right_handed, find_channels
from labctl.errors import InputError
from labctl.predictor.spec import FeatureSpec
from labctl.store.study import Study
from labctl.study import statistics
from labctl.study.causal.data import Columns
from labctl.study.members import Member, block_speeds, rests_at
from labctl.study.responders import MIN_TRIALS

BETA_BANDS = {"low-beta": (12.0, 20.0), "high-beta": (20.0, 30.0)}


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
    named = as_right_handed(labels, left_handed=setup.left_handed)
    spec, powers = FeatureSpec(channels=tuple(labels[index] for index in named), ica=bool(unmixing)), {}
    for name, ended, rest in rests_at(session, {step for pair in sides.values() for step in pair}, unmixing):
        if problems := (*spec.objections(rest.layout.labels, np.inf), *rest.features(None).problems):
            raise InputError(f"{name}: {' '.join(problems)}")
        measurement = rest.measure(spec)
        by_band = [measurement.features(band).log_power for band in BETA_BANDS.values()]
        powers[ended.step] = np.array([[one.get(label, np.nan) for label in spec.channels] for one in by_band])
    if any(step not in powers for pair in sides.values() for step in pair):
        raise InputError("a rest beside a stimulated block was skipped")
    row = {
        "effect_size": response.effect_size,
        "responder": statistics.is_responder(response.p_value, response.difference),
    }
    for condition, (before, after) in sides.items():
        names = [f"{label} {band} {condition}" for band in BETA_BANDS for label in named.values()]
        row |= zip(names, (powers[after] - powers[before]).ravel(), strict=True)
    # A flat channel has no value, and so this participant has no such column.
    return {name: np.array([value], float) for name, value in row.items() if not np.isnan(value)}
