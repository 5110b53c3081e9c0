"""Steps that show words: breaks, instructions and questionnaires."""

from labctl.config.steps import Break, Instructions, Questionnaire
from labctl.session import events
from labctl.session.context import Plan, Session
from labctl.session.events import Scene


def take_break(s: Session, step: Break) -> Plan[None]:
    yield from _show_for(s, step.text, step.duration)


def instruct(s: Session, step: Instructions) -> Plan[None]:
    if step.duration:
        yield from _show_for(s, step.text, step.duration)
    else:
        yield from s.show(Scene(kind="text", text=step.text))
        text = "Continue when the participant has read the instructions."
        yield from s.ask(events.Prompt(topic="instructions", text=text, actions=("continue",)))


def question(s: Session, step: Questionnaire) -> Plan[None]:
    for item in step.questions:
        if (s.step, item.id) not in s.progress.answers:
            shown = "\n\n".join(filter(None, [item.text, "  /  ".join(item.choices)]))
            yield from s.show(Scene(kind="text", text=shown if item.ask == "participant" else ""))
            prompt = events.Prompt(
                topic="question",
                text=f"For the {item.ask}: {item.text}",
                actions=("answer",),
                question=item.id,
                choices=item.choices,
                harmless=tuple(choice for choice in item.choices if choice not in item.end_if),
            )
            response = yield from s.ask(prompt)
            assert response
            s.emit(events.Answered(step=s.step, question=item.id, answer=response.text))
        if (answer := s.progress.answers[s.step, item.id]) in item.end_if:
            s.end("excluded", f"The answer to '{item.id}' was '{answer}'.")
            yield from s.wait()


def _show_for(s: Session, text: str, duration: float) -> Plan[None]:
    start = yield from s.show(Scene(kind="text", text=text))
    s.countdown(start + duration)
    yield from s.wait(start + duration)
