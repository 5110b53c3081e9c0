"""Which features a prediction reads."""

from collections.abc import Sequence

from labctl.eeg.names import find_channels, mirror
from labctl.messages import Record

BANDS = {
    "delta": (3.0, 4.0),
    "theta": (4.0, 8.0),
    "alpha": (8.0, 12.0),
    "beta": (12.0, 25.0),
    "gamma1": (25.0, 45.0),
    "gamma2": (45.0, 65.0),
    "gamma3": (65.0, 90.0),
    "gamma4": (90.0, 160.0),
}


class FeatureSpec(Record):
    """A band and channels. The defaults are the thesis's: high gamma over both motor cortices and Pz."""

    band: tuple[float, float] = (90.0, 160.0)
    channels: tuple[str, ...] = ("CCP3h", "CCP4h", "Pz")
    keep_mains: bool = False
    ica: bool = False

    def __str__(self) -> str:
        return f"{self.band[0]:g}-{self.band[1]:g} Hz at {', '.join(self.channels)}" + ", after SOBI" * self.ica

    def mirrored(self, cap: Sequence[str] = ()) -> FeatureSpec:
        """Return the same for a left-handed participant, whose EEG has the labels in `cap`."""
        return self.model_copy(update={"channels": tuple(mirror(name, cap) for name in self.channels)})

    def objections(self, labels: Sequence[str], sfreq: float) -> list[str]:
        """Return every reason why EEG with these channels and rate cannot give the features."""
        reasons = []
        band = f"{self.band[0]:g}-{self.band[1]:g} Hz"
        if self.band[0] >= self.band[1]:
            reasons.append(f"The band {band} is empty. Give a range, such as 65-90 Hz.")
        if self.band[1] > sfreq / 2:
            reasons.append(
                f"The band {band} reaches above the Nyquist frequency, {sfreq / 2:g} Hz, of EEG sampled at "
                f"{sfreq:g} Hz. Sample at {2 * self.band[1]:g} Hz or more, or choose a lower band."
            )
        present = find_channels(self.channels, labels)
        if missing := [name for name in self.channels if name not in present]:
            lack = f"The EEG has no channel {', '.join(missing)} (it has {', '.join(labels)})."
            reasons.append(f"{lack} Name other channels, or give these their 10-5 names with 'eeg.labels' or --labels.")
        elif len(set(present.values())) < len(self.channels):
            reasons.append(f"Two of {', '.join(self.channels)} are the same channel. Name each once.")
        return reasons
