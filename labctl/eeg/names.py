"""Electrode names."""

import re
from collections.abc import Sequence


def find_channels(wanted: Sequence[str], labels: Sequence[str]) -> dict[str, int]:
    """Return the index in `labels` of each wanted channel that is there, ignoring letter case."""
    index = {label.casefold(): position for position, label in enumerate(labels)}
    return {name: index[name.casefold()] for name in wanted if name.casefold() in index}


def mirror(label: str) -> str:
    """Return the electrode at the same place over the other hemisphere: C3 and C4, CCP3h and CCP4h."""
    match = re.fullmatch(r"([A-Za-z]+)(10|[1-9])([hH]?)", label)
    if not match:
        return label
    number = int(match[2])
    return f"{match[1]}{number + 1 if number % 2 else number - 1}{match[3]}"
