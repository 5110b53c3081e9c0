"""Steps that show words: breaks, instructions and questionnaires."""

from labctl.config.steps import Break, Instructions, Question, Questionnaire
from labctl.session import events
from labctl.session.context import Plan, Session
from labctl.session.events import Scene
from labctl.session.inputs import Operator
from labctl.session.stimulation import checkpoint


def take_break(s: Session, step: Break) -> Plan[None]:
    yield from _show_for(s, Scene(kind="text", text=step.text, until=s.now + step.duration), step.duration)


def instruct(s: Session, step: Instructions) -> Plan[None]:
    if step.duration:
        yield from _show_for(s, Scene(kind="text", text=step.text), step.duration)
    else:
        text = "Continue when the participant has read the instructions."
        prompt = events.Prompt(topic="instructions", text=text, actions=("continue",))
        yield from _ask_across_pauses(s, Scene(kind="text", text=step.text), prompt)


def question(s: Session, step: Questionnaire) -> Plan[None]:
    for item in step.questions:
        if (s.step, item.id) not in s.so_far.answers:
            given = yield from _ask_and_confirm(s, item)
            themselves = given.by == "participant"
            s.emit(events.Answered(step=s.step, question=item.id, answer=given.text, by_participant=themselves))
        if (answer := s.so_far.answers[s.step, item.id]) in item.end_if:
            s.end("excluded", f"The answer to '{item.id}' was '{answer}'.")
            yield from s.wait()


def _ask_and_confirm(s: Session, item: Question) -> Plan[Operator]:
    """An answer that excludes must be confirmed, since it holds for the whole study."""
    scene = Scene(kind="text", text=s.protocol.texts.wait)
    if item.ask == "participant":
        scene = Scene(kind="text", text=item.text, question=item.id, choices=item.choices)
    prompt = events.Prompt(
        topic="question",
        text=f"For the {item.ask}: {item.text}",
        actions=("answer",),
        question=item.id,
        choices=item.choices,
        harmless=tuple(choice for choice in item.choices if choice not in item.end_if),
    )
    response = yield from _ask_across_pauses(s, scene, prompt)
    while response.text in item.end_if:
        excluding, answer = response, response.text
        s.request_waiting()
        text = f"'{answer}' excludes the participant from the study. Confirm that, or answer again: {item.text}"
        confirming = {"topic": "exclude", "text": text, "values": {"answer": answer}, "actions": ("confirm", "answer")}
        again = yield from s.ask(prompt.model_copy(update=confirming))
        assert again
        response = again
        if response.action == "confirm":  # and not the same answer again, which may be a double click
            return excluding
    return response


def _ask_across_pauses(s: Session, scene: Scene, prompt: events.Prompt) -> Plan[Operator]:
    """Nothing is timed here, so a pause or STOP need not wait for the answer."""
    while True:
        if s.pause:
            yield from checkpoint(s)
        s.request_scene(scene)
        if response := (yield from s.ask(prompt, unless=lambda: s.pause)):
            return response


def _show_for(s: Session, scene: Scene, duration: float) -> Plan[None]:
    start = yield from s.show(scene)
    s.countdown(start + duration)
    yield from s.wait(start + duration)
