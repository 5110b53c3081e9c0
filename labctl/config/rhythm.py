"""The rhythm to which a protocol locks its trains."""

from typing import Annotated, Self

from pydantic import Field

from labctl.config.base import Names, Settings, mistakes, rule
from labctl.config.quantities import Band, Brief, Percentiles
from labctl.config.roles import EEG

LOCKABLE_HZ = 3.0, 30.0
SHORTEST_REST_S = 30.0
NO_GAMMA = "That rules out gamma: at 70 Hz each millisecond of jitter is 25 degrees."
_NARROWEST_HZ = 2.0


class Rhythm(Settings):
    """A rhythm whose phase releases trains."""

    band: Band
    """Where its peak lies, within 3-30 Hz."""
    channel: str
    """As recorded, for a right-handed participant. A tracker's are named like `Marker0_up`."""
    around: Annotated[Names, Field(max_length=16)] = ()
    """Channels whose mean is taken from `channel`, which makes a Laplacian."""
    stream: str = EEG
    """`eeg`, `tracker`, or the name of a stream that the rig records."""
    rest: str
    """The name of an earlier rest of 30 s or more, on which the estimator is fitted."""
    power: Percentiles = (80.0, 100.0)
    """Trains come only while its power lies between these percentiles of that rest."""
    recovery: Brief = 0.3
    """For how long after each train the samples are not used, in every condition."""

    @rule
    def _can_be_followed(self) -> Self:
        low, high = self.band
        if high > LOCKABLE_HZ[1]:
            raise mistakes([(("band",), f"No rhythm above {LOCKABLE_HZ[1]:g} Hz can be locked to. {NO_GAMMA}")])
        if low < LOCKABLE_HZ[0] or high - low < _NARROWEST_HZ:
            raise mistakes([(("band",), "Give a range that is at least 2 Hz wide, within 3-30 Hz: '8-13 Hz'.")])
        if not self.power[0] < self.power[1] <= 100:
            raise mistakes([(("power",), "Give a range within 0-100 %, such as '80-100 %'.")])
        if self.channel.casefold() in (name.casefold() for name in self.around):
            raise mistakes([(("around",), f"List only the neighbours of {self.channel}, without itself.")])
        return self

    @property
    def ranks(self) -> tuple[float, float]:
        """The window of `power`, from 0 to 1."""
        return self.power[0] / 100, self.power[1] / 100

    @property
    def signal(self) -> tuple[object, ...]:
        """All that an estimator's fit depends on, for comparing."""
        return self.band, self.channel, self.around, self.stream, self.rest

    def __str__(self) -> str:
        laplacian = f" less the mean of {', '.join(self.around)}" if self.around else ""
        stream = "" if self.stream == EEG else f" of '{self.stream}'"
        return f"{self.band[0]:g}-{self.band[1]:g} Hz at {self.channel}{laplacian}{stream}"
