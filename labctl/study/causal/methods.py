"""Mastakouri's five methods on a study or on tables."""

import re
from collections.abc import Callable, Sequence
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
from labctl.io.tables import read_table
from labctl.report import causal as pictures
from labctl.study.causal.bands import LANDMARKS, MOTOR_STRIP, MULTITASK_BANDS, REACH_BANDS, Bands
from labctl.study.causal.data import Data
from labctl.study.causal.finding import Finding, Rows
from labctl.study.causal.from_tables import from_tables
from labctl.study.causal.source import Source

CHANCE = 0.05
"""The most that the thesis's method picks a feature which is no cause, for one participant with independent trials."""
_PLANNING, _MOVING = r"p|plan|planning|previous", r"m|move|movement|current"


def causal_features(source: Source, target: str | None = None, *, thesis: bool = False) -> Finding:
    """Select causes from the evidence of all groups together, or with `thesis` in each group on its own."""
    data, target = _trials(source, target, "log_reach_time", MOTOR_STRIP, thesis=thesis)
    states = _pairs([name for name in data.names if name != target], _PLANNING, _MOVING, "X_plan and X_move")
    before, now = (data.matrices(column) for column in zip(*states.values(), strict=True))
    names = [current for _, current in states.values()]
    people = {who: features.Trials(before[who], now[who], data.groups[who][target]) for who in data.groups}
    _keep_usable(source, data, lambda who: people[who].check(names))
    people = {who: people[who] for who in data.groups}

    cause, counts, rows = (_select_in_each if thesis else _select_in_all)(people, names)
    summary = {
        "target": target,
        "causes": [name for name, is_cause in zip(names, cause, strict=True) if is_cause],
        "groups": len(people),
        "found_in": {names[i]: int(counts[i]) for i in np.argsort(-counts, kind="stable") if counts[i]},
    }
    if thesis:
        shares = dict(zip(names, counts / len(people), strict=True))
        picture = pictures.by_feature(shares, "share of groups in which it is a cause")
    else:
        picture = pictures.causes({row["feature"]: row["p_dependence"] if row["cause"] else 1 for row in rows})
    assumptions = features.THESIS_ASSUMPTIONS if thesis else features.ASSUMPTIONS
    return Finding("features", assumptions, summary, rows, picture, data.left_out)


def _select_in_all(people: dict[str, features.Trials], names: list[str]) -> tuple[np.ndarray, np.ndarray, Rows]:
    """Return which features are causes, in how many groups each cause also shows alone, and the table."""
    pooled_rows = sum(len(trials.response) for trials in people.values())
    evidence = [features.weigh(trials, pooled_rows=pooled_rows) for trials in people.values()]
    tests = features.verdict(evidence, names)
    counts = np.sum([features.verdict([one], names).cause & tests.cause for one in evidence], axis=0)
    return tests.cause, counts, _feature_rows("all" if len(people) > 1 else next(iter(people)), tests)


def _select_in_each(people: dict[str, features.Trials], names: list[str]) -> tuple[np.ndarray, np.ndarray, Rows]:
    """The same by the thesis's method. With several groups, a cause is one found more often than chance allows."""
    tests = {who: features.select_causes(*trials, names, thesis=True) for who, trials in people.items()}
    counts = np.sum([one.cause for one in tests.values()], axis=0)
    cause = counts > 0 if len(tests) == 1 else binom.sf(counts - 1, len(tests), CHANCE) < features.ALPHA / len(names)
    return cause, counts, [row for who, one in tests.items() for row in _feature_rows(who, one)]


def _feature_rows(group: str, tests: features.FeatureTests) -> Rows:
    keys = ("p_memory", "p_dependence", "q_dependence", "p_previous", "p_conditional", "cause")
    columns = {key: values for key in keys if (values := getattr(tests, key)) is not None}
    return [
        {"group": group, "feature": name} | {key: values[index].item() for key, values in columns.items()}
        for index, name in enumerate(tests.names)
    ]


def causal_sypi(source: Source, target: str | None = None, *, thesis: bool = False, **options: Any) -> Finding:
    """Groups are segments of the same series. A study's step is one reach, standardised within its participant."""
    data, target = _trials(source, target, "log_reach_time", LANDMARKS, thesis=thesis)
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
    tests = sypi.sypi(segments, names, thesis=thesis, **options)
    summary = {"target": target, "causes": [test.name for test in tests if test.cause]}
    picture = pictures.causes({test.name: (test.p_dependence or 0) if test.cause else 1 for test in tests})
    return Finding("sypi", sypi.ASSUMPTIONS, summary, [asdict(test) for test in tests], picture, data.left_out)


def causal_pair(
    source: Source,
    columns: Sequence[str] = (),
    target: str | None = None,
    *,
    pairs: int = 1,
    unordered: bool = False,
    thesis: bool = False,
) -> Finding:
    """x and y are the two `columns`, by default a table's only two. A `target` is y.

    `pairs` is how many the user tries in all. With `unordered`, the rows are not in the order of time.
    """
    data, names = _two_columns(source, columns, target, thesis)
    pair.check(data.stacked(names), names)
    people = list(data.matrices(names).values())
    if all(len(rows) == 1 for rows in people):  # a row a participant, so the link is one between people
        people, unordered = [np.concatenate(people)], True
    elif not thesis:
        _keep_usable(source, data, lambda who: pair.check(data.matrix(who, names), names))
        people = list(data.matrices(names).values())
    if source.is_study or (len(people) > 1 and not thesis):
        people = [standardised(rows) for rows in people]

    p_dependence = None if thesis else pair.p_dependence(people, in_time_order=not unordered)
    dependent = None if p_dependence is None else p_dependence < pair.ALPHA / pairs
    x, y = np.concatenate(people).T
    found = pair.directions(x, y, names, dependent=thesis or dependent)
    summary = {
        "x": names[0],
        "y": names[1],
        "p_dependence": p_dependence,
        "dependent": dependent,
        "directions": {one.method: one.direction for one in found},
    }
    rows, picture = [asdict(one) for one in found], pictures.scatter(x, y, *names)
    former_names = {"stability": "confidence"}
    return Finding("pair", pair.ASSUMPTIONS, summary, rows, picture, data.left_out, former_names=former_names)


def _two_columns(source: Source, columns: Sequence[str], target: str | None, thesis: bool) -> tuple[Data, list[str]]:
    wanted = [*columns, target] if target and len(columns) == 1 else list(columns)
    if source.is_study:
        if not wanted:
            raise InputError("Name a feature, such as --columns 'C3 beta'.")
        channels = "|".join(re.escape(name.split()[0]) for name in wanted)
        data, y = _trials(source, wanted[1] if len(wanted) > 1 else target, "log_reach_time", channels, thesis=thesis)
        names = [data.find(wanted[0]), y]
    else:
        data = from_tables(source.paths, only=wanted or _only_two(source.paths[0]))
        names = sorted(data.names, key=lambda name: bool(target) and name == data.find(target or ""))
    if len(set(names)) != 2:
        raise InputError("Give two different columns, as --columns X,Y.")
    return data, names


def causal_mediation(source: Source, target: str | None = None, *, thesis: bool = False) -> Finding:
    """A table has a row a participant: the effect, `responder`, `real_first`, and each change as X_real and X_sham."""
    if source.is_study:
        from labctl.study.causal.changes import study_changes

        data = study_changes(source, thesis=thesis)
    else:
        data = from_tables(source.paths, keep=[target or ""])
    effect, responder = data.find(target or "effect_size"), data.find("responder")
    order = next((name for name in data.names if name.casefold() == "real_first"), None)
    others = [name for name in data.names if name not in (effect, responder, order)]
    changes = _pairs(others, "real", "sham", "X_real and X_sham")
    if source.channels:
        changes = {name: both for name, both in changes.items() if find_channels([name.split()[0]], source.channels)}
    if not changes:
        raise InputError(f"None of {', '.join(source.channels)} is among the features.")

    real, sham = (data.stacked(names) for names in zip(*changes.values(), strict=True))
    effects, responders = data.stacked([effect])[:, 0], _yes_or_no(data, responder)
    real_first = _yes_or_no(data, order) if order and not thesis else None
    rows = mediation.mediation(real, sham, effects, responders, list(changes), real_first=real_first, thesis=thesis)
    summary = {
        "target": effect,
        "participants": len(real),
        "order_allowed_for": real_first is not None,
        "mediators": [row["feature"] for row in rows if row["mediator"]],
    }
    assumptions = mediation.ASSUMPTIONS
    if real_first is None:
        assumptions += f" {mediation.WITHOUT_ORDER}" + ("" if thesis else " Add a column 'real_first', of 1 or 0.")
    contrasts = {row["feature"]: row["real_minus_sham"] for row in rows}
    picture = pictures.by_feature(contrasts, "responders' change, real − sham")
    return Finding("mediation", assumptions, summary, rows, picture, data.left_out)


def _yes_or_no(data: Data, name: str) -> np.ndarray:
    values = data.stacked([name])[:, 0]
    if not np.isin(values, (0, 1)).all():
        raise InputError(f"'{name}' must be 1 or 0 in every row.")
    return values == 1


def causal_multitask(source: Source, target: str | None = None, *, thesis: bool = False) -> Finding:
    """Each group is a participant, with trials in order."""
    data, target = _trials(source, target, "log_narj", ".*", thesis=thesis, bands=MULTITASK_BANDS, whole_reach=True)
    names = [name for name in data.names if name != target and not (source.is_study and name.endswith(" plan"))]
    tasks = {who: (matrix[:, :-1], matrix[:, -1]) for who, matrix in data.matrices([*names, target]).items()}
    if source.is_study:
        short = [who for who, (_, y) in tasks.items() if len(y) < multitask.UPDATE_TRIALS + multitask.MIN_TESTED]
        data.left_out |= {who: f"only {len(tasks.pop(who)[1])} usable reaches" for who in short}
    results = multitask.evaluate(tasks, names)
    verdict = asdict(multitask.judge(list(results.values()), thesis=thesis))

    errors, rows = ("error", "mean_error", "prior_error", "own_error"), []
    for (who, one), (coherence, p_value) in zip(results.items(), verdict.pop("coherences"), strict=True):
        row = {"participant": who} | {key: getattr(one, key) for key in errors}
        rows.append(row | {"coherence": coherence, "p_value": p_value})
    encoding = dict(zip(names, np.mean([one.encoding for one in results.values()], axis=0).tolist(), strict=True))
    mean_errors = {key: float(np.mean([getattr(one, key) for one in results.values()])) for key in errors}
    summary = {"target": target, **mean_errors, **verdict, "encoding": encoding}
    warning = "" if verdict["predictive"] else " (not predictive)"
    picture = pictures.by_feature(encoding, f"correlation with the prediction{warning}")
    ranked = [
        {"feature": name, "correlation": encoding[name]} for name in sorted(names, key=lambda n: -abs(encoding[n]))
    ]
    return Finding("multitask", multitask.ASSUMPTIONS, summary, rows, picture, data.left_out, {"map": ranked})


def _trials(
    source: Source,
    target: str | None,
    default_target: str,
    channels: str,
    *,
    thesis: bool,
    bands: Bands = REACH_BANDS,
    whole_reach: bool = False,
) -> tuple[Data, str]:
    """Return the data and the target's name. Of a study's behaviour, only the target is kept.

    A study's EEG is from before the go cue. The `thesis` takes the second after it, or else the `whole_reach`.
    """
    if not source.is_study:
        data = from_tables(source.paths, keep=[target or ""])
        if not target:
            raise InputError(f"Name the effect with --target, one of: {', '.join(data.names[:50])}.")
        return data, data.find(target)
    from labctl.study.causal.trials import BEHAVIOUR, Window, trial_columns

    window = Window.SECOND_BEFORE_GO
    if thesis:
        window = Window.WHOLE_REACH if whole_reach else Window.SECOND_AFTER_GO
    pattern = source.channel_pattern(channels)
    data = source.from_study(partial(trial_columns, channels=pattern, bands=bands, window=window))
    target = data.find(target or default_target)
    for who, columns in list(data.groups.items()):
        for other in set(BEHAVIOUR) - {target}:
            del columns[other]
        if np.isnan(columns[target]).all():
            data.leave_out(who, f"recorded by a version of labctl that did not yet measure {target}")
    return data, target


def _keep_usable(source: Source, data: Data, check: Callable[[str], None]) -> None:
    """Leave out a study's participants who fail a `check`. A table is the user's to mend, so there it is an error."""
    several = len(data.groups) > 1
    for who in list(data.groups):
        try:
            check(who)
        except InputError as error:
            if not several:
                raise
            if not source.is_study:
                raise InputError(f"{who}: {error}") from None
            data.leave_out(who, str(error))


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
