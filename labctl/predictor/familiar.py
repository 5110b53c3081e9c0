"""What a model remembers of its training EEG, so that it can tell when it is asked about something else."""

from typing import Self

from pydantic import FiniteFloat, PositiveFloat, model_validator

from labctl.messages import Record


class Familiar(Record):
    """Means and spreads over `people`, whose rests lasted about `seconds`. All are in natural logs of amplitude.

    `levels` are the features. `steps` are the spectrum's rises from each band between `edges` to the next.
    """

    people: int
    seconds: PositiveFloat
    levels: tuple[FiniteFloat, ...]
    level_covariance: tuple[tuple[FiniteFloat, ...], ...]
    edges: tuple[int, ...]
    steps: tuple[FiniteFloat, ...]
    step_variances: tuple[FiniteFloat, ...]

    @model_validator(mode="after")
    def _sizes_agree(self) -> Self:
        if self.people < 3:
            raise ValueError("there must be at least three people")
        if {len(row) for row in (self.level_covariance, *self.level_covariance)} != {len(self.levels)}:
            raise ValueError("the covariance must have a row and a column for each level")
        if not len(self.steps) == len(self.step_variances) == max(len(self.edges) - 2, 0):
            raise ValueError("there must be a step and a variance between each two bands")
        return self
