import numpy as np
import openpyxl
import pandas as pd
import pytest
from causallearn.utils.KCI.KCI import KCI_CInd, KCI_UInd
from scipy import stats

import graphs
from helpers import CALIBRATE, cli, cli_json, simulate, slower_tracker
from labctl.causal import kernels, multitask, pair
from labctl.causal.checks import standardised
from labctl.causal.features import select_causes
from labctl.causal.mediation import mediation
from labctl.errors import InputError


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def numbered(count):
    return [f"x{number}" for number in range(count)]


@pytest.mark.parametrize("rows", [100, 400])
@pytest.mark.cohort
def test_both_kernel_tests_reject_about_5_percent_of_true_nulls(rng, rows):
    x, y, z = graphs.confounded(rng, 600, rows)
    assert 0.025 < (kernels.independence(x, rng.permuted(y, axis=1)) < 0.05).mean() < 0.075
    assert 0.025 < (kernels.conditional_independence(x, y, z) < 0.05).mean() < 0.075
    assert (kernels.independence(z**2, z + x) < 0.05).mean() > 0.9


@pytest.mark.parametrize("width", ["median", "empirical"])
def test_the_kernel_tests_agree_with_causal_learn(rng, width):
    x, y, z = graphs.confounded(rng, 40, 150, link=0.4)
    conditional = [KCI_CInd(est_width=width).compute_pvalue(*one)[0] for one in zip(x, y, z, strict=True)]
    plain = [KCI_UInd(est_width=width).compute_pvalue(*one)[0] for one in zip(x, y, strict=True)]
    assert stats.spearmanr(kernels.conditional_independence(x, y, z), conditional).statistic >= 0.9
    assert stats.spearmanr(kernels.independence(x, y), plain).statistic >= 0.9


def test_the_thesis_method_has_few_false_positives_on_its_own_graphs(rng):
    drawn = [graphs.feature_graph(rng, 20, 400, density) for density in (0.2, 0.3, 0.4, 0.5) * 5]
    found = [(select_causes(*data, numbered(20), thesis=True).cause, truth) for *data, truth in drawn]
    assert np.mean([cause & ~truth for cause, truth in found]) <= 0.04
    assert np.mean([cause & truth for cause, truth in found]) > 0.02


def cause_confounded_and_unrelated(rng):
    before, hidden = rng.normal(size=(400, 3)), rng.normal(size=400)
    now = before + rng.normal(0, 0.7, before.shape) + np.outer(hidden, [0, 1.5, 0])
    return before, now, np.sin(now[:, 0]) + hidden + rng.normal(0, 0.3, 400)


@pytest.mark.parametrize("thesis", [False, True])
def test_features_tells_a_cause_from_a_confounded_feature(rng, thesis):
    found = [select_causes(*cause_confounded_and_unrelated(rng), numbered(3), thesis=thesis).cause for _ in range(60)]
    cause, confounded, unrelated = np.mean(found, axis=0)
    assert cause > 0.6  # the thesis's is at best 0.75, since a true null must give p over 0.25
    assert confounded == 0 and unrelated < 0.1


def test_features_reads_a_workbook(rng, tmp_path):
    before, now, response = cause_confounded_and_unrelated(rng)
    book = openpyxl.Workbook()
    book.active.append(["Reaches of one day"])
    book.active.append(["trial", "a_plan", "b_plan", "c_plan", "a_move", "b_move", "c_move", "Time", "note"])
    for number, row in enumerate(np.column_stack([before, now, response]).tolist()):
        book.active.append([number, *row, "fine"])
    book.save(tmp_path / "trials.xlsx")
    result = cli_json("causal", "features", tmp_path / "trials.xlsx", "--target", "time", "--out", tmp_path)
    direct = select_causes(before, now, response, ["a_move", "b_move", "c_move"])
    assert result["causes"] == direct.causes
    assert [row["p_conditional"] for row in result["rows"]] == pytest.approx(direct.p_conditional)
    assert result["rows"][1]["p_dependence"] < 0.001 and result["rows"][1]["p_conditional"] < 0.001
    assert list(result["left_out"]) == ["column 'trial'", "column 'note'"]
    assert len(pd.read_csv(result["table"], sep="\t")) == 3
    assert (tmp_path / "causal-features.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("function", [np.exp, np.sqrt, lambda x: x**3, lambda x: np.sin(1.5 * x)])
def test_igci_points_from_a_known_functions_input(rng, function):
    x = rng.random(1000)
    assert pair.igci(x, function(x)) > 0 > pair.igci(function(x), x)


@pytest.mark.cohort
def test_the_pair_tests_decide_where_their_assumptions_hold_and_not_otherwise(rng, tmp_path):
    def verdicts(x, y):
        np.savetxt(tmp_path / "pair.txt", np.column_stack([x, y]))
        return cli_json("causal", "pair", tmp_path / "pair.txt", "--out", tmp_path)["directions"]

    x, noise = rng.uniform(-1, 1, (2, 600))
    assert verdicts(x, x + noise)["lingam"] == "x->y"
    assert verdicts(3 * x**3 + x + noise, x)["anm"] == "y->x"
    gaussian = [pair.directions(a, a + b) for a, b in rng.normal(size=(15, 2, 15))]
    assert np.mean([one.direction == "undecided" for found in gaussian for one in found]) > 0.85


def test_mediation_finds_nothing_where_there_is_nothing(rng):
    responder = np.arange(40) < 12
    found = [
        mediation(*rng.normal(size=(2, 40, 30)), responder + rng.normal(size=40), responder, numbered(30))
        for _ in range(20)
    ]
    assert np.mean([any(row["mediator"] for row in rows) for rows in found]) <= 0.05


@pytest.mark.cohort
@pytest.mark.parametrize("planted", [1, 0])
@slower_tracker()
def test_mediation_finds_the_simulated_beta_mediator_and_only_that(tmp_path, planted):
    blocks = [
        step
        for label in "AB"
        for step in ("rest: 12 s", f"reach: {{duration: 28 s, stimulation: {label}}}", "rest: 12 s")
    ]
    for number in range(16):
        traits = {"effect": 4 if number < 12 else 0, "beta_mediator": planted}
        simulate(
            tmp_path,
            CALIBRATE,
            *blocks[:3],
            "break: 60 s",
            *blocks[3:],
            traits=traits,
            participant=f"P{number}",
            seed=number,
            channels=16,
        )
    with pytest.raises(InputError, match="still blinded"):
        cli("causal", "mediation", tmp_path / "study", "--jobs", 1)
    cli("unblind", tmp_path / "study", "--reason", "done")
    result = cli_json("causal", "mediation", tmp_path / "study", "--jobs", 1)
    by_thesis = cli_json("causal", "mediation", tmp_path / "study", "--jobs", 1, "--thesis")
    if planted:
        strongest = [row["feature"] for row in sorted(result["rows"], key=lambda row: row["real_minus_sham"])[:2]]
        assert set(strongest) == set(by_thesis["mediators"]) == {"C3 low-beta", "C3 high-beta"}  # it lies at 16-22 Hz
        assert result["mediators"] and set(result["mediators"]) <= set(strongest)
    else:
        assert result["mediators"] == by_thesis["mediators"] == []


def test_multitask_beats_the_prior_alone_and_the_participants_own_fit(rng):
    results = list(multitask.evaluate(graphs.participants(rng, 10, 70, 40), numbered(40)).values())
    error, prior, own = np.mean([[one.error, one.prior_error, one.own_error] for one in results], axis=0)
    assert error < 0.9 * min(prior, own)
    verdict = multitask.judge(results)
    assert verdict.predictive and verdict.p_uniform < 0.01
    assert multitask.judge(results, thesis=True).p_uniform < 0.01


@pytest.mark.parametrize("folds", [3, 30])
def test_multitask_never_sees_the_trials_that_it_predicts(rng, monkeypatch, folds):
    monkeypatch.setattr(multitask, "MAX_FOLDS", folds)
    tasks = graphs.participants(rng, 7, 40, 10)
    before = multitask.evaluate(tasks, numbered(10))
    tasks["P4"][1][multitask.UPDATE_TRIALS :] *= -1
    after = multitask.evaluate(tasks, numbered(10))
    assert list(after) == list(tasks)
    assert np.array_equal(before["P4"].predicted, after["P4"].predicted)
    assert not np.allclose(before["P5"].predicted, after["P5"].predicted)


def test_multitasks_tests_stay_quiet_on_noise(rng):
    tasks = {who: (x, rng.normal(size=len(y))) for who, (x, y) in graphs.participants(rng, 10, 70, 40).items()}
    results = list(multitask.evaluate(tasks, numbered(40)).values())
    assert not multitask.judge(results).predictive
    assert multitask.judge(results, thesis=True).p_uniform > 0.05


@pytest.mark.parametrize("method", ["features", "sypi", "pair", "multitask"])
@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda table: table.assign(a=1.0), "'a' is constant"),
        (
            lambda table: table.assign(a=table.a.mask(table.index == 4)),
            r"'a' has 1 missing value\(s\), the first in row 5",
        ),
        (lambda table: table[:1], "needs at least"),
    ],
    ids=["constant", "missing", "short"],
)
def test_unusable_data_get_a_message_that_names_the_cause(rng, tmp_path, method, spoil, message):
    columns = ["a", "y"] if method == "pair" else ["a_plan", "a", "y"]
    paths = [tmp_path / f"{number}.csv" for number in range(4 if method == "multitask" else 1)]
    for path in paths:
        spoil(pd.DataFrame(rng.normal(size=(60, len(columns))), columns=columns)).to_csv(path, index=False)
    with pytest.raises(InputError, match=message):
        cli("causal", method, *paths, "--target", "y", "--out", tmp_path)


@pytest.mark.parametrize("level", [0.0, 0.1, 12.7])
def test_a_column_that_is_constant_but_for_rounding_is_standardised_to_zero(level):
    data = np.column_stack([np.full(100, level), level * np.tile([1, 1 + 2e-16], 50), np.arange(100)])
    assert standardised(data).std(axis=0) == pytest.approx([0, 0, 1]) and not standardised(data)[:, :2].any()
