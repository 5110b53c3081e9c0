"""Resuming after the protocol's file has changed."""

import pytest

from helpers import CALIBRATE, cli, cli_json, options, protocol_file, simulate
from labctl.errors import InputError
from labctl.runner import launch
from labctl.session import events

A, B = "reach: {duration: 20 s, stimulation: A}", "reach: {duration: 20 s, stimulation: B}"


@pytest.fixture
def resume_after(tmp_path):
    """Returns a function that edits the protocol of a session that was ended before its blocks, and resumes it."""
    folder, path = simulate(tmp_path, CALIBRATE, A, B, faults=["end@6.05"], channels=4).folder, tmp_path / "test.yaml"

    def resume(old, new, holds, *faults):
        path.write_text(path.read_text().replace(old, new))
        return launch.resume(folder, options=options(*faults), holds=holds)

    return resume


def offered(session):
    prompts = [prompt.values for prompt in session.parts[-1].messages(events.Prompt) if prompt.topic == "arm"]
    return [(values["label"], values["seconds"], values["largest_ma_pp"]) for values in prompts]


@pytest.mark.parametrize("holds", ["session", "file"])
@pytest.mark.parametrize(
    ("old", "new", "blocks"),
    [
        ("1 mApp", "0.5 mApp", [("A", 20, 0.5), ("B", 20, 0.5)]),
        ("1 mApp", "1.5 mApp", [("A", 20, 1), ("B", 20, 1)]),
        ("20 s, stimulation: B", "9 s, stimulation: B", [("A", 20, 1), ("B", 9, 1)]),
        ("20 s, stimulation: B", "60 s, stimulation: B", [("A", 20, 1), ("B", 20, 1)]),
        (", stimulation: B", "", [("A", 20, 1)]),
    ],
)
def test_whichever_holds_the_current_is_the_lower_of_the_two(resume_after, holds, old, new, blocks):
    session = resume_after(old, new, holds)
    assert offered(session) == blocks
    assert f"the {holds}'s protocol holds" in cli_json("report", session.folder)["remarks"][0]
    assert cli_json("replay", session.folder, "--verify")["identical"]


def test_it_names_the_difference_and_does_not_guess(resume_after):
    with pytest.raises(
        InputError, match=r"(?s)step 3, reach.duration: 20.0 s, now 9.0 s.*--holds session or --holds file"
    ):
        resume_after("20 s, stimulation: B", "9 s, stimulation: B", None)


def test_the_report_gives_the_amplitude_of_each_part(resume_after):
    folder = resume_after("1 mApp", "0.5 mApp", "file").folder
    cli("report", folder)
    page = " ".join((folder / "report.html").read_text(encoding="utf-8").split())
    assert "real: 1 mApp at 70 Hz" in page and "From part 2: real: 0.5 mApp at 70 Hz" in page


def test_a_comment_is_no_change(resume_after):
    assert resume_after("steps:", "# checked by the lab\nsteps:", None).parts[1].header.amendments == ()


def test_what_was_lowered_never_rises_again(resume_after):
    resume_after("1 mApp", "0.5 mApp", "file", "end@10")
    assert {amplitude for _, _, amplitude in offered(resume_after("0.5 mApp", "1 mApp", "file"))} == {0.5}


@pytest.mark.parametrize(
    ("old", "new", "blocks"),
    [
        ("stimulation: B", "stimulation: A", ["A", "B"]),
        (f"  - {A}\n", "", ["B"]),
        ("  ramp", "  blinded: no\n  ramp", ["A", "B"]),
    ],
)
def test_a_file_with_other_blocks_cannot_hold(resume_after, old, new, blocks):
    with pytest.raises(InputError, match="The file cannot hold"):
        resume_after(old, new, "file")
    assert [label for label, _, _ in offered(resume_after("", "", "session"))] == blocks


def test_lowering_real_under_a_fading_sham_is_refused(resume_after):
    resume_after("", "", None, "end@0")
    with pytest.raises(InputError, match="stronger than the real"):
        resume_after("1 mApp", "0.5 uApp", "file")


def test_check_shows_the_worst_case(tmp_path):
    twice = protocol_file(tmp_path, CALIBRATE, A, A)
    worst = cli_json("check", twice)["worst_case"]
    assert (worst["real_label"], worst["real_blocks"], worst["real_seconds"]) == ("A", 2, 40)
    assert worst["rectified_charge_mc"] == pytest.approx(2 * 19 / 3.14159, rel=0.001)
    assert "2 such block(s), 0:40 at up to 1 mApp" in cli("check", twice).stdout
    longer_b = protocol_file(tmp_path, CALIBRATE, A, B.replace("20", "30"))
    assert cli_json("check", longer_b)["worst_case"]["real_label"] == "B"


def crashed_and_changed(folder, block, old, new):
    with pytest.raises(Exception, match="crashed"):
        simulate(folder, CALIBRATE, block, faults=["runner-crash@22"], channels=10)
    path = folder / "test.yaml"
    path.write_text(path.read_text().replace(old, new))
    return folder / "study/sub-P1/ses-test"


def test_a_block_that_has_more_trials_than_the_file_now_asks_for_is_over(tmp_path):
    folder = crashed_and_changed(tmp_path, "reach: {trials: 20}", "trials: 20", "trials: 2")
    session = launch.resume(folder, options=options("runner-crash@20"), holds="file")
    assert session.outcome == "completed" and not session.parts[1].messages(events.Trial)


def test_targets_cannot_become_further_than_the_calibration_has_checked(tmp_path):
    folder = crashed_and_changed(
        tmp_path, "reach: {trials: 20}", "trials: 20", "trials: 20, task: {min_distance: 90 cm}"
    )
    with pytest.raises(InputError, match=r"cannot hold.*random targets"):
        launch.resume(folder, options=options(), holds="file")
