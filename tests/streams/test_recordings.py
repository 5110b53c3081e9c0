"""Files as amplifiers and other programs write them give what a clean one gives, or a message that leads there."""

import gzip

import edfio
import numpy as np
import pandas as pd
import pytest
from eeglabio.raw import export_set

from helpers import cli, cli_json, protocol_file, simulate
from labctl.archive.sessions import RecordedSession
from labctl.errors import InputError
from labctl.session import events
from labctl.streams import xdf
from recordings import CAP, RATE, as_raw, eeg, pause_edf, stream, write, write_edf, write_xdf


def features(path, *options):
    return cli_json("features", path, "--channels", "C3,Pz", *options)


def spans(result):
    return [(span["start_s"], span["stop_s"], span["cause"]) for span in result["left_out"]]


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return features(write(tmp_path_factory.mktemp("clean") / "r.xdf", eeg()))["log_power"]


@pytest.fixture
def is_clean(clean):
    def check(result, within=1e-3):
        assert (result["problems"], result["log_power"]) == ([], pytest.approx(clean, abs=within))
        return True

    return check


@pytest.mark.parametrize("name", ["r.vhdr", "r.edf", "r.set", "r_raw.fif"])
def test_a_marked_span_is_left_out(tmp_path, is_clean, name):
    data = eeg()
    data[10 * RATE : 15 * RATE, CAP.index("C3")] *= 1.5  # too mild to be found unaided
    result = features(write(tmp_path / name, data, annotations=[(10, 5, "BAD_itch"), (20, 1, "eyes open")]))
    assert is_clean(result, 0.03) and spans(result) == [(10, 15, "marked BAD_itch")]


@pytest.mark.parametrize(
    ("name", "mark"), [("r.set", "boundary"), ("r_raw.fif", "EDGE boundary"), ("r.vhdr", "BAD_gap")]
)
def test_nothing_is_filtered_across_a_cut(tmp_path, is_clean, name, mark):
    offsets = np.random.default_rng(1).normal(0, 3000, (10, 19)).repeat(3 * RATE, axis=0)
    result = features(write(tmp_path / name, eeg() + offsets, annotations=[(at, 0, mark) for at in range(3, 30, 3)]))
    assert is_clean(result, 0.03) and result["used_seconds"] > 29.9
    assert [start for start, _, _ in spans(result)] == list(range(3, 30, 3))


def test_a_pause_in_an_edf_file_is_named_and_counts_as_time(tmp_path, is_clean):
    data = eeg()
    data[15 * RATE :] += np.linspace(-300, 300, 19)
    path = pause_edf(write_edf(tmp_path / "r.edf", data.T), after=15, until=75)
    assert is_clean(result := features(path), 0.02) and spans(result) == [(15, 75, "gap")]
    assert features(path, "--start", 80, "--stop", 90)["samples"] == 10 * RATE
    assert "Too little is left" in features(path, "--start", 10, "--stop", 80)["problems"][0]


def test_a_channel_that_is_marked_bad_is_neither_measured_nor_averaged(tmp_path):
    raw = as_raw(eeg())
    raw.info["bads"] = ["C3"]
    raw.save(path := tmp_path / "r_raw.fif", verbose="error")
    assert "C3 is marked bad" in features(path)["problems"][0]
    without = features(write(tmp_path / "r.xdf", eeg()), "--channels", "Pz", "--exclude", "c3")
    assert features(path, "--channels", "Pz")["log_power"] == pytest.approx(without["log_power"], abs=1e-5)


@pytest.mark.parametrize("name", ["r_raw.fif", "r.vhdr"])
def test_a_span_that_is_marked_at_one_channel_is_left_out_of_that_one_alone(tmp_path, name):
    if name == "r.vhdr":
        with write(path := tmp_path / name, eeg()).with_suffix(".vmrk").open("a") as markers:
            markers.write("\nMk2=Bad Interval,Userdefined,1,15000,3\nMk3=Bad Interval,Gradient,5001,1000,9\n")
    else:
        raw = as_raw(eeg())
        raw.annotations.append([0, 10], [30, 2], ["BAD_lead", "BAD_pop"], ch_names=[["F7"], ["C3"]])
        raw.save(path := tmp_path / name, verbose="error")
    result = features(path)
    assert (result["problems"], result["bad_channels"]) == ([], {"F7": "unsteady"})
    assert [(span["start_s"], span["channels"]) for span in result["left_out"]] == [(10, ["C3"])]


@pytest.mark.parametrize(("name", "data_file"), [("r.edf", "r.edf"), ("r.vhdr", "r.eeg")])
def test_a_file_that_was_cut_short_says_so(tmp_path, name, data_file):
    assert features(write(tmp_path / name, eeg()))["notes"] == []
    (tmp_path / data_file).write_bytes((tmp_path / data_file).read_bytes()[:400_001])
    assert "cut short" in features(tmp_path / name)["notes"][0]


def test_marks_are_read_from_beside_a_bids_recording(tmp_path):
    path = write(tmp_path / "sub-1_task-rest_eeg.edf", eeg())
    (tmp_path / "sub-1_task-rest_events.tsv").write_text("onset\tduration\ttrial_type\n4\t2\tBAD_talk\n9\tn/a\tgo\n")
    rows = "".join(f"{label}\tEEG\t{'bad' if label == 'O1' else 'good'}\n" for label in CAP)
    (tmp_path / "sub-1_task-rest_channels.tsv").write_text(f"name\ttype\tstatus\n{rows}")
    result = features(path)
    assert (spans(result), result["bad_channels"]) == ([(4, 6, "marked BAD_talk")], {"O1": "marked"})


@pytest.mark.parametrize(("fault", "usable"), [("eeg-gap", True), ("eeg-dropout", False), ("eeg-stop", False)])
def test_an_exported_rest_is_judged_as_its_session_judged_it(tmp_path, fault, usable):
    session = simulate(tmp_path, "rest: 10 s", "break: 3 s", faults=[f"{fault}@4"])
    (rest,) = session.messages(events.RestEnded)
    cli("export", tmp_path / "study", "--bids", tmp_path / "bids", "--jobs", 1)
    (path,) = (tmp_path / "bids").rglob("*.vhdr")
    row = pd.read_csv(next(path.parent.glob("*_events.tsv")), sep="\t").query("trial_type == 'rest'").iloc[0]
    span = "--start", row.onset, "--stop", row.onset + row.duration
    assert (not rest.features.problems) == usable
    if usable:
        exported = cli_json("features", path, *span)
        assert (exported["problems"], exported["log_power"]) == ([], pytest.approx(rest.features.log_power, abs=1e-6))
        assert "BAD_gap" in spans(exported)[0][2]
    else:
        with pytest.raises(InputError, match=r"Too little is left.*BAD_incomplete"):
            cli("features", path, *span)


def test_channels_that_are_not_scalp_eeg_stay_out_of_the_average(tmp_path, is_clean):
    others = ["EEG EKG1-REF", "EXG3", "EEG A2-A1", "X1", "Timestamp", *(f"BIP{number}" for number in range(1, 9))]
    data = np.hstack([eeg(), 300 * eeg(channels=len(others), seed=1)])
    assert is_clean(features(write(tmp_path / "r.xdf", data, [*CAP, *others])))


def test_a_faster_signal_beside_it_does_not_raise_the_eegs_rate(tmp_path):
    path = write_edf(tmp_path / "r.edf", [*eeg(rate=200).T, *eeg(channels=1, rate=1000).T], [*CAP, "ECG"])
    with pytest.raises(InputError, match="Nyquist frequency, 100 Hz"):
        features(path)
    assert features(path, "--band", "12-25")["samples"] == 6000


def test_a_stated_low_pass_is_believed(tmp_path):
    path = write_edf(tmp_path / "r.edf", eeg().T, prefiltering="HP:0.1Hz LP:70Hz")
    assert "low-passed at 70 Hz" in features(path)["problems"][0]
    assert features(path, "--band", "25-45")["problems"] == []


@pytest.mark.parametrize(
    ("stated", "size", "options"),
    [
        ("uV", 1, ["--unit", "uV"]),
        ("mV", 1e3, []),
        ("UV", 1, []),
        ("", 1, ["--unit", "uV"]),
        ("uV", 1e3, ["--unit", "mV"]),
    ],
)
def test_a_unit_is_that_of_the_files_own_numbers(tmp_path, is_clean, stated, size, options):
    path = write_edf(tmp_path / "r.edf", eeg().T / size, unit=stated)
    assert is_clean(features(path, *options))
    if not stated:
        with pytest.raises(InputError, match=r"no unit\. Set --unit"):
            features(path)


@pytest.mark.parametrize("name", ["r.vhdr", "r.set"])
def test_saying_the_true_unit_again_changes_nothing(tmp_path, is_clean, name):
    assert is_clean(features(write(tmp_path / name, eeg()), "--unit", "uV"))


def test_eeglab_files_in_matlabs_newer_format_are_read(tmp_path, is_clean):
    export_set(str(tmp_path / "r.set"), eeg().T * 1e-6, RATE, CAP, fmt="v7.3")
    assert b"MATLAB 7.3" in (tmp_path / "r.set").read_bytes()[:20] and is_clean(features(tmp_path / "r.set"))


def test_files_that_cannot_be_read_say_why(tmp_path):
    edfio.Edf([], annotations=[edfio.EdfAnnotation(1, None, "lights off")]).write(tmp_path / "empty.edf")
    with pytest.raises(InputError, match="has no signals"):
        features(tmp_path / "empty.edf")
    write(tmp_path / "old.vhdr", eeg())
    for path in list(tmp_path.glob("old.*")):
        path.rename(path.with_stem("new"))
    with pytest.raises(InputError, match=r"still names old\.eeg"):
        features(tmp_path / "new.vhdr")


@pytest.mark.parametrize("name", ["r.xdfz", "r.xdf.gz"])
def test_packed_xdf_is_read_even_if_cut_short(tmp_path, is_clean, name):
    packed = gzip.compress(write(tmp_path / "r.xdf", eeg()).read_bytes())
    (tmp_path / name).write_bytes(packed)
    assert is_clean(features(tmp_path / name))
    (tmp_path / name).write_bytes(packed[: len(packed) // 2])
    assert 10 < (torn := features(tmp_path / name))["seconds"] < 16 and "torn" in torn["notes"][0]


@pytest.mark.parametrize("into_chunk", [0, 20_000])
@pytest.mark.parametrize("filler", [0, 255])
def test_reading_goes_on_after_a_damaged_sector(tmp_path, is_clean, into_chunk, filler):
    content = bytearray((path := write(tmp_path / "r.xdf", eeg())).read_bytes())
    at = content.index(xdf.BOUNDARY, len(content) // 6) + len(xdf.BOUNDARY) + into_chunk
    content[at : at + 512] = bytes([filler]) * 512
    path.write_bytes(content)
    result = features(path)
    assert is_clean(result, 0.03) and result["seconds"] == 29
    assert [cause for _, _, cause in spans(result)] == ["gap, damaged file"]


def test_samples_after_a_reset_of_the_clock_are_read(tmp_path, is_clean):
    header, times, data = stream(eeg())
    result = features(write_xdf(tmp_path / "r.xdf", (header, np.where(times < 60.5, times, times - 60), data)))
    assert is_clean(result, 0.02) and spans(result) == [(10.5, 10.5, "clock reset")]


@pytest.mark.parametrize(("says", "runs"), [(500, 485), (1000, 500)])
def test_a_wrong_rate_is_a_problem_that_gives_both(tmp_path, says, runs):
    (problem,) = features(write_xdf(tmp_path / "r.xdf", stream(eeg(), says=says, runs=runs)))["problems"]
    assert f"says {says} Hz but runs at {runs} Hz" in problem


def test_channels_with_no_names_can_be_given_some(tmp_path, is_clean):
    path = write_xdf(tmp_path / "r.xdf", stream(eeg(), []))
    with pytest.raises(InputError, match="Set --labels"):
        features(path)
    assert is_clean(features(path, "--labels", ",".join(CAP), "--unit", "uV"))


def test_limits_hold_only_for_the_stream_in_use_and_any_type_can_be_picked(tmp_path, is_clean):
    camera = stream(np.zeros((3, 5000)), [], name="camera", type="Video", says=10)
    path = write_xdf(tmp_path / "r.xdf", camera, stream(eeg(), type="signal"))
    assert [one["channels"] for one in cli_json("inspect", path)["streams"]] == [5000, 19]
    assert is_clean(features(path, "--stream", "amp"))
    with pytest.raises(InputError, match="limits are 4096 channels"):
        features(path, "--stream", "camera")


def test_either_of_two_streams_with_one_name_can_be_picked_in_every_command(tmp_path, is_clean):
    noise = np.random.default_rng(0).normal(0, 0.6, (30 * RATE, 19))
    path = write_xdf(tmp_path / "r.xdf", stream(noise, source_id="left"), stream(eeg(), source_id="right"))
    with pytest.raises(InputError, match=r"1: 'amp' .*'left'.*2: 'amp' .*'right'.*--stream"):
        features(path)
    assert is_clean(features(path, "--stream", 2)) and "not EEG" in features(path, "--stream", "left")["problems"][0]
    assert cli_json("ica", path, "--stream", "right")["components"]
    where = "--participant", "P1", "--study", tmp_path / "study"
    protocol = protocol_file(tmp_path, "rest: 5 s")
    cli("run", protocol, *where, "--sim", "--fast", "--eeg-from", path, "--stream", 2)
    (rest,) = RecordedSession.open(tmp_path / "study/sub-P1/ses-test").messages(events.RestEnded)
    assert rest.features.problems == ()
