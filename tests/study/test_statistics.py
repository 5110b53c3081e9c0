import numpy as np
import pytest
from scipy import stats
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.model_selection import LeaveOneOut, cross_val_predict
from statsmodels.stats.multitest import multipletests

from labctl.errors import InputError
from labctl.predictor import grid
from labctl.study.analysis import statistics

# Mastakouri (2020), tables 6.1 and 6.2: each p-value, signed by whether real was faster, and the responders' places.
TABLE_6_1 = [
    0.0005, 0.6217, 0.0902, -0.0121, 0.0001, 0.9318, 0.3979, 0.1628, -0.9220, -0.0154, 0.0251, -0.0384, -0.0800,
    0.8484, 0.0001, -0.0001, 0.0077, 0.0370, 0.0455,
]  # fmt: skip
TABLE_6_2 = [
    -0.0001, 0.0004, 0.0119, 0.0093, 0.0353, 0.5704, 0.0001, -0.0001, -0.5334, -0.5449, 0.6537, -0.8046, 0.8770,
    -0.0055, -0.0678, 0.6119, -0.2996, 0.0048, 0.4444, 0.7515, -0.5464, -0.0075,
]  # fmt: skip
FOOTNOTE = [
    0.0079, 0.9795, 0.4867, 0.1567, 0.0018, 0.9965, 0.9208, 0.6556, 0.9965, 0.1827, 0.2629, 0.3394, 0.4867, 0.9965,
    0.0018, 0.0018, 0.1094, 0.3394, 0.3423,
]  # fmt: skip


@pytest.mark.parametrize(
    ("table", "responders"), [(TABLE_6_1, [0, 4, 10, 14, 16, 17, 18]), (TABLE_6_2, [1, 2, 3, 4, 6, 17])]
)
def test_the_thesis_p_values_give_its_categories(table, responders):
    assert [place for place, signed in enumerate(table) if statistics.is_responder(abs(signed), signed)] == responders


def test_holm_sidak_matches_the_thesis_footnote():
    assert statistics.holm_sidak(np.abs(TABLE_6_1)) == pytest.approx(FOOTNOTE, abs=2e-4)


def test_holm_matches_statsmodels():
    p_values = [*np.abs(TABLE_6_2), 1.0]
    assert statistics.holm(p_values) == pytest.approx(multipletests(p_values, method="holm")[1])


def test_the_permutation_test_agrees_with_the_t_test_and_is_never_zero():
    rng = np.random.default_rng(0)
    real, sham = rng.normal(1.1, 0.3, 60), rng.normal(1.0, 0.2, 60)
    found = statistics.compare(real, sham)
    assert found.p_value == pytest.approx(stats.ttest_ind(real, sham).pvalue, abs=0.005)
    assert found.effect_size == pytest.approx((real.mean() - sham.mean()) / sham.std(ddof=1))
    assert statistics.compare(real + 5, sham).p_value == 1 / 10_001
    assert statistics.compare(sham, real + 5, one_sided=True).p_value == 1


def test_outliers_go_in_one_pass():
    speeds = np.array([*np.linspace(0.9, 1.1, 50), 1.5, 9.0])
    assert list(speeds[statistics.inliers(speeds)]) == list(speeds[:-1])


def test_the_group_effect_is_given_both_ways():
    found = statistics.group_effect(np.array([0.2, 0.4, 0.6, 0.8]))
    assert (found["mean"], found["standardised"], found["p_value"]) == pytest.approx((0.5, 1.9365, 2 / 16), abs=0.01)


def test_bangs_index():
    assert statistics.bang_index(12, 4, 20) == pytest.approx(
        {"n": 20, "index": 0.4, "low": 0.0494, "high": 0.7506}, abs=1e-4
    )


@pytest.mark.parametrize("n_features", [1, 3, 5])
def test_leave_one_out_equals_scikit_learn(n_features):
    rng = np.random.default_rng(n_features)
    features = rng.normal(size=(2, 19, n_features)) @ rng.normal(size=(n_features, n_features)) - 4
    labels = rng.permuted(np.tile(np.arange(19) < 7, (3, 1)), axis=1).astype(float)
    for setting, odds in zip(features, grid.leave_one_out(features, labels), strict=True):
        for labelling, ours in zip(labels, odds, strict=True):
            theirs = cross_val_predict(
                LinearDiscriminantAnalysis(), setting, labelling, cv=LeaveOneOut(), method="decision_function"
            )
            assert ours == pytest.approx(theirs, abs=1e-7)


def test_the_search_finds_a_planted_setting():
    features, responder = np.random.default_rng(0).normal(size=(24, 19, 3)), np.arange(19) < 7
    features[13, responder] += 3
    found = grid.search(features, responder)
    assert (found.best, found.accuracy[13], found.nested_accuracy) == (13, 1, 1)
    assert found.max_statistic_p < 0.01
    with pytest.raises(InputError, match="2 responders"):
        grid.search(features, np.arange(19) < 2)


@pytest.mark.cohort
def test_on_200_cohorts_of_noise_only_the_naive_figure_flatters():
    responder = np.arange(19) < 7
    found = [
        grid.search(np.random.default_rng(seed).normal(size=(24, 19, 3)), responder, seed=seed) for seed in range(200)
    ]
    assert np.mean([one.accuracy.max() for one in found]) > 0.7
    assert np.mean([one.nested_accuracy for one in found]) <= found[0].majority
    assert np.mean([one.max_statistic_p < 0.05 for one in found]) <= 0.07
