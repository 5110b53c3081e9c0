"""Write what was measured into a rig's file."""

import re
from pathlib import Path

import yaml

from labctl.config.base import Settings
from labctl.config.loading import load_settings, parse_settings
from labctl.config.rig import Rig
from labctl.errors import InputError
from labctl.io.files import replace


def save_sections(path: Path, **sections: Settings | None) -> None:
    """Replace these sections, or with None remove them. Every other line stays as it is now."""
    text = load_settings(path, Rig)[1].decode("utf-8-sig", errors="replace")
    for key in sections:
        text = re.sub(rf"(?m)^{key}\s*:.*\n?(?:[ \t]+.*\n?)*", "", text)
    values = {key: section.model_dump(mode="json", exclude_none=True) for key, section in sections.items() if section}
    added = yaml.safe_dump(values, sort_keys=False, allow_unicode=True, width=1000)
    result = f"{text.rstrip()}\n\n{added}".encode()
    try:
        parse_settings(result, Rig, str(path))
    except InputError:
        raise InputError(f"{path} is laid out in a way that labctl cannot edit. Add this to it:\n{added}") from None
    replace(path, result)
