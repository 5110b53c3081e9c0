"""Movements from tables and from trackers' exports."""

import numpy as np
import pandas as pd
import pytest

from helpers import cli_json
from labctl.errors import InputError
from labctl.reaching.kinematics import measure
from labctl.reaching.tables import table_kinematics

TIMES, FRAMES = np.arange(101) / 100, np.arange(1, 102)
WITH_RESTS = np.arange(201) / 100 - 0.5


def reach(times, start=(500, 400, 900), step=(300, 0, 0)):
    """Millimetres of a minimum-jerk reach from 0 to 1 s."""
    done = np.clip(times, 0, 1)
    return start + np.outer(10 * done**3 - 15 * done**4 + 6 * done**5, step)


HAND, ELBOW = reach(TIMES), reach(TIMES, step=(0, 100, 0))


def lines(*columns, separator=","):
    rows = np.column_stack(columns)
    return "".join(separator.join(f"{value:.10g}".replace("nan", "") for value in row) + "\n" for row in rows)


def changed(positions, rows, value):
    """Return a copy with `value` in `rows`, or frozen there."""
    positions = positions.copy()
    positions[rows] = positions[rows][0] if value == "frozen" else value
    return positions


@pytest.fixture
def measured(tmp_path):
    def run(text, columns="", **options):
        (tmp_path / "t.csv").write_text(text, encoding="utf-8")
        return table_kinematics(tmp_path / "t.csv", columns.split(",") if columns else (), **options)

    return run


@pytest.fixture
def movement(measured):
    return lambda times, places, **more: measured("Time,X,Y,Z\n" + lines(times, places), unit="mm", **more)


def assert_is_the_reach(result):
    assert result.mean_speed_m_s == pytest.approx(0.300, abs=0.0005)
    assert result.narj == pytest.approx(6.93, abs=0.02)


def test_optotrak_reaches(public):
    for path in sorted((public / "reaching/optotrak_3d").iterdir()):
        if not path.stat().st_size:
            with pytest.raises(InputError, match="is empty"):
                table_kinematics(path, ["1", "3", "4", "5"], unit="mm")
            continue
        result, rows = (
            cli_json("kinematics", path, "--columns", "1,3,4,5", "--unit", "mm"),
            np.loadtxt(path, delimiter=","),
        )
        straight = np.linalg.norm(rows[-1, 2:] - rows[0, 2:]) / 1000
        assert result["duration_s"] == pytest.approx(rows[-1, 0] - rows[0, 0])
        assert straight < result["mean_speed_m_s"] * result["duration_s"] < 1.6 * straight
        assert -3 < result["sparc"] < -1.3


def table(separator=",", decimal=".", title="", time_scale=1):
    times = np.linspace(0, 1, 201)
    rows = [[time * time_scale, *place] for time, place in zip(times, reach(times, start=(0, 0, 0)), strict=True)]
    lines = [separator.join(f"{value:.6f}".replace(".", decimal) for value in row) for row in rows]
    return title + separator.join(["Time", "X", "Y", "Z"]) + "\n" + "\n".join(lines) + "\n"


@pytest.mark.parametrize(
    "text",
    [
        table("\t"),
        table(" "),
        table(";", ","),
        "\ufeff" + table().replace("\n", "\r\n"),
        table(title="Reach 1,,,\n\n"),
        table(";", title="Exported by the tracker\n").replace("\n0.5", "\n;;;\n0.5"),
    ],
    ids=["tabs", "spaces", "decimal commas", "Windows", "title", "empty rows"],
)
def test_tables_as_people_save_them(tmp_path, text):
    (tmp_path / "clean.csv").write_text(table())
    (tmp_path / "saved.csv").write_bytes(text.encode())
    clean, saved = (
        table_kinematics(tmp_path / name, ["time", "x", "y", "z"], unit="mm") for name in ("clean.csv", "saved.csv")
    )
    assert saved == clean


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (table(time_scale=1000), "--time-unit ms"),
        (table().replace("0.500000,", "0.400000,"), r"csv:102: Time does not increase"),
        (table().replace("0.500000,", "half,"), r"csv:102: column 'Time' holds 'half'"),
        (
            "".join(line for line in table().splitlines(True) if not line.startswith("0.5")),
            "ms before this row are missing",
        ),
        (table().replace("Z", "W"), "no column 'z'"),
    ],
    ids=["milliseconds", "backwards", "word", "gap", "column"],
)
def test_doubtful_tables_name_the_cause(tmp_path, text, cause):
    (tmp_path / "t.csv").write_text(text)
    with pytest.raises(InputError, match=cause):
        table_kinematics(tmp_path / "t.csv", ["time", "x", "y", "z"], unit="mm")


@pytest.mark.parametrize("value", [0, np.nan, -3.697e28, "frozen"])
def test_a_short_loss_is_bridged_and_a_long_one_refused(movement, value):
    assert_is_the_reach(movement(TIMES, changed(HAND, slice(49, 52), value)))
    lost = changed(HAND, slice(40, 60), value)
    cause = (
        "csv:43: The marker is frozen for 200 ms" if value == "frozen" else "csv:42: The marker is hidden for 210 ms"
    )
    with pytest.raises(InputError, match=f"{cause}.*--max-gap"):
        movement(TIMES, lost)
    assert movement(TIMES, lost, max_gap=0.21).mean_speed_m_s == pytest.approx(0.3, abs=0.001)


def test_a_gap_of_just_the_limit_is_bridged(movement):
    assert movement(TIMES, changed(HAND, slice(51, 55), 0)).duration_s == 1
    with pytest.raises(InputError, match="hidden for 60 ms"):
        movement(TIMES, changed(HAND, slice(51, 56), 0))


@pytest.mark.parametrize("value", [0, np.nan, "frozen"])
@pytest.mark.parametrize(("rows", "part"), [(slice(0, 80), "start"), (slice(120, None), "end")])
def test_a_loss_at_an_end_of_a_moving_hand_is_refused(movement, rows, part, value):
    with pytest.raises(InputError, match=f"the {part} of the movement is lost"):
        movement(WITH_RESTS, changed(reach(WITH_RESTS), rows, value), max_gap=5)


@pytest.mark.parametrize(("value", "decimals"), [(0, 0), (np.nan, 0), ("frozen", 1)])
def test_a_slow_hand_in_a_coarse_table_is_still_moving(movement, value, decimals):
    times = np.arange(801) / 100
    with pytest.raises(InputError, match="the end of the movement is lost"):
        movement(times, changed(reach(times / 8).round(decimals), slice(400, None), value))


@pytest.mark.parametrize("value", [0, np.nan, 1e30])
def test_a_loss_at_an_end_of_a_resting_hand_is_trimmed(movement, value):
    noisy = reach(WITH_RESTS) + np.random.default_rng(0).normal(0, 0.2, (201, 3))
    assert movement(WITH_RESTS, changed(noisy, np.r_[:30, 180:201], value)) == movement(
        WITH_RESTS[30:180], noisy[30:180]
    )


@pytest.mark.parametrize("start", [(0, 0, 0), (500, 400, 900), (-125, -75, -30)])
@pytest.mark.parametrize("decimals", [0, 1, 6])
@pytest.mark.parametrize("duration", [0.4, 3])
@pytest.mark.parametrize("rate", [30, 100, 1000])
def test_a_resting_hand_keeps_every_row(movement, rate, duration, decimals, start):
    """Rest, reach, rest, return, rest."""
    times, step = np.arange(round(4 * duration * rate)) / rate, (250, 150, 60)
    places = reach(times / duration - 0.5, start, step) - reach(times / duration - 2.5, 0, step)
    places = places.round(decimals)
    whole = measure(times, places / 1000, start=0, stop=times[-1])
    result = movement(times, places)
    assert (result.duration_s, result.narj) == pytest.approx((whole.duration_s, whole.narj), rel=1e-5)


@pytest.mark.parametrize("decimals", [0, 1])
def test_real_hands_that_land_on_a_table_are_not_frozen_when_rounded(public, movement, decimals):
    for path in (public / "reaching/optotrak_3d").iterdir():
        if path.stat().st_size:
            rows = np.loadtxt(path, delimiter=",")
            times, places = rows[:, 0] - rows[0, 0], rows[:, 2:].round(decimals)
            whole = measure(times, places / 1000, start=0, stop=times[-1])
            assert movement(times, places).narj == pytest.approx(whole.narj, rel=1e-5)


def test_zeros_are_hidden_even_in_a_reach_from_the_origin(movement):
    places = reach(TIMES, start=(0, 0, 0))
    assert movement(TIMES, changed(places, slice(10, 13), 0)) == movement(TIMES, changed(places, slice(10, 13), np.nan))


@pytest.mark.parametrize("value", [np.nan, "frozen"])
def test_a_rest_after_a_gap_is_no_freeze(movement, value):
    lost = changed(reach(WITH_RESTS), slice(120, 160), value)
    assert movement(WITH_RESTS, lost, max_gap=0.5).duration_s == 2


def test_a_marker_that_was_never_seen_is_refused(movement):
    with pytest.raises(InputError, match="has 0 rows in which the marker is neither hidden nor frozen"):
        movement(TIMES, 0 * HAND)


def test_real_grasps_are_refused_only_where_the_tracker_flagged_an_occlusion(public, measured):
    trials = pd.read_csv(public / "reaching/reach_to_grasp_3d.tsv", sep="\t").groupby("trialN")
    for _, trial in trials:
        # The first row is logged well before the second.
        text, flagged = trial[1:].to_csv(index=False), trial.fingersOccluded.sum()
        options = {"columns": "globalTime,indexXraw,indexYraw,indexZraw", "unit": "mm", "time_unit": "ms"}
        if not flagged:
            assert 0.15 < measured(text, **options).mean_speed_m_s < 0.6
        elif flagged >= 10:
            with pytest.raises(InputError, match="frozen"):
                measured(text, **options)


@pytest.mark.parametrize(
    ("header", "clock", "options"),
    [
        ("t,x,y,z", TIMES, {"unit": "mm"}),
        ("Zeit,PosX,PosY,PosZ", TIMES, {"unit": "mm"}),
        ("Time (ms),X (mm),Y (mm),Z (mm)", TIMES * 1000, {}),
        ("time_s,hand_x_mm,hand_y_mm,hand_z_mm", TIMES, {"unit": "millimetres"}),
        ("Time,X,Y,Z\nms,mm,mm,mm", TIMES * 1000, {}),
        ("Frame,X,Y,Z\n-,[mm],[mm],[mm]", FRAMES, {"rate": 100}),
        ("Frame,X,Y,Z", FRAMES, {"unit": "mm", "rate": 100}),
        ("Frame,X,Y,Z", FRAMES * 2, {"unit": "mm", "rate": 200}),
        ("t,x,y,z", FRAMES, {"unit": "mm", "rate": 100}),
        ("X,Y,Z", np.empty((101, 0)), {"unit": "mm", "rate": 100}),
        ("Frame,Time,X,Y,Z", np.c_[FRAMES, TIMES], {"unit": "mm"}),
        ("Time,rot_x,rot_y,rot_z,X,Y,Z", np.c_[TIMES, ELBOW], {"unit": "mm"}),
        ("Time,X1,Y1,Z1,X2,Y2,Z2", np.c_[TIMES, ELBOW], {"unit": "mm", "marker": "2"}),
    ],
)
def test_a_plain_table_needs_no_columns(measured, header, clock, options):
    assert_is_the_reach(measured(f"{header}\n{lines(clock, HAND)}", **options))


@pytest.mark.parametrize(
    ("header", "clock", "options", "cause"),
    [
        ("Time,X,Y,Z", TIMES, {"unit": None}, "does not state the unit"),
        ("Time,X [cm],Y [cm],Z [cm]", TIMES, {}, "is in cm, but --unit says mm"),
        ("Time,X (in),Y (in),Z (in)", TIMES, {}, "cannot read as a length"),
        ("Time (s),X,Y,Z", TIMES, {"time_unit": "ms"}, "is in s, but --time-unit says ms"),
        ("Time,X,Y,Z", TIMES * 1000, {"rate": 100}, "holds times"),
        ("t,X,Y,Z", FRAMES, {}, "--rate.*--time-unit ms"),
        ("Time,A,B,C", TIMES, {}, "--columns T,X,Y,Z"),
        ("X,Y,Z", np.empty((101, 0)), {}, "no column that is named as time"),
        ("Time,X,Y,Z,X,Y,Z", np.c_[TIMES, ELBOW], {}, "--columns 1,2,3,4 .* or --columns 1,5,6,7"),
    ],
)
def test_a_doubt_about_columns_or_units_is_put_to_the_user(measured, header, clock, options, cause):
    with pytest.raises(InputError, match=cause):
        measured(f"{header}\n{lines(clock, HAND)}", **{"unit": "mm"} | options)


@pytest.mark.parametrize("time_unit", [None, "ms"])
@pytest.mark.parametrize("name", ["Frame", "frame#", "frameN", "Frame number", "frame_idx", "Sample"])
def test_frames_need_a_rate_and_are_never_milliseconds(measured, name, time_unit):
    with pytest.raises(InputError, match=r"counts frames.*--rate") as refusal:
        measured(f"{name},X,Y,Z\n{lines(FRAMES, HAND)}", unit="mm", time_unit=time_unit)
    assert "--time-unit ms" not in str(refusal.value)


def test_milliseconds_at_one_kilohertz(movement):
    assert_is_the_reach(movement(np.arange(1001), reach(np.arange(1001) / 1000), time_unit="ms"))


def qualisys(*, header=True, clock=True, hand=HAND):
    head = (
        "FILE_VERSION\t2.0.0\nNO_OF_FRAMES\t101\nNO_OF_MARKERS\t2\nFREQUENCY\t100\n"
        "TIME_STAMP\t2020-01-01, 10:00:00.000\t1234.5\nDATA_INCLUDED\t3D\nEVENT\tgo\t1\t0.0\n"
        "MARKER_NAMES\telbow\thand\nTRAJECTORY_TYPES\tMeasured\tMixed\n"
    )
    names = "Frame\tTime\t" * clock + "elbow X\telbow Y\telbow Z\thand X\thand Y\thand Z\t\n"
    return head + names * header + lines(*(FRAMES, TIMES) * clock, ELBOW, hand, separator="\t")


def vicon(before="", after="", hand=HAND):
    head = "Trajectories\n100\n,,Ann:elbow,,,Ann:hand,,,\nFrame,Sub Frame,X,Y,Z,X,Y,Z\n,,mm,mm,mm,mm,mm,mm\n"
    return f"\ufeff{before}{head}{lines(FRAMES + 300, 0 * FRAMES, ELBOW, hand)}\n{after}"


def motive(other="elbow", parents="", hand=HAND):
    head = (
        "Format Version,1.23,Take Name,a,Take Notes,,Capture Frame Rate,200.000000,Export Frame Rate,100.000000,"
        "Total Exported Frames,101,Rotation Type,Quaternion,Length Units,Meters,Coordinate Space,Global\n\n"
        f",Type{',Rigid Body' * 8}{',Marker' * 3}\n,Name{',hand' * 8}{f',{other}' * 3}\n,ID{',1' * 11}\n{parents}"
        f",{',Rotation' * 4}{',Position' * 3},Mean Marker Error{',Position' * 3}\n"
        "Frame,Time (Seconds),X,Y,Z,W,X,Y,Z,,X,Y,Z\n"
    )
    return head + lines(FRAMES - 1, TIMES, ELBOW / 2000, TIMES, hand / 1000, 0 * TIMES, ELBOW / 1000)


def trc(separator="\t", hand=HAND):
    head = (
        "PathFileType,4,(X/Y/Z),a.trc\nDataRate,CameraRate,NumFrames,NumMarkers,Units\n100.00,100.00,101,2,mm\n"
        "Frame#,Time,elbow,,,hand,,\n,,X1,Y1,Z1,X2,Y2,Z2\n\n"
    )
    return (head + lines(FRAMES, TIMES, ELBOW, hand)).replace(",", separator)


DEVICES = "Devices\n1000\n,,Plate - Force,,\nFrame,Sub Frame,Fx,Fy,Fz\n,,N,N,N\n" + "1,0,1,2,3\n" * 300 + "\n"
OUTPUTS = "Model Outputs\n100\n,,Ann:hand,,\nFrame,Sub Frame,X,Y,Z\n,,deg,deg,deg\n1,0,1,2,3\n\n"
EVENTS = "Events\n100\nSubject,Context,Name,Time (s),Description\nAnn,Left,go,0.1,\n\n"
EXPORTS = {
    "Qualisys": (qualisys(), "mm", "2,6,7,8"),
    "Qualisys, no header": (qualisys(header=False), "mm", "2,6,7,8"),
    "Qualisys, no time": (qualisys(clock=False), "mm", "Frame,4,5,6"),
    "Qualisys, neither": (qualisys(header=False, clock=False), "mm", "Frame,4,5,6"),
    "Vicon": (vicon(), None, "1,6,7,8"),
    "Vicon, last": (vicon(before=EVENTS + DEVICES + OUTPUTS), None, "1,6,7,8"),
    "Vicon, first": (vicon(after=EVENTS + DEVICES), None, "1,6,7,8"),
    "Motive": (motive(), None, "2,7,8,9"),
    "Motive, parents": (motive(parents=",Parent,,,\n"), None, "1,7,8,9"),
    "Motive, titled": ("Ann's first reach\n" + motive(), None, "2,7,8,9"),
    "Vicon, in capitals": (vicon().replace("Frame,Sub Frame", "FRAME,SUB FRAME"), None, "1,6,7,8"),
    "Vicon, from a spreadsheet": (vicon(after=DEVICES).replace("\n", ",,,\r\n"), None, "1,6,7,8"),
    "TRC, tabs at the ends": (trc().replace("\n\n", "\n").replace("\n", "\t\t\n"), None, "2,6,7,8"),
    "TRC": (trc(), None, "2,6,7,8"),
    "TRC, commas": (trc(","), None, "1,6,7,8"),
}


@pytest.mark.parametrize(("text", "unit", "numbers"), EXPORTS.values(), ids=EXPORTS)
def test_exports(measured, text, unit, numbers):
    assert_is_the_reach(measured(text, unit=unit, marker="hand"))
    assert_is_the_reach(measured(text, "Time,hand X,hand Y,hand Z", unit=unit))
    assert_is_the_reach(measured(text, numbers, unit=unit))
    with pytest.raises(InputError, match=r"has 2 markers.*--marker NAME: (?=.*elbow)(?=.*hand)"):
        measured(text, unit=unit)
    with pytest.raises(InputError, match="100 frames per second, but --rate says 120"):
        measured(text, unit=unit, marker="hand", rate=120)


@pytest.mark.parametrize(("export", "line"), [(qualisys, 51), (vicon, 46), (motive, 48), (trc, 47)])
def test_a_gap_in_an_export_is_named_by_its_line_in_the_file(measured, export, line):
    with pytest.raises(InputError, match=f"csv:{line}: The marker is hidden for 210 ms"):
        measured(
            export(hand=changed(HAND, slice(40, 60), np.nan)), marker="hand", unit="m" if export is motive else "mm"
        )


def test_empty_lines_are_frames_in_a_qualisys_export_without_time(measured):
    head = "NO_OF_FRAMES\t101\nFREQUENCY\t100\nMARKER_NAMES\thand\n"
    assert_is_the_reach(measured(head + lines(changed(HAND, slice(50, 53), np.nan), separator="\t"), unit="mm"))
    with pytest.raises(InputError, match="98 rows where NO_OF_FRAMES is '101'"):
        measured(head + lines(HAND[:98], separator="\t"), unit="mm")


@pytest.mark.parametrize(
    ("text", "options", "cause"),
    [
        (motive(other="hand"), {}, r"--columns 2,7,8,9 \(Rigid Body\) or --columns 2,11,12,13 \(Marker\)"),
        (motive(other="hand"), {"marker": None, "columns": "Time,hand X,hand Y,hand Z"}, "number: 7 or 11"),
        (motive(), {"unit": "mm"}, "is in Meters, but --unit says mm"),
        (vicon().replace("Ann:elbow", "Bob:hand"), {}, "2 markers named 'hand'.*Bob:hand.*Ann:hand"),
        (vicon(), {"marker": "Ann:hnad"}, "Did you mean 'Ann:hand'"),
        (DEVICES + OUTPUTS, {}, "needs one Trajectories section, but has: Devices, Model Outputs"),
        (qualisys(), {}, "does not state the unit"),
        (qualisys(clock=False).replace("CY\t100", "CY\tEXT"), {"unit": "mm"}, "the frame rate is needed"),
    ],
    ids=["namesakes", "by column", "unit", "two people", "typo", "no trajectories", "no unit", "no rate"],
)
def test_doubtful_exports_name_the_cause(measured, text, options, cause):
    with pytest.raises(InputError, match=cause):
        measured(text, **{"marker": "hand"} | options)


@pytest.mark.parametrize("export", [qualisys, vicon, motive, trc])
def test_an_export_that_is_cut_short_gets_a_message(measured, export):
    for count in range(1, 13):
        with pytest.raises(InputError):
            measured("".join(export().splitlines(True)[:count]), marker="hand")


def test_the_command_takes_a_marker_and_a_rate(tmp_path):
    (tmp_path / "t.csv").write_text("Frame,aX,aY,aZ,bX,bY,bZ\n" + lines(FRAMES, ELBOW, HAND))
    result = cli_json("kinematics", tmp_path / "t.csv", "--unit", "mm", "--marker", "b", "--rate", 100)
    assert result["narj"] == pytest.approx(6.93, abs=0.02)
