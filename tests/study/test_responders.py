"""Who responds, when people's speed drifts from block to block anyway."""

from collections import Counter

import numpy as np
import pytest

import null_studies
from labctl.config.simulation import Simulation
from labctl.predictor.spec import BANDS, FeatureSpec
from labctl.study.analysis import effects, responders
from labctl.study.analysis.drift import PUBLIC_DRIFT, Trials, change
from labctl.study.analyze import tested_results as results_of
from labctl_sim.arm import HOME, Arm
from labctl_sim.participant import Participant, generator
from null_studies import cohort, crossover, real_durations, real_responses


@pytest.fixture(scope="module")
def durations(public):
    return real_durations(public / "reaching/unstimulated_trials.csv")


def responses(durations, reach, **how):
    rng = np.random.default_rng(0)
    return [one for _ in range(25) for one in real_responses(rng, durations, reach, **how)]


@pytest.mark.parametrize("first_day", [True, False])
@pytest.mark.parametrize("reach", [(0.2, 0.2), (0.15, 0.25), (0.15, 0.45)])
def test_real_reaches_give_few_false_responders_and_show_a_gain_of_a_tenth(durations, reach, first_day):
    null, faster = (responses(durations, reach, gain=gain, first_day=first_day, thesis=False) for gain in (0, 0.1))
    assert np.mean([one.p_value < 0.05 for one in null]) <= 0.08
    assert np.mean([one.responder for one in faster]) >= 0.5
    assert np.mean([one.gain for one in faster]) == pytest.approx(0.1, abs=0.01)


def block(rng, trials=50, speed=1.0):
    return Trials(speed * rng.lognormal(0, 0.1, trials), np.full(trials, 0.2))


def cohort_with(rng, *, drift, trials=50, period=0.0, people=40):
    def speed():
        return rng.lognormal(0, drift / np.sqrt(2))

    return {
        str(number): crossover(
            [block(rng, trials, speed()) for _ in range(3)],
            block(rng, speed=speed()),
            block(rng, speed=speed() * np.exp(period)),
            real_first=number % 2 == 0,
            gain=0,
        )
        for number in range(people)
    }


def test_the_yardstick_is_the_cohorts_own_unless_its_blocks_are_too_few_or_short():
    rng = np.random.default_rng(0)
    own = responders.cohort_drift(cohort_with(rng, drift=0.1))
    assert (own.pairs, own.spread) == (80, pytest.approx(0.1, abs=0.02))
    assert responders.cohort_drift(cohort_with(rng, drift=0.1, trials=8)) == PUBLIC_DRIFT
    assert responders.cohort_drift(cohort_with(rng, drift=0.0, people=3)) == PUBLIC_DRIFT
    assert responders.cohort_drift(cohort_with(rng, drift=0.3, people=4)).spread > 0.1


def test_those_who_happened_to_have_real_second_do_not_respond_to_practice():
    people = cohort_with(np.random.default_rng(0), drift=0.03, period=0.15, people=200)
    assert responders.cohort_period(people) == pytest.approx(0.15, abs=0.01)
    assert np.mean([one.p_value < 0.05 for one in responders.responses(people, thesis=False).values()]) <= 0.08


def test_losing_the_far_targets_of_one_block_is_no_change_of_speed():
    distances = np.tile(np.linspace(0.15, 0.45, 10), 5)
    whole = Trials(np.sqrt(distances), distances)
    near = Trials(*(column[distances < 0.3] for column in whole))
    assert change(whole, near).size == pytest.approx(0, abs=1e-9)


def test_more_failed_trials_under_real_are_a_finding():
    profiles = cohort(np.random.default_rng(0), "plain", gain=0, d_prime=0, thesis=False)
    for profile in profiles:
        profile.blocks.outcomes.update(real=Counter(reached=40, early=4, timeout=6), sham=Counter(reached=49, early=1))
    failed, void = effects.lost_trials({profile.id: profile.blocks for profile in profiles})
    assert (failed["real"], failed["sham"], failed["real_share"], void["p_value"]) == (200, 20, pytest.approx(0.2), 1)
    (finding,) = results_of(profiles, None, FeatureSpec(), thesis=False)["findings"]
    assert "share of failed trials" in finding


def test_a_band_that_was_chosen_on_these_people_is_chosen_again_without_each():
    accuracies = {"as trained": [], "as analysed": []}
    for seed in range(6):
        profiles = cohort(np.random.default_rng(seed), "plain", gain=0.25, d_prime=0, thesis=False)
        model = null_studies.model_of(profiles, thesis=True)
        found = results_of(profiles, model, model.features, thesis=False)
        rows = [row for row in found["state_or_trait"] if row["day"] != "first day"]
        (row,) = [row for row in rows if row["rest"] == model.training["rest"]]
        assert found["band_chosen_here"] and row["bands"] == len(BANDS)
        accuracies["as trained"].append(model.training["accuracy"])
        accuracies["as analysed"].append(row["accuracy"])
    assert np.mean(accuracies["as analysed"]) < 0.75 < np.mean(accuracies["as trained"])


def simulated_durations(number):
    arm = Arm(Participant.draw(Simulation(participant=str(number), traits={"mistakes": 0})), generator(number))
    seconds = []
    for start in np.arange(300) * 4.0:
        arm.see({"kind": "go", "target": HOME + 0.15}, start, 0.0)
        times = start + np.arange(0, 2, 0.01)
        arrived = np.linalg.norm(arm.positions(times) - HOME, axis=1) > 0.2
        seconds.append(times[arrived.argmax()] - start)
        arm.see({"kind": "baseline"}, start + 2, 0.0)
        arm.positions(times + 2)
    return seconds[60:]  # once practice has levelled off


def test_the_simulated_arm_drifts_as_the_real_ones_do(durations):
    def drift_and_memory(people):
        logs = np.log([person[:224] for person in people])
        between_blocks = np.diff(logs.reshape(-1, 4, 56).mean(axis=2))
        return np.sqrt(np.mean(between_blocks**2)), np.mean([np.corrcoef(one[1:], one[:-1])[0, 1] for one in logs])

    real, simulated = (
        drift_and_memory(durations),
        drift_and_memory([simulated_durations(number) for number in range(24)]),
    )
    assert simulated[0] == pytest.approx(real[0], abs=0.01)
    assert real[1] / 2 < simulated[1] < 0.3
