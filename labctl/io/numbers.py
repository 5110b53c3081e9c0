"""Numbers as people type them."""

import re

from labctl.errors import InputError

_THOUSANDS = re.compile(r"[1-9][0-9]{0,2},[0-9]{3}")


def parse_number(text: str) -> float:
    """Read a number with a decimal point or comma, and refuse one that could be either of two."""
    if _THOUSANDS.fullmatch(text):
        whole, decimal = text.replace(",", ""), text.replace(",", ".")
        raise InputError(f"'{text}' could mean {whole} or {decimal}. Write one of those.")
    return float(text.replace(",", "."))
