"""The causal methods' error rates and speed, beside causal-learn, tigramite and Lasso-Granger.

python benchmarks/causes.py [speed | rates | pairs | kernels | features | sypi | multitask]...

`rates` is all five after it. The pairs are read from LABCTL_TEST_DATA.
"""

import io
import sys
import tracemalloc
import warnings
import zipfile

import numpy as np
import pandas as pd
from causallearn.search.FCMBased.ANM.ANM import ANM
from causallearn.search.FCMBased.lingam import DirectLiNGAM
from causallearn.utils.KCI.KCI import KCI_CInd, KCI_UInd
from scipy.stats import spearmanr
from sklearn.linear_model import Lasso
from tigramite.data_processing import DataFrame
from tigramite.independence_tests.parcorr import ParCorr
from tigramite.pcmci import PCMCI

import graphs
from common import DATA, best_time, report
from labctl.causal import kernels, multitask, pair
from labctl.causal.features import select_causes
from labctl.causal.sypi import sypi

PEER_ROWS = 300  # of each pair, for both sides' additive-noise test: causal-learn's is cubic in them
VERSIONS = {"": False, " --thesis": True}


def names(count):
    return [str(number) for number in range(count)]


def peak_mb(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return peak


def by_sypi(data, **options):
    return np.array([test.cause for test in sypi([data], names(data.shape[1]), **options)])


def by_pcmci(data):
    """Only links into the target are searched for, as in SyPI."""
    size = data.shape[1]
    links = {to: {} for to in range(size)} | {size - 1: {(j, -lag): "-?>" for j in range(size) for lag in range(1, 6)}}
    result = PCMCI(DataFrame(data), ParCorr()).run_pcmci(link_assumptions=links, tau_min=1, tau_max=5, pc_alpha=0.05)
    return (result["p_matrix"][:-1, -1, 1:] < 0.01).any(axis=1)


def by_lasso_granger(data):
    lagged = np.stack([data[5 - lag : -lag] for lag in range(1, 6)], axis=2)
    weights = Lasso(0.01, precompute=True).fit(lagged.reshape(len(lagged), -1), data[5:, -1]).coef_
    return (np.abs(weights.reshape(-1, 5)) > 0.1).any(axis=1)[:-1]


def speed(rng):
    for rows in (150, 800, 8000):
        before, now, response, _ = graphs.feature_graph(rng, 152, rows, 0.01)

        def ours(data=(before, now, response)):
            return select_causes(*data, names(152), thesis=True)  # the same three tests as the peer's

        def default(data=(before, now, response)):
            return select_causes(*data, names(152))

        def theirs(before=before, now=now, response=response[:, None]):
            for k in range(152):
                p, m = before[:, [k]], now[:, [k]]
                KCI_UInd().compute_pvalue(p, m), KCI_UInd().compute_pvalue(m, response)
                KCI_CInd().compute_pvalue(p, response, m)

        seconds = best_time(ours, 3 if rows < 8000 else 1)
        peer = best_time(theirs, 1) if rows < 8000 else None
        beside = f"causal-learn {peer:.1f} s, {peer / seconds:.0f}x" if peer else ""
        report(f"features --thesis, 152 x {rows} trials", f"{seconds:.2f} s", f"{peak_mb(ours):.0f} MB", beside)
        report(f"features, 152 x {rows} trials", f"{best_time(default, 1):.2f} s", f"{peak_mb(default):.0f} MB")
    for rows in (2000, 20_000):
        data = graphs.series_graph(np.random.default_rng(5), 7, 1, rows)[0]
        seconds, peer = best_time(lambda data=data: by_sypi(data), 10), best_time(lambda data=data: by_pcmci(data))
        memory = peak_mb(lambda data=data: by_sypi(data))
        report(
            f"sypi, 8 series x {rows}",
            f"{1000 * seconds:.1f} ms",
            f"{memory:.0f} MB",
            f"PCMCI {1000 * peer:.0f} ms, {peer / seconds:.0f}x",
        )


def kernel_rates(rng):
    for rows in (150, 800):
        x, y, z = graphs.confounded(rng, 1000, rows)
        nulls = kernels.independence(x, rng.permuted(y, axis=1)), kernels.conditional_independence(x, y, z)
        report(
            f"1,000 true nulls of {rows} rows rejected: HSIC, conditional", *(f"{(p < 0.05).mean():.1%}" for p in nulls)
        )
    x, y, z = graphs.confounded(rng, 100, 200, link=0.4)
    for width in ("median", "empirical"):
        plain = [KCI_UInd(est_width=width).compute_pvalue(*one)[0] for one in zip(x, y, strict=True)]
        conditional = [KCI_CInd(est_width=width).compute_pvalue(*one)[0] for one in zip(x, y, z, strict=True)]
        pairs = (kernels.independence(x, y), plain), (kernels.conditional_independence(x, y, z), conditional)
        report(f"rank correlation with KCI, {width} width", *(f"{spearmanr(*both).statistic:.3f}" for both in pairs))


def feature_rates(rng):
    """The graphs are dense, so few features are no cause. Each rate is therefore given with its count."""
    for count in (5, 20, 50):
        for rows in (100, 400):
            drawn = [
                graphs.feature_graph(rng, count, rows, density) for density in (0.2, 0.3, 0.4, 0.5) * (200 // count)
            ]
            truth = np.concatenate([one[-1] for one in drawn])
            for label, thesis in VERSIONS.items():
                cause = np.concatenate([select_causes(*one[:-1], names(count), thesis=thesis).cause for one in drawn])
                rates = (f"{cause[which].mean():.1%} of {which.sum()}" for which in (truth, ~truth))
                report(f"features{label}, {count} x {rows}: causes, others flagged", *rates)


def sypi_rates(rng):
    methods = {
        "sypi": by_sypi,
        "sypi --thesis": lambda data: by_sypi(data, thesis=True),
        "sypi --lags lasso": lambda data: by_sypi(data, lags="lasso"),
        "Lasso-Granger": by_lasso_granger,
        "PCMCI": by_pcmci,
    }
    for cyclic in (False, True):
        drawn = [graphs.series_graph(rng, n := rng.integers(2, 9), 1 + n % 2, 2000, cyclic=cyclic) for _ in range(300)]
        direct, ancestor = (np.concatenate([one[k] for one in drawn]) for k in (1, 2))
        for name, method in methods.items():
            cause = np.concatenate([method(data) for data, _, _ in drawn])
            what = f"{name}, {'stable cyclic' if cyclic else 'acyclic'}: false, direct missed"
            report(what, f"{cause[~ancestor].mean():.1%}", f"{1 - cause[direct].mean():.1%}")


def tuebingen_pairs():
    folder = DATA / "pairs"
    with zipfile.ZipFile(folder / "tuebingen_odd.zip") as archive:
        for number, cause, last_cause, effect, last_effect, weight in np.loadtxt(folder / "pairmeta.txt"):
            if (cause, effect) == (last_cause, last_effect):
                table = pd.read_csv(io.BytesIO(archive.read(f"pair.{number:.0f}.txt")), sep="\t")
                yield weight, *table.iloc[:, [int(cause) - 1, int(effect) - 1]].to_numpy(float).T


def pair_rates(rng):
    rows, weights, dependent = [], [], []
    for weight, x, y in tuebingen_pairs():
        some = rng.permutation(len(x))[:PEER_ROWS]
        a, b = (((values[some] - values[some].mean()) / values[some].std())[:, None] for values in (x, y))
        forwards, backwards = ANM().cause_or_effect(a, b)
        found = pair.directions(x, y, dependent=True)
        both = np.column_stack([x, y])
        dependent.append([pair.p_dependence([both], in_time_order=order) < pair.ALPHA for order in (True, False)])
        worth = {one.method: {"x->y": 1, "undecided": 0.5, "y->x": 0}[one.direction] for one in found}
        rows.append(
            {one.method: one.score > 0 for one in found}
            | {f"{method}, undecided as half": worth[method] if dependent[-1][0] else 0.5 for method in worth}
            | {f"{method} --thesis, undecided as half": worth[method] for method in worth}
            | {f"anm on {PEER_ROWS} rows": pair.anm(x[some], y[some]) > 0}
            | {f"causal-learn's ANM on {PEER_ROWS} rows": (np.sign(forwards - backwards) + 1) / 2}
            | {"causal-learn's DirectLiNGAM": DirectLiNGAM().fit(np.column_stack([x, y])).causal_order_[0] == 0}
        )
        weights.append(weight)
    report(f"of {len(rows)} pairs, dependent: by default, with --unordered", *map(str, np.sum(dependent, axis=0)))
    for name in rows[0]:
        report(
            f"{len(rows)} pairs, weighted accuracy: {name}",
            f"{np.average([row[name] for row in rows], weights=weights):.1%}",
        )


def multitask_rates(rng):
    results = multitask.evaluate(graphs.participants(rng), names(100)).values()
    errors = np.mean([[one.error, one.mean_error, one.prior_error, one.own_error] for one in results], axis=0)
    report("multitask, 26 participants: updated, own mean, prior, own ridge", *(f"{error:.2f}" for error in errors))


if __name__ == "__main__":
    rates = {
        "pairs": pair_rates,
        "kernels": kernel_rates,
        "features": feature_rates,
        "sypi": sypi_rates,
        "multitask": multitask_rates,
    }
    parts = {"speed": [speed], "rates": [*rates.values()]} | {name: [part] for name, part in rates.items()}
    with warnings.catch_warnings(action="ignore"):
        for part in (part for name in sys.argv[1:] or ("speed", "rates") for part in parts[name]):
            part(np.random.default_rng(2027))
