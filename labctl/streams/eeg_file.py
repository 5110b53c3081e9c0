"""The EEG in a file, whatever its format."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np

from labctl.streams.layouts import EegLayout
from labctl.streams.marks import Marks

Chunks = Iterator[tuple[np.ndarray, np.ndarray]]
OPTION = "--{}"
"""How a user of the commands names a setting."""


@dataclass(frozen=True)
class EegFile:
    """``chunks(start, stop)`` yields seconds since the first sample, and ``(n_times, n_channels)`` in µV.

    It covers at least that span.
    """

    layout: EegLayout
    mains: float | None
    chunks: Callable[[float, float], Chunks]
    marks: Marks = field(default_factory=Marks)
    simulated: bool = False
