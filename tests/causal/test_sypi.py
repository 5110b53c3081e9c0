import numpy as np
import pandas as pd
import pytest
from scipy.signal import lfilter

import graphs
import nuisances
import null_series
from helpers import cli_json
from labctl.causal import trends
from labctl.causal.sypi import sypi


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def numbered(count):
    return [f"x{number}" for number in range(count)]


def causes(segments, **options):
    return np.array([test.cause for test in sypi(list(segments), numbered(segments[0].shape[1]), **options)])


def with_memory(noise, memory):
    return lfilter([1], [1, -memory], noise)


def false_and_missed(rng, *, cyclic, thesis):
    sizes = rng.integers(2, 9, 250)
    drawn = [graphs.series_graph(rng, size, 1 + size % 2, 2000, cyclic=cyclic) for size in sizes]
    tables, direct, ancestor = zip(*drawn, strict=True)
    found = np.concatenate([causes([table], thesis=thesis) for table in tables])
    return found[~np.concatenate(ancestor)].mean(), 1 - found[np.concatenate(direct)].mean()


@pytest.mark.parametrize("cyclic", [False, True])
@pytest.mark.cohort
def test_most_direct_causes_are_found_on_graphs_with_hidden_series(rng, cyclic):
    false, missed = false_and_missed(rng, cyclic=cyclic, thesis=False)
    assert false <= 0.015
    assert missed <= 0.35


@pytest.mark.cohort
def test_the_thesis_method_has_the_error_rates_of_its_figure_8_3(rng):
    false, missed = false_and_missed(rng, cyclic=False, thesis=True)
    assert false <= 0.015
    assert missed <= 0.4


@pytest.mark.parametrize("kind", nuisances.KINDS)
def test_noise_seldom_gives_a_cause_and_a_planted_one_is_found(rng, kind):
    false = [causes(null_series.series(rng, kind, planted=False)).any() for _ in range(100)]
    found = [causes(null_series.series(rng, kind, planted=True))[0] for _ in range(40)]
    assert np.mean(false) <= 0.1
    assert np.mean(found) >= 0.5


def test_the_command_takes_a_shared_drift_for_a_cause_only_as_the_thesis(rng, tmp_path):
    drift = np.linspace(-1, 1, 1000)[:, None]
    path = tmp_path / "drift.csv"
    pd.DataFrame(rng.normal(size=(1000, 8)) + drift, columns=numbered(8)).to_csv(path, index=False)
    command = "causal", "sypi", path, "--target", "x7", "--out", tmp_path
    assert cli_json(*command)["causes"] == []
    assert cli_json(*command, "--thesis")["causes"]


@pytest.mark.parametrize("lag", [0, 2])
def test_a_hidden_common_cause_is_linked_to_the_target_but_is_no_cause(rng, lag):
    hidden, own, other = rng.normal(size=(3, 4000))
    data = np.column_stack([with_memory(own + hidden, 0.6), with_memory(other + np.roll(hidden, lag), 0.6)])
    (test,) = sypi([data], ["x", "y"])
    assert (test.lag, test.cause) == (lag, False)


def test_a_cause_with_two_lags_is_found_at_the_longer(rng):
    def longest_lag():
        x = with_memory(rng.normal(size=1000), 0.6)
        y = with_memory(rng.normal(size=1000) + 0.4 * np.roll(x, 1) + 0.4 * np.roll(x, 3), 0.5)
        (test,) = sypi([np.column_stack([x, y])], ["x", "y"])
        return test.cause and test.lag == 3

    assert np.mean([longest_lag() for _ in range(40)]) >= 0.6


def test_a_noisy_copy_of_a_cause_is_not_linked(rng):
    x = with_memory(rng.normal(size=2000), 0.6)
    neighbour, y = x + rng.normal(size=(2, 2000))
    assert [test.lag for test in sypi([np.column_stack([x, neighbour, y])], numbered(3))] == [0, None]


def test_rescaling_a_column_never_changes_the_answer_but_does_change_the_thesis_rule(rng):
    drawn = [graphs.series_graph(rng, 5, 1, 1000, to_target=0.5)[0] for _ in range(8)]

    def answers(scales, **options):
        return [(test.lag, test.cause) for data in drawn for test in sypi([data * scales + 7], numbered(6), **options)]

    scales = [1e4, 1e-4, 100, 1, 30, 0.01]
    assert answers(scales) == answers(1)
    assert answers(scales, lags="lasso") != answers(1, lags="lasso")


def test_the_kernel_test_and_segments(rng, tmp_path):
    for part in "ab":
        data = rng.normal(size=(400, 3))
        for time in range(2, 400):
            data[time] += [*(0.7 * data[time - 1, :2]), 0.3 * data[time - 1, 2] + 2 * np.tanh(data[time - 2, 0])]
        pd.DataFrame(data, columns=["driver", "other", "y"]).to_csv(tmp_path / f"{part}.csv", index_label="t")
    result = cli_json("causal", "sypi", *tmp_path.glob("?.csv"), "--target", "y", "--test", "kernel", "--out", tmp_path)
    assert (result["rows"][0]["lag"], result["rows"][1]["cause"]) == (2, False)
    assert result["rows"][0]["p_dependence"] < 1e-6 and result["rows"][0]["p_conditional"] > 0.01


def test_pieces_of_a_trend_cover_each_row_once_and_stay_within_a_stretch():
    stretches = np.split(np.arange(300), [1, 8, 100])
    pieces = trends.in_pieces(stretches, spacing=10)
    assert np.concatenate([piece.rows for piece in pieces]).tolist() == list(range(300))
    assert {0, 1, 8, 100} <= {piece.rows[0] for piece in pieces}
    assert sum(piece.terms for piece in pieces) == 1 + 1 + 9 + 20
