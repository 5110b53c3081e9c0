"""What the runner writes into a session's log. Conditions, predictions, notes and answers stay out of it."""

import platform
from importlib.metadata import version

from labctl.io import log
from labctl.messages import Message
from labctl.session import events
from labctl.store.journal import Check, PartFiles

FILE = "session.log"


def begin(part: PartFiles, checks: list[Check]) -> None:
    log.keep_in(part.folder / FILE)
    system = f"Python {platform.python_version()} on {platform.platform()}"
    log.LOG.info("Part %s begins: labctl %s, %s.", part.number, version("labctl"), system)
    for check in checks:
        log.LOG.info("Preflight, %s: %s. %s", check.name, check.status, check.message)


def note(event: Message) -> None:
    match event:
        case events.StepStarted():
            log.LOG.info("Step %s begins: %s.", event.step + 1, event.title)
        case events.CurrentOn():
            log.LOG.info("Block %s is on.", event.label)
        case events.CurrentOff():
            log.LOG.info("The block is off: %s, %s.", event.cause, "confirmed" if event.confirmed else "NOT confirmed")
        case events.Alarm():
            log.LOG.info("Alarm: %s", event.text)
        case events.AlarmCleared():
            log.LOG.info("The %s alarm is over.", event.key)
        case events.Notice(topic="gap" | "clock" | "channel"):
            log.LOG.info("%s", event.text)
        case events.Notice(topic="deviation"):
            log.LOG.info("%s", event.text.partition(": ")[0])  # its reason may be typed text, or a prediction
        case events.ChannelMarked():
            log.LOG.info("%s", event)
        case events.SessionEnded():
            log.LOG.info("The session is over: %s.", event.outcome)
