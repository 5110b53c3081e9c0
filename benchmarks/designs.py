"""The contrasts on studies with no effect, power against its closed form, and each bundled design as it is rehearsed.

python benchmarks/designs.py [nulls | power | peaks | rehearsals]
"""

import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
from statsmodels.stats.power import TTestIndPower, TTestPower

from common import DATA, LABCTL, report, timed
from labctl.config.design import Contrast
from labctl.eeg.peaks import find_summit, spectrum_of
from labctl.predictor.offline import read_rest
from labctl.predictor.rhythms import own_frequency
from labctl.predictor.spec import FeatureSpec
from labctl.streams.recordings import open_eeg
from labctl.study.analysis import contrasts
from labctl.study.power import power_at
from null_designs import NAMES, design_and_population, of_real_reaches, one_of
from null_studies import real_durations

STUDIES = 1000
PEOPLE = 23  # which no design can balance


def report_errors(title, rows):
    for name, own in pd.DataFrame(rows).groupby("name"):
        report(
            f"{title}, {name}",
            f"rejects {np.mean(own.p_value < 0.05):.1%}",
            f"covers {np.mean((own.low < 0) & (own.high > 0)):.1%}",
            f"randomisation test rejects {np.mean(own.p_randomisation < 0.05):.1%}",
        )


def nulls():
    for name in NAMES:
        design, population = design_and_population(name, seed=100)
        studies = (one_of(population.studies(1, PEOPLE, {}), 0) for _ in range(STUDIES))
        report_errors(name, [row for study in studies for row in contrasts.tested(study, design.contrasts)])
    rng, durations = np.random.default_rng(100), real_durations(DATA / "reaching/unstimulated_trials.csv")
    for allocation in ("crossover", "parallel"):
        cohorts = (of_real_reaches(rng, durations, is_parallel=allocation == "parallel") for _ in range(STUDIES))
        rows = [contrasts.tested(cohort, [Contrast("real", "sham")])[0] for cohort in cohorts]
        report_errors(f"real reaches, {allocation}", rows)


def power():
    """With no drift, and no level of the person or the day, a baseline explains nothing and a t-test is the model."""
    for name, trials in (("two-days", 68), ("parallel", 68)):
        design, population = design_and_population(name, seed=100, person=0, day=0, drift=0, trial=0.4)
        size = 0.03 / (0.4 / np.sqrt(trials))
        gaps = []
        for people in (24, 36, 48, 72, 96):
            studies = population.studies(4000, people, {"real": 0.03})
            studies.baselines[:] = np.nan
            paired = TTestPower().power(size / np.sqrt(2), people, 0.05)
            closed = paired if name == "two-days" else TTestIndPower().power(size, people / 2, 0.05)
            gaps.append(100 * abs(power_at(studies, design.contrasts, design.contrasts[0]) - closed))
        report(f"power of {name} against statsmodels, five sizes", f"at most {max(gaps):.1f} points apart")
    for name in NAMES:
        with tempfile.TemporaryDirectory() as folder:
            times = [timed([*LABCTL, "power", name, "--effect", effect, "--out", folder], 1) for effect in (0.1, 0)]
        report(f"labctl power {name}", f"{times[0]:.1f} s", f"up to 300 participants {times[1]:.1f} s")


def peaks():
    spec, found = FeatureSpec(band=(8, 13), channels=("Pz",)), []
    for path in sorted((DATA / "eeg/eegmat").glob("*.edf")):
        halves = (read_rest(open_eeg(path, None), start=start, stop=start + 80) for start in (0, 80))
        found.append([own_frequency(half, spec).hz or np.nan for half in halves])
    gaps = np.abs(np.diff(found))
    figures = f"median {np.median(gaps):.2f} Hz apart", f"at most {gaps.max():.2f} Hz"
    report(f"own frequency in two 80 s halves of {len(found)} real rests", *figures)
    rng = np.random.default_rng(100)
    for seconds in (4, 10, 60):
        freqs = np.maximum(np.fft.rfftfreq(250 * seconds, 1 / 250), 1)
        noises = (np.fft.rfft(rng.normal(size=250 * seconds)) / freqs ** rng.uniform(0.5, 1) for _ in range(STUDIES))
        summits = [find_summit(spectrum_of([np.fft.irfft(one)], 250), spec.band, (50.0,)) for one in noises]
        report(
            f"clear peaks in {STUDIES} runs of {seconds} s of 1/f noise",
            f"{sum(one.is_clear for one in summits if one)}",
        )


def rehearsals():
    def run(*arguments):
        start = time.perf_counter()
        output = subprocess.check_output([*LABCTL, *map(str, arguments), "--json"], stderr=subprocess.DEVNULL)
        return json.loads(output), time.perf_counter() - start

    for name in NAMES:
        with tempfile.TemporaryDirectory() as folder:
            study = Path(folder, "study")
            _, simulating = run("simulate", study, "--design", name, "--small", "--seed", 100)
            run("unblind", study, "--reason", "it is over")
            found, analysing = run("analyze", study)
        for row in found["contrasts"]:
            figures = f"{row['share']:+.1%}", f"Holm's p {row['p_holm']:.2g}"
            report(f"{name}, {row['name']}", *figures, f"simulate {simulating:.0f} s", f"analyze {analysing:.1f} s")


if __name__ == "__main__":
    for part in sys.argv[1:] or ("nulls", "power", "peaks", "rehearsals"):
        {"nulls": nulls, "power": power, "peaks": peaks, "rehearsals": rehearsals}[part]()
