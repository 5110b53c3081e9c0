import subprocess
import sys
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy.signal import savgol_filter
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import cross_val_score
from statsmodels.tsa.api import VAR

import dynamics
import nuisances
import null_series
from helpers import CALIBRATE, cli, cli_json, simulate
from labctl.causal.granger import inference
from labctl.causal.granger.evidence import held_out_scores
from labctl.causal.granger.inference import Problem, infer
from labctl.causal.granger.prepare import Preparation, prepare
from labctl.causal.granger.settings import Settings
from labctl.causal.granger.var import f_tests
from labctl.errors import InputError
from labctl.store.study import Study
from labctl.study.causal import signals
from labctl.study.causal.granger import Checks, causal_granger
from labctl.study.causal.signals import signal_columns
from labctl.study.causal.source import Source
from labctl.study.members import Member, counting_trials
from labctl.study.parallel import Workers

pytestmark = pytest.mark.xdist_group("granger")  # compiled networks are shared


@pytest.fixture
def rng():
    return np.random.default_rng(500)


def whole_graph(columns, settings=Settings(), **options):
    series = prepare({"one": columns})
    return infer(Problem(series, [*map(series.target, series.names)], settings), **options)


def nights(rng, causes):
    return {f"night{number}": dynamics.sleep(rng, 400, 12, causes) for number in range(5)}


def saved(folder, tables, **options):
    for name, columns in tables.items():
        pd.DataFrame(columns).to_csv(folder / f"{name}.csv", **{"index": False} | options)
    return [folder / f"{name}.csv" for name in tables]


def granger(folder, *arguments):
    return cli_json("causal", "granger", *arguments, "--out", folder, "--jobs", 1)


@pytest.mark.parametrize(("forcing", "least"), [(10, 0.99), (40, 0.97)])
def test_the_default_ranks_lorenz_96s_links_with_a_penalty_of_its_own(rng, forcing, least):
    columns, truth = dynamics.lorenz(rng, 500, forcing)
    off = ~np.eye(20, dtype=bool)
    assert roc_auc_score(truth[off], whole_graph(columns, resamples=0).strength[off]) >= least


@pytest.mark.parametrize("method", ["cmlp", "gcmlp", "gclstm"])
@pytest.mark.cohort
def test_each_network_finds_a_nonlinear_link_into_a_state_that_var_misses(rng, method):
    columns, truth = dynamics.banded(rng, 2000)
    found = whole_graph(columns, Settings(method, penalty=0.03), resamples=4)
    assert (found.discovered == truth).all()
    assert found.strength[truth].min() > found.strength[~truth & ~np.eye(3, dtype=bool)].max()
    assert not whole_graph(columns, Settings("var"), resamples=0).discovered[2, 0]


def test_var_gives_the_p_values_of_statsmodels(rng):
    columns, _ = dynamics.linear(rng, 300)
    series, theirs = prepare({"one": columns}), VAR(pd.DataFrame(columns)).fit(5)
    ours = f_tests(series, [*map(series.target, "xyw")], series.rows(5), 5)[1]
    expected = [[theirs.test_causality(effect, cause).pvalue for cause in "xyw"] for effect in "xyw"]
    assert ours == pytest.approx(np.array(expected), abs=0.005)


def test_autocorrelated_null_data_give_next_to_no_discoveries(rng):
    runs = []
    for _ in range(10):
        series = prepare(nights(rng, 0))
        runs.append(infer(Problem(series, [series.target("stage=rem")]), resamples=10).discovered.any())
    assert sum(runs) <= 1


@pytest.mark.parametrize("kind", nuisances.KINDS)
def test_var_seldom_finds_a_link_in_noise_and_finds_a_planted_one(rng, kind):
    def discovered(planted):
        people = null_series.series(rng, kind, planted=planted)
        series = prepare({str(k): dict(zip(null_series.NAMES, own.T, strict=True)) for k, own in enumerate(people)})
        return infer(Problem(series, [series.target("y")], Settings("var")), resamples=0).discovered[0]

    assert np.mean([discovered(planted=False).any() for _ in range(100)]) <= 0.1
    assert np.mean([discovered(planted=True)[0] for _ in range(10)]) >= 0.9


@pytest.mark.parametrize("method", ["cmlp", "var"])
def test_a_shared_drift_is_a_link_only_if_trends_are_kept(rng, tmp_path, method):
    x, other, y = rng.normal(size=(3, 1000)) + np.linspace(-2, 2, 1000)
    (path,) = saved(tmp_path, {"drift": {"x": x, "other": other, "y": y + 0.5 * np.roll(x, 1)}})
    arguments = path, "--target", "other", "--target", "y", "--method", method, "--resamples", 8
    assert granger(tmp_path, *arguments)["found"] == {"other": [], "y": ["x"]}
    kept = granger(tmp_path, *arguments, "--keep-trends")
    assert kept["found"]["other"]
    assert granger(tmp_path, *arguments, "--thesis")["rows"] == kept["rows"]


def test_thesis_means_its_network_penalty_and_threshold(rng, tmp_path):
    (path,) = saved(tmp_path, {"table": dynamics.linear(rng, 300)[0]})
    result = granger(tmp_path, path, "--target", "y", "--thesis", "--resamples", 3)
    assert (result["method"], result["penalty"]) == ("gcmlp", 0.001)
    assert all(row["discovered"] == (row["low"] >= 0.0025) for row in result["rows"])


def test_held_out_scores_allow_for_autocorrelated_errors(rng):
    def slow():
        return np.convolve(rng.normal(size=2003), np.ones(4), "valid")

    scores = [held_out_scores(slow()[:, None], np.empty((2000, 0)), slow()[:, None, None]) for _ in range(300)]
    assert 0.85 < np.std(scores) < 1.15


def test_tables_of_ions_and_stages_with_every_check(rng, tmp_path):
    paths = saved(tmp_path, tables := nights(rng, 2), index=True, index_label="epoch")
    options = "--target Stage=REM --target stage=wake --resamples 10 --validate --controls 1"
    result = granger(tmp_path, *paths, *options.split())
    assert result["found"] == {"stage=rem": ["ion0", "ion1"], "stage=wake": ["ion0", "ion1"]}
    assert (result["states"], list(result["left_out"])) == (["stage"], ["column 'epoch'"])
    assert [(row["shared"], row["jaccard"]) for row in result["overlap"]] == [(2, 1)]
    every = pd.concat(map(pd.DataFrame, tables.values()))
    for row, stage in zip(result["validation"], ("rem", "wake"), strict=True):  # as good as knowing the causes
        causes, state = every[["ion0", "ion1"]][:-1], every.stage[1:] == stage
        known = cross_val_score(LogisticRegression(class_weight="balanced"), causes, state, scoring="balanced_accuracy")
        assert (row["nonlinear"], row["linear"], row["folds"]) == pytest.approx(
            (known.mean(), known.mean(), 5), abs=0.05
        )
    assert [(row["false_discoveries"], row["kept"]) for row in result["controls"]] == [(0, None), (0, None), (0, 4)]
    table = pd.read_csv(result["table"], sep="\t")
    assert table[table.discovered == 1].low.min() > table[table.discovered == 0].high.max()
    assert len(list(tmp_path.glob("causal-granger*"))) == 6


def test_reversing_time_finds_effects(rng, tmp_path):
    x, noise = rng.normal(size=(2, 800))
    table = {"before": np.roll(x, -1) + noise, "x": x, "after": np.roll(x, 1) + rng.normal(size=800)}
    (path,) = saved(tmp_path, {"chain": table})
    assert granger(tmp_path, path, "--target", "x", "--method", "var")["causes"] == ["before"]
    backwards = granger(tmp_path, path, "--target", "x", "--effects", "--resamples", 5, "--penalty", 0.1)
    assert backwards["effects"] == ["after"]
    assert backwards["scores"]["after"]["x"] > 5 * backwards["scores"]["before"]["x"]
    assert granger(tmp_path, path, "--target", "x", "--method", "var", "--threshold", 0.1)["causes"] == ["before"]


@pytest.mark.parametrize(
    "clock", ["seconds", "%Y-%m-%d %H:%M:%S", "%d/%m/%Y %H:%M:%S", "%m/%d/%Y %I:%M:%S %p", "%H:%M:%S"]
)
def test_lags_never_cross_a_replicate_a_missing_value_or_a_jump_of_the_clock(rng, tmp_path, clock):
    seconds = 10 * np.r_[0:50, 60:110] + rng.integers(2, size=100)
    stamps = pd.Timestamp("2027-01-02 23:55" if "Y" in clock else "2027-01-02 03:00") + pd.to_timedelta(seconds, "s")
    table = {"time": seconds if clock == "seconds" else stamps.strftime(clock)}
    table |= {"x": np.where(np.arange(100) == 20, np.nan, rng.normal(size=100)), "y": rng.normal(size=100)}
    result = granger(tmp_path, *saved(tmp_path, {"a": table, "b": table}), "--method", "var", "--lags", 3)
    assert result["steps"] == 2 * (99 - 3 * 3)
    series = prepare(
        {"a": {"x": np.r_[0.5:6, np.nan, 7.5:12]}, "b": {"x": np.r_[20.5:25]}}, Preparation(by_replicate=False)
    )
    for one, sign in ((series, 1), (series.reversed(), -1)):
        rows = one.rows(2)
        steps = np.diff(np.column_stack([one.lagged(rows, 2)[:, 0, ::-1], one.values[rows]]))
        assert len(rows) == 4 + 3 + 3 and steps == pytest.approx(sign * abs(steps[0, 0]), abs=1e-5)


@pytest.mark.parametrize(
    "how", [Preparation("total"), Preparation("median"), Preparation("quantile"), Preparation(standards=("water",))]
)
def test_normalising_removes_a_factor_that_a_whole_row_shares(rng, how):
    clean = rng.lognormal(0, 0.3, (300, 200)) * rng.uniform(1, 2, 200)
    clean[:, 0] = 1.5
    names, factors = ["water", *(f"ion{k}" for k in range(199))], rng.lognormal(0, 1, (300, 1))
    series = prepare(
        {"one": dict(zip(names, (clean * factors).T, strict=True)) | {"y": -factors[:, 0]}}, how, not_intensities={"y"}
    )
    assert np.corrcoef(series.values[:, series.names.index("ion7")], clean[:, 8])[0, 1] > 0.98
    assert np.corrcoef(series.values[:, -1], factors[:, 0])[0, 1] == pytest.approx(-1)
    assert ("water" in series.names) == (not how.standards)


def test_smoothing_is_off_unless_asked_for_and_stays_within_a_replicate(rng):
    a, b = rng.normal(size=(2, 60))
    plain, smooth = (prepare({"a": {"x": a}, "b": {"x": 9 * b + 50}}, Preparation(smooth=n)).values for n in (0, 21))
    expected = savgol_filter(b, 21, 3)
    assert plain[60:, 0] == pytest.approx((b - b.mean()) / b.std(), abs=1e-5)
    assert smooth[60:, 0] == pytest.approx((expected - expected.mean()) / expected.std(), abs=1e-5)


def test_states_are_words_or_codes_and_classes_weigh_the_same_unless_told(rng, tmp_path):
    tables = {
        name: {"x": rng.normal(size=80), "stage": rng.choice(stages, 80), "note": name}
        for name, stages in (("a", ["W", "w", "2", "none"]), ("b", [2, 3]))
    }
    result = granger(tmp_path, *saved(tmp_path, tables), "--method", "var", "--target", "stage=3")
    assert (result["states"], result["steps"], list(result["left_out"])) == (["stage"], 150, ["column 'note'"])
    series = prepare({"one": {"s": np.array([1.0, 1, 1, 4])}})
    assert series.weights(series.target("s"), {}) == pytest.approx([2 / 3, 2 / 3, 2 / 3, 2])
    assert series.weights(series.target("s"), {"4": 9}) == pytest.approx([1 / 3, 1 / 3, 1 / 3, 3])


def test_an_interrupted_bootstrap_goes_on_where_it_stopped(rng, tmp_path, monkeypatch):
    source = Source(saved(tmp_path, nights(rng, 2)), workers=Workers(1))
    options = {"settings": Settings("var"), "checks": Checks(resamples=8)}
    whole, fits = causal_granger(source, ["stage"], **options), []

    def counted(*arguments):
        fits.append(1)
        if len(fits) == 6:
            raise KeyboardInterrupt
        return f_tests(*arguments)

    monkeypatch.setattr(inference, "f_tests", counted)
    with pytest.raises(KeyboardInterrupt):
        causal_granger(source, ["stage"], scratch=tmp_path / "scratch", **options)
    assert causal_granger(source, ["stage"], scratch=tmp_path / "scratch", **options).rows == whole.rows
    assert len(fits) == 9 + 1


@pytest.mark.cohort
def test_dask_gives_the_same_result(rng, tmp_path):
    paths = saved(tmp_path, nights(rng, 2))
    arguments = [*map(str, paths), *"--target stage=rem --resamples 3 --penalty 0.05".split()]  # noqa: SIM905
    here = pd.read_csv(granger(tmp_path, *arguments)["table"], sep="\t")
    command = [sys.executable, "-m", "labctl", "causal", "granger", *arguments, "--dask", "local", "--jobs", "1"]
    subprocess.run([*command, "--out", tmp_path / "dask"], check=True, capture_output=True)
    pd.testing.assert_frame_equal(pd.read_csv(tmp_path / "dask" / "causal-granger.tsv", sep="\t"), here, rtol=1e-3)


@pytest.mark.cohort
def test_on_a_study_the_go_cue_drives_the_hand_and_movement_drives_beta(tmp_path):
    for number in range(2):
        simulate(
            tmp_path,
            CALIBRATE,
            "reach: {trials: 60}",
            "rest: 3 s",
            "reach: {trials: 5}",
            participant=f"P{number}",
            seed=number,
            channels=16,
            traits={"beta_cause": 1},
        )
    study = Study(tmp_path / "study")
    member = Member.open(study, "P0")
    table = pd.DataFrame(signal_columns(study, member, channels="C3"))
    speeds = table.groupby("phase").hand_speed.median()
    assert speeds["planning"] < 0.03 and (table.phase == "").sum() == 2
    reaches = np.mean([trial.kinematics.mean_speed_m_s for trial in counting_trials(member.first_day)])
    assert table[table.phase == "go"].hand_speed.mean() == pytest.approx(reaches, rel=0.35)
    result = granger(tmp_path, study.folder, "--target", "hand_speed", "--target", "C3 beta", "--resamples", 8)
    assert "phase" in result["found"]["hand_speed"]
    assert {"phase", "hand_speed"} & set(result["found"]["C3 beta"])
    assert not [name for name in result["found"]["hand_speed"] if "gamma" in name]


@pytest.mark.parametrize(
    ("spoil", "options", "message"),
    [
        (lambda table: table.assign(x=2.5), "", "'x' is constant"),
        (lambda table: table.assign(x=table.x.mask(table.index > 9)), "", "'x' has 90 missing"),
        (lambda table: table[:40], "", "needs at least 50 rows"),
        (lambda table: table.assign(t=-table.index), "", "'t' runs backwards"),
        (lambda table: table.assign(x=table.x.astype(str).mask(table.index == 3, "oops")), "", ":5: column 'x'"),
        (lambda table: table.assign(s=["rem."] + ["rem", "w", "w"] * 33), "", "'s' is 'rem.' in only one row"),
        (lambda table: table.assign(id=[*range(99), "Total"])[["id", "x", "y"]], "", ":101: This row of 'Total'"),
        (lambda table: table, "--target z", "no series named 'z'"),
        (lambda table: table, "--target y=1", "'y' is continuous"),
        (lambda table: table, "--normalise total", "'x' has values under zero"),
        (lambda table: table, "--smooth 4", "odd number"),
        (lambda table: table, "--class-weights rem=9", "No target has a class 'rem'"),
        (lambda table: table, "--method var --lags 40", "would need 80 weights"),
        (lambda table: table, "--method var --validate", "needs 'cmlp' or 'gcmlp'"),
    ],
)
def test_what_cannot_be_analysed_gets_a_message(rng, tmp_path, spoil, options, message):
    paths = saved(tmp_path, {"table": spoil(pd.DataFrame(rng.normal(size=(100, 2)), columns=["x", "y"]))})
    with pytest.raises(InputError, match=message):
        cli("causal", "granger", *paths, *options.split(), "--out", tmp_path)


def test_without_jax_the_message_names_the_extra_and_var_still_runs(rng, monkeypatch):
    monkeypatch.setattr(inference, "find_spec", lambda name: None)
    columns, truth = dynamics.linear(rng, 1000)
    with pytest.raises(InputError, match=r"\[granger\]"):
        whole_graph(columns)
    assert whole_graph(columns, replace(Settings(), method="var"), resamples=0).discovered[truth].all()


def test_the_fits_are_kept_until_their_result_is_saved(tmp_path):
    pd.DataFrame(np.random.default_rng(0).normal(size=(200, 3)), columns=list("abc")).to_csv(
        tmp_path / "t.csv", index=False
    )
    command = "causal", "granger", tmp_path / "t.csv", "--method", "var", "--resamples", 2, "--out", tmp_path
    (tmp_path / "causal-granger.tsv").write_text("mine")
    with pytest.raises(InputError, match="not overwritten"):
        cli(*command)
    assert list((tmp_path / ".granger-progress").rglob("output.pkl"))
    (tmp_path / "causal-granger.tsv").unlink()
    cli(*command)
    assert not (tmp_path / ".granger-progress").exists()


def test_a_further_stream_is_not_taken_for_eeg(tmp_path, monkeypatch):
    study = simulate(tmp_path, CALIBRATE, "reach: {trials: 3}", channels=32).study
    read = partial(signals.signal_columns, study, Member.open(study, "P1"), channels="C3")
    alone, usual = read(), signals.on_session_clock

    def with_emg(part):
        for stream, times, data in usual(part):
            yield from ((stream, times, data), ("muscles", times, np.ones((len(times), 64), "f4")))

    monkeypatch.setattr(signals, "on_session_clock", with_emg)
    np.testing.assert_array_equal(read()["C3 beta"], alone["C3 beta"])
