"""Boil each participant down to the few numbers that training and analysis need. One rest is held at a time."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Literal

import numpy as np
from scipy import signal

from labctl.archive import verdict
from labctl.archive.codec import JournalHeader
from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import revealed_order, summarise
from labctl.config.design import Contrast
from labctl.config.outcomes import Outcome
from labctl.eeg.names import find_channels
from labctl.errors import InputError
from labctl.predictor.features import Observation
from labctl.predictor.rest import RestData
from labctl.predictor.spec import BANDS, FeatureSpec
from labctl.predictor.unmixing import unmixing_objections
from labctl.store.study import Study
from labctl.study import cache
from labctl.study.analysis.contrasts import Cohort, gains
from labctl.study.analysis.outcomes import Value, Values, values_of
from labctl.study.analysis.plan import AnalysisPlan
from labctl.study.analysis.responders import Blocks, Response, blocks_of, responses, stimulated_blocks, upper_half
from labctl.study.analysis.safety import Sensation, incident_rows, sensations_in
from labctl.study.members import Member, block_speeds, fingerprint, readable_ids, unstimulated_rests
from labctl.study.parallel import Workers

Band = tuple[float, float]
REHEARSAL = "a rehearsal, in a study of real participants"
Eeg = Literal["none", "before stimulation", "both days"]
"""Which rests to read for the predictor."""


@dataclass
class RestProfile:
    """Each band that the rate allows has its channels' features in `powers`, or else the reason in `lacks`.

    `totals` has what those are relative to. All are empty if there are `problems`.
    """

    problems: tuple[str, ...]
    powers: dict[Band, np.ndarray] = field(default_factory=dict)
    lacks: dict[Band, str] = field(default_factory=dict)
    topography: dict[str, float] = field(default_factory=dict)
    raw_spectra: np.ndarray | None = None
    totals: dict[Band, np.ndarray] = field(default_factory=dict)
    spectrum: tuple[float, ...] = ()
    used_seconds: dict[Band, float] = field(default_factory=dict)

    def observation(self, band: Band) -> Observation:
        return Observation(self.powers[band].tolist(), self.spectrum, self.used_seconds[band])


@dataclass
class Profile:
    """If `left_out` gives a reason, the rest may be incomplete. `blocks` and `response` come with unblinding.

    `fingerprint` is that of the first day of stimulation, and `fingerprints` are those of all their sessions.
    """

    id: str
    left_out: str = ""
    simulated: bool = False
    left_handed: bool = False
    fingerprint: str = ""
    fingerprints: frozenset[str] = frozenset()
    summaries: list[dict[str, Any]] = field(default_factory=list)
    headers: list[JournalHeader] = field(default_factory=list)
    answers: dict[str, str] = field(default_factory=dict)
    order: dict[str, str] | None = None
    blocks: Blocks | None = None
    response: Response | None = None
    rests: dict[str, RestProfile] = field(default_factory=dict)
    first_day_rests: dict[str, RestProfile] = field(default_factory=dict)
    first_day_speeds: list[np.ndarray] | None = None
    components_kept: int | None = None
    stratum: str = ""
    values: dict[Outcome, Values] = field(default_factory=dict)
    incidents: list[dict[str, Any]] = field(default_factory=list)
    sensations: list[Sensation] = field(default_factory=list)
    read_failed: bool = False

    @property
    def was_read_whole(self) -> bool:
        """If not, the next reading may go better though no file has changed, as after a network's hiccup."""
        is_damaged = any(summary["damage"] for summary in self.summaries)
        is_unknown = any(row["kind"] == "unknown" for row in self.incidents)
        return bool(self.summaries) and not (self.read_failed or is_damaged or is_unknown)

    @property
    def responder(self) -> bool:
        assert self.response
        return self.response.responder

    def by_condition(self, outcome: Outcome, plan: AnalysisPlan) -> list[tuple[str, str, Value]]:
        """Return the label, the condition and the value of each that they have."""
        values, order = self.values.get(outcome, Values()).by_label, self.order or {}
        return [(label, order[label], one) for label, one in values.items() if order.get(label) in plan.conditions]


def profile_study(
    study: Study,
    spec: FeatureSpec,
    workers: Workers,
    plan: AnalysisPlan | None,
    *,
    only: Sequence[str] = (),
    eeg: Eeg = "both days",
    thesis: bool = False,
    keep: bool = False,
) -> list[Profile]:
    """Return a profile of each participant. Nobody's trouble stops the others. `keep` them for the next time."""
    work = partial(_profile, Study(study.folder.resolve()), spec, plan, eeg)
    ids = readable_ids(study, only)
    profiles = cache.each_participant(
        study, ids, workers, work, settings=(spec, plan, eeg), keep=lambda one: keep and one.was_read_whole
    )
    real = any(profile.summaries and not profile.simulated for profile in profiles)
    two_days = any(profile.first_day_speeds is not None for profile in profiles)
    for profile in profiles:
        if real and profile.simulated:
            profile.left_out = REHEARSAL
        elif two_days and profile.first_day_speeds is None and not profile.left_out:
            profile.left_out = "the first day is missing"
    found = responses(cohort_of(profiles), thesis=thesis)
    for profile in profiles:
        profile.response = found.get(profile.id)
    return profiles


def outcomes_of(profiles: Sequence[Profile], plan: AnalysisPlan, outcome: Outcome) -> Cohort:
    """Return the values of unblinded participants, by condition."""
    shape = len(profiles), len(plan.conditions)
    values, baselines, periods = np.full(shape, np.nan), np.full(shape, np.nan), np.zeros(shape, int)
    for person, profile in enumerate(profiles):
        for _, condition, value in profile.by_condition(outcome, plan):
            cell = person, plan.conditions.index(condition)
            values[cell], baselines[cell], periods[cell] = value.value, value.baseline, value.period
    strata = np.unique([profile.stratum for profile in profiles], return_inverse=True)[1]
    return Cohort(plan.conditions, values, baselines, periods, strata, plan.is_parallel)


def split_by_gain(profiles: Sequence[Profile], plan: AnalysisPlan, contrast: Contrast) -> None:
    """Give a response to each unblinded participant who has this contrast."""
    counting = [profile for profile in profiles if profile.order and not profile.left_out]
    by_index = gains(outcomes_of(counting, plan, plan.aim.outcome), contrast)
    found = upper_half({counting[index].id: gain for index, gain in by_index.items()})
    for profile in profiles:
        profile.response = found.get(profile.id)


def cohort_of(profiles: Sequence[Profile]) -> dict[str, Blocks]:
    """Return the blocks of those who count, and are unblinded."""
    return {profile.id: profile.blocks for profile in profiles if profile.blocks and not profile.left_out}


def _profile(study: Study, spec: FeatureSpec, plan: AnalysisPlan | None, eeg: Eeg, id: str) -> Profile:
    person = study.register().person(id)
    who = person.participant
    profile = Profile(id, simulated=who.simulated, left_handed=who.left_handed, stratum=who.stratum)
    opened: list[RecordedSession] = []
    try:
        member = Member.open(study, id)
        opened = member.sessions
        profile.sensations = [one for session in opened for one in sensations_in(session)]
        profile.summaries = [summarise(session, for_analysis=True) for session in member.sessions]
        profile.headers = [session.parts[-1].header for session in member.sessions]  # with any amendments
        profile.answers = {id: answer for session in member.sessions for id, answer in _answers(session).items()}
        profile.fingerprints = frozenset(map(fingerprint, member.sessions))
        by_name = {session.header.setup.protocol.name: session for session in member.sessions}
        planned = [by_name[name] for name in plan.sessions if name in by_name] if plan else []
        outcomes = {aim.outcome for aim in plan.aims} if plan else set()
        profile.values = {outcome: values_of(planned, profile.summaries, outcome) for outcome in outcomes}
        if plan is None or plan.tests_each_person:
            stimulated = _read_crossover(profile, member)
        else:
            stimulated = _read_by_plan(profile, planned, plan)
        profile.fingerprint = fingerprint(stimulated)
        if profile.order and eeg != "none":
            profile.rests = _rest_profiles(study, stimulated, spec)
            if not profile.rests and plan and not plan.tests_each_person and planned[0] is not stimulated:
                profile.rests = _rest_profiles(study, planned[planned.index(stimulated) - 1], spec)
            if member.first_day and eeg == "both days":
                profile.first_day_rests = _rest_profiles(study, member.first_day, spec)
            profile.components_kept = len(unmixing.kept) if (unmixing := study.unmixing(id)) else None
    except (InputError, OSError) as error:
        profile.read_failed = isinstance(error, OSError)
        profile.left_out = str(error).replace(f"{study.participant_folder(id)}{os.sep}", "")
    profile.incidents = incident_rows(study, person, opened)
    return profile


def _answers(session: RecordedSession) -> dict[str, str]:
    """A guess in a session with one condition is about that, whichever letter the design has given it."""
    labels = {label for label, _ in session.header.setup.protocol.stimulated_blocks.values()}
    answers = {}
    for (_, id), answer in session.answers().items():
        guess = re.fullmatch(r"((?:participant|operator)_guess)(?:_a)?", id)
        answers[f"{guess[1]}_{min(labels).lower()}" if guess and len(labels) == 1 else id] = answer
    return answers


def _read_crossover(profile: Profile, member: Member) -> RecordedSession:
    """Return the day of stimulation. The test of one person's response needs both days whole."""
    profile.first_day_speeds = [*block_speeds(member.first_day).values()] if member.first_day else None
    if member.crossover is None:
        raise InputError("the day of stimulation is missing")
    for session in filter(None, (member.first_day, member.crossover)):
        if session.outcome != "completed":
            raise InputError(f"{session.folder.name} is not complete ({session.outcome})")
        if lacks := verdict.damage(session):
            raise InputError(" ".join(lacks))
    stimulated_blocks(member)  # too few trials leave someone out even while they are blinded
    profile.order = revealed_order(member.crossover)
    profile.blocks = blocks_of(member) if profile.order else None
    return member.crossover


def _read_by_plan(profile: Profile, sessions: list[RecordedSession], plan: AnalysisPlan) -> RecordedSession:
    """Return the first session with stimulation. Its rests cannot depend on any condition."""
    values = profile.values[plan.aim.outcome]
    if max(len(one.by_label) for one in profile.values.values()) < (1 if plan.is_parallel else 2):
        had = [session.header.setup.protocol.name for session in sessions]
        missing = [f"session {name} is missing" for name in plan.sessions if name not in had]
        raise InputError("; ".join([*values.lacks, *missing]) or "there are not two conditions to compare")
    stimulated = [session for session in sessions if session.header.setup.protocol.stimulated_blocks]
    orders = [revealed_order(session) for session in stimulated]
    if None not in orders:
        profile.order = {label: name for order in filter(None, orders) for label, name in order.items()}
    return stimulated[0]


def _rest_profiles(study: Study, session: RecordedSession, spec: FeatureSpec) -> dict[str, RestProfile]:
    """Each rest is judged anew from its samples, so that all are judged alike, whenever they were recorded."""
    unmixing = study.unmixing(session.participant) if spec.ica else None
    profiles = {}
    for name, _, rest in unstimulated_rests(session, unmixing):
        try:
            own = spec.mirrored(rest.layout.labels) if session.header.setup.left_handed else spec
        except InputError as error:
            profiles[name] = RestProfile((str(error),))
            continue
        whose = study.folder, "--participant", session.participant
        profiles[name] = rest_profile(rest, own, unmixing_objections(unmixing, own, rest.layout.labels, whose))
    return profiles


def rest_profile(rest: RestData, spec: FeatureSpec, objections: Sequence[str] = ()) -> RestProfile:
    """Measure a rest in the spec's band and in each standard band below its Nyquist frequency."""
    layout = rest.layout
    bands = [band for band in dict.fromkeys([*BANDS.values(), spec.band]) if band[1] <= layout.sfreq / 2]
    possible = spec.model_copy(update={"band": spec.band if spec.band in bands else bands[-1]})
    if reasons := [*objections, *possible.objections(layout.labels, layout.sfreq)]:
        return RestProfile(tuple(reasons))
    if not rest.epochs:
        return RestProfile(rest.features(None).problems)
    measurement = rest.measure(spec)
    features = {band: measurement.features(band) for band in bands}
    powers = {band: np.array([*one.log_power.values()]) for band, one in features.items() if not one.problems}
    if not powers:
        return RestProfile(features[possible.band].problems)
    lacks = {band: " ".join(one.problems) for band, one in features.items() if one.problems}
    return RestProfile(
        problems=(),
        powers=powers,
        lacks=lacks,
        topography=measurement.screening.topography(possible.band),
        raw_spectra=raw_spectra(rest, spec.channels),
        totals={band: measurement.log_totals(band) for band in powers},
        spectrum=measurement.screening.spectrum(),
        used_seconds={band: features[band].used_seconds or rest.seconds for band in powers},
    )


def raw_spectra(rest: RestData, channels: Sequence[str]) -> np.ndarray:
    """Return ``(n_channels, n_freqs)`` in µV²/Hz at about 0, 1, 2, ... Hz, with no reference or cleaning."""
    picks = list(find_channels(channels, rest.layout.labels).values())
    sfreq = rest.layout.sfreq
    return signal.welch(rest.samples(picks).astype(float), sfreq, nperseg=round(sfreq))[1]
