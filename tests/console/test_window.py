"""The console's widgets, fed by hand. `system/test_windows.py` has them on a screen, with a real mouse."""

import numpy as np
import pytest
from PyQt6.QtCore import QPoint, Qt
from PyQt6.QtTest import QTest
from PyQt6.QtWidgets import QApplication

from helpers import CALIBRATE, options, simulate
from labctl.archive.doses import delivered_doses
from labctl.archive.timeline import legs_of
from labctl.config.quantities import clock_text
from labctl.console.eeg.envelope import Envelope, bands_at
from labctl.console.messages import ConsoleConfig, PartBegins
from labctl.console.widgets import fit_on_screen
from labctl.console.window import ConsoleWindow
from labctl.runner import launch
from labctl.session import events
from labctl.streams.recordings import open_eeg

pytestmark = pytest.mark.xdist_group("qt")
LONG = "Ein sehr langer Text & <b>mehr</b> " * 30 + "x" * 400


@pytest.fixture(scope="module")
def app():
    return QApplication.instance() or QApplication(["labctl", "-platform", "offscreen"])


@pytest.fixture
def console(app):
    """Opens a console for a setup. Its `sent` has what it said."""
    opened = []

    def open_for(setup, title="title"):
        sent = []
        window = ConsoleWindow(ConsoleConfig(title=title, setup=setup, streams={}), sent.append, lambda: None)
        window.sent = sent
        fit_on_screen(window)
        window.resize(1280, 680)
        window.show()
        opened.append(window)
        return window

    yield open_for
    for window in opened:
        window.hide()


def tell(window, *messages, eeg=None):
    for message in messages:
        window.receive(message)
    window.refresh(100.0, {} if eeg is None else {"eeg": (np.full(len(eeg), 100.0), eeg)})
    QApplication.processEvents()


def click(widget, place=None):
    QTest.mouseClick(widget, Qt.MouseButton.LeftButton, pos=place or QPoint())


def lines(window):
    return [window.log.item(row).text() for row in range(window.log.count())]


STARTED = events.SessionStarted(time=1, left_handed=False)


def question(id, *choices):
    return events.Prompt(topic="question", text=LONG, actions=("answer",), question=id, choices=choices)


@pytest.mark.parametrize("choices", [(), ("no", "yes"), [f"{number} {LONG}" for number in range(9)], range(60)])
def test_no_text_pushes_stop_or_a_button_off_a_laptops_screen(console, demo, choices):
    setup = demo.header.setup
    steps = [step.model_copy(update={"name": step.name or LONG}) for step in setup.protocol.steps]
    window = console(setup.model_copy(update={"protocol": setup.protocol.model_copy(update={"steps": steps})}), LONG)
    alarms = [events.Alarm(key=key, text=f"{key} {LONG}", remedy=LONG) for key in ("eeg", "tracker", "current")]
    started = events.StepStarted(time=2, step=0, title=LONG, attempt=1)
    on = events.CurrentOn(time=3, step=3, label="A", seconds=9, condition="W" * 400, in_trains=True)
    tell(
        window, STARTED, started, on, *alarms, events.Notice(topic="note", text=LONG), question("q", *map(str, choices))
    )
    tell(window)
    assert (window.width(), window.height()) == (1280, 680)
    for button in (window.stop_button, *window.controls.buttons.values()):
        assert button.visibleRegion().boundingRect().size() == button.size()
        assert button.width() >= button.sizeHint().width() and button.height() >= button.sizeHint().height()
    assert window.alarm.toPlainText().startswith("current Ein sehr langer Text & <b>")


def test_a_double_click_answers_one_question_and_each_answer_is_echoed(console, demo):
    window = console(demo.header.setup)
    tell(window, STARTED, question("first", "no", "yes"))
    window.controls.field.setText("yes")
    click(window.controls.choices.buttons[1])
    tell(window, events.Answered(time=66, step=0, question="first", answer="yes"), question("second", "no", "yes"))
    window.controls._just_answered.start(60_000)  # however busy this computer is
    click(window.controls.choices.buttons[1])
    assert [(one.question, one.text) for one in window.sent] == [("first", "yes")]
    assert lines(window) == ["1:05 Answered 'first': yes"]


def test_an_adverse_event_is_no_answer_and_no_typed_answer_is_too_quick(console, demo):
    window = console(demo.header.setup)
    typed = {"Adverse: headache": "first", "pause": "first", "fine": "first", "tired": "second", "": "third"}
    for line, id in typed.items():
        tell(window, STARTED, question(id))
        window.controls.field.setText(line)
        QTest.keyClick(window.controls.field, Qt.Key.Key_Return)
        if line == "tired":
            window.controls._just_answered.start(60_000)  # however busy this computer is
    said = [(one.action, one.text) for one in window.sent]
    assert said == [("adverse", "headache"), ("pause", ""), ("answer", "fine"), ("answer", "tired")]


def test_a_double_click_confirms_nothing_and_typed_commands_act(console, demo):
    window = console(demo.header.setup)
    tell(window, STARTED)
    skip = window.controls.buttons["skip"]
    click(skip)
    QTest.mouseDClick(skip, Qt.MouseButton.LeftButton)
    QTest.mouseRelease(skip, Qt.MouseButton.LeftButton)
    assert (window.sent, skip.text()) == ([], "Sure?")
    click(skip)
    for line in ("Pause", "adverse Kopfschmerzen links", "end of the gel", "arm", "end"):
        window.controls.field.setText(line)
        QTest.keyClick(window.controls.field, Qt.Key.Key_Return)
    assert [(one.action, one.text) for one in window.sent] == [
        ("skip", ""),
        ("pause", ""),
        ("adverse", "Kopfschmerzen links"),
        ("note", "end of the gel"),
        ("note", "arm"),
    ]


def test_it_says_when_current_is_about_to_start_and_keeps_the_participants_guess_to_itself(console, demo):
    setup = demo.header.setup
    blinded = setup.protocol.stimulation.model_copy(update={"blinded": True})
    window = console(setup.model_copy(update={"protocol": setup.protocol.model_copy(update={"stimulation": blinded})}))
    countdown = events.Onset(time=99, scene=events.Scene(kind="ready", until=102))
    guess = events.Answered(time=2, step=0, question="participant_guess_a", answer="real", by_participant=True)
    tell(window, STARTED, guess, events.Armed(time=99, step=3, label="A"), countdown)
    assert window.current.text() == "Stimulation ARMED: block A starts in 2 s" and "real" not in lines(window)[0]
    tell(window, events.Prompt(topic="paused", text="Paused.", actions=("continue",)))
    assert window.current.text().startswith("Stimulation off")


def test_every_channel_can_be_paged_to_picked_on_the_head_and_marked(console, demo):
    window = console(demo.header.setup)
    panel, labels = window.eeg, demo.header.setup.eeg.labels
    tell(window, STARTED)
    seen = []
    for _ in range(8):
        seen += panel.traces.shown
        click(panel.buttons["later"])
    assert seen == list(range(128)) and panel.traces.shown.start == 0
    for channel in range(0, 128, 9):
        click(panel.head, panel.head.place_of(channel).toPoint())
        assert panel.traces.selected == channel and channel in panel.traces.shown
    for marked in (True, False):
        click(panel.mark_button)
        tell(window, events.ChannelMarked(time=2, label=labels[126], bad=marked))
        assert (panel.head.status[126] == "marked") == marked
    assert [(one.action, one.text) for one in window.sent] == [("bad", labels[126]), ("good", labels[126])]
    for _ in range(3):
        click(panel.buttons["rows"])
    assert panel.traces.shown == range(128)


def test_real_eeg_is_drawn_to_scale_and_a_dead_lead_shows(console, demo, public):
    file = open_eeg(public / "eeg/eegmat/Subject00_1.edf")
    data = np.concatenate([chunk for _, chunk in file.chunks(0, 6)])[:3000]
    data[:, 3] = 0
    count = len(file.layout.labels)
    layout = file.layout.model_copy(update={"columns": tuple(range(count)), "scales": (1.0,) * count})
    window = console(demo.header.setup.model_copy(update={"eeg": layout}))
    panel = window.eeg
    tell(window, STARTED)
    for second in np.split(data, 6):
        tell(window, eeg=second)
    assert [index for index, status in enumerate(panel.head.status) if status != "good"] == [3]

    def height_of_trace():
        pixels = panel.traces._pixels(600, 1700, np.where(np.arange(16) == 8, 5, 0).astype(np.uint8))
        return np.ptp(np.nonzero(pixels == 5)[0])

    swing = np.nanmax(panel.envelope.high[:, 8]) - np.nanmin(panel.envelope.low[:, 8])
    assert height_of_trace() == pytest.approx(swing, abs=2)  # 100 µV are a row, of 100 pixels
    click(panel.buttons["smaller"])
    assert height_of_trace() == pytest.approx(swing / 2, abs=2)
    tell(window, events.Masked(time=100, on=True), eeg=data)
    tell(window, events.Masked(time=101, on=False), eeg=data)
    assert np.isnan(panel.envelope.low).all() and not panel.quality.status


@pytest.mark.parametrize("sfreq", [100, 500, 5000])
def test_each_filter_passes_its_band_however_the_samples_come_and_nothing_fast_looks_slow(sfreq):
    times = np.arange(6 * sfreq) / sfreq
    freqs = [hz for hz in (10, 120) if hz < sfreq / 2]
    data = 1000 + 20 * np.sin(2 * np.pi * np.outer(times, freqs) + 0.1)
    envelope = Envelope(sfreq, len(freqs), bands_at(sfreq)[0])
    for chunk in np.array_split(data, 37):
        envelope.extend(chunk)
    for low, high in bands_at(sfreq):
        envelope.use_band((low, high))
        for hz, size in zip(freqs, envelope.high[-100:].max(axis=0), strict=True):
            if 1.2 * low < hz < high / 1.2:
                assert size == pytest.approx(20, rel=0.2)
            elif not low / 2 < hz < 2 * high:
                assert size < 5


def test_after_a_resume_each_line_keeps_its_time_and_the_dose_goes_on(console, tmp_path):
    steps = CALIBRATE, "reach: {duration: 30 s, stimulation: A}"
    with pytest.raises(Exception, match="crashed"):
        simulate(tmp_path, *steps, faults=["runner-crash@17"], channels=10)
    session = launch.resume(tmp_path / "study/sub-P1/ses-test", options=options())
    window = console(session.header.setup)
    for leg in legs_of(session.parts):
        tell(window, PartBegins.of(leg, delivered_doses(session)))
        assert not window.board.current and not window.board.masked
        if leg.start:  # the badge and the offer make up the whole block
            offer = next(one for one in leg.part.messages(events.Prompt) if one.topic == "arm").values["seconds"]
            assert window.board.delivered + offer == pytest.approx(30, abs=0.1)
            assert f"{clock_text(30 - offer)} of 0:30 delivered" in window.current.text()
        tell(window, *leg.part.messages(events.Event))
    clocks = [line.split()[0] for line in lines(window)]
    assert (clocks[0], clocks.count("0:00")) == ("0:00", 1) and len(set(clocks)) > 8
    assert "0:17 Resumed, as part 2." in lines(window)


@pytest.mark.parametrize(("delivered", "shown"), [((10, 10.2), "· 0:10 of"), ((10, 25), "· at most 0:25 of")])
def test_a_dose_in_doubt_is_shown_at_its_most(console, demo, delivered, shown):
    window = console(demo.header.setup)
    tell(window, PartBegins(number=2, elapsed=60, protocol=demo.header.setup.protocol, delivered=delivered))
    assert shown in window.current.text()
