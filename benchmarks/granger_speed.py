"""Granger causality's speed beside a PyTorch loop over sub-networks, and one fit at the thesis's full size."""

import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd

import dynamics
from common import LABCTL, best_time, report, watched
from granger import LORENZ, accuracy, links

LAGS, HIDDEN, JOINT = 5, 30, 50


def by_pytorch(columns):
    """The same network and training as `gcmlp`, as one would first write it."""
    import torch
    from torch import nn

    data = torch.tensor(np.column_stack([*columns.values()]), dtype=torch.float32)
    data, size, strengths = (data - data.mean(0)) / data.std(0), len(columns), []
    for target in range(size):
        own = [nn.Sequential(nn.Linear(LAGS, HIDDEN), nn.ReLU(), nn.Linear(HIDDEN, HIDDEN), nn.ReLU()) for _ in columns]
        joint = nn.Sequential(nn.Linear(size * HIDDEN, JOINT), nn.ReLU(), nn.Linear(JOINT, 1))
        gates = nn.Parameter(torch.full((size,), 1 / size))
        optimiser = torch.optim.Adam([gates, *nn.ModuleList([*own, joint]).parameters()], 0.001)
        for row in LAGS + torch.randperm(len(data) - LAGS):
            parts = [gates[k] * network(data[row - LAGS : row, k]) for k, network in enumerate(own)]
            error = joint(torch.cat(parts))[0] - data[row, target]
            optimiser.zero_grad()
            (error**2 + LORENZ.penalty * (0.8 * gates.abs() + 0.2 * gates**2).sum()).backward()
            optimiser.step()
        strengths.append(gates.detach().abs().numpy())
    return np.array(strengths)


def lorenz():
    columns, truth = dynamics.lorenz(np.random.default_rng(2027), 500)
    first, compiled = (best_time(lambda: links(columns, LORENZ), repeats) for repeats in (1, 5))
    score, start = accuracy(links(columns, LORENZ).strength, truth)[0], time.perf_counter()
    peer_score, peer = accuracy(by_pytorch(columns), truth)[0], time.perf_counter() - start
    report("gcmlp, 20 Lorenz targets", f"{compiled:.2f} s", f"{first:.1f} s at first", f"AUROC {score:.3f}")
    report("a PyTorch loop", f"{peer:.1f} s", f"{peer / compiled:.0f}x", f"AUROC {peer_score:.3f}")


def full_size():
    """Whole commands on fourteen tables, with the thesis's sizes of layers and batches (section 6.1.1)."""
    rng = np.random.default_rng(2027)
    with tempfile.TemporaryDirectory() as folder:
        paths = [Path(folder, f"night{night}.csv") for night in range(14)]
        for path in paths:
            pd.DataFrame(dynamics.sleep(rng, 2500, 1270, 3)).to_csv(path, index=False, float_format="%.4f")
        command = [*LABCTL, "causal", "granger", *paths, "--out", folder]
        command += ["--target", "stage=rem", "--lags", 30, "--resamples", 0, "--jobs", 1]
        for options in ("--penalty 0.02", "--method gcmlp --penalty 0.001 --hidden 100 --joint 200 --batch 100"):
            seconds, memory = watched([*command, *options.split()])
            top = " ".join(pd.read_csv(Path(folder, "causal-granger.tsv"), sep="\t").cause[:3])
            report(f"1,271 x 35,000, 30 lags, {options[:14]}", f"{seconds:.0f} s", f"{max(memory):.0f} MB", top)


if __name__ == "__main__":
    for part in sys.argv[1:] or ("lorenz", "full_size"):
        globals()[part]()
