"""The manual's page on alarms has each alarm's key and words, as the source has them."""

import ast

import pytest

from helpers import ROOT
from labctl.config.roles import EEG, TRACKER
from labctl.session.events import OTHER_ALARMS
from manual import page

PAGE = " ".join(page("alarms").split())


def arguments_of(name, folder):
    """Yield the arguments of each call of `name`. A variable is replaced by what was last assigned to it."""
    for path in sorted((ROOT / folder).rglob("*.py")):
        if f"{name}(" in (source := path.read_text(encoding="utf-8")):
            yield from calls_in(ast.parse(source), name, {})


def calls_in(node, name, known):
    if isinstance(node, ast.Module | ast.FunctionDef):
        known = dict(known)
    match node:
        case ast.Assign(targets=[ast.Tuple(elts=targets)], value=ast.Tuple(elts=values)):
            known.update(zip(map(ast.unparse, targets), values, strict=False))
        case ast.Assign(targets=[ast.Name(id=target)], value=value):
            known[target] = value
        case ast.Call(func=ast.Name(id=called) | ast.Attribute(attr=called)) if called == name:
            given = dict(enumerate(node.args)) | {keyword.arg: keyword.value for keyword in node.keywords}
            yield {key: known.get(ast.unparse(value), value) for key, value in given.items()}
    for child in ast.iter_child_nodes(node):
        yield from calls_in(child, name, known)


def words(node):
    """Return a text as the page quotes it, with "…" for each part that varies."""
    if isinstance(node, ast.JoinedStr):
        return "".join(part.value if isinstance(part, ast.Constant) else "…" for part in node.values)
    assert isinstance(node, ast.Constant), f"This test cannot tell the words of {ast.unparse(node)}."
    return node.value


@pytest.fixture(scope="module")
def alarms():
    found = list(arguments_of("Alarm", "labctl"))
    assert len(found) > len((EEG, TRACKER, *OTHER_ALARMS))  # a further stream has one too
    return found


def test_each_alarm_has_its_key(alarms):
    written = [alarm["key"].value for alarm in alarms if isinstance(alarm["key"], ast.Constant)]
    assert [key for key in (EEG, TRACKER, *OTHER_ALARMS, *written) if f"`{key}`" not in PAGE] == []


def test_each_alarm_has_its_words(alarms):
    texts = [words(alarm[part]) for alarm in alarms for part in ("text", "remedy")]
    assert [text for text in texts if text not in PAGE] == []


def test_each_finding_of_the_monitor_has_its_words():
    texts = [words(finding[1]) for finding in arguments_of("Finding", "labctl/stimulation")]
    assert texts and [text for text in texts if text not in PAGE] == []
