import mne
import pytest

from helpers import CALIBRATE, HEAD, cli_json, simulate
from labctl.eeg.names import as_right_handed, find_channels, identify, mirror
from labctl.errors import InputError
from recordings import CAP, eeg, write

BIOSEMI = [f"{row}{number}" for row in "ABCD" for number in range(1, 33)]


@pytest.mark.parametrize(
    ("label", "electrode", "kind"),
    [
        *((label, "C3", "scalp") for label in ("c3", "EEG C3", "EEG C3-REF", "C3-LE", "C3-A2", "C3..", "EEG_C3-Avg")),
        ("Fcc3H", "FCC3h", "scalp"),
        ("EEG T3-Ref", "T7", "scalp"),
        ("T6", "P8", "scalp"),
        ("M1", "M1", "scalp"),
        *((label, None, "stray") for label in ("EEG A2-A1", "C3-P3", "X1", "EEG 26-REF", "C7")),
        *(
            (label, None, "not EEG")
            for label in [
                "EEG EKG1-REF",
                "EXG3",
                "BIP1",
                "VEOG",
                "Right AUX",
                "EEG LOC-REF",
                "Timestamp",
                "Interpolate",
                "STI 014",
                "TRG",
            ]
        ),
    ],
)
def test_what_a_label_means_among_others(label, electrode, kind):
    assert identify([label, "Fz", "Cz", "Pz"])[0] == (electrode, kind)


def test_every_standard_electrode_is_known_and_mirrors_to_the_other_side():
    places = mne.channels.make_standard_montage("spherical_1005").get_positions()["ch_pos"]
    assert [site.electrode for site in identify(list(places))] == list(places)
    for name, place in places.items():
        assert places[mirror(name)] == pytest.approx(place * (-1, 1, 1), abs=1e-4)


def test_the_other_labels_decide_what_one_means():
    assert set(identify(BIOSEMI)) == {(None, "scalp")}
    assert find_channels(["C3"], ["F3-Cz", "C3-Cz", "P3-Cz"]) == {"C3": 1}
    assert find_channels(["C3", "C3-P3"], ["Fp1-F3", "F3-C3", "C3-P3", "Fz-Cz"]) == {"C3-P3": 2}
    assert find_channels(["T7", "EEG C3"], ["C3", "T3", "T7"]) == {"T7": 2, "EEG C3": 0}


@pytest.mark.parametrize(("name", "cap"), [("A9", ()), ("C3", BIOSEMI), ("E36", ()), ("C3-P3", ())])
def test_what_is_no_electrode_is_not_mirrored(name, cap):
    with pytest.raises(InputError, match=f"'{name}' cannot be mirrored"):
        mirror(name, cap)


def test_a_left_handers_channels_are_pooled_under_the_caps_own_labels():
    cap = ["EEG C3", "EEG C4", "EEG Cz", "X1"]
    assert as_right_handed(cap, left_handed=True) == {0: "EEG C4", 1: "EEG C3", 2: "EEG Cz"}


def test_a_left_hander_is_read_on_the_other_side_whatever_the_labels(tmp_path):
    path = write(tmp_path / "r.edf", eeg(), [f"EEG {label.upper()}-REF" for label in CAP])
    right = cli_json("features", path, "--channels", "C3,C4")["log_power"]
    left = cli_json("features", path, "--channels", "EEG C3-REF", "--left-handed")["log_power"]
    assert left == {"C4": pytest.approx(right["C4"])} and abs(right["C3"] - right["C4"]) > 1e-3
    assert len(cli_json("ica", path)["components"]["r.edf"]) == 18


def test_a_session_is_refused_if_its_montage_or_channels_cannot_be_mirrored(tmp_path):
    block = "reach: {duration: 5 s, stimulation: A}"
    with pytest.raises(InputError, match="'shoulder' cannot be mirrored"):
        simulate(tmp_path, CALIBRATE, block, head=HEAD.replace("[Cz, F3]", "[shoulder]"), left_handed=True)
    with pytest.raises(InputError, match="'A9' cannot be mirrored"):
        simulate(tmp_path, "rest: 4 s", "predict: {channels: [A9]}", left_handed=True)
