"""``report.html``: a session on one page. It shows no samples of a block until its condition may be known."""

from collections.abc import Iterator
from itertools import pairwise

from labctl.archive.current import RecordedCurrent
from labctl.archive.incidents import blocks_text, incidents
from labctl.archive.sessions import RecordedSession
from labctl.archive.summary import dose_text, revealed_order, summarise
from labctl.archive.timeline import Leg, legs_of, step_spans
from labctl.report import figures, locking, reach
from labctl.report.page import image, render
from labctl.report.timeline import gap_text, timeline
from labctl.session import events
from labctl.tasks.reach.records import TrialEnded


def session_page(session: RecordedSession, current: RecordedCurrent) -> bytes:
    setup = session.header.setup
    summary = summarise(session)
    so_far = session.so_far()
    steps, legs = setup.protocol.steps, legs_of(session.parts)
    trials = [trial for trial in session.messages(TrialEnded) if trial.attempt == so_far.repeats[trial.step] + 1]
    blocks = {
        " ".join(filter(None, [f"{block['step']}", block["title"], block["stimulation"], block["condition"]])): [
            trial for trial in trials if trial.step == block["step"] - 1
        ]
        for block in summary["blocks"]
        if block["is_reaching"]
    }
    rests = {f"{index + 1} {steps[index].name or 'rest'}": features for index, features in sorted(so_far.rests.items())}
    spec = setup.spec_of_rest(-1)
    spans = step_spans(legs)
    locked = locking.by_condition(current.trains)
    return render(
        "session.html",
        header=session.header,
        summary=summary,
        protocol=setup.protocol,
        parts=session.parts,
        spec=spec,
        steps=spans,
        rests=[
            (part.number, rest, steps[rest.step]) for part in session.parts for rest in part.messages(events.RestEnded)
        ],
        resumptions=[(leg, gap_text(leg.seconds_since(earlier))) for earlier, leg in pairwise(legs)],
        adverse=[
            (one, blocks_text(one.blocks, revealed_order(session))) for one in incidents(session) if one.is_adverse
        ],
        answers=session.answered(),
        dose_text=dose_text,
        measured=current.doses,
        findings=current.findings,
        rhythm=so_far.latest(events.RhythmFitted),
        locked={name: locking.accuracy(trains) for name, trains in locked.items()},
        phases=image(locking.polar_plots(locked)),
        log=list(_log(legs)),
        timeline=image(timeline(legs, spans)),
        trajectories=image(reach.trajectories(blocks)),
        adaptation=image(reach.adaptation(blocks)),
        by_trial=image(reach.by_trial(blocks, setup.protocol.task.score_by)),
        spectra=image(figures.spectra(rests, spec.band if spec else None)),
        topographies=image(figures.topographies(rests)),
    )


def _log(legs: list[Leg]) -> Iterator[tuple[float, str, str]]:
    """Yield when, what kind, and what."""
    for leg in legs:
        for event in leg.part.messages(events.Event):
            match event:
                case events.Alarm():
                    yield leg.elapsed(event.time), "alarm", event.text
                case events.ChannelMarked():
                    yield leg.elapsed(event.time), "channel", str(event)
                case events.Notice() if event.topic != "hint":
                    yield leg.elapsed(event.time), event.topic, event.text
