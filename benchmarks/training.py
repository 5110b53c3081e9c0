"""The search beside scikit-learn, a small cohort's model on newcomers, and SOBI beside MNE's extended Picard."""

import sys
import time
import warnings

import mne
import numpy as np
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis

from common import report
from labctl.config.simulation import Simulation
from labctl.eeg.power import highpass
from labctl.eeg.sobi import sobi
from labctl.predictor import grid
from labctl.predictor.discriminant import cautious_lda, plain_lda
from labctl.predictor.model import predict
from labctl_sim.devices.base import Current
from labctl_sim.participant import Participant, generator
from labctl_sim.scalp import Scalp
from newcomers import SHAPES, brier, filtered, forecasts, measured, simulated, trained

PEER_PERMUTATIONS = 100  # as many as the loop finishes in a minute


def timed(work):
    start = time.perf_counter()
    return work(), time.perf_counter() - start


def search():
    rng = np.random.default_rng(1)
    features, responder = rng.normal(size=(24, 19, 3)), np.arange(19) < 7
    labels = rng.permuted(np.tile(responder, (PEER_PERMUTATIONS, 1)), axis=1)
    ours = min(timed(lambda: grid.search(features, responder))[1] for _ in range(3))

    def fold(setting, labelling, out):
        rest = np.arange(19) != out
        return LinearDiscriminantAnalysis().fit(setting[rest], labelling[rest]).predict(setting[~rest])[0]

    predictions, seconds = timed(lambda: [[[fold(s, y, out) for out in range(19)] for y in labels] for s in features])
    few = min(timed(lambda: grid.search(features, responder, permutations=PEER_PERMUTATIONS))[1] for _ in range(3))
    same = np.array_equal(predictions, grid.leave_one_out(features, labels.astype(float)) > 0)
    report("24 settings x 1,000 permutations, with nested accuracy", f"{1000 * ours:.0f} ms")
    report(
        f"with {PEER_PERMUTATIONS} permutations",
        f"{1000 * few:.0f} ms",
        f"a scikit-learn loop {seconds:.0f} s",
        f"{seconds / few:,.0f}x",
        f"same predictions: {same}",
    )

    null = [
        grid.search(np.random.default_rng(1000 + k).normal(size=(24, 19, 3)), responder, seed=k) for k in range(200)
    ]
    report(
        "200 null cohorts",
        f"best of 24: {np.mean([one.accuracy.max() for one in null]):.3f}",
        f"nested: {np.mean([one.nested_accuracy for one in null]):.3f}",
        f"larger class: {null[0].majority:.3f}",
        f"max-statistic rejects {np.mean([one.max_statistic_p < 0.05 for one in null]):.1%}",
    )


def probabilities():
    for shape in SHAPES:
        ours, plain = (
            forecasts(np.random.default_rng(1000), fit, shape, d_prime=1.5, cohorts=2000)
            for fit in (cautious_lda, plain_lda)
        )
        scores = brier(*ours), brier(*plain)
        sure = [
            f"{responder[given > 0.9].mean():.0%} of {np.mean(given > 0.9):.1%}" for given, responder in (ours, plain)
        ]
        report(
            f"Brier, {shape}",
            *(f"{score:.3f}" for score in scores),
            f"{1 - scores[0] / scores[1]:.1%} lower",
            f"over 0.9, respond: {sure[0]}, against {sure[1]}",
        )


def strangers():
    """Five models of 19 people with rests of a minute, each on the same 100 newcomers."""
    models = [trained(seed, 60) for seed in range(1000, 1005)]
    changes = {
        "as they are": lambda rest: rest,
        "10 s of the rest": lambda rest: rest[:5000],
        "low-pass at 100 Hz": lambda rest: filtered(rest, 100, "lowpass"),
        "low-pass at 150 Hz": lambda rest: filtered(rest, 150, "lowpass"),
        "high-pass at 10 Hz": lambda rest: filtered(rest, 10, "highpass"),
    }
    predicted = {name: [] for name in changes}
    for number in range(100):
        rest = simulated(1005, number, 60)[1]
        for name, change in changes.items():
            features = measured(change(rest))
            predicted[name] += [predict(features, model).prediction is not None for model in models]
    for name, given in predicted.items():
        report(f"newcomers who get a prediction, {name}", f"{np.mean(given):.1%}")


def rest_of(channels, minutes):
    head = Scalp(Participant.draw(Simulation(seed=9)), channels, generator(9))
    pieces = [head.read(1000, moving=False, current=Current()) for _ in range(30 * minutes)]
    data = highpass(np.concatenate(pieces).T, 500)
    return list(head.labels), data - data.mean(axis=0)


def components():
    _, data = rest_of(124, 20)
    _, ours = timed(lambda: sobi(np.split(data, 4, axis=1), 500))
    report("SOBI, 64 components of 124 channels x 20 min", f"{ours:.1f} s")

    labels, data = rest_of(32, 2)  # on which Picard converges
    _, ours = timed(lambda: sobi([data], 500, n_components=20))
    raw = mne.io.RawArray(data * 1e-6, mne.create_info(labels, 500, "eeg"), verbose="error")
    picard = mne.preprocessing.ICA(20, method="picard", fit_params={"ortho": False, "extended": True}, rng=0)
    with warnings.catch_warnings(action="ignore"):
        _, theirs = timed(lambda: picard.fit(raw, verbose="error"))
    assert picard.n_iter_ < picard.max_iter - 1
    report(
        "20 components of 32 channels x 2 min",
        f"SOBI {ours:.2f} s",
        f"MNE's extended Picard {theirs:.1f} s, in {picard.n_iter_} iterations",
        f"{theirs / ours:.0f}x",
    )


if __name__ == "__main__":
    for part in (search, probabilities, strangers, components):
        if part.__name__ in (sys.argv[1:] or [part.__name__]):
            part()
