"""``labctl phase``, on made-up and on public recordings."""

import numpy as np
import pandas as pd
import pytest

from helpers import cli, cli_json, simulate
from labctl.errors import InputError
from labctl.phase.estimator import Estimator
from labctl.study.phase import estimate_phase
from manual import commands, example, typed
from recordings import CAP, RATE, eeg, stream, write, write_xdf

SHORT = "--train", 20


def alpha(seconds=26):
    data = eeg(seconds)
    data[:, CAP.index("Pz")] += 15 * np.cos(2 * np.pi * 10.25 * np.arange(len(data)) / RATE)
    return data.astype(np.float32)


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return write(tmp_path_factory.mktemp("phase") / "rest.xdf", alpha())


def test_the_table_has_the_phase_at_each_later_time_plus_the_horizon(file, tmp_path):
    out = tmp_path / "phase.tsv"
    result = cli_json("phase", file, *SHORT, "--band", "8-13 Hz", "--horizon", "30 ms", "--out", out)
    table = pd.read_csv(out, sep="\t")
    assert list(table) == ["time", "phase", "confidence"] and table.confidence.between(0, 1).all()
    assert table.time.to_numpy() == pytest.approx(np.arange(20 * RATE, 26 * RATE) / RATE)
    errors = np.angle(np.exp(1j * (table.phase - 2 * np.pi * 10.25 * (table.time + 0.03))), deg=True)
    assert np.abs(errors).mean() < 12 and result["error_deg"] < 12
    assert (result["channel"], result["peak_hz"], result["looks_filtered"]) == ("Pz", 10.25, False)


def test_rows_are_those_of_a_live_estimator_and_know_nothing_of_later_samples(file, tmp_path):
    options = {"channel": "pz", "around": ["P3", "P4"], "train": 20}
    result, data = estimate_phase(str(file), **options), alpha()
    estimator = Estimator(result.model)
    estimator.push(data[: 20 * RATE])
    for sample, row in zip(data[20 * RATE :], result.table[:300].itertuples(), strict=False):
        estimator.push(sample[None])
        forecast = estimator.forecast(0.02)
        assert (row.phase, row.confidence) == pytest.approx((np.angle(forecast), estimator.rank(forecast, 0.02)))

    data[22 * RATE :] *= 50
    data[25 * RATE :] = np.nan
    changed = estimate_phase(write(tmp_path / "changed.xdf", data), **options, out=tmp_path / "phase.tsv").table
    assert changed[: 2 * RATE].equals(result.table[: 2 * RATE])
    assert not changed.confidence[2 * RATE + 10 :].any()
    assert (tmp_path / "phase.tsv").read_text().endswith("25.998\tn/a\t0\n")


def test_a_gap_or_a_bad_span_has_no_confidence(tmp_path):
    header, times, data = stream(alpha())
    times[23 * RATE :] += 1
    paused = write_xdf(tmp_path / "paused.xdf", (header, times, data))
    marked = write(tmp_path / "marked_raw.fif", data, annotations=[(23, 1, "BAD_cough")])
    for path in (paused, marked):
        table = estimate_phase(path, train=20).table
        assert table.time.between(23.001, 24.5).equals(table.confidence.eq(0) & table.time.gt(23.001))


def test_a_tremor_in_another_stream_at_another_rate_than_it_says(tmp_path):
    hand = np.random.default_rng(0).normal(0.3, 1e-4, (3000, 3))
    hand[:, 1] += 0.002 * np.cos(2 * np.pi * 5 * np.arange(3000) / 100)
    tracker = stream(hand, ["x", "y", "z"], name="hand", type="MoCap", says=120, runs=100, unit="meters")
    path = write_xdf(tmp_path / "tremor.xdf", stream(eeg(2)), tracker)
    result = cli_json("phase", path, *SHORT, "--stream", "hand", "--channel", "y", "--band", "4-8")
    assert result["peak_hz"] == 5 and result["error_deg"] < 3 and "runs at 100.0 Hz" in result["notes"][0]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ("--train 20 --channel Cz", "no rhythm at 8-13 Hz"),
        ("--channel POz", "no channel 'POz'"),
        ("--around Pz,P3", "around itself"),
        ("--exclude Pz", "--channel"),
        ("--train 1min", "leaves nothing"),
        ("--train 5", "20 s or more"),
        ("--horizon 20", "no unit"),
        ("--horizon 1s", "0 to 150 ms"),
        ("--start 100", "no samples"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(file, tmp_path, options, cause):
    with pytest.raises(InputError, match=cause):
        cli("phase", file, *options.split(), "--out", tmp_path / "phase.tsv")
    assert not list(tmp_path.iterdir())


def test_a_users_file_is_not_overwritten(file):
    with pytest.raises(InputError, match="not overwritten"):
        cli("phase", file, *SHORT, "--out", file)


def test_a_blinded_block_is_not_read(tmp_path):
    session = simulate(tmp_path, "rest: {name: during, duration: 4 s, stimulation: A}")
    with pytest.raises(InputError, match="blinded block"):
        cli("phase", session.parts[0].recording)


def test_the_manuals_examples_on_a_real_rest(public, tmp_path, monkeypatch):
    (tmp_path / "rest.edf").write_bytes((public / "eeg/eegmat/Subject05_1.edf").read_bytes())
    assert all("looks filtered offline" in text for text in typed(tmp_path, commands("phase")))
    monkeypatch.chdir(tmp_path)
    exec(example("phase", "python"), names := {})
    result = names["result"]
    assert result.accuracy.error_deg < 26 and result.accuracy.confident_error_deg < 11
    assert abs(result.accuracy.bias_deg) < 5 and result.clean_share > 0.95
