"""What the participant reads outside any one step. A protocol can translate each."""

from labctl.config.base import Settings


class Texts(Settings):
    """An empty text, written `""`, shows nothing."""

    wait: str = "Please wait."
    """While the operator arms or answers, and while the amplifier recovers."""
    paused: str = "Paused. Please stay as you are."
    """In a pause, whoever asked for it."""
    stopped: str = "Stopped. The experimenter will be with you."
    """After STOP."""
    ready: str = "Get ready."
    """Over the countdown to trials."""
    home: str = "Bring your hand back to the blue ball."
    """When the hand is slow to come home."""
    early: str = "Too early. Wait until the target turns green."
    """After a trial in which the hand moved before the go cue."""
    timeout: str = "Too slow. The target was not reached in time."
    """After a trial that ran out of time."""
    frozen: str = "Relax your jaw, neck and forehead."
    """While muscle holds the feedback bar still."""
    choose: str = "Choose with the mouse or the arrow keys. Then click OK, or press Enter."
    """Under a question with choices."""
    write: str = "Type your answer. Then click OK, or press Enter."
    """Under a question without."""
    ok: str = "OK"
    """On the button that gives the answer."""
    finished: str = "The session is over. Thank you."
    """At the end, however it came."""
