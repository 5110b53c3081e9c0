"""What misleads the thesis's methods does not mislead the defaults."""

import numpy as np
import pandas as pd
import pytest

import nuisances
import null_trials
from helpers import CALIBRATE, cli, cli_json, simulate
from labctl.causal import multitask, pair
from labctl.causal.features import select_causes
from labctl.causal.mediation import mediation
from labctl.errors import InputError
from labctl.study.causal import changes, trials
from labctl.study.causal.source import Source
from labctl.study.parallel import Workers
from labctl.tasks.reach import measures


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def numbered(count):
    return [f"x{number}" for number in range(count)]


def run(method, tmp_path, columns, *options):
    pd.DataFrame(columns).to_csv(tmp_path / "table.csv", index=False)
    return cli_json("causal", method, tmp_path / "table.csv", "--out", tmp_path, *options)


@pytest.mark.parametrize("name", null_trials.CASES)
def test_each_command_finds_a_planted_effect_under_drift(rng, tmp_path, name):
    found = [null_trials.CASES[name](rng, "drift", tmp_path, planted=True, thesis=False) for _ in range(3)]
    assert sum(found) >= 2


def test_a_reach_that_itself_changes_power_is_not_its_effect(rng):
    def causes(thesis):
        before, noise = rng.normal(size=(2, 150, 20))
        reach = rng.normal(size=150)
        during = 0.5 * before + noise + 0.3 * reach[:, None]
        return len(select_causes(before, during, reach, numbered(20), thesis=thesis).causes)

    assert np.mean([causes(thesis=True) for _ in range(5)]) > 3
    assert np.mean([causes(thesis=False) > 0 for _ in range(30)]) <= 0.1


def test_features_pools_people_who_alone_have_too_few_trials(rng, tmp_path):
    data = nuisances.noise(rng, "pooled", 12, 60, 5)
    data[..., 2:4] += data[..., :2]
    data[..., 4] += 0.3 * data[..., 2]
    table = null_trials.table(tmp_path, data, ["a_plan", "b_plan", "a", "b", "y"]).paths[0]
    result = cli_json("causal", "features", table, "--target", "y", "--out", tmp_path)
    assert (result["causes"], result["groups"]) == (["a"], 12)
    assert [row["group"] for row in result["rows"]] == ["all", "all"]
    assert len(cli_json("causal", "features", table, "--target", "y", "--out", tmp_path, "--thesis")["rows"]) == 24


def evaluated(features, targets):
    tasks = {f"P{number}": task for number, task in enumerate(zip(features, targets, strict=True))}
    return list(multitask.evaluate(tasks, numbered(features.shape[-1])).values())


def test_learning_each_persons_mean_is_not_prediction(rng):
    results = evaluated(rng.normal(size=(12, 70, 5)), rng.normal(size=(12, 70)) + rng.normal(size=(12, 1)))
    assert multitask.judge(results, thesis=True).p_correlation < 0.01
    verdict = multitask.judge(results)
    assert not verdict.predictive and verdict.p_correlation > 0.05


def test_features_that_only_drift_with_the_target_beat_the_mean_but_are_not_predictive(rng):
    data = rng.normal(size=(12, 70, 6)) + np.linspace(0, 4, 70)[:, None]
    verdict = multitask.judge(evaluated(data[..., :-1], data[..., -1]))
    assert verdict.p_against_mean < 0.01 and not verdict.predictive
    assert verdict.p_uniform > 0.05


def test_multitask_shows_the_forecast_without_features(rng, tmp_path):
    data = rng.normal(size=(4, 40, 2))
    table = null_trials.table(tmp_path, data, ["a", "y"]).paths[0]
    result = cli_json("causal", "multitask", table, "--target", "y", "--out", tmp_path)
    known, later = np.split(data[0, :, 1], [20])
    assert result["rows"][0]["mean_error"] == pytest.approx(np.sqrt(np.mean((later - known.mean()) ** 2)), rel=1e-4)
    assert result["predictive"] is False
    assert {"correlation", "p_correlation", "p_uniform", "encoding", "map", "mean_error"} <= result.keys()


def test_unrelated_columns_get_no_direction_however_stable_the_scores(rng, tmp_path):
    columns = {"x": rng.random(300), "y": rng.exponential(size=300)}
    assert run("pair", tmp_path, columns, "--thesis")["directions"]["igci"] == "x->y"
    result = run("pair", tmp_path, columns)
    assert set(result["directions"].values()) == {"undecided"} and result["dependent"] is False
    assert result["rows"][0]["confidence"] == result["rows"][0]["stability"] > 0.9
    assert "confidence" not in pd.read_csv(result["table"], sep="\t")


def test_a_shared_drift_is_no_dependence_unless_the_rows_are_not_in_time(rng):
    both = rng.normal(size=(300, 2)) + np.linspace(0, 3, 300)[:, None]
    assert pair.p_dependence([both]) > 0.05
    assert pair.p_dependence([both], in_time_order=False) < 1e-6
    assert pair.p_dependence([both[np.argsort(both[:, 0])]]) < 1e-6


def test_pair_allows_for_the_number_of_pairs(rng, tmp_path):
    x, noise = rng.normal(size=(2, 200))
    columns = {"x": x, "y": 0.3 * x + noise}
    result = run("pair", tmp_path, columns)
    assert result["dependent"]
    assert not run("pair", tmp_path, columns, "--pairs", int(0.1 / result["p_dependence"]))["dependent"]


def test_pair_looks_within_people_unless_each_has_one_row(rng, tmp_path):
    levels = rng.normal(size=30)

    def people(rows):
        x, y = np.repeat(levels, rows) + rng.normal(0, 0.3, (2, 30 * rows))
        return {"participant": np.repeat(numbered(30), rows), "x": x, "y": y}

    assert not run("pair", tmp_path, people(20))["dependent"]
    assert run("pair", tmp_path, people(1))["dependent"]
    with pytest.raises(InputError, match="x0: A pair test needs at least 8 rows"):
        run("pair", tmp_path, people(3))


def crossover(rng, second_less_first, real_first):
    """Everyone's change in the first feature, and their speed, is higher in the second block by so much."""
    first, second = rng.normal(0, 0.5, (2, len(real_first), 3))
    second[:, [0, -1]] += second_less_first
    real, sham = np.where(real_first[:, None], [first, second], [second, first])
    effect = real[:, -1] - sham[:, -1]
    return real[:, :-1], sham[:, :-1], effect, effect > np.quantile(effect, 2 / 3), numbered(2)


@pytest.mark.parametrize("own_drift", [False, True], ids=["period", "each person's own drift"])
def test_time_alone_makes_no_mediator(rng, own_drift):
    real_first = np.arange(60) % 2 == 0

    def found(**options):
        shift = rng.normal(0, 1.5, (60, 1)) if own_drift else 1.5
        return any(row["mediator"] for row in mediation(*crossover(rng, shift, real_first), **options))

    assert found(thesis=True)
    assert np.mean([found(real_first=real_first) for _ in range(40)]) <= 0.1


def test_mediation_says_when_it_cannot_allow_for_order(rng, tmp_path):
    columns = dict(zip(["a_real", "a_sham", "effect_size"], rng.normal(size=(3, 12)), strict=True))
    columns["responder"] = [1] * 5 + [0] * 7
    result = run("mediation", tmp_path, columns)
    assert not result["order_allowed_for"] and "real_first" in result["assumptions"]
    assert run("mediation", tmp_path, columns | {"real_first": [0, 1] * 6})["order_allowed_for"]
    with pytest.raises(InputError, match="cannot then be told from one of time"):
        run("mediation", tmp_path, columns | {"real_first": columns["responder"]})
    with pytest.raises(InputError, match="'real_first' must be 1 or 0"):
        run("mediation", tmp_path, columns | {"real_first": [1, 2] * 6})


def test_all_blocks_of_a_condition_count(tmp_path, monkeypatch):
    steps = [step for label in "ABAB" for step in (f"reach: {{duration: 16 s, stimulation: {label}}}", "rest: 12 s")]
    simulate(tmp_path, CALIBRATE, "rest: 12 s", *steps, channels=16)
    cli("unblind", tmp_path / "study", "--reason", "done")
    source = Source([tmp_path / "study"], workers=Workers(1))

    def real_change():
        return changes.study_changes(source, thesis=False).groups["P1"]["C3 low-beta real"].item()

    of_both, alone = real_change(), []
    for rests in ({"A": {(1, 3)}, "B": {(3, 5)}}, {"A": {(5, 7)}, "B": {(7, 9)}}):
        monkeypatch.setattr(changes, "_rests_around", lambda protocol, rests=rests: rests)
        alone.append(real_change())
    assert alone[0] != alone[1] and of_both == pytest.approx(np.mean(alone))


def test_a_studys_eeg_ends_at_the_go_cue_and_movement_narj_is_a_target(tmp_path, monkeypatch):
    simulate(tmp_path, CALIBRATE, "reach: {trials: 12}", channels=16)
    options = "--columns", "C3 beta", "--target", "log_movement_narj", "--jobs", 1
    ends, span = [], trials.Window.span

    def watched(window, trial):
        ends.append(sum(span(window, trial)) - trial.go)
        return span(window, trial)

    monkeypatch.setattr(trials.Window, "span", watched)
    assert cli_json("causal", "pair", tmp_path / "study", *options)["y"] == "log_movement_narj"
    assert max(ends) == pytest.approx(0)
    cli("causal", "pair", tmp_path / "study", *options, "--thesis")
    assert max(ends) == pytest.approx(1)


def test_a_session_without_movement_narj_says_so(tmp_path, monkeypatch):
    measure = measures.measure_motion

    def as_before(*arguments, **options):
        return measure(*arguments, **options).model_copy(update={"movement_narj": None})

    monkeypatch.setattr(measures, "measure_motion", as_before)
    simulate(tmp_path, CALIBRATE, "reach: {trials: 12}", channels=16)
    command = "causal", "pair", tmp_path / "study", "--columns", "C3 beta", "--jobs", 1
    assert cli_json(*command, "--target", "log_narj")["y"] == "log_narj"
    with pytest.raises(InputError, match=r"P1: .* did not yet measure log_movement_narj"):
        cli(*command, "--target", "log_movement_narj")
