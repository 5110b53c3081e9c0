"""What a rest taught about a rhythm: all that is needed to forecast its phase, as plain numbers."""

from labctl.messages import Record

LONGEST_HORIZON_S = 0.15

Rows = tuple[tuple[float, ...], ...]


class Limits(Record):
    """What clean signal stays within, in units of the model's `scale`. `labctl.phase.screening` has the measures."""

    swing: tuple[float, ...]
    """The most, for each trace."""
    roughness: tuple[float, ...]
    """The most, for each trace."""
    stillness: tuple[float, ...]
    """The least roughness, for each channel of the rhythm."""


class PhaseModel(Record):
    """A filter that is fitted to one person's rhythm.

    It reads a few *traces*, each a weighted sum of channels. The first is the rhythm, and the others are its helpers.
    """

    sfreq: float
    hz: float
    """The rhythm's peak."""
    height_db: float
    """How far the peak stands over the 1/f background."""
    scale: float
    """The rhythm's usual amplitude, in the unit of the samples."""
    n_channels: int
    channels: tuple[int, ...]
    """Those that the traces are made of. No other is ever read."""
    mixing: Rows
    """For each trace, the weight of each of `channels`."""
    step: int
    """So many samples are averaged into one bin, counting back from the newest."""
    own_taps: Rows
    """The weights of the rhythm's bins, oldest first.

    A weight is a complex polynomial in the horizon. The rows are the real and the imaginary part of each of its
    coefficients, from the lowest power up.
    """
    helper_taps: Rows
    """Likewise for the helpers' newest bins. Within a bin, one helper follows another."""
    sizes: Rows
    """Evenly spaced quantiles of the rest's forecasts over `scale`, at evenly spaced horizons."""
    limits: Limits

    @property
    def memory(self) -> int:
        """How many of the newest samples a forecast depends on."""
        return len(self.own_taps[0]) * self.step
