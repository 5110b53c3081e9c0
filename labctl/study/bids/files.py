"""The small files of a BIDS data set."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from labctl.io.tables import format_table


def write_json(path: Path, content: Mapping[str, Any]) -> None:
    """What is None is not known, and so is left out."""
    known = {key: value for key, value in content.items() if value is not None}
    path.write_text(json.dumps(known, indent=2) + "\n", encoding="utf-8")


def write_table(path: Path, rows: Sequence[Mapping[str, Any]]) -> None:
    path.write_bytes(format_table(list(rows[0]), rows))
