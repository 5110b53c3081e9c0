"""`train` and `analyze` on cohorts made of noise, and the test of a response on real reaches without stimulation."""

from collections import Counter
from itertools import pairwise

import numpy as np
import pandas as pd

from labctl.errors import InputError
from labctl.predictor.spec import BANDS, FeatureSpec
from labctl.study import train
from labctl.study.analysis import responders
from labctl.study.analysis.drift import Trials
from labctl.study.analysis.profiles import Profile, RestProfile, cohort_of
from labctl.study.analysis.responders import Blocks
from labctl.study.analysis.statistics import inliers
from labctl.study.analyze import tested_results as results_of
from nuisances import noise

PEOPLE, RESPONDERS, TRIALS = 20, 6, 50
TRIAL_SD = 0.11  # of log speed at one distance, as in the real reaches
GAIN, D_PRIME = 0.25, 2.5
RESTS = "baseline", "after1", "before2"
GAMMA = FeatureSpec().band


def trials_of(speeds, distances):
    kept = inliers(speeds)
    return Trials(speeds[kept], distances[kept])


def crossover(unstimulated, first, second, *, real_first, gain):
    real, sham = (first, second) if real_first else (second, first)
    pairs = dict(enumerate(pairwise(unstimulated)))
    return Blocks(Trials(real.speeds * (1 + gain), real.distances), sham, real_first, pairs)


def cohort(rng, kind, *, gain, d_prime, thesis):
    """The first six are faster under real by `gain`, and their gamma stands out by `d_prime` on that day."""
    distances = np.resize(np.linspace(0.15, 0.3, 10), TRIALS)
    # Of each day's four blocks the second and third are compared, so that an effect of order falls between them.
    days = [noise(rng, kind, PEOPLE, 4 * TRIALS, 1).reshape(PEOPLE, 4, TRIALS) for _ in range(2)]
    powers = noise(rng, kind, PEOPLE, 2 * len(RESTS), 3 * len(BANDS)).reshape(PEOPLE, 2, len(RESTS), len(BANDS), 3)
    powers[:RESPONDERS, 1, :, list(BANDS.values()).index(GAMMA)] += d_prime * powers.std() / np.sqrt(3)
    orders = rng.permutation(PEOPLE) % 2 == 0
    profiles = []
    for number in range(PEOPLE):
        day_1, day_2 = (
            [trials_of(np.sqrt(distances) * np.exp(TRIAL_SD * block), distances) for block in day[number]]
            for day in days
        )
        own_gain = gain if number < RESPONDERS else 0.0
        blocks = crossover(day_1[:3], *day_2[1:3], real_first=bool(orders[number]), gain=own_gain)
        blocks.outcomes.update({condition: outcomes(rng) for condition in ("real", "sham")})
        profile = Profile(f"P{number}", fingerprints=frozenset({str(number)}), blocks=blocks, answers=answers(rng))
        profile.order = {"A": "real", "B": "sham"} if blocks.real_first else {"A": "sham", "B": "real"}
        profile.first_day_rests, profile.rests = map(rests_of, powers[number])
        profile.first_day_speeds = [block.speeds for block in day_1[:3]]
        profiles.append(profile)
    for profile, response in zip(
        profiles, responders.responses(cohort_of(profiles), thesis=thesis).values(), strict=True
    ):
        profile.response = response
    return profiles


def outcomes(rng):
    return Counter(rng.choice(["reached", "early", "timeout", "void"], TRIALS, p=[0.9, 0.05, 0.03, 0.02]).tolist())


def answers(rng):
    guesses = ["real", "sham", "unknown"]
    choices = {"sex": ["female", "male"], "strongest": ["A", "B", "neither"]}
    choices |= {"participant_guess_a": guesses, "operator_guess_a": guesses}
    return {question: str(rng.choice(options)) for question, options in choices.items()}


def rests_of(powers):
    rests = {}
    for name, own in zip(RESTS, powers, strict=True):
        bands = dict(zip(BANDS.values(), own, strict=True))
        rests[name] = RestProfile((), bands, totals=bands, used_seconds=dict.fromkeys(bands, 300.0))
    return rests


def model_of(profiles, *, thesis):
    """Return None if there are too few responders to train."""
    examples = [train.Example(one.id, one.responder, one.rests, False, *one.fingerprints) for one in profiles]
    try:
        return train.train_on_examples(examples, {}, train.Choices(thesis=thesis), ica=False, source="noise")
    except InputError:
        return None


def analyze(rng, kind, folder, *, planted, thesis):
    """Stimulation does nothing. Planted, it makes six of twenty faster."""
    profiles = cohort(rng, kind, gain=GAIN if planted else 0.0, d_prime=0.0, thesis=thesis)
    found = results_of(profiles, None, FeatureSpec(), thesis=thesis)
    if planted:
        return any(row["responder"] and row["p_corrected"] < 0.05 for row in found["responses"][:RESPONDERS])
    return bool(found["findings"])


def training(rng, kind, folder, *, planted, thesis):
    """Six of twenty respond, and the EEG does not tell who. Planted, gamma does."""
    model = model_of(cohort(rng, kind, gain=GAIN, d_prime=D_PRIME * planted, thesis=thesis), thesis=thesis)
    if model is None or (planted and model.features.band != GAMMA):
        return False
    return model.training["p_value"] < 0.05 if thesis else not model.unproven()


def analyze_with_model(rng, kind, folder, *, planted, thesis):
    """As `training`, and the same people are then analysed with the model that was chosen on them."""
    profiles = cohort(rng, kind, gain=GAIN, d_prime=D_PRIME * planted, thesis=thesis)
    if (model := model_of(profiles, thesis=thesis)) is None:
        return False
    rows = results_of(profiles, model, model.features, thesis=thesis)["state_or_trait"]
    return any(row["p_corrected"] < 0.05 for row in rows if row["day"] != "first day" or not planted)


CASES = {"analyze": analyze, "train": training, "analyze --model": analyze_with_model}


def real_durations(path):
    """Return each person's seconds from the go cue to the target, trial by trial."""
    table = pd.read_csv(path).sort_values(["participant", "trial"])
    seconds = (table.reaction_time_ms + table.movement_time_ms) / 1000
    return [own.to_numpy() for _, own in seconds.groupby(table.participant)]


def real_responses(rng, durations, reach, *, gain, first_day, thesis):
    """Cut four blocks from each person's real reaches, call the last two real and sham, and test them.

    The file has no distances. Those in `reach` are dealt out as a session does, and a longer reach takes longer.
    """
    size = min(TRIALS, min(map(len, durations)) // 4)
    distances = np.resize(rng.permutation(np.linspace(*reach, 10)), size)
    orders = rng.permutation(len(durations)) % 2 == 0
    cohort = {}
    for number, seconds in enumerate(durations):
        start = rng.integers(len(seconds) - 4 * size + 1)
        parts = seconds[start : start + 4 * size].reshape(4, size)
        blocks = [trials_of(np.sqrt(distances) / part, distances) for part in parts]
        unstimulated = blocks[:2] if first_day else []
        cohort[f"P{number}"] = crossover(unstimulated, *blocks[2:], real_first=bool(orders[number]), gain=gain)
    return list(responders.responses(cohort, thesis=thesis).values())
