"""The manual's pages, and their examples."""

import contextlib
import re
import shlex

from helpers import ROOT, cli


def page(name):
    return (ROOT / "docs" / f"{name}.md").read_text(encoding="utf-8")


def example(name, language):
    return re.search(rf"```{language}\n(.*?)```", page(name), re.DOTALL)[1]


def commands(name):
    return [shlex.split(line)[1:] for line in example(name, "sh").splitlines()]


def typed(folder, lines):
    """Run commands as they are written, but on one core, and return what each printed."""
    with contextlib.chdir(folder):
        return [cli(*line, env={"LOKY_MAX_CPU_COUNT": "1"}).stdout for line in lines]
