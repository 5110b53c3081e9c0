"""The tone that tells a participant to open their eyes."""

import time

from pyglet import media
from pyglet.media import synthesis

TONE_HZ = 660
TONE_S = 0.6


class Tone:
    """The sound card is opened at once, since that can take longer than a frame."""

    def __init__(self) -> None:
        driver = media.get_audio_driver()
        self.is_audible = driver is not None and "Silent" not in type(driver).__name__
        envelope = synthesis.ADSREnvelope(attack=0.03, decay=0.07, release=0.3)  # or it would click
        self._sound = media.StaticSource(synthesis.Sine(TONE_S, TONE_HZ, envelope=envelope))
        self._player: media.Player | None = None
        self._over_at = 0.0

    def play(self) -> None:
        if self._player:
            self._player.delete()
        if self.is_audible:
            self._player = media.Player()
            self._player.queue(self._sound)
            self._player.play()
            self._over_at = time.monotonic() + TONE_S

    def finish(self) -> None:
        """Let it sound to its end. The rest may have been the session's last step."""
        time.sleep(max(self._over_at - time.monotonic(), 0))
