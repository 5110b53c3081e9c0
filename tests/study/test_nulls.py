"""A sample of `benchmarks/nulls.py`. It is too small to show a rate of 10 %, but a gross failure shows."""

import pytest

from nuisances import KINDS
from null_cases import CASES, count

SLOW = "causal granger", "causal granger --method gcmlp", "causal granger --method gclstm"


@pytest.mark.parametrize("command", [command for command in CASES if command not in SLOW])
@pytest.mark.cohort
def test_noise_seldom_gives_a_finding_and_a_planted_effect_does(command):
    assert sum(count(command, kind, range(2)) for kind in KINDS) <= 3  # of 16
    assert count(command, "drift", range(4), planted=True) >= 2


@pytest.mark.cohort
def test_the_same_of_granger_with_networks():
    assert count("causal granger", "all", range(3)) <= 1
    assert count("causal granger", "drift", range(2), planted=True) == 2


@pytest.mark.parametrize("command", ["analyze", "causal features", "causal multitask", "causal pair"])
def test_the_noise_does_mislead_the_thesis_methods(command):
    assert count(command, "all", range(4), thesis=True) >= 2
