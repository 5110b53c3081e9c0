import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import CALIBRATE, HEAD, ROOT, cli, cli_json, protocol_file
from labctl.config import quantities
from labctl.config.loading import load_settings, parse_settings
from labctl.config.protocol import Protocol
from labctl.config.quantities import CURRENT, FREQUENCY, LENGTH, TIME
from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.runner.experiment import Experiment

DAY2 = (ROOT / "protocols/day2.yaml").read_text()
RIG = (ROOT / "protocols/rigs/waveplayer.yaml").read_text()


def parse(text, schema=Protocol):
    return parse_settings(text if isinstance(text, bytes) else text.encode(), schema, "file.yaml")


def line_of(text, piece):
    return text[: text.index(piece)].count("\n") + 1


@pytest.mark.parametrize(
    ("dimension", "text", "value"),
    [
        (TIME, "5 min", 300),
        (TIME, "1,5 s", 1.5),
        (TIME, "250ms", 0.25),
        (TIME, "5\u00a0Min", 300),
        (LENGTH, "3.5 cm", 0.035),
        (FREQUENCY, "70 hz", 70),
        (CURRENT, "1 mApp", 1),
        (CURRENT, "0.5 mA peak", 1),
        (CURRENT, "1 mA p-p", 1),
        (CURRENT, "1 µApp", 0.001),
        (CURRENT, "1 μApp", 0.001),
        (CURRENT, "1 uApp", 0.001),
    ],
)
def test_quantities(dimension, text, value):
    assert dimension.parse(text) == value


@pytest.mark.parametrize(
    ("dimension", "text", "cause"),
    [
        (CURRENT, "1 mA", "peak-to-peak"),
        (CURRENT, "1 MApp", "unit"),
        (CURRENT, "1,000 uApp", "could mean 1000 or 1.000"),
        (CURRENT, "-1 mApp", "not a current"),
        (TIME, "5", "no unit"),
        (TIME, "5 m", "unit"),
        (TIME, "1:30", "Write it like"),
        (TIME, "nan s", "not a duration"),
    ],
)
def test_ambiguous_quantities_are_refused(dimension, text, cause):
    with pytest.raises(InputError, match=cause):
        dimension.parse(text)


@pytest.mark.parametrize("text", ["2.5-4 s", "2.5 s - 4 s", "2,5–4 s", "2500 ms to 4 s", ["2.5 s", "4 s"]])
def test_ranges(text):
    assert TIME.parse_range(text) == (2.5, 4)


@given(st.text("0123456789.,-e smiHzApµ:", max_size=14))
def test_any_text_gives_an_error_or_a_value_that_survives_writing(text):
    for dimension in (TIME, CURRENT, FREQUENCY):
        try:
            low, high = dimension.parse_range(text)
        except InputError:
            continue
        assert 0 <= low <= high < float("inf")
        if 1e-90 < high < 1e90:
            assert dimension.parse(dimension.format(high)) == high


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("ramp: 10 s", "rmap: 10 s", "Did you mean 'ramp'"),
        ("- break: 20 min", "- brake: 20 min", "Did you mean 'break'"),
        ("- break: 20 min", "- break: 20", "no unit.*5 min"),
        ("amplitude: 1 mApp}", "amplitude: 1 mA}", "peak-to-peak"),
        ("policy: observe", "policy: gate", "needs a 'model'"),
        ("policy: observe", "policy: watch", "'observe'.*not 'watch'"),
        ("rest: baseline, policy", "rest: basline, policy", "Did you mean 'baseline'"),
        ("duration: 15 min, stimulation: A", "trials: 50, stimulation: A", "needs a 'duration'"),
        ("duration: 15 min, stimulation: B", "duration: 15 s, stimulation: B", "outlast its two ramps"),
        ("name: after2,", "name: after1 ,", "used twice"),
        ("ramp: 10 s", "conditions: {}", "given twice"),
        ("name: day2", "name: ../day2", "letters"),
    ],
)
def test_a_mistake_gives_file_line_and_remedy(right, wrong, message):
    text = DAY2.replace(right, wrong)
    with pytest.raises(InputError, match=rf"file.yaml:{line_of(text, wrong)}: .*{message}"):
        parse(text)


@pytest.mark.parametrize(
    "saved",
    [DAY2.encode("utf-8-sig"), DAY2.replace("\n", "\r\n").encode(), DAY2.encode("utf-16"), f"---\n{DAY2}\n\n".encode()],
)
def test_files_as_editors_save_them(saved):
    assert parse(saved) == parse(DAY2)


def test_words_that_yaml_would_convert_stay_text():
    protocol = parse(
        "name: 007\nsteps:\n- questionnaire: {name: on, questions: [{id: 1, text: 1:30, choices: [no, yes]}]}"
    )
    (question,) = protocol.steps[0].questions
    assert (protocol.name, protocol.steps[0].name, question.text, question.choices) == (
        "007",
        "on",
        "1:30",
        ("no", "yes"),
    )


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (b"", "empty"),
        ("name: caf\xe9".encode("cp1252"), "UTF-8"),
        (b"name: x\n\tsteps: []", "tabs"),
        (b"[" * 5000, "nested"),
        (b"a: &a [*a]", "nested"),
        (
            b"a: &a [1,1,1,1,1,1]\n"
            + b"".join(b"%c: &%c [%s]\n" % (c + 1, c + 1, b"*%c," % c * 9) for c in range(97, 107)),
            "values",
        ),
    ],
)
def test_unreadable_files_name_the_cause(source, cause):
    with pytest.raises(InputError, match=cause):
        parse(source)


@pytest.mark.parametrize("name", ["demo", "day1", "day2"])
def test_a_protocol_survives_the_journal(name):
    protocol = Experiment.load(ROOT / f"protocols/{name}.yaml").protocol
    assert Protocol.model_validate_json(protocol.model_dump_json()) == protocol


@pytest.mark.parametrize("path", sorted(ROOT.glob("protocols/rigs/*.yaml")), ids=lambda path: path.stem)
def test_example_rigs_load_and_are_uncalibrated(path):
    rig, _ = load_settings(path, Rig)
    assert rig.stimulator.driver == path.stem
    assert rig.calibration is None


@pytest.mark.parametrize(
    ("right", "wrong", "message"),
    [
        ("amplitude: 1 mApp", "amplitude: 2.1 mApeak", "ceiling of 4 mApp"),
        ("frequency: 40-100 Hz", "frequency: 0-100 Hz", "ceiling of 0.5-300 Hz"),
        ("daily_duration: 30 min", "daily_duration: 61 min", "ceiling of 60 min"),
        ("driver: waveplayer", "driver: wavplayer", "Did you mean 'waveplayer'"),
        ("channel: 1", "chanel: 1", "Did you mean 'channel'"),
        ("name: my lab", "marker_box: {box: biosemi, port: com3}", "could start current"),
    ],
)
def test_rig_mistakes(right, wrong, message):
    text = RIG.replace(right, wrong)
    with pytest.raises(InputError, match=rf"file.yaml:{line_of(text, wrong)}: .*{message}"):
        parse(text, Rig)


def test_check_gives_the_days_timetable_and_dose():
    result = cli_json("check", "day2")
    assert result["seconds"] == 95 * 60 + 30
    real, sham = result["dose"]
    assert (real["amplitude_ma_pp"], real["frequency_hz"], sham["amplitude_ma_pp"]) == (1, 70, 0.001)
    assert real["density_ma_peak_cm2"] == pytest.approx(0.159, abs=5e-4)
    assert real["rectified_charge_mc"] == pytest.approx(286 * 890 / 900, abs=1)
    assert re.search(r"30:30 +15:00 +reach", cli("check", "day2").stdout)


def test_the_ceilings_hold_with_no_rig(tmp_path):
    path = protocol_file(
        tmp_path, CALIBRATE, "reach: {duration: 61 min, stimulation: A}", head=HEAD.replace("1 mApp", "5 mApp")
    )
    with pytest.raises(InputError, match=r"(?s)5 mApp, passes labctl's ceiling.*1:01:00"):
        Experiment.load(path)


def test_a_model_must_match_its_step(tmp_path):
    step = f"predict: {{model: {ROOT / 'protocols/demo-model.json'}, band: 65-90 Hz}}"
    with pytest.raises(InputError, match="trained on 90-160 Hz"):
        Experiment.load(protocol_file(tmp_path, "rest: 5 s", step))


def test_clock_text():
    assert [quantities.clock_text(seconds) for seconds in (0, 59.6, 5725)] == ["0:00", "1:00", "1:35:25"]
