"""Where the stimulation electrodes are, and how large."""

import math
from typing import Annotated, Self

from pydantic import Field

from labctl.config.base import Names, Settings, mistakes, rule, unless_given
from labctl.config.quantities import Length, Size
from labctl.errors import InputError, matching

_WIDEST_M = 0.15  # a wrong unit would get any current past the limit on its density


class Shape(Settings):
    """A disc, a ring or a rectangle."""

    diameter: Length | None = None
    """The diameter of a disc, or the outer one of a ring. At most 15 cm."""
    inner_diameter: Length | None = unless_given()
    """The diameter of a ring's hole."""
    size: Size | None = unless_given()
    """The sides of a rectangle, such as `5 x 7 cm`."""

    @rule
    def _is_one_shape(self) -> Self:
        if (self.diameter is None) == (self.size is None):
            raise InputError("Give either a 'diameter', or a rectangle's 'size' such as '5 x 7 cm'.")
        if max(self.size or [self.diameter or 0]) > _WIDEST_M:
            key = "size" if self.size else "diameter"
            raise mistakes([((key,), "No electrode is over 15 cm wide. Check the unit.")])
        if self.inner_diameter and self.inner_diameter >= (self.diameter or 0):
            raise mistakes([(("inner_diameter",), "A ring needs a 'diameter' that is larger than this.")])
        return self

    @property
    def area_cm2(self) -> float:
        if self.size:
            return math.prod(self.size) * 1e4
        outer, inner = (100 * (diameter or 0) for diameter in (self.diameter, self.inner_diameter))
        return math.pi / 4 * (outer**2 - inner**2)

    @property
    def shape_text(self) -> str:
        if self.size:
            return f"{self.size[0] * 1000:g} × {self.size[1] * 1000:g} mm"
        outer = f"{(self.diameter or 0) * 1000:g} mm"
        return f"{outer} ring ({self.inner_diameter * 1000:g} mm inside)" if self.inner_diameter else outer


class Electrodes(Shape):
    """The montage, for a right-handed participant."""

    centre: str
    """The electrode that carries the whole current."""
    returns: Annotated[Names, Field(min_length=1)]
    """The electrodes that share its return."""
    return_shape: Shape | None = unless_given()
    """The shape of the returns, if they are not like the centre."""

    @rule
    def _centre_is_no_return(self) -> Self:
        if matching(self.centre, self.returns):
            raise mistakes([(("returns",), f"'{self.centre}' is the centre, so it cannot also be a return.")])
        return self

    @property
    def smallest_area_cm2(self) -> float:
        """One return takes the whole current if the others lose contact."""
        return min(self.area_cm2, (self.return_shape or self).area_cm2)
