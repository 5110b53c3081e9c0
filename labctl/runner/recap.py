"""What the windows and the terminal are told before a part begins."""

from collections.abc import Iterator

from labctl.archive.doses import delivered_doses
from labctl.archive.sessions import RecordedSession
from labctl.archive.timeline import legs_of
from labctl.console.messages import PartBegins
from labctl.messages import Message
from labctl.runner.job import Job
from labctl.session import events


def story_so_far(job: Job) -> Iterator[Message]:
    """Yield the events of the earlier parts, and then that the new one begins.

    Prompts and scenes are left out, so that none is shown again for a moment.
    """
    legs = legs_of(job.earlier_parts)
    doses = delivered_doses(RecordedSession.open(job.part.folder)) if legs else []
    for leg in legs:
        yield PartBegins.of(leg, doses)
        yield from (one for one in leg.part.messages(events.Event) if not isinstance(one, events.Prompt | events.Onset))
    elapsed = legs[-1].stop if legs else 0.0
    yield PartBegins.after(doses, number=job.part_number, elapsed=elapsed, protocol=job.experiment.protocol)
