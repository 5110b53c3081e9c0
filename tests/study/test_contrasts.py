"""The analysis of a contrast, and the power that runs it."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from statsmodels.stats.multitest import multipletests
from statsmodels.stats.power import TTestIndPower, TTestPower

from helpers import cli, cli_json, design_file
from labctl.config.design import Contrast, Design
from labctl.config.outcomes import SPEED
from labctl.errors import InputError
from labctl.study.analysis import contrasts, pilot
from labctl.study.analysis.imagined import Population, Span, Spread, draw_session
from labctl.study.power import power_at
from null_designs import NAMES, design_and_population, of_real_reaches, one_of
from null_studies import real_durations

REAL_SHAM = Contrast("real", "sham")


@pytest.fixture(scope="module", params=NAMES)
def imagined(request):
    return design_and_population(request.param, seed=1)


def test_null_studies_with_drift_and_a_period_effect_reject_one_in_twenty(imagined):
    design, population = imagined
    for people in (11, 24):  # of which the first is not balanced
        studies = population.studies(4000, people, {})
        for contrast in design.contrasts:
            assert 0.035 <= np.mean(contrasts.p_values(contrasts.regression(studies, contrast)) < 0.05) <= 0.065


def test_the_report_has_the_p_values_that_power_counts_and_intervals_that_cover(imagined):
    design, population = imagined
    contrast = design.contrasts[0]
    studies = population.studies(1000, 18, {contrast.condition: 0.05}, effect_sd=0.05)
    fits = pd.DataFrame([contrasts.fit(contrasts.regression(one_of(studies, n), contrast)) for n in range(1000)])
    assert fits.p_value.to_numpy() == pytest.approx(contrasts.p_values(contrasts.regression(studies, contrast)))
    assert 0.93 <= np.mean((fits.low < 0.05) & (fits.high > 0.05)) <= 0.97

    rows = pd.DataFrame(contrasts.tested(one_of(studies, 0), design.contrasts))
    assert rows.p_holm.to_numpy() == pytest.approx(multipletests(rows.p_value, method="holm")[1])
    assert rows.p_randomisation.to_numpy() == pytest.approx(rows.p_value, abs=0.03)


def test_a_crossover_is_the_textbooks_model_of_person_period_baseline_and_condition():
    _, population = design_and_population("two-days", seed=2, period=0.2)
    study = one_of(population.studies(1, 9, {"real": 0.1}), 0)
    columns = {"value": study.values, "baseline": study.baselines, "period": study.periods}
    table = pd.DataFrame({name: column.ravel() for name, column in columns.items()})
    table["person"], table["real"] = np.repeat(range(9), 2), [1, 0] * 9
    textbook = smf.ols("value ~ C(person) + C(period) + baseline + real", table).fit()
    (row,) = contrasts.tested(study, [REAL_SHAM])
    expected = textbook.params["real"], *textbook.conf_int().loc["real"], textbook.pvalues["real"]
    assert [row[key] for key in ("estimate", "low", "high", "p_value")] == pytest.approx(expected)


@pytest.mark.parametrize("is_parallel", [False, True])
def test_real_reaches_without_stimulation_seldom_differ(public, is_parallel):
    rng, durations = np.random.default_rng(0), real_durations(public / "reaching/unstimulated_trials.csv")
    cohorts = (of_real_reaches(rng, durations, is_parallel=is_parallel) for _ in range(1000))
    assert np.mean([contrasts.p_values(contrasts.regression(cohort, REAL_SHAM)) < 0.05 for cohort in cohorts]) < 0.07


def test_strata_are_allowed_for_and_a_missing_baseline_costs_nobody_their_place():
    _, population = design_and_population("parallel", seed=3)
    study = one_of(population.studies(1, 40, {}), 0)
    in_real = ~np.isnan(study.values[:, 0])
    strata = (in_real & (np.arange(40) < 30)).astype(int)
    strata[np.flatnonzero(~in_real)[:3]] = 1
    study.baselines[0] = np.nan
    (row,) = contrasts.tested(replace(study, values=study.values + strata[:, None], strata=strata), [REAL_SHAM])
    assert row["low"] < 0 < row["high"] < 0.1 and (row["n"], row["baseline"]) == (40, True)


def test_a_contrast_that_cannot_be_estimated_says_why():
    _, population = design_and_population("two-days", seed=2)
    study = one_of(population.studies(1, 6, {}), 0)
    one_order = replace(study, periods=np.tile([0, 1], (6, 1)))
    assert "the same order" in contrasts.tested(one_order, [REAL_SHAM])[0]["reason"]
    study.values[2:] = np.nan
    assert contrasts.tested(study, [REAL_SHAM])[0]["reason"].startswith("2 participant(s) are too few")


@pytest.mark.parametrize("allocation", ["crossover", "parallel"])
def test_power_agrees_with_the_closed_form_where_there_is_one(tmp_path, allocation):
    text = f"""
        conditions: {{real: {{frequency: 70 Hz, amplitude: 1 mApp}}, sham: none}}
        allocation: {allocation}
        sessions: [{{protocol: visit, times: {1 if allocation == "parallel" else 2}}}]
        outcome: mean_speed_m_s
        contrasts: real - sham
    """
    steps = "calibrate", "break: {duration: 9 s, stimulation: A}", "reach: {trials: 25}"
    design = Design.load(design_file(tmp_path, text, *steps))
    spread = Spread(mean=1, person=0.08, day=0.05, drift=0, trial=0.2, period=0.1)
    population = Population(design, spread, np.random.default_rng(0))
    of_one_day = spread.day**2 + spread.trial**2 / 25
    for people in (16, 30, 60):
        if allocation == "parallel":
            expected = TTestIndPower().power(0.05 / np.sqrt(spread.person**2 + of_one_day), people / 2, 0.05)
        else:
            expected = TTestPower().power(0.05 / np.sqrt(2 * of_one_day), people, 0.05)
        studies = population.studies(4000, people, {"real": 0.05})
        assert power_at(studies, design.contrasts, REAL_SHAM) == pytest.approx(expected, abs=0.03)


def test_a_pilot_gives_back_the_spread_that_made_it():
    rng, true = np.random.default_rng(0), Spread(mean=2.0, person=0.3, day=0.15, drift=0.2, trial=0.4)
    spans, people = {0: Span(0, 40), 1: Span(50, 40)}, 1500
    levels = rng.normal(true.mean, true.person, people) + rng.normal(0, true.day, (2, people))
    days = [draw_session(spans, true, SPEED, people, rng) for _ in levels]
    blocks = [
        pilot.Block(str(person), str(day), (day, step), span, level + days[day][step][person].mean(), true.trial**2)
        for person in range(people)
        for day, level in enumerate(levels[:, person])
        for step, span in spans.items()
    ]
    found, assumed = pilot.estimate(blocks, SPEED, None)
    assert vars(found) == pytest.approx(vars(true), rel=0.12) and assumed == []


def test_the_command_writes_its_curve_and_finds_where_it_is_enough(tmp_path):
    found = cli_json("power", "two-days", "--effect", 0.04, "--effect-sd", 0.02, "--out", tmp_path)
    table = pd.read_csv(tmp_path / "power.tsv", sep="\t").set_index("participants").power
    needed = found["needed"]["0.8"]
    assert table[needed - 2] < 0.8 <= table[needed] and (tmp_path / "power.png").read_bytes().startswith(b"\x89PNG")
    with pytest.raises(InputError, match=r"10 % is written 0\.1"):
        cli("power", "two-days", "--effect", 10, "--out", tmp_path)
