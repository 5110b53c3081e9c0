"""`causal sypi` and `causal granger` on tables of noise, with or without one planted cause.

A case returns whether anything was reported, or if `planted`, whether the planted cause was.
"""

from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import signal

import nuisances
from labctl.causal.granger.settings import Method, Settings
from labctl.study.causal.granger import causal_granger
from labctl.study.causal.methods import causal_sypi
from labctl.study.causal.source import Source
from labctl.study.parallel import Workers

PEOPLE, ROWS = 6, 150
CAUSE, TARGET = "x0", "y"
NAMES = [CAUSE, "x1", "x2", "x3", "x4", "x5", TARGET]
EFFECT, LAG = 0.25, 2


def series(rng: np.random.Generator, kind: str, *, planted: bool, people: int = PEOPLE, rows: int = ROWS) -> np.ndarray:
    """Return ``(people, rows, NAMES)``. A planted cause gets a memory of its own, as SyPI assumes."""
    data = nuisances.noise(rng, kind, people, rows, len(NAMES))
    if planted:
        data[:, :, 0] += _remembered(rng.normal(size=(people, rows)))
        effect = EFFECT * data[:, :-LAG, 0]
        # A target with a memory remembers its causes too. Were the effect only added to such noise, the data would be
        # those of a hidden common cause, which SyPI must not report.
        data[:, LAG:, -1] += _remembered(effect) if kind in ("autocorrelation", "all") else effect
    return data


def _remembered(inputs: np.ndarray) -> np.ndarray:
    return signal.lfilter([1], [1, -nuisances.MEMORY], inputs)


def _tables(data: np.ndarray, folder: Path) -> Source:
    paths = [folder / f"person{number}.csv" for number in range(len(data))]
    for path, own in zip(paths, data, strict=True):
        pd.DataFrame(own, columns=NAMES).to_csv(path, index=False, float_format="%.5f")
    return Source(paths, workers=Workers(1))


def _reported(causes: list[str], planted: bool) -> bool:
    return CAUSE in causes if planted else bool(causes)


def _sypi(rng: np.random.Generator, kind: str, folder: Path, *, planted: bool, thesis: bool) -> bool:
    source = _tables(series(rng, kind, planted=planted), folder)
    finding = causal_sypi(source, TARGET, thesis=thesis)
    return _reported(finding.summary["causes"], planted)


def _granger(method: Method, rng: np.random.Generator, kind: str, folder: Path, *, planted: bool, thesis: bool) -> bool:
    source = _tables(series(rng, kind, planted=planted), folder)
    finding = causal_granger(source, [TARGET], settings=Settings(method), thesis=thesis)
    return _reported(finding.summary["causes"], planted)


CASES: dict[str, Callable[..., bool]] = {
    "sypi": _sypi,
    "granger": partial(_granger, "cmlp"),
    "granger --method gcmlp": partial(_granger, "gcmlp"),
    "granger --method gclstm": partial(_granger, "gclstm"),
    "granger --method var": partial(_granger, "var"),
}
