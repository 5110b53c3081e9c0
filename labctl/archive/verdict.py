"""Whether a session's data can be used as they are. Nothing here depends on a block's condition."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from labctl.archive.sessions import Part, RecordedSession
from labctl.config.quantities import clock_text
from labctl.config.roles import EEG
from labctl.session import events, inputs
from labctl.store import reconciliation
from labctl.store.journal import checksum
from labctl.tasks.reach.records import TrialEnded

LEAST_DOSE = 0.9
LEAST_EEG = LEAST_SAMPLES = 0.9
_LATE_SAMPLES_S = 2.0
MOST_LATE_FRAMES = 0.05

Block = dict[str, Any]


def damage(session: RecordedSession) -> list[str]:
    """Return what is wrong with its files."""
    return [*journal_damage(session), *(part.inspection.damage for part in session.parts if part.inspection.damage)]


def journal_damage(session: RecordedSession) -> Iterator[str]:
    """Compare the journals with what the study's register noted when each was closed."""
    if not (registered := session.registered):
        return
    if lack := reconciliation.damage(session.folder, registered[1]):
        yield f"The session {lack}."
        return
    for part in session.parts:
        closed = registered[1].parts.get(part.number)
        if closed and closed.size == part.journal.stat().st_size and checksum(part.journal) != closed.sha256:
            yield f"{part.journal.name} has been changed since it was written."


def concerns(session: RecordedSession, blocks: list[Block]) -> list[str]:
    """Return why the data may not be usable as they are. An empty list means that they are."""
    so_far, steps = session.so_far(), session.header.setup.protocol.steps
    found = damage(session)
    if session.outcome != "completed":
        found.append(f"The session is not complete ({session.outcome}).")
    for ended in session.messages(events.StepEnded):
        if ended.outcome == "skip":
            found.append(f"Step {ended.step + 1}, {steps[ended.step].title}, was skipped.")
    for index, features in so_far.rests.items():
        if features.problems:
            found.append(f"Step {index + 1}, {steps[index].title}: {' '.join(features.problems)}")
    shares = _shares_of_live_eeg(session)
    for block in blocks:
        if block["step"] - 1 in so_far.finished:
            found += (f"{_name(block)}: {lack}" for lack in _lacks(block, shares.get(block["step"] - 1, 1.0)))
    protocols = [part.header.setup.protocol for part in session.parts]
    settings = [(protocol.stimulation, [step.trains for step in protocol.steps]) for protocol in protocols]
    if any(one != settings[0] for one in settings):
        found.append("The stimulation was amended during the session.")
    if any(alarm.key == "mismatch" for alarm in session.messages(events.Alarm)):
        found.append("The monitor raised an alarm, so some current may not have been as prescribed.")
    return [*found, *_stream_concerns(session), *_display_concerns(session, blocks)]


def remarks(session: RecordedSession, blocks: list[Block]) -> list[str]:
    """Return what whoever uses the data should know, though it does not spoil them."""
    found = [f"{_name(block)}, ran in {block['pieces']} pieces." for block in blocks if block["pieces"] > 1]
    found += [f"Amended in part {part.number}: {text}" for part in session.parts for text in part.header.amendments]
    found += lateness(session)
    if any(part.header.mouse for part in session.parts):
        found.append("The mouse was the tracker.")
    if registered := session.registered:
        person, own = registered
        found += [f"The answer to '{question}' was corrected." for _, question in own.corrections]
        if (latest := person.counting_sessions()[own.name]) is not own:
            found.append(f"It was run more than once, and {latest.folder} counts in its place.")
    return found


def lateness(session: RecordedSession) -> list[str]:
    return [check.message for check in session.header.preflight if check.is_deviation]


def dose_shortfall(block: Block) -> str:
    """Return how a block fell short of its dose, if it did. Trains at a task's events need not use up their budget."""
    if block["trains"] is not None:
        asked = block["trains"] + block["missed_trains"]
        if not block["trains"]:
            return "no train was given"
        return "" if block["trains"] >= LEAST_DOSE * asked else f"only {block['trains']} of {asked} trains were given"
    if block["delivered_s"] >= LEAST_DOSE * block["planned_s"]:
        return ""
    delivered, planned = clock_text(block["delivered_s"]), clock_text(block["planned_s"])
    return f"only {delivered} of {planned} are known to have been stimulated"


def _name(block: Block) -> str:
    return f"Step {block['step']}, {block['title']}"


def _lacks(block: Block, live_eeg: float) -> Iterator[str]:
    tried = block["reached"] + block["failed"] + block["lost"]
    if block["is_reaching"] and block["reached"] <= tried / 2:
        yield f"only {block['reached']} of {tried} trials reached the target."
    if shortfall := dose_shortfall(block):
        yield f"{shortfall}."
    if live_eeg < LEAST_EEG:
        yield f"the EEG was missing, zero or NaN for {1 - live_eeg:.0%} of its trials' time."


def _stream_concerns(session: RecordedSession) -> Iterator[str]:
    for part in (part for part in session.parts if part.entries):
        seconds = part.entries[-1].time - part.entries[0].time - _LATE_SAMPLES_S
        for name, layout in part.header.setup.others.items():
            recorded, expected = part.entries[-1].seen[name][0], int(seconds * layout.rate)
            if recorded < LEAST_SAMPLES * expected:
                yield f"The stream '{layout.name}' has only {recorded / expected:.0%} of its samples."


def _display_concerns(session: RecordedSession, blocks: list[Block]) -> Iterator[str]:
    if not any(block["is_reaching"] for block in blocks):  # only reaching needs each frame on time
        return
    frames = session.messages(inputs.Frames)
    drawn = sum(batch.drawn for batch in frames)
    late = sum(batch.late for batch in frames)
    if late > MOST_LATE_FRAMES * drawn:
        yield f"The display did not keep up: it dropped {late:,} of {drawn:,} frames."
    if not drawn and not session.header.simulated:
        yield "No frames were drawn, so the participant saw no task."


def _shares_of_live_eeg(session: RecordedSession) -> dict[int, float]:
    """Return, by step, the share of the time in its counting trials for which there is EEG."""
    repeats = session.so_far().repeats
    live: Counter[int] = Counter()
    expected: Counter[int] = Counter()
    for part in (part for part in session.parts if part.header.setup.eeg):
        for trial, seconds, samples in _trial_spans(part):
            if trial.attempt == repeats[trial.step] + 1:
                dead = (
                    range(max(samples.start, run.start), min(samples.stop, run.stop)) for run in part.inspection.dead
                )
                live[trial.step] += len(samples) - sum(map(len, dead))
                expected[trial.step] += round(seconds * part.header.setup.required_eeg.sfreq)
    return {step: live[step] / count for step, count in expected.items() if count}


def _trial_spans(part: Part) -> Iterator[tuple[TrialEnded, float, range]]:
    """Yield each trial with its seconds, and the EEG samples that came meanwhile."""
    began = None
    for entry in part.entries:
        for output in entry.outputs:
            if isinstance(output, events.Onset) and output.scene.kind == "baseline":
                began = entry
            elif isinstance(output, TrialEnded) and began:
                yield output, entry.time - began.time, range(began.seen[EEG][0], entry.seen[EEG][0])
                began = None
