"""What a causal method found."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from labctl.files import replace
from labctl.report.page import as_png
from labctl.tables import format_table

Rows = list[dict[str, Any]]


@dataclass
class Finding:
    """`summary` holds the method's answer, and `rows` its table. `more` has any further tables and pictures."""

    method: str
    assumptions: str
    summary: dict[str, Any]
    rows: Rows
    picture: Figure
    left_out: dict[str, str]
    more: dict[str, Rows | Figure] = field(default_factory=dict)

    def save(self, folder: Path) -> list[Path]:
        """Write the table, the picture, and then the rest. Return their paths."""
        folder.mkdir(parents=True, exist_ok=True)
        paths = []
        items: list[tuple[str, Rows | Figure]] = [("", self.rows), ("", self.picture)]
        for name, item in items + [(f"-{name}", item) for name, item in self.more.items() if item]:
            paths.append(folder / f"causal-{self.method}{name}.{'png' if isinstance(item, Figure) else 'tsv'}")
            replace(paths[-1], as_png(item).getvalue() if isinstance(item, Figure) else format_table([*item[0]], item))
        return paths
