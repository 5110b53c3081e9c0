"""Which of a design's sessions a participant has next, and when."""

from labctl.config.design import Design, Visit
from labctl.config.schedule import Window
from labctl.store.register import Person


def completed(person: Person) -> set[str]:
    return {name for name, session in person.counting_sessions().items() if session.outcome == "completed"}


def visit_to_run(design: Design, protocol: str, person: Person | None, *, again: bool = False) -> Visit | None:
    """Return the first of a protocol's sessions that they have not completed, or to run `again`, the last they had."""
    own = [visit for visit in design.visits if visit.in_file == protocol]
    if not own or not person:
        return next(iter(own), None)
    if again:
        return next((visit for visit in reversed(own) if visit.name in person.counting_sessions()), own[0])
    done = completed(person)
    return next((visit for visit in own if visit.name not in done), own[-1])


def window(design: Design, visit: Visit, person: Person) -> Window | None:
    """Return when they may have a session.

    It counts from the latest of their other sessions: one that is run again out of turn needs its washout too.
    """
    others = [one for one in person.sessions.values() if one.name != visit.name and design.visit(one.name)]
    if not others:
        return None
    latest = max(others, key=person.last_active)
    repeats = [one.name for one in design.visits if one.in_file == visit.in_file]
    interval = visit.visits.apart if latest.name in repeats else visit.interval
    return interval.after(person.last_active(latest)) if interval else None


def how_to_run_anew(name: str) -> str:
    """It names the session, since a protocol that a design repeats would stand for the latest of its sessions."""
    return f"To run it anew, give 'labctl run' the session {name}, and --again REASON."
