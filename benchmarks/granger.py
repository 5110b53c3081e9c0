"""Granger causality's accuracy: the thesis's tables 5.1 to 5.17, each method choosing its own penalty, and null data.

python benchmarks/granger.py [tables | methods | default | nulls]      NetSim is read from LABCTL_TEST_DATA.

Seeds under 100 and NetSim 1, 2 and 6 served to design `cmlp`'s training; these seeds and NetSim 3, 5 and 7 did not.
"""

import sys
from functools import partial

import numpy as np
from sklearn.metrics import average_precision_score, roc_auc_score

import dynamics
from common import DATA, report
from labctl.causal.granger.inference import Problem, infer
from labctl.causal.granger.prepare import prepare
from labctl.causal.granger.settings import Settings

FIRST_SEED, LENGTHS = 1000, (500, 1000, 5000)
SMALL, LORENZ = Settings("gcmlp", penalty=0.1, joint=30), Settings("gcmlp", penalty=0.01)
MODELS = {
    "linear": (dynamics.linear, SMALL),
    "nonlinear": (dynamics.nonlinear, SMALL),
    "interaction": (dynamics.interaction, SMALL),
    "categorical": (dynamics.categorical, LORENZ),
    "banded": (dynamics.banded, LORENZ),
    "lorenz-10": (dynamics.lorenz, LORENZ),
    "lorenz-40": (partial(dynamics.lorenz, forcing=40), LORENZ),
    "netsim": (None, Settings("gcmlp", penalty=0.05)),
}
# The thesis's means and twice their standard deviations, in thousandths: AUROC, then AUPR, for each size in turn.
THESIS = """
linear       var       1000 0 1000 0      1000 0 1000 0      1000 0 1000 0
linear       gcmlp     956 179 972 105    983 111 989 66     998 44 999 26
nonlinear    var       550 704 650 461    500 725 630 441    545 726 655 465
nonlinear    gcmlp     920 545 960 273    1000 0 1000 0      1000 0 1000 0
interaction  var       545 712 650 461    575 730 675 479    540 748 660 469
interaction  gcmlp     1000 0 1000 0      1000 0 1000 0      1000 0 1000 0
lorenz-10    var       922 33 785 77
lorenz-10    gcmlp     975 17 901 61
lorenz-40    var       745 64 464 10
lorenz-40    gcmlp     810 72 546 133
netsim       var       549 282 349 234    566 182 182 143    559 178 126 81     717 279 550 348    752 176 418 265    799 222 621 301
netsim       gcmlp     592 364 444 384    654 165 283 188    656 142 208 115    733 278 569 390    795 171 491 272    791 231 649 278
categorical  var       1000 0 1000 0      1000 0 1000 0      1000 0 1000 0
categorical  gcmlp     997 38 998 29      1000 0 1000 0      1000 0 1000 0
banded       var       820 202 873 111    831 220 882 118    847 227 889 133
banded       gcmlp     1000 0 1000 0      1000 0 1000 0      1000 0 1000 0
linear       reversed  890 263 928 175    932 209 955 135    906 267 929 209
nonlinear    reversed  650 959 825 479    690 930 845 465    1000 0 1000 0
interaction  reversed  710 912 855 456    950 438 975 219    1000 0 1000 0
lorenz-10    reversed  948 36 814 100     987 11 944 44      989 4 946 21
banded       reversed  901 223 939 123    952 174 970 103    1000 0 1000 0
"""  # noqa: E501
SIMULATIONS = (1, 2, 3, 5, 6, 7)


def data_sets(model, size, count):
    """`size` is a length, or the number of one of NetSim's simulations."""
    for number in range(count):
        rng = np.random.default_rng(FIRST_SEED + number)
        yield dynamics.netsim(DATA, size, number) if model == "netsim" else MODELS[model][0](rng, size)


def links(columns, settings, *, backwards=False, resamples=0):
    series = prepare({"one": columns})
    series = series.reversed() if backwards else series
    return infer(Problem(series, [*map(series.target, series.names)], settings), resamples=resamples)


def accuracy(strength, truth):
    """Return AUROC and AUPR off the diagonal, and how often a one-way edge outranks its reverse."""
    off, one_way = ~np.eye(len(truth), dtype=bool), truth & ~truth.T
    right_way = (np.sign(strength - strength.T)[one_way].mean() + 1) / 2
    return roc_auc_score(truth[off], strength[off]), average_precision_score(truth[off], strength[off]), right_way


def mean_accuracy(model, size, count, settings, backwards=False):
    scores = [
        accuracy(links(columns, settings, backwards=backwards).strength, truth.T if backwards else truth)
        for columns, truth in data_sets(model, size, count)
    ]
    return np.mean(scores, axis=0)


def tables():
    report("20 data sets a cell; * is outside the thesis's spread", "AUROC (thesis)", "AUPR (thesis)")
    for model, method, *figures in map(str.split, THESIS.strip().splitlines()):
        settings = Settings("var") if method == "var" else MODELS[model][1]
        cells = np.reshape(figures, (-1, 2, 2)).astype(int) / 1000
        for size, cell in zip(SIMULATIONS if model == "netsim" else LENGTHS, cells, strict=False):
            ours = mean_accuracy(model, size, 20, settings, backwards=method == "reversed")
            texts = [
                f"{own:.3f} ({mean:.3f} ± {spread:.3f}){'*' if abs(own - mean) > spread + 0.0005 else ' '}"
                for own, (mean, spread) in zip(ours, cell, strict=False)
            ]
            report(f"{model} {size}, {method}", *texts)


def methods():
    names, rows = ("cmlp", "gcmlp", "gclstm", "var"), []
    report("AUROC with a penalty of its own choice, 10 data sets", *(f"{name:>6}" for name in names))
    for model in MODELS:
        for size in SIMULATIONS if model == "netsim" else LENGTHS[:1]:
            rows.append([mean_accuracy(model, size, 10, Settings(name))[0] for name in names])
            report(f"{model} {size}", *(f"{score:6.3f}" for score in rows[-1]))
    report("mean", *(f"{score:6.3f}" for score in np.mean(rows, axis=0)))


def default():
    report("the default method", "AUROC", " AUPR", "edge outranks its reverse")
    for model, size, count in [
        ("lorenz-10", 500, 20),
        ("lorenz-40", 500, 20),
        *(("netsim", k, 25) for k in SIMULATIONS),
    ]:
        report(f"{model} {size}", *(f"{score:.3f}" for score in mean_accuracy(model, size, count, Settings())))
    plain = [
        accuracy(np.abs(np.corrcoef([*one.values()]).round(9)), truth) for one, truth in data_sets("netsim", 3, 25)
    ]
    report("netsim 3, plain correlation", *(f"{score:.3f}" for score in np.mean(plain, axis=0)))


def nulls():
    for causes, runs in ((0, 60), (3, 20)):
        for name in ("cmlp", "var"):
            found = []
            for seed in range(FIRST_SEED, FIRST_SEED + runs):
                rng = np.random.default_rng(seed)
                series = prepare({str(night): dynamics.sleep(rng, 500, 50, causes) for night in range(8)})
                problem = Problem(series, [series.target("stage=rem")], Settings(name))
                found.append(infer(problem, resamples=30 * (name != "var")).discovered[0])
            true, false = (part.sum(axis=1) for part in np.split(np.array(found), [causes], axis=1))
            figures = (
                f"{false.mean():.2f} false a run",
                f"in {np.mean(false > 0):.0%} of runs",
                f"{true.mean():.1f} true",
            )
            report(f"{len(found)} runs, 50 slow series, {causes} causes: {name}", *figures)
    for model in ("linear", "nonlinear", "interaction", "banded", "lorenz-10", "lorenz-40"):
        sets = data_sets(model, 500, 5 if "lorenz" in model else 40)
        found = [(links(columns, Settings(), resamples=30).discovered, truth) for columns, truth in sets]
        false = np.mean([(marks & ~truth).sum() / max(marks.sum(), 1) for marks, truth in found])
        power = np.mean([marks[truth].mean() for marks, truth in found])
        report(f"{len(found)} runs, {model}: discoveries that are false, links found", f"{false:.1%}", f"{power:.1%}")


if __name__ == "__main__":
    parts = {part.__name__: part for part in (default, nulls, tables, methods)}
    for part in sys.argv[1:] or parts:
        parts[part]()
