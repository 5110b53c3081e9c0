"""Granger causality on a study or on tables."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import combinations
from pathlib import Path
from typing import Any

import joblib
import numpy as np

from labctl.causal.granger import controls, inference
from labctl.causal.granger.inference import Links, Problem
from labctl.causal.granger.prepare import Preparation, prepare
from labctl.causal.granger.settings import Settings, default_method
from labctl.errors import InputError
from labctl.io.files import computer_folder
from labctl.report import granger as pictures
from labctl.study.causal.data import Columns, Data
from labctl.study.causal.finding import Finding, Rows
from labctl.study.causal.from_tables import from_tables
from labctl.study.causal.source import Source
from labctl.study.parallel import Workers

MAX_LINKS = 2_000_000
_MOST_COMPILED_BYTES = 100_000_000
THESIS_PENALTY, THESIS_THRESHOLD = 0.001, 0.0025


@dataclass(frozen=True)
class Checks:
    """How sure to be. `threshold` puts the thesis's rule in place of the false discovery rate."""

    resamples: int = inference.RESAMPLES
    threshold: float | None = None
    validate: bool = False
    controls: int = 0
    seed: int = 0
    keep_trends: bool = False


def causal_granger(
    source: Source,
    targets: Sequence[str] = (),
    *,
    columns: Sequence[str] = (),
    effects: bool = False,
    preparation: Preparation = Preparation(),
    settings: Settings | None = None,
    checks: Checks = Checks(),
    thesis: bool = False,
    scratch: Path | None = None,
) -> Finding:
    """Find the causes of `targets`, or of every series. With `effects`, time is reversed to find what they drive.

    Finished fits are kept in the folder `scratch`, so that a run which was interrupted goes on. Remove it once the
    result is saved.
    """
    settings = settings or Settings(default_method(thesis))
    if thesis:
        settings, checks = _as_published(settings, checks)
    named = [name.partition("=")[0] for name in targets]
    data = _read(source, columns, named, preparation)
    replicates = {group: _with_gaps(data, group) for group in data.groups}
    standards = tuple(map(data.find, preparation.standards))
    own = {name for name in data.names if name.casefold() in {target.casefold() for target in targets}}
    series = prepare(replicates, replace(preparation, standards=standards), not_intensities=own)
    chosen = list(dict.fromkeys(map(series.target, targets or series.names)))
    problem = Problem(series.reversed() if effects else series, chosen, settings, checks.seed, checks.keep_trends)

    if (count := len(chosen) * len(series.names)) > MAX_LINKS:
        raise InputError(f"That is {count:,} links, and the limit is {MAX_LINKS:,}. Use --target or --columns.")

    if settings.method != "var":
        _keep_compiled_networks()
    run = partial(_resumable, source.workers, scratch)
    analyse = partial(inference.infer, resamples=checks.resamples, threshold=checks.threshold, run=run)
    tuned = problem.with_penalty(run)
    validation = controls.validate(tuned, run) if checks.validate else []
    links = analyse(tuned)
    tables = {"validation": validation, "controls": controls.controls(problem, links, analyse, checks.controls)}

    rows, scores = _rows(links, series.names, effects)
    found = {
        target.name: [series.names[index] for index in np.flatnonzero(marks)]
        for target, marks in zip(chosen, links.discovered, strict=True)
    }
    summary: dict[str, Any] = {"method": settings.method, "lags": settings.lags, "penalty": links.settings.penalty}
    summary |= {"replicates": len(replicates), "steps": len(problem.rows), "states": list(series.classes)}
    if checks.resamples or settings.method == "var":
        summary |= {"discoveries": int(links.discovered.sum()), "found": found}
        summary |= {"effects" if effects else "causes": found[chosen[0].name]} if len(chosen) == 1 else {}
    tables["overlap"] = _overlap(found) if targets else []
    more: dict[str, Any] = tables | {"pca": pictures.by_replicate(replicates, series)}
    method = "granger-effects" if effects else "granger"
    picture = pictures.links(links, series.names, effects)
    return Finding(method, inference.ASSUMPTIONS, summary | {"scores": scores}, rows, picture, data.left_out, more)


def _as_published(settings: Settings, checks: Checks) -> tuple[Settings, Checks]:
    """Keep the trends, and give a gated network the thesis's penalty and threshold (6.1), unless it has its own."""
    if settings.method in ("gcmlp", "gclstm"):
        if settings.penalty is None:
            settings = replace(settings, penalty=THESIS_PENALTY)
        if checks.threshold is None and checks.resamples:
            checks = replace(checks, threshold=THESIS_THRESHOLD)
    return settings, replace(checks, keep_trends=True)


def _read(source: Source, columns: Sequence[str], targets: Sequence[str], preparation: Preparation) -> Data:
    wanted = [*columns, *targets, *preparation.standards] if columns else []
    if not source.is_study:
        return from_tables(source.paths, only=wanted, keep=targets, states=True)
    from labctl.study.causal.bands import LANDMARKS
    from labctl.study.causal.signals import signal_columns

    data = source.from_study(partial(signal_columns, channels=source.channel_pattern(LANDMARKS)))
    names = [data.find(name) for name in wanted] or data.names
    return Data({id: {name: own[name] for name in names} for id, own in data.groups.items()}, data.left_out)


def _with_gaps(data: Data, group: str) -> Columns:
    """Put an empty row wherever the group's clock jumps."""
    gaps = data.gaps(group)
    return {
        name: np.insert(cells, gaps, "" if cells.dtype.kind == "U" else np.nan) if gaps else cells
        for name, cells in data.groups[group].items()
    }


def _keep_compiled_networks() -> None:
    """Compiling takes seconds, and holds for any data of the same shape. A user's own choice of a folder stands."""
    import jax

    if not jax.config.jax_compilation_cache_dir:
        jax.config.update("jax_compilation_cache_dir", str(computer_folder() / "compiled"))
        jax.config.update("jax_persistent_cache_min_compile_time_secs", 0)
        jax.config.update("jax_compilation_cache_max_size", _MOST_COMPILED_BYTES)


def _resumable(
    workers: Workers, scratch: Path | None, title: str, work: Callable[[Any], Any], items: Sequence[Any]
) -> list[Any]:
    remembering = joblib.Memory(scratch and scratch.resolve(), verbose=0).cache(_do, ignore=["work"])
    return workers.map(title, partial(remembering, work, joblib.hash(work)), items, in_threads=True)


def _do(work: Callable[[Any], Any], fingerprint: str, item: Any) -> Any:
    return work(item)


def _rows(links: Links, names: list[str], effects: bool) -> tuple[Rows, dict[str, dict[str, float]]]:
    """Return the links between different series, the discoveries first, and all strengths by effect and cause."""
    rows: Rows = []
    scores: dict[str, dict[str, float]] = {}
    measures = {key: getattr(links, key).tolist() for key in ("strength", "low", "high", "q_value", "discovered")}
    for place, target in enumerate(links.targets):
        for index, name in enumerate(names):
            cause, effect = (target.name, name) if effects else (name, target.name)
            scores.setdefault(effect, {})[cause] = measures["strength"][place][index]
            if index != target.series:
                rows.append({"cause": cause, "effect": effect} | {k: v[place][index] for k, v in measures.items()})
    return sorted(rows, key=lambda row: (not row["discovered"], -row["strength"])), scores


def _overlap(found: dict[str, list[str]]) -> Rows:
    rows = []
    for (first, one), (second, other) in combinations(found.items(), 2):
        if shared := [name for name in one if name in other]:
            jaccard = len(shared) / (len(one) + len(other) - len(shared))
            rows.append({"first": first, "second": second, "shared": len(shared), "jaccard": jaccard})
            rows[-1]["series"] = ", ".join(shared)
    return rows
