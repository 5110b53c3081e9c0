"""Every command that reports findings, on noise."""

import tempfile
import zlib
from pathlib import Path

import numpy as np

import null_series
import null_studies
import null_trials

CASES = null_studies.CASES | {f"causal {name}": case for name, case in (null_trials.CASES | null_series.CASES).items()}


def count(command, kind, seeds, *, planted=False, thesis=False):
    """Return in how many runs it reported something. The default and the thesis's version see the same data."""
    found = 0
    for seed in seeds:
        rng = np.random.default_rng([seed, zlib.crc32(kind.encode())])
        with tempfile.TemporaryDirectory() as folder:
            found += bool(CASES[command](rng, kind, Path(folder), planted=planted, thesis=thesis))
    return found
