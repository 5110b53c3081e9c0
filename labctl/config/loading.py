"""Read a YAML file into a schema, and report each mistake with its line.

Every scalar is read as text and the schema decides what it means, so ``no``, ``007`` and ``1:30`` stay
what the user typed.
"""

from pathlib import Path
from typing import Any

import yaml
from pydantic import ValidationError
from pydantic_core import ErrorDetails

from labctl.config.base import MOST_SHOWN, Location, Settings
from labctl.config.wording import findings, in_words
from labctl.errors import InputError
from labctl.io.reading import read_limited

MAX_BYTES = 256_000
MAX_DEPTH = 20
MAX_VALUES = 50_000
_KINDS = "a protocol, design or rig"


def load_settings[S: Settings](path: Path, schema: type[S]) -> tuple[S, bytes]:
    """Return the validated contents of `path`, and the bytes that they were read from."""
    source = read_limited(path, MAX_BYTES, _KINDS)
    return parse_settings(source, schema, str(path)), source


def top_keys(path: Path) -> set[str]:
    """Return the keys at the top of a file, by which its kind can be told."""
    content = _Document(str(path)).read(read_limited(path, MAX_BYTES, _KINDS))
    return set(content) if isinstance(content, dict) else set()


def parse_settings[S: Settings](source: bytes, schema: type[S], name: str) -> S:
    """Validate YAML. `name` stands for it in messages."""
    document = _Document(name)
    try:
        return schema.model_validate(document.read(source))
    except ValidationError as error:
        raise InputError("\n".join(map(document.describe, findings(error)[:MOST_SHOWN]))) from None


class _Document:
    def __init__(self, path: str) -> None:
        self.path = path
        self.lines: dict[Location, int] = {(): 1}
        self.values = 0

    def read(self, source: bytes) -> Any:
        try:
            root = yaml.compose(source, yaml.BaseLoader)
        except yaml.reader.ReaderError as error:
            raise InputError(f"{self.path} is not UTF-8 text ({error.reason}). Save it as UTF-8.") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else 1
            advice = "Indent with spaces, not tabs, and put text that contains ': ' or '?' in quotes."
            if "\u00a0".encode() in source:
                advice = "The file has no-break spaces, as text from a web page does. Type ordinary spaces."
            raise self._error(line, f"This is not valid YAML: {error.problem}. {advice}") from None
        except RecursionError:
            raise self._error(1, f"The file is nested more than {MAX_DEPTH} deep.") from None
        if root is None:
            raise self._error(1, "The file is empty.")
        return self._convert(root, ())

    def describe(self, error: ErrorDetails) -> str:
        location = known = error["loc"]
        while known not in self.lines:
            known = known[:-1]
        message = in_words(error)
        where = ".".join(part for part in location if isinstance(part, str))
        return str(self._error(self.lines[known], f"{where}: {message}" if where else message))

    def _convert(self, node: yaml.Node, location: Location) -> Any:
        line = self.lines.setdefault(location, node.start_mark.line + 1)
        self.values += 1
        if len(location) > MAX_DEPTH:
            raise self._error(line, f"The file is nested more than {MAX_DEPTH} deep.")
        if self.values > MAX_VALUES:
            raise self._error(line, f"The file has over {MAX_VALUES:,} values, counting each alias in full.")
        if isinstance(node, yaml.ScalarNode):
            return None if not node.style and node.value in ("", "~", "null") else node.value
        if isinstance(node, yaml.SequenceNode):
            return [self._convert(item, (*location, index)) for index, item in enumerate(node.value)]
        mapping = {}
        for key, value in node.value:
            line = key.start_mark.line + 1
            if not isinstance(key, yaml.ScalarNode):
                raise self._error(line, "A key must be a plain word.")
            here = (*location, key.value)
            if key.value in mapping:
                raise self._error(line, f"'{key.value}' is given twice (also on line {self.lines[here]}).")
            self.lines[here] = line
            mapping[key.value] = self._convert(value, here)
        if isinstance(mapping.get("<<"), dict):
            return mapping.pop("<<") | mapping
        return mapping

    def _error(self, line: int, message: str) -> InputError:
        return InputError(f"{self.path}:{line}: {message}")
