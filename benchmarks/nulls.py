"""How often each command reports something in noise, and how often it finds a planted effect.

python benchmarks/nulls.py [RUNS] [COMMAND ...]

The default gets RUNS runs on each kind of noise, times its share.
The thesis's version, and planted effects, get a tenth of that.
"""

import sys

import numpy as np

from common import DATA, report
from labctl.study.parallel import Workers
from nuisances import KINDS
from null_cases import CASES, count
from null_studies import real_durations, real_responses

FIRST_SEED = 20_000  # the tests, and the work on the methods, used lower ones
SHARE_OF_RUNS = {
    "analyze": 3,  # it is quick, and allows itself 7.5 %, which takes many runs to tell from 10 %
    "analyze --model": 0.5,
    "causal multitask": 0.25,
    "causal pair": 0.5,
    "causal granger": 0.25,
    "causal granger --method gcmlp": 0.1,
    "causal granger --method gclstm": 0.05,
}


def rate(task):
    command, kind, runs, planted, thesis = task
    return count(command, kind, range(FIRST_SEED, FIRST_SEED + runs), planted=planted, thesis=thesis) / runs


def commands(runs, names):
    report("", *KINDS)
    for command in names:
        own_runs = round(runs * SHARE_OF_RUNS.get(command, 1))
        for planted in (False, True):
            for thesis in (False, True):
                row_runs = max(min(own_runs, runs) // 10, 1) if planted or thesis else own_runs
                rates = Workers().map("", rate, [(command, kind, row_runs, planted, thesis) for kind in KINDS])
                title = f"{command}{' --thesis' * thesis}, {'planted' if planted else 'noise'} ({row_runs})"
                report(title, *(f"{share:.1%}" for share in rates), f"mean {np.mean(rates):.1%}")


def real_reaches(cohorts=100):
    durations = real_durations(DATA / "reaching/unstimulated_trials.csv")
    rng = np.random.default_rng(FIRST_SEED)

    def responses(reach, **how):
        return [one for _ in range(cohorts) for one in real_responses(rng, durations, reach, **how)]

    ways = {"own drift": (True, False), "public drift": (False, False), "thesis": (True, True)}
    for reach in ((0.2, 0.2), (0.15, 0.25), (0.15, 0.45)):
        for name, (first_day, thesis) in ways.items():
            null, faster = (responses(reach, gain=gain, first_day=first_day, thesis=thesis) for gain in (0, 0.1))
            report(
                f"real reaches of {reach[0]}-{reach[1]} m, {name}",
                f"significant: {np.mean([one.p_value < 0.05 for one in null]):.1%}",
                f"a gain of 10 % is found: {np.mean([one.responder for one in faster]):.1%}",
            )


if __name__ == "__main__":
    if not sys.argv[2:]:
        real_reaches()
    commands(int(sys.argv[1]) if sys.argv[1:] else 200, sys.argv[2:] or CASES)
