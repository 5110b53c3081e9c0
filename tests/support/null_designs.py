"""Studies of the bundled designs in which no condition does anything."""

from dataclasses import replace

import numpy as np

from labctl.config.bundled import find_design
from labctl.config.design import Design
from labctl.study.analysis.contrasts import Cohort
from labctl.study.analysis.imagined import OF_ALPHA, OF_SPEED, Population

NAMES = "three-way", "two-days", "parallel", "alpha-rest"


def design_and_population(name, seed, **spread):
    """Each block lies a little above the last, whatever its condition."""
    design = Design.load(find_design(name))
    usual = OF_ALPHA if design.declaration.outcome.band else OF_SPEED
    return design, Population(design, replace(usual, **spread), np.random.default_rng(seed))


def one_of(studies, index):
    return replace(studies, values=studies.values[index], baselines=studies.baselines[index])


def of_real_reaches(rng, durations, *, is_parallel):
    """Cut four blocks from each of twelve people's real reaches: a baseline and a block, twice."""
    speeds = []
    for seconds in durations:
        size = min(50, len(seconds) // 4)
        start = rng.integers(len(seconds) - 4 * size + 1)
        speeds.append((1 / seconds[start : start + 4 * size]).reshape(2, 2, size).mean(axis=2))
    periods = rng.permutation([[0, 1], [1, 0]] * (len(speeds) // 2))
    baselines, values = np.take_along_axis(np.array(speeds), periods[..., None], axis=1).transpose(2, 0, 1)
    values = np.where(is_parallel & (periods == 1), np.nan, values)
    return Cohort(("real", "sham"), values, baselines, periods, np.zeros(len(speeds), int), is_parallel)
