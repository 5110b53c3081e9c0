import logging

import mne
import numpy as np
import pytest
import pyxdf
from hypothesis import given
from hypothesis import strategies as st

from helpers import cli_json
from labctl.config.rig import Amplifier, Tracker
from labctl.errors import InputError
from labctl.streams import loopback, xdf
from labctl.streams.gaps import find_gaps, true_rate
from labctl.streams.header import Header
from labctl.streams.layouts import eeg_layout, tracker_layout
from labctl.streams.recordings import inspect, open_eeg
from labctl_sim.sources import RecordedAmplifier

XDF_FILES = "minimal empty_streams clock_resets eego_129ch_markers dsi7_ssvep_markers muse_a kinect_mocap"
EEG_FILES = "brainamp_32ch/test.vhdr biosemi_2048hz.bdf rest_30ch.edf eeglab_32ch/eeglab_data.set"


def header(*channels, rate=500.0, **more):
    keys = ("label", "type", "unit", "scalingfactor")
    return Header.create(
        "device", "EEG", rate=rate, channels=[dict(zip(keys, c, strict=False)) for c in channels], **more
    )


def point(name, unit, *extra):
    return [(f"{name}_{axis}", f"Position{axis}", unit) for axis in "XYZ"] + [
        (f"{name}_{s}", *rest) for s, *rest in extra
    ]


CONFIDENCE = ("Conf", "Confidence", "")
QUATERNION = [(part, f"Orientation{part}", "quaternion") for part in "ABCD"]


@pytest.mark.parametrize(
    ("channels", "settings", "sample", "microvolts"),
    [
        pytest.param(
            [("C3", "EEG", "microvolts", "0.1"), ("C4", "EEG", "microvolts", "0.1"), ("triggerStream", "AUX", "code")],
            {},
            [10, 20, -1],
            [10, 20],
            id="BrainAmp",
        ),
        pytest.param([("C3", "EEG", "INT_16", "0.5"), ("C4", "EEG", "INT_16", "0.5")], {}, [10, 20], [5, 10], id="raw"),
        pytest.param(
            [
                ("1", "EEG", "microvolts"),
                ("2", "EEG", "microvolts"),
                ("AUX_1", "AUX", "microvolts"),
                ("SampleCounter",),
            ],
            {"labels": "C3, C4, AUX_1, SampleCounter"},
            [1, 2, 3, 4],
            [1, 2],
            id="actiCHamp",
        ),
        pytest.param(
            [("C3", "eeg", "V"), ("Cz", "eeg", "V"), ("C4", "", "µV")],
            {"exclude": "CZ"},
            [1e-6, 9, 2],
            [1, 2],
            id="units",
        ),
        pytest.param([("C3",), ("C4",)], {"unit": "0.1 uV"}, [10, 20], [1, 2], id="unit from the rig"),
    ],
)
def test_amplifiers(channels, settings, sample, microvolts):
    layout = eeg_layout(header(*channels), Amplifier(**settings))
    assert layout.labels == ("C3", "C4")
    assert layout.microvolts(np.array([sample])) == pytest.approx(np.array([microvolts]))


@pytest.mark.parametrize(
    ("channels", "settings", "seen", "hidden"),
    [
        pytest.param(
            [
                *point("Marker0", "meters", CONFIDENCE),
                *point("Rigid0", "meters", *QUATERNION, CONFIDENCE),
                ("TriggerTTL", "Trigger"),
            ],
            {"markers": "marker0"},
            [1, 2, -3, 7] + [0] * 9,
            [1, 2, -3, -1] + [0] * 9,
            id="PhaseSpace",
        ),
        pytest.param(
            point("hand", "meters", ("P", "OrientationP", "degrees")),
            {"axes": {"right": "x", "up": "z", "forward": "y"}},
            [1, 3, 2, 90],
            [np.nan] * 4,
            id="Qualisys",
        ),
        pytest.param(
            point("hand", "millimeters", *QUATERNION, CONFIDENCE),
            {},
            [1000, 2000, -3000, 0, 0, 0, 1, 1],
            [1000, 2000, -3000, 0, 0, 0, 1, 0],
            id="a rigid body with a confidence",
        ),
        pytest.param(
            [(f"Subject:Hand:{part}", "", "mm") for part in ("X", "Y", "Z", "Valid")],
            {"markers": ["Subject:Hand"]},
            [1000, 2000, -3000, 1],
            [np.nan, np.nan, np.nan, 0],
            id="Vicon",
        ),
        pytest.param([(), (), ()], {"unit": "cm"}, [100, 200, -300], [0, 0, 0], id="no description"),
    ],
)
def test_trackers(channels, settings, seen, hidden):
    places = tracker_layout(header(*channels, rate=0.0), Tracker(**settings)).metres(np.array([seen, hidden], float))
    assert places[0, 0] == pytest.approx([1, 2, 3])
    assert np.isnan(places[1]).all()


@pytest.mark.parametrize("suffix", ["Quality", "Visibility", "Score", "Conf"])
def test_a_confidence_counts_whatever_its_label_ends_in(suffix):
    channels = [*point("M1", "m", (suffix, "Confidence", "")), *point("M10", "m", (suffix, "Confidence", ""))]
    layout = tracker_layout(header(*channels), Tracker())
    assert (layout.markers, layout.validity) == (("M1", "M10"), (3, 7))


def test_labels_from_the_user_make_eeg_of_channels_of_another_type():
    stream = header(*((label, "ref", "uV") for label in ("1", "2", "3")))
    assert eeg_layout(stream, Amplifier(labels="C3, Cz, counter")).labels == ("C3", "Cz")


def test_optitracks_confidence_is_an_error_so_zero_does_not_hide_the_hand():
    described = header(*point("hand", "meters", *QUATERNION, CONFIDENCE))
    optitrack = described.with_notes({"acquisition/manufacturer": "NaturalPoint"})
    places = tracker_layout(optitrack, Tracker()).metres(np.array([[1, 2, -3, 0, 0, 0, 1, 0]], float))
    assert places[0, 0] == pytest.approx([1, 2, 3])


def test_a_marker_whose_name_repeats_cannot_be_chosen():
    repeating = header(*point("Marker1", "meters"), *point("hand", "meters"), *point("Marker1", "meters"))
    assert tracker_layout(repeating, Tracker(markers="hand")).columns == ((3, 4, 5),)
    for settings in (Tracker(markers="marker1"), Tracker()):
        with pytest.raises(InputError, match="2 markers named"):
            tracker_layout(repeating, settings)


def test_layouts_that_have_been_used_still_compare():
    eeg = header(("Cz", "EEG", "mV"), ("Pz", "EEG", "mV"))
    hand = header(*[(f"Hand_{axis}", f"Position{axis}", "mm") for axis in "XYZ"])
    amplifiers = [eeg_layout(eeg, Amplifier()) for _ in range(2)]
    trackers = [tracker_layout(hand, Tracker()) for _ in range(2)]
    for amplifier, tracker in zip(amplifiers, trackers, strict=True):
        amplifier.microvolts(np.ones((1, 2)))
        tracker.metres(np.ones((1, 3)))
    assert amplifiers[0] == amplifiers[1] and trackers[0] == trackers[1]


def test_a_missing_unit_is_never_guessed():
    with pytest.raises(InputError, match=r"no unit\. Set 'eeg\.unit'"):
        eeg_layout(header(("C3",), ("C4",)), Amplifier())
    with pytest.raises(InputError, match=r"unknown unit 'inch'\. Set 'tracker\.unit'"):
        tracker_layout(header(*point("hand", "inch")), Tracker())


def test_a_kinects_hand_is_picked_from_its_joints(public):
    with xdf.Reader(public / "xdf/kinect_mocap.xdf") as reader:
        block = next(block for block in reader.blocks() if reader.headers[block.stream].type == "MoCap")
        with pytest.raises(InputError, match="tracks 25 points"):
            tracker_layout(reader.headers[block.stream], Tracker())
        hand = tracker_layout(reader.headers[block.stream], Tracker(markers="HandRight")).metres(
            reader.decode(block)[1]
        )
    assert 0.5 < np.linalg.norm(hand[0, 0]) < 5


@pytest.mark.parametrize("name", XDF_FILES.split())
def test_xdf_files_read_as_in_pyxdf(public, name):
    path = public / f"xdf/{name}.xdf"
    streams, _ = pyxdf.load_xdf(path, synchronize_clocks=False, dejitter_timestamps=False)
    listed = [
        (s["name"], s["type"], s["channels"], s["rate"], s["samples"]) for s in cli_json("inspect", path)["streams"]
    ]
    assert listed == [
        (i["name"][0], i["type"][0], int(i["channel_count"][0]), float(i["nominal_srate"][0]), len(s["time_stamps"]))
        for s in streams
        for i in [s["info"]]
    ]
    with xdf.Reader(path) as reader:
        decoded = [(block.stream, *reader.decode(block)) for block in reader.blocks()]
    for stream in streams:
        if own := [chunk for chunk in decoded if chunk[0] == stream["info"]["stream_id"]]:
            assert np.concatenate([times for _, times, _ in own]) == pytest.approx(
                stream["time_stamps"], abs=1e-9, rel=0
            )
            assert np.array_equal(np.concatenate([data for *_, data in own]), stream["time_series"])


@pytest.mark.parametrize("name", EEG_FILES.split())
def test_eeg_files_read_as_in_mne(public, name):
    raw = mne.io.read_raw(public / "eeg" / name, verbose="error")
    (stream,) = cli_json("inspect", public / "eeg" / name)["streams"]
    assert (stream["channels"], stream["rate"], stream["samples"]) == (
        len(raw.ch_names),
        raw.info["sfreq"],
        raw.n_times,
    )


def test_values_come_in_microvolts(public):
    _, data = next(open_eeg(public / "eeg/brainamp_32ch/test.vhdr").chunks(0, 1))
    assert data[0, 0] == pytest.approx(-23.5)


def test_pyxdf_loads_a_session_without_warnings(demo, caplog):
    with caplog.at_level(logging.WARNING):
        (eeg, tracker, markers), _ = pyxdf.load_xdf(demo.parts[0].recording)
    assert not caplog.records
    assert (np.diff(eeg["time_series"][:, -1]) == 1).all()
    assert tracker["info"]["effective_srate"] == pytest.approx(960)
    assert "SessionStarted" in markers["time_series"][0][0]
    assert "SessionEnded" in markers["time_series"][-1][0]


def write_jittery(path, lost=()):
    """Ten seconds at 500 Hz, stamped up to 0.6 ms late."""
    times = np.delete(np.arange(5000) / 500 + np.random.default_rng(0).uniform(0, 6e-4, 5000), lost)
    stream = header(("C3",), ("C4",))
    writer = xdf.Writer(path, [stream])
    for chunk in np.array_split(times, 200):
        writer.samples(0, chunk, xdf.encode_samples(stream, chunk, np.ones((len(chunk), 2))))
    return writer


@pytest.mark.parametrize("closed", [True, False], ids=["closed", "crashed"])
@pytest.mark.parametrize("lost", [[], range(2000, 2040), range(4900, 4905)], ids=["whole", "a gap", "a late gap"])
def test_pyxdf_keeps_a_gap_and_matlab_does_not_search_for_dropped_frames(tmp_path, lost, closed):
    writer = write_jittery(tmp_path / "r.xdf", lost)
    if closed:
        writer.close()
    ((stream,), _) = pyxdf.load_xdf(tmp_path / "r.xdf", synchronize_clocks=False)
    (flag,) = stream["info"]["desc"][0]["synchronization"][0]["can_drop_samples"]
    assert flag != "true"  # what load_xdf.m compares with, by strcmp
    assert np.diff(stream["time_stamps"]).max() == pytest.approx((len(lost) + 1) / 500, abs=6e-4)
    is_dejittered = np.ptp(np.diff(stream["time_stamps"])) < 1e-9
    assert is_dejittered == (flag == "false") == (closed and not lost)
    if not closed:
        writer.close()


@pytest.mark.parametrize("chunk", [1, 50])
@pytest.mark.parametrize("runs_at", [500, 485, 1000])
def test_the_true_rate_is_told_through_chunks_jitter_and_gaps(chunk, runs_at):
    arrivals = np.arange(chunk, 10_001, chunk) / runs_at + np.random.default_rng(0).exponential(
        2e-4 * chunk, 10_000 // chunk
    )
    times = (arrivals[:, None] - np.arange(chunk)[::-1] / 500).ravel()  # LSL dates a chunk back by the stated rate
    assert true_rate(times, 500) == pytest.approx(runs_at, rel=0.01)
    assert true_rate(np.delete(times, slice(3000, 4500)), 500) == pytest.approx(runs_at, rel=0.01)


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    """A recording's bytes, and how many samples are whole at each chunk's end."""
    path, stream = tmp_path_factory.mktemp("xdf") / "small.xdf", header(("C3",), ("C4",))
    writer = xdf.Writer(path, [stream])
    ends = {path.stat().st_size: 0}
    for chunk in range(1, 4):
        times = chunk + np.arange(5) / 500
        writer.samples(0, times, xdf.encode_samples(stream, times, np.ones((5, 2))))
        ends[path.stat().st_size] = 5 * chunk
        writer.clock_offset(0, chunk, 0.0)
        writer.boundary()
    writer.close()
    return path.read_bytes(), ends


def test_every_whole_chunk_survives_a_cut_at_any_byte(small, tmp_path):
    whole, ends = small
    for cut in range(min(ends), len(whole)):
        (torn := tmp_path / f"{cut}.xdf").write_bytes(whole[:cut])
        (stream,), _ = pyxdf.load_xdf(xdf.repair(torn) or torn)
        assert len(stream["time_stamps"]) == max(count for end, count in ends.items() if end <= cut)
        assert torn.read_bytes() == whole[:cut]


@given(st.data())
def test_a_damaged_file_gives_an_error_or_no_more_than_it_held(small, tmp_path_factory, data):
    damaged = bytearray(small[0][: data.draw(st.integers(1, len(small[0])))])
    for _ in range(data.draw(st.integers(1, 4))):
        damaged[data.draw(st.integers(0, len(damaged) - 1))] = data.draw(st.integers(0, 255))
    (path := tmp_path_factory.getbasetemp() / "damaged.xdf").write_bytes(damaged)
    try:
        with xdf.Reader(path) as reader:
            count = sum(len(reader.decode(block)[0]) for block in reader.blocks())
    except InputError:
        return
    assert count == sum(stream["samples"] for stream in inspect(path)["streams"]) <= 15
    if repaired := xdf.repair(path):
        assert inspect(repaired) == inspect(path) | {"unreadable_bytes": 0} or len(damaged) < len(xdf.MAGIC)
        assert damaged.startswith(repaired.read_bytes()) and path.read_bytes() == damaged
        repaired.unlink()


def test_a_recording_is_never_overwritten(demo):
    with pytest.raises(FileExistsError):
        xdf.Writer(demo.parts[0].recording, [])


def test_one_lost_sample_is_a_gap():
    (gap,) = find_gaps(np.delete(np.arange(3000), 1200) / 500, 500)
    assert gap == (1200, pytest.approx(0.002))


@pytest.mark.parametrize(("name", "lost"), [("dsi7_ssvep_markers", 60), ("eego_129ch_markers", 20)])
def test_real_jitter_is_no_gap_but_a_loss_within_it_is(public, name, lost):
    file = open_eeg(public / f"xdf/{name}.xdf")
    times = np.concatenate([times for times, _ in file.chunks(0, np.inf)])
    assert find_gaps(times, file.layout.sfreq) == []
    (gap,) = find_gaps(np.delete(times, slice(2000, 2000 + lost)), file.layout.sfreq)
    assert gap.seconds == pytest.approx(lost / file.layout.sfreq, rel=0.3)


@pytest.mark.parametrize(
    ("change", "kept"), [(("labctl-rehearsal", "mine"), True), (("machine", "site"), False), (("[lab]", "[lab"), False)]
)
def test_only_a_confining_lsl_configuration_is_kept(tmp_path, monkeypatch, change, kept):
    (own := tmp_path / "own.cfg").write_text(loopback.CONFIG.read_text().replace(*change))
    monkeypatch.setenv("LSLAPICFG", str(own))
    assert loopback.confine() == (own if kept else loopback.CONFIG)


def test_a_recording_that_stands_in_for_the_amplifier_has_its_faults(public):
    source = RecordedAmplifier(open_eeg(public / "eeg/eegmat/Subject00_1.edf"), "id", 0.0)
    assert source.until(1.0)[1].any()
    source.fail("zeros", 1.0)
    assert not source.until(2.0)[1].any()
