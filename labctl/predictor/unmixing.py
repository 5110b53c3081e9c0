"""A participant's independent components, and which of them are kept."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal, Self

import numpy as np
from pydantic import model_validator

from labctl.config.base import unless_given
from labctl.eeg.montage import for_mne
from labctl.eeg.names import find_channels
from labctl.errors import InputError, command_line
from labctl.messages import Record
from labctl.predictor.spec import FeatureSpec

MIN_COVERAGE = 0.75
EXCERPT_S, EXCERPT_MOMENTS = 10.0, 400


class Component(Record):
    """`pattern` is in µV for a source of unit variance; `spectrum` is in log10 units at about 0, 1, 2, ... Hz."""

    keep: bool
    proposed: bool
    reason: str
    pattern: tuple[float, ...]
    spectrum: tuple[float, ...]
    variance: float | None = unless_given()
    """The share of the channels' variance that it explains."""
    excerpt: tuple[tuple[int, int], ...] = unless_given(())
    """Some of its time course, to look at: the lowest and highest value of each moment, in tenths of its SD."""


class Unmixing(Record):
    """Components are numbered from 0, as in MNE."""

    format: Literal[1] = 1
    labels: tuple[str, ...]
    sfreq: float
    seconds: float
    components: tuple[Component, ...]

    @model_validator(mode="after")
    def _patterns_fit(self) -> Self:
        if not self.components or any(len(one.pattern) != len(self.labels) for one in self.components):
            raise ValueError("each component needs a value for each channel")
        return self

    @property
    def mixing(self) -> np.ndarray:
        return np.array([component.pattern for component in self.components]).T

    @property
    def kept(self) -> list[int]:
        return [number for number, component in enumerate(self.components) if component.keep]

    def reviewed(self, *, keep: Sequence[int] = (), drop: Sequence[int] = ()) -> Self:
        """Return a copy with a person's choices. The proposals stay on record."""
        if stray := [number for number in (*keep, *drop) if not 0 <= number < len(self.components)]:
            raise InputError(f"There is no component {stray[0]}. They run from 0 to {len(self.components) - 1}.")
        if both := set(keep) & set(drop):
            raise InputError(f"Component {min(both)} cannot be both kept and dropped.")
        changed = (
            one.model_copy(update={"keep": (one.keep or number in keep) and number not in drop})
            for number, one in enumerate(self.components)
        )
        return self.model_copy(update={"components": tuple(changed)})

    def without_excerpts(self) -> Self:
        """They are most of its size, and nothing is computed from them."""
        bare = tuple(component.model_copy(update={"excerpt": ()}) for component in self.components)
        return self.model_copy(update={"components": bare})

    def weights(self, labels: Sequence[str], usable: np.ndarray, channels: Sequence[str]) -> np.ndarray:
        """Return ``(len(labels), len(channels))``, which turns raw EEG into those channels, cleaned.

        Sources are estimated by least squares from the channels that are usable today, against their
        common average. With all of them, that is the usual unmixing matrix.
        """
        today = {name: column for name, column in find_channels(self.labels, labels).items() if usable[column]}
        mixing, weights = self.mixing, np.zeros((len(labels), len(channels)))
        if len(today) > 1:
            seen = mixing[[self.labels.index(name) for name in today]]
            sources = np.linalg.pinv(seen - seen.mean(axis=0), rcond=1e-6)[self.kept]
            rows = [find_channels([name], self.labels)[name] for name in channels]
            weights[list(today.values())] = (mixing[rows][:, self.kept] @ sources).T
        return weights

    def to_mne(self) -> Any:
        """Return an `mne.preprocessing.ICA`, for its plots and `apply`, on data in the common average reference."""
        import mne

        info = mne.create_info(list(self.labels), self.sfreq, "eeg")
        info.set_montage(for_mne(self.labels), on_missing="ignore")
        axes, scales, rotation = np.linalg.svd(self.mixing, full_matrices=False)
        ica = mne.preprocessing.ICA(len(self.components), method="infomax", verbose="error")
        ica.info = info
        ica.ch_names = list(self.labels)
        ica.current_fit = "raw"
        ica.n_components_ = len(self.components)
        ica.n_samples_ = round(self.seconds * self.sfreq)
        ica.n_iter_ = 0
        ica.pre_whitener_ = np.full((len(self.labels), 1), 1e-6)
        ica.pca_mean_ = np.zeros(len(self.labels))
        ica.pca_components_, ica.pca_explained_variance_ = axes.T, scales**2
        ica.mixing_matrix_, ica.unmixing_matrix_ = scales[:, None] * rotation, rotation.T / scales
        ica.reject_ = None
        ica._update_ica_names()
        ica.exclude = [number for number, component in enumerate(self.components) if not component.keep]
        return ica


def unmixing_objections(
    unmixing: Unmixing | None,
    spec: FeatureSpec,
    labels: Sequence[str],
    whose: Sequence[object] = ("STUDY", "--participant", "ID"),
) -> list[str]:
    """Return why features that need components cannot have them on EEG with these channels.

    `whose` holds the arguments by which ``labctl ica`` finds these components.
    """
    if not spec.ica:
        return []
    ica = partial(command_line, "ica", *whose)
    if unmixing is None:
        return [f"The features need this participant's components. Once they have had their first day, run: {ica()}"]
    if missing := [name for name in spec.channels if name not in find_channels(spec.channels, unmixing.labels)]:
        problem = f"The components leave out {', '.join(missing)}, excluded or unusable when they were fitted."
        return [f"{problem} Record the first day's rest again if it was unusable, and run: {ica('--refit')}"]
    present = find_channels(unmixing.labels, labels)
    if len(present) < MIN_COVERAGE * len(unmixing.labels):
        absent = ",".join(name for name in unmixing.labels if name not in present)
        refit = ica("--refit", "--exclude", absent)
        return [f"The EEG lacks over a quarter of the components' channels. To fit them without those, run: {refit}"]
    return [] if unmixing.kept else [f"No component is kept. Review them, and run: {ica('--keep', 'N,N')}"]
