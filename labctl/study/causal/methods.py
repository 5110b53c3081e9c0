"""Mastakouri's five methods on a study or on tables."""

import re
from collections.abc import Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
from scipy.stats import binom

from labctl.causal import features, mediation, multitask, pair, sypi
from labctl.causal.checks import standardised
from labctl.eeg.names import find_channels
from labctl.errors import InputError
from labctl.report import causal as pictures
from labctl.study.causal.bands import LANDMARKS, MOTOR_STRIP, MULTITASK_BANDS, REACH_BANDS
from labctl.study.causal.data import Data
from labctl.study.causal.finding import Finding
from labctl.study.causal.from_tables import from_tables
from labctl.study.causal.source import Source
from labctl.tables import read_table

CHANCE = 0.05
"""The most that a feature which is no cause is picked for one participant."""
_PLANNING, _MOVING = r"p|plan|planning|previous", r"m|move|movement|current"


def causal_features(source: Source, target: str | None = None) -> Finding:
    """Select causes for each group on its own. With several, a cause is one found more often than chance allows."""
    data, target = _trials(source, target, "log_reach_time", MOTOR_STRIP, bands=REACH_BANDS)
    states = _pairs([name for name in data.names if name != target], _PLANNING, _MOVING, "X_plan and X_move")
    names, rows, found = [now for _, now in states.values()], [], []
    before, now = (data.matrices(column) for column in zip(*states.values(), strict=True))
    for group, columns in data.groups.items():
        try:
            tests = features.select_causes(before[group], now[group], columns[target], names)
        except InputError as error:
            if not source.is_study or len(data.groups) == 1:
                raise
            data.left_out[group] = str(error)
            continue
        found.append(tests.cause)
        keys = ("p_memory", "p_dependence", "p_conditional", "cause")
        rows += [
            {"group": group, "feature": name} | {key: getattr(tests, key)[i].item() for key in keys}
            for i, name in enumerate(names)
        ]
    if not found:
        raise InputError("\n".join(f"{who}: {why}" for who, why in data.left_out.items()))
    counts = np.sum(found, axis=0)
    common = counts > 0 if len(found) == 1 else binom.sf(counts - 1, len(found), CHANCE) < 0.05 / len(names)
    summary = {
        "target": target,
        "causes": [name for name, cause in zip(names, common, strict=True) if cause],
        "groups": len(found),
        "found_in": {names[i]: int(counts[i]) for i in np.argsort(-counts, kind="stable") if counts[i]},
    }
    picture = pictures.by_feature(
        dict(zip(names, counts / len(found), strict=True)), "share of groups in which it is a cause"
    )
    return Finding("features", features.ASSUMPTIONS, summary, rows, picture, data.left_out)


def causal_sypi(source: Source, target: str | None = None, **options: Any) -> Finding:
    """Groups are segments of the same series. A study's step is one reach, standardised within its participant."""
    data, target = _trials(source, target, "log_reach_time", LANDMARKS, bands=REACH_BANDS)
    names = [
        *(name for name in data.names if name != target and not (source.is_study and name.endswith(" plan"))),
        target,
    ]
    if len(names) < 2:
        raise InputError(f"There is no other column of numbers that could cause '{target}'.")
    segments = [
        segment
        for group, part in data.matrices(names).items()
        for segment in np.split(standardised(part) if source.is_study else part, data.gaps(group))
    ]
    tests = sypi.sypi(segments, names, **options)
    summary = {"target": target, "causes": [test.name for test in tests if test.cause]}
    strength = {test.name: min(-np.log10(max(test.p_dependence or 1e-300, 1e-300)), 20) * test.cause for test in tests}
    picture = pictures.by_feature(strength, "causes, by −log10 p (up to 20)")
    return Finding("sypi", sypi.ASSUMPTIONS, summary, [asdict(test) for test in tests], picture, data.left_out)


def causal_pair(source: Source, columns: Sequence[str] = (), target: str | None = None) -> Finding:
    """x and y are the two `columns`, by default a table's only two. A `target` is y."""
    wanted = [*columns, target] if target and len(columns) == 1 else list(columns)
    if source.is_study:
        if not wanted:
            raise InputError("Name a feature, such as --columns 'C3 beta'.")
        data, y = _trials(
            source,
            wanted[1] if len(wanted) > 1 else target,
            "log_reach_time",
            re.escape(wanted[0].split()[0]) + "|" + re.escape(wanted[-1].split()[0]),
            bands=REACH_BANDS,
        )
        names = [data.find(wanted[0]), y]
    else:
        data = from_tables(source.paths, only=wanted or _only_two(source.paths[0]))
        names = sorted(data.names, key=lambda name: bool(target) and name == data.find(target or ""))
    if len(set(names)) != 2:
        raise InputError("Give two different columns, as --columns X,Y.")
    parts = data.matrices(names).values()
    x, y_values = np.concatenate([standardised(part) if source.is_study else part for part in parts]).T
    found = pair.directions(x, y_values, names)
    summary = {"x": names[0], "y": names[1], "directions": {one.method: one.direction for one in found}}
    return Finding(
        "pair",
        pair.ASSUMPTIONS,
        summary,
        [asdict(one) for one in found],
        pictures.scatter(x, y_values, *names),
        data.left_out,
    )


def causal_mediation(source: Source, target: str | None = None) -> Finding:
    """A table has a row a participant: the effect, `responder`, and each feature's change as X_real and X_sham."""
    if source.is_study:
        from labctl.study.causal.changes import change_columns

        data = source.from_study(change_columns)
    else:
        data = from_tables(source.paths, keep=[target or ""])
    effect, responder = data.find(target or "effect_size"), data.find("responder")
    changes = _pairs(
        [name for name in data.names if name not in (effect, responder)], "real", "sham", "X_real and X_sham"
    )
    if source.channels:
        changes = {name: both for name, both in changes.items() if find_channels([name.split()[0]], source.channels)}
    if not changes:
        raise InputError(f"None of {', '.join(source.channels)} is among the features.")
    real, sham, outcomes = (
        np.concatenate([*data.matrices(names).values()])
        for names in (*zip(*changes.values(), strict=True), (effect, responder))
    )
    if not np.isin(outcomes[:, 1], (0, 1)).all():
        raise InputError(f"'{responder}' must be 1 or 0 in every row.")
    rows = mediation.mediation(real, sham, outcomes[:, 0], outcomes[:, 1] == 1, list(changes))
    summary = {
        "target": effect,
        "participants": len(real),
        "mediators": [row["feature"] for row in rows if row["mediator"]],
    }
    picture = pictures.by_feature(
        {row["feature"]: row["real_minus_sham"] for row in rows}, "responders' change, real − sham"
    )
    return Finding("mediation", mediation.ASSUMPTIONS, summary, rows, picture, data.left_out)


def causal_multitask(source: Source, target: str | None = None) -> Finding:
    """Each group is a participant, with trials in order."""
    data, target = _trials(source, target, "log_narj", ".*", bands=MULTITASK_BANDS, whole_reach=True)
    names = [name for name in data.names if name != target and not (source.is_study and name.endswith(" plan"))]
    tasks = {who: (matrix[:, :-1], matrix[:, -1]) for who, matrix in data.matrices([*names, target]).items()}
    if source.is_study:
        short = [who for who, (_, y) in tasks.items() if len(y) < multitask.UPDATE_TRIALS + multitask.MIN_TESTED]
        data.left_out |= {who: f"only {len(tasks.pop(who)[1])} usable reaches" for who in short}
    results = multitask.evaluate(tasks, names)
    keys = ("error", "prior_error", "own_error", "coherence", "p_value")
    rows: list[dict[str, Any]] = [
        {"participant": who} | {key: getattr(one, key) for key in keys} for who, one in results.items()
    ]
    encoding = dict(zip(names, np.mean([one.encoding for one in results.values()], axis=0).tolist(), strict=True))
    summary: dict[str, Any] = {"target": target}
    summary |= {key: float(np.mean([row[key] for row in rows])) for key in keys[:3]}
    summary |= multitask.group_tests(list(results.values())) | {"encoding": encoding}
    picture = pictures.by_feature(encoding, "correlation with the prediction")
    ranked = [
        {"feature": name, "correlation": encoding[name]} for name in sorted(names, key=lambda n: -abs(encoding[n]))
    ]
    return Finding("multitask", multitask.ASSUMPTIONS, summary, rows, picture, data.left_out, {"map": ranked})


def _trials(source: Source, target: str | None, default_target: str, channels: str, **how: Any) -> tuple[Data, str]:
    """Return the data and the target's name. Of a study's behaviour, only the target is kept."""
    if not source.is_study:
        data = from_tables(source.paths, keep=[target or ""])
        if not target:
            raise InputError(f"Name the effect with --target, one of: {', '.join(data.names[:50])}.")
        return data, data.find(target)
    from labctl.study.causal.trials import BEHAVIOUR, trial_columns

    data = source.from_study(partial(trial_columns, channels=source.channel_pattern(channels), **how))
    target = data.find(target or default_target)
    for columns in data.groups.values():
        for other in set(BEHAVIOUR) - {target}:
            del columns[other]
    return data, target


def _pairs(names: Sequence[str], first: str, second: str, example: str) -> dict[str, tuple[str, str]]:
    """Pair columns by a word before or after a shared name. The second of a pair may also be that name alone."""

    def by_stem(words: str) -> dict[str, str]:
        pattern = rf"(.+)[ _.-](?:{words})|(?:{words})(?:[ _.-](.+)|(\d+))"
        return {
            match[match.lastindex or 0]: name for name in names if (match := re.fullmatch(pattern, name, re.IGNORECASE))
        }

    firsts = by_stem(first)
    seconds = {name: name for name in names} | by_stem(second)
    pairs = {stem: (name, seconds[stem]) for stem, name in firsts.items() if stem in seconds}
    paired = {name for both in pairs.values() for name in both}
    if (single := next((name for name in names if name not in paired), None)) or not pairs:
        which = f"'{single}' has no partner" if single else "There are no features"
        raise InputError(f"{which}. Each feature needs two columns, such as {example}.")
    return pairs


def _only_two(path: Path) -> list[str]:
    table = read_table(path)
    if len(names := [name for name in table.names if not table.is_text(name)]) != 2:
        raise InputError(f"{path} has {len(names)} columns of numbers. Pick two with --columns X,Y.")
    return names
