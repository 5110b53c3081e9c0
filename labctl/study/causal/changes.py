"""How each participant's resting beta power changed across real and sham stimulation, and how they responded."""

import numpy as np

from labctl.archive.summary import revealed_order
from labctl.config.protocol import Protocol
from labctl.eeg.names import as_right_handed, find_channels
from labctl.errors import InputError
from labctl.predictor.spec import FeatureSpec
from labctl.store.study import Study
from labctl.study.analysis import responders
from labctl.study.causal.data import Columns, Data
from labctl.study.causal.source import Source
from labctl.study.members import Member, rests_at

BETA_BANDS = {"low-beta": (12.0, 20.0), "high-beta": (20.0, 30.0)}


def study_changes(source: Source, *, thesis: bool) -> Data:
    """Return a row for each participant. Who responded is judged on all with usable reaches, as `analyze` does."""
    cohort, unusable = source.each_member("Reading reaches", _blocks)
    responses = responders.responses(cohort, thesis=thesis)
    data = source.from_study(_change_columns)
    for id in data.groups.keys() & unusable.keys():
        data.leave_out(id, unusable[id])
    for id, columns in data.groups.items():
        for name in ("effect_size", "responder", "real_first"):
            columns[name] = np.array([getattr(responses[id], name)], float)
    return data


def _blocks(_: Study, member: Member) -> responders.Blocks:
    return responders.blocks_of(member)


def _change_columns(study: Study, member: Member) -> Columns:
    """Return one row: each channel's mean change in beta power across the real blocks, and across the sham ones."""
    session, _ = responders.stimulated_blocks(member)
    if not (order := revealed_order(session)):
        raise InputError("still blinded")
    setup = session.header.setup
    sides = _rests_around(setup.protocol)
    steps = {step for pairs in sides.values() for pair in pairs for step in pair}

    unmixing = study.unmixing(member.participant.id)
    labels = tuple(find_channels(setup.required_eeg.labels, unmixing.labels)) if unmixing else setup.required_eeg.labels
    named = as_right_handed(labels, left_handed=setup.left_handed)
    spec = FeatureSpec(channels=tuple(labels[index] for index in named), ica=bool(unmixing))
    powers = {}
    for name, ended, rest in rests_at(session, steps, unmixing):
        if problems := (*spec.objections(rest.layout.labels, np.inf), *rest.features(None).problems):
            raise InputError(f"{name}: {' '.join(problems)}")
        measurement = rest.measure(spec)
        by_band = [measurement.features(band).log_power for band in BETA_BANDS.values()]
        powers[ended.step] = np.array([[one.get(label, np.nan) for label in spec.channels] for one in by_band])
        powers[ended.step][:, np.isin(spec.channels, ended.marks().bad_channels)] = np.nan
    if steps - powers.keys():
        raise InputError("a rest beside a stimulated block was skipped")

    row: dict[str, float] = {}
    for block, pairs in sides.items():
        names = [f"{label} {band} {order[block]}" for band in BETA_BANDS for label in named.values()]
        change = np.mean([powers[after] - powers[before] for before, after in pairs], axis=0)
        row |= zip(names, change.ravel(), strict=True)
    # A flat or marked channel has no value, and so this participant has no such column.
    return {name: np.array([value], float) for name, value in row.items() if not np.isnan(value)}


def _rests_around(protocol: Protocol) -> dict[str, set[tuple[int, int]]]:
    """Return, for A and for B, the steps of the nearest rests before and after each of its blocks."""
    rests = list(protocol.measured_rests)
    sides: dict[str, set[tuple[int, int]]] = {"A": set(), "B": set()}
    for block, (label, _) in protocol.stimulated_blocks.items():
        before = [rest for rest in rests if rest < block]
        after = [rest for rest in rests if rest > block]
        if not (before and after):
            raise InputError("each stimulated block needs a rest before and after it")
        sides[label].add((before[-1], after[0]))
    if sides["A"] & sides["B"]:
        raise InputError("there is no rest between a real block and a sham one")
    return sides
