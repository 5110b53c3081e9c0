"""What a causal method found."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from labctl.io.outputs import OutputFolder
from labctl.io.tables import format_table
from labctl.report.page import as_png

Rows = list[dict[str, Any]]


@dataclass
class Finding:
    """`summary` holds the method's answer, and `rows` its table. `more` has any further tables and pictures.

    `former_names` gives the old name of a column that has a new one. Programs that read the JSON still get both.
    """

    method: str
    assumptions: str
    summary: dict[str, Any]
    rows: Rows
    picture: Figure
    left_out: dict[str, str]
    more: dict[str, Rows | Figure] = field(default_factory=dict)
    former_names: dict[str, str] = field(default_factory=dict)

    def save(self, folder: Path) -> list[Path]:
        """Write the table, the picture, and then the rest. Return their paths."""
        files = {}
        items: list[tuple[str, Rows | Figure]] = [("", self.rows), ("", self.picture)]
        for name, item in items + [(f"-{name}", item) for name, item in self.more.items() if item]:
            if isinstance(item, Figure):
                files[f"causal-{self.method}{name}.png"] = as_png(item).getvalue()
            else:
                files[f"causal-{self.method}{name}.tsv"] = format_table([*item[0]], item)
        OutputFolder(folder).write(files)
        return [folder / name for name in files]
