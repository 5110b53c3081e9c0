"""Designs, and the parts of a protocol that they brought: conditions, trains, shapes and intervals."""

import datetime
import math

import pytest

from helpers import CALIBRATE, HEAD, OWN, ROOT, THREE, cli, cli_json, design_file, protocol_file
from labctl.config.bundled import bundled_designs
from labctl.config.design import Contrast, Design
from labctl.config.outcomes import Place, readings
from labctl.config.schedule import Interval
from labctl.errors import InputError
from labctl.runner.experiment import Experiment
from labctl.study.create import init

TWO = "conditions: {real: {frequency: 70 Hz, amplitude: 1 mApp}, sham: none}\n"
DESIGN = TWO + "sessions: [{protocol: visit, times: 2}]\noutcome: mean_speed_m_s\ncontrasts: [real - sham]\n"
ALPHA = DESIGN.replace("mean_speed_m_s", "{band: 8-12 Hz, channels: Pz}")
A, B = (f"reach: {{duration: 30 s, stimulation: {label}}}" for label in "AB")
STIMULATED_REST = "rest: {duration: 30 s, stimulation: A}"
MIXED = "reach: {trials: 40, stimulation: mixed, trains: {at: go, length: 1 s, ramp: 0 s}}"
ONCE = DESIGN.replace(", times: 2", "")


@pytest.mark.parametrize("name", ["three-way", "two-days", "parallel", "alpha-rest", "thesis"])
def test_a_study_starts_from_each_bundled_design(tmp_path, name):
    assert name in bundled_designs()
    cli("init", tmp_path, "--design", name, "--no-search")
    checked = cli_json("check", tmp_path / "design.yaml")
    assert checked["design"] == cli_json("check", name)["design"] and checked["protocols"][-1]["dose"]
    assert all(visit.path.is_relative_to(tmp_path) for visit in Design.of_study(tmp_path).visits)


@pytest.mark.parametrize(
    ("allocation", "steps", "blocks"),
    [("crossover", [A], ["A", "B", "A"]), ("crossover", [A, B], ["AB"] * 3), ("parallel", [A, A], ["AA"] * 3)],
)
def test_a_repeated_protocol_goes_on_through_the_labels(tmp_path, allocation, steps, blocks):
    text = DESIGN.replace("times: 2", "times: 3") + f"allocation: {allocation}"
    protocols = [visit.protocol for visit in Design.load(design_file(tmp_path, text, CALIBRATE, *steps)).visits]
    assert ["".join(label for label, _ in one.stimulated_blocks.values()) for one in protocols] == blocks
    assert [(one.name, one.requires) for one in protocols][::2] == [("visit1", ()), ("visit3", ("visit2",))]


@pytest.mark.parametrize(
    ("design", "steps", "message"),
    [
        (ONCE, [A], "no session has a block B"),
        (DESIGN + "allocation: parallel", [A, B], "step 3: In parallel groups.*every block is A"),
        (DESIGN, [A.replace("A}", "C}")], "There are 2 conditions, so the blocks are A, B"),
        (DESIGN, ["reach: 1 min"], "None of its sessions stimulates"),
        (DESIGN, [STIMULATED_REST], "needs a block of trials"),
        (DESIGN, [STIMULATED_REST, "reach: {trials: 3}"], "too few trials"),
        (ALPHA, [STIMULATED_REST, "rest: 1 min"], "needs a rest of its own before it"),
        (ALPHA, ["rest: 1 min", STIMULATED_REST], "needs a rest after it"),
        (ALPHA, ["rest: 1 min", A, "rest: 1 min", B, "rest: 1 min"], "Step 5 .* a rest of its own"),
        (DESIGN.replace("real - sham", "real - sahm"), [A], "Did you mean 'sham'"),
        (DESIGN.replace("real - sham", "real vs sham"), [A], "Write it like 'real - sham'"),
        (DESIGN.replace("real - sham", "real - sham, sham - real"), [A], "compare the same conditions"),
        (DESIGN.replace("mean_speed_m_s", "mean_speed"), [A], r"design.yaml:3: .*Did you mean 'mean_speed_m_s'"),
        (DESIGN.replace("mean_speed_m_s", "{measure: narj, blocks: tset}"), [A], "needs a block of trials"),
        (DESIGN.replace("{protocol: visit, times: 2}", "visit, visit"), [A, B], "Two sessions are named 'visit'"),
        (DESIGN.replace("times: 2", "apart: 5 days"), [A, B], "This needs 'times'"),
        (DESIGN.replace("times: 2", "times: 2, apart: a week"), [A], "not an interval"),
        (DESIGN.replace(TWO, ""), [A], "has no 'conditions'"),
        (DESIGN.replace("visit", "vist"), [A], "Did you mean 'visit'"),
        (ONCE, [MIXED, A], "cannot be analysed together"),
        (ONCE, [MIXED.replace("at: go", "at: score")], "with trains at: baseline, planning, go"),
        (DESIGN.replace("70 Hz", "{peak: 8-13 Hz, rest: x, channel: Pz, keep: true}"), [A], "No rest named 'x'"),
    ],
)
def test_check_refuses_a_design_that_could_not_be_analysed(tmp_path, design, steps, message):
    path = design_file(tmp_path, design, CALIBRATE, *steps)
    for arguments in ([path], ["visit", "--study", tmp_path]):
        with pytest.raises(InputError, match=message):
            cli("check", *arguments)


def test_one_bad_key_gives_one_message(tmp_path):
    with pytest.raises(InputError, match=r"^[^\n]*Did you mean 'apart'\?$"):
        Design.load(design_file(tmp_path, DESIGN.replace("times: 2", "times: 2, appart: 5 days"), CALIBRATE, A))


def test_an_outcome_is_read_from_the_right_steps(tmp_path):
    steps = CALIBRATE, "reach: {trials: 9}", STIMULATED_REST, "break: 1 min", "reach: {trials: 9}", "reach: {trials: 9}"
    design = Design.load(design_file(tmp_path, DESIGN, *steps))
    found = readings([visit.protocol for visit in design.visits], design.declaration.outcome)["B"]
    assert (found.baseline, found.measured) == (Place("visit2", 1), [Place("visit2", 4)])


def test_a_contrast_may_have_names_with_dashes_and_any_letter_case():
    names = ["in-phase", "anti-phase", "10 Hz"]
    assert Contrast.parse("In-phase-anti-phase", names) == ("in-phase", "anti-phase")
    assert Contrast.parse("10 Hz – in-phase", names) == ("10 Hz", "in-phase")


def at(text):
    return datetime.datetime.fromisoformat(text).timestamp()


def test_days_are_counted_on_the_calendar_and_hours_exactly():
    week = Interval.parse("5–9 Days").after(at("2027-01-04 17:00"))
    assert (week.opens, str(week)) == (at("2027-01-09 00:00"), "from 2027-01-09 to 2027-01-13")
    assert [week.is_late(at(time)) for time in ("2027-01-13 23:59", "2027-01-14 00:00")] == [False, True]
    assert str(Interval.parse("at least 48 h").after(at("2027-01-04 17:00"))) == "from 2027-01-06 17:00"
    assert Interval.parse("at most 2 weeks") == Interval.parse(str(Interval(0, 14, "days")))


@pytest.mark.parametrize(
    ("shape", "area_cm2"),
    [
        ("size: 5 x 7 cm", 35),
        ("size: 50 mm × 3.5 cm", 17.5),
        ("diameter: 10 cm, inner_diameter: 75 mm", math.pi * (25 - 3.75**2)),
        ("size: 5x7 cm, return_shape: {diameter: 48 mm, inner_diameter: 24 mm}", math.pi * (2.4**2 - 1.2**2)),
    ],
)
def test_the_density_is_that_under_the_smallest_electrode(tmp_path, shape, area_cm2):
    path = protocol_file(tmp_path, STIMULATED_REST, head=HEAD.replace("diameter: 20 mm", shape))
    assert cli_json("check", path)["dose"][0]["density_ma_peak_cm2"] == pytest.approx(0.5 / area_cm2)


@pytest.mark.parametrize(
    ("head", "step", "message"),
    [
        (HEAD.replace("diameter: 20 mm", "size: 5 x 7"), A, "has no unit"),
        (HEAD.replace("diameter: 20 mm", "size: 5 x 7 m"), A, "over 15 cm wide"),
        (HEAD.replace("20 mm", "20 mm, inner_diameter: 2 cm"), A, "larger than this"),
        (THREE.replace("0.8 mApp", "5 mApp"), A, "The alpha amplitude, 5 mApp, passes labctl's ceiling"),
        (THREE.replace("1 uApp", "2 mApp"), A, "The sham, .* is stronger than the gamma condition"),
        (THREE.replace("alpha", "Gamma"), A, "differ only in their letter case"),
        (OWN, A, "No rest named 'before'"),
        (OWN.replace("8-13 Hz", "10 Hz"), A, "at least 2 Hz wide"),
        (OWN.replace("Pz}", "Pz, fallback: 100 Hz}"), A, "must lie in the range of the peak"),
        (HEAD, MIXED.replace("1 s", "100 s"), "outlasts a whole trial"),
        (HEAD, A.replace("A}", "real}"), "Write a capital letter"),
        (HEAD, A.replace("A}", "mixed}"), "needs 'trains'"),
        (HEAD, "feedback: {duration: 1 min, stimulation: A}", "would freeze the bar"),
        (HEAD, "instructions: {text: Wait, stimulation: A}", "needs a 'duration', to fix its dose"),
        (HEAD, MIXED.replace("at: go", "at: goo"), "Did you mean 'go'"),
        (HEAD, MIXED.replace(", ramp: 0 s", ""), "outlast its two ramps of 1 s"),
        (HEAD, MIXED.replace("0 s", "0 s, pause: 0.2 s"), "a 'pause' of at least 1 s"),
        (HEAD, STIMULATED_REST.replace("A}", "A, trains: {every: 3 s, length: 3 s}}"), "at least 3.15 s"),
    ],
)
def test_a_protocols_stimulation_is_checked(tmp_path, head, step, message):
    with pytest.raises(InputError, match=message):
        Experiment.load(protocol_file(tmp_path, CALIBRATE, step, head=head))


def test_the_worst_case_gives_the_longest_block_the_strongest_condition(tmp_path):
    steps = STIMULATED_REST, "break: {duration: 60 s, stimulation: C}"
    worst = cli_json("check", protocol_file(tmp_path, *steps, head=THREE))["worst_case"]
    assert (worst["real_label"], worst["condition"]) == ("C", "gamma")
    assert worst["rectified_charge_mc"] == pytest.approx((59 + 0.8 * 29) / math.pi)


def test_a_design_that_cannot_be_copied_leaves_no_half_made_study(tmp_path):
    (tmp_path / "design.yaml").write_text("mine")
    with pytest.raises(InputError, match="is there already"):
        init(tmp_path, design=ROOT / "protocols/designs/two-days/design.yaml")
    assert [path.name for path in tmp_path.iterdir()] == ["design.yaml"]
