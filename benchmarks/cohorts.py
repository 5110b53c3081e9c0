"""Whole simulated studies: how well a frozen predictor does, and how often policy `wait` opens the gate wrongly.

python benchmarks/cohorts.py [FIRST_SEED]
"""

import shutil
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from common import report
from labctl.config.simulation import Simulation
from labctl.config.steps import Predict
from labctl.predictor.model import favourable
from labctl.predictor.spec import FeatureSpec
from labctl.runner import launch
from labctl.runner.job import Options
from labctl.session.events import Look
from labctl.store.study import Study
from labctl.study.analyze import analyze
from labctl.study.parallel import Workers
from labctl.study.simulate import SMALL, simulate
from labctl.study.train import train_on_study
from labctl_sim.participant import D_PRIME, RESPONDER_SHARE

TRAINING, VALIDATION, COHORTS = 19, 22, 5
BEST_THRESHOLD = np.log((1 - RESPONDER_SHARE) / RESPONDER_SHARE) / D_PRIME  # Bayes' rule on the planted gamma


def cohort(folder, seed):
    """Day 1 plays no part in the predictor, so it is left out."""
    start = time.perf_counter()
    truth = {
        row["participant"]: row
        for row in simulate(folder, TRAINING + VALIDATION, protocols=SMALL[1:], channels=32, seed=seed)
    }
    seconds = time.perf_counter() - start
    Study(folder).unblind("benchmark")
    model = train_on_study(folder, only=list(truth)[:TRAINING])
    rows = analyze(folder, model=model)["validation"]["participants"]
    shutil.rmtree(folder)
    rows = [row for row in rows if row["participant"] in list(truth)[TRAINING:]]
    planted = np.array([truth[row["participant"]]["responder"] for row in rows])
    best = np.array([truth[row["participant"]]["gamma"] > BEST_THRESHOLD for row in rows])
    refused = sum(row["predicted"] is None for row in rows)  # they count as wrong
    scores = np.mean([row["predicted"] for row in rows] == planted), np.mean(best == planted), np.mean(~planted)
    band = "{:g}-{:g} Hz".format(*model.features.band)
    report(
        f"seed {seed}, simulated in {seconds:.0f} s; chose {band}",
        f"p = {model.training['max_statistic_p']:.3f}, {refused} refused",
        *(f"{score:.1%}" for score in scores),
    )
    return model, scores


def looks(model_path, effect, seed):
    """Return the features at each look of a whole default wait, which a threshold of 1 never cuts short."""
    with tempfile.TemporaryDirectory() as name:
        (protocol := Path(name, "wait.yaml")).write_text(
            f"name: w\nsteps: [predict: {{model: {model_path}, policy: wait, threshold: 1, looks: 55}}]"
        )
        rig = Simulation(channels=32, traits={"effect": effect})
        session = launch.run(
            protocol, "P", study=Path(name), rig=rig, options=Options(fast=True, report=False), seed=seed
        )
        return [None if look.result.reason else list(look.result.log_power.values()) for look in session.messages(Look)]


def waiting(folder, models, first_seed):
    models = [model for model in models if model.features == FeatureSpec() and not model.unproven()]
    (folder / "model.json").write_text(models[0].model_dump_json())
    default = Predict()
    for who, effect, count in (("non-responders", 0.0, 120), ("responders", 1.0, 30)):
        seeds = range(1000 * first_seed, 1000 * first_seed + count)
        runs = Workers().map("", partial(looks, folder / "model.json", effect), seeds)
        paths = [np.array([model.probability(look) if look else 0 for look in run]) for run in runs for model in models]

        def opened(threshold, in_a_row, paths=paths):
            return np.mean([(np.convolve(path >= threshold, np.ones(in_a_row)) == in_a_row).any() for path in paths])

        report(
            f"gate opens for {count} {who}, {len(models)} models",
            f"first look: {np.mean([path[0] > 0.5 for path in paths]):.1%}",
            f"any look: {opened(0.5, 1):.1%}",
            f"0.95 six times: {opened(0.95, 6):.1%}",
            f"default rule: {opened(favourable(models[0]), default.looks):.1%}",
        )


def main(first_seed=201):
    with tempfile.TemporaryDirectory() as name:
        simulate(both_days := Path(name, "both days"), 2, protocols=SMALL, channels=32, seed=first_seed)
        size = sum(path.stat().st_size for path in both_days.rglob("*")) / 2
        report("the small variant, both days", f"{size / 1e6:.0f} MB a participant", f"{41 * size / 1e9:.1f} GB for 41")
        report("accuracy against the planted truth", "labctl", "best", "larger class")
        results = [cohort(Path(name, "study"), first_seed + k) for k in range(COHORTS)]
        report("mean", *(f"{score:.1%}" for score in np.mean([scores for _, scores in results], axis=0)))
        waiting(Path(name), [model for model, _ in results], first_seed)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
