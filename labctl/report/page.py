"""Self-contained HTML pages, in which users' text stays text."""

import base64
import io
import warnings
from typing import Any

import jinja2
from matplotlib.figure import Figure

from labctl.config.quantities import clock_text

COLOURS = ("#0072b2", "#e69f00", "#cc79a7", "#009e73", "#d55e00", "#56b4e9", "#333333", "#b8ad1f")
"""Okabe and Ito's, which the colour-blind can tell apart. Their yellow is darkened, to show on white."""
GREY = "#8b95a3"

_TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader("labctl.report"), autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True
)
_TEMPLATES.filters["clock"] = clock_text
_TEMPLATES.filters["number"] = lambda value, digits=2: "–" if value is None or value != value else f"{value:.{digits}f}"


def new_figure(width: float, height: float, columns: int = 1, rows: int = 1, **shared: Any) -> tuple[Figure, list[Any]]:
    figure = Figure((width, height), dpi=110, layout="constrained")
    axes = list(figure.subplots(rows, columns, squeeze=False, **shared).flat)
    for panel in axes:
        panel.spines[["top", "right"]].set_visible(False)
        panel.tick_params(labelsize=8)
    return figure, axes


def literal(text: str) -> str:
    """Keep matplotlib from reading dollar signs as mathematics."""
    return text.replace("$", r"\$")


def image(figure: Figure | None) -> str | None:
    """Return a figure as the source of an ``img``."""
    if figure is None:
        return None
    return png_source(as_png(figure))


def as_png(figure: Figure) -> io.BytesIO:
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")  # the text beside a figure has every letter
        figure.savefig(png := io.BytesIO(), format="png", metadata={"Software": None})
    return png


def png_source(png: io.BytesIO) -> str:
    return "data:image/png;base64," + base64.b64encode(png.getvalue()).decode()


def render(template: str, **values: Any) -> bytes:
    return _TEMPLATES.get_template(template).render(values).encode()
