"""A methods paragraph, written from what the sessions really ran."""

from collections import Counter
from collections.abc import Sequence
from importlib.metadata import version
from typing import Any

from labctl.archive.codec import JournalHeader
from labctl.causal.permutation import PERMUTATIONS
from labctl.config.outcomes import SPEED, Outcome
from labctl.config.steps import Rest
from labctl.predictor.spec import FeatureSpec
from labctl.study.analysis import statistics
from labctl.study.analysis.plan import AnalysisPlan
from labctl.tasks.reach.settings import Practice, Reach, block_tasks


def methods_paragraph(
    headers: Sequence[JournalHeader], spec: FeatureSpec, plan: AnalysisPlan | None, found: dict[str, Any]
) -> str:
    """Where sessions differ, the commonest setting is given, with how many had it."""

    def usual(values: Sequence[str]) -> str:
        ((value, count),) = Counter(values).most_common(1)
        return value if count == len(values) else f"{value} (in {count} of {len(values)} sessions)"

    names = dict.fromkeys(header.setup.protocol.name for header in headers)
    outlines = {name: usual([_outline(h) for h in headers if h.setup.protocol.name == name]) for name in names}
    who = "simulated participants" if all(header.simulated for header in headers) else "participants"
    count = len({header.person for header in headers})
    release = usual([header.labctl for header in headers])
    caps = [f"{len(eeg.labels)} channels at {eeg.sfreq:g} Hz" for header in headers if (eeg := header.setup.eeg)]
    trials = [_trial(one) for one in headers if any(isinstance(step, Reach) for step in one.setup.protocol.steps)]
    sentences = [
        f"{count} {who} were recorded with labctl {release}.",
        *(f"Session {name} had {outline}." for name, outline in outlines.items()),
        *([f"{usual(trials)}."] if trials else []),
        f"{usual([_stimulation(header) for header in headers if header.setup.protocol.stimulated_blocks])}.",
        *([f"EEG was recorded from {usual(caps)}."] if caps else []),
        _outcome(plan.aim.outcome if plan else SPEED),
        *([_contrasts(plan, found["contrasts"])] if plan and found["contrasts"] else []),
    ]
    if "responses" not in found:
        return " ".join(sentences)
    sentences += [
        _responder_test(found["drift"]),
        "Their effect size was the difference in mean speed over the SD under sham.",
    ]
    if not caps:
        return " ".join(sentences)
    sentences += [
        "Resting EEG was high-passed at 3 Hz, referenced to the average of the usable channels"
        f"{', cleaned with SOBI components from the first day' * spec.ica} and z-scored.",
        f"The features were the log mean amplitude at {spec.band[0]:g}-{spec.band[1]:g} Hz, relative to the total, at "
        f"{', '.join(spec.channels)}{'' if spec.keep_mains else ', less 1 Hz either side of mains harmonics'}.",
    ]
    return " ".join(sentences)


def _outcome(outcome: Outcome) -> str:
    if outcome.band:
        return (
            f"The outcome was {outcome}, in dB, from the rest before stimulation to the rest after "
            "(common average; Welch's method with 2 s windows; artefacts left out)."
        )
    what = "mean hand speed from the go cue to the target" if outcome == SPEED else f"the mean of {outcome}"
    left_out = "Trials" if outcome.logged else "Failed trials, trials on a ramp and trials"
    return (
        f"The outcome was {what}. {left_out} over {statistics.OUTLIER_SD:g} SD from their block's mean were left out."
    )


def _contrasts(plan: AnalysisPlan, rows: list[dict[str, Any]]) -> str:
    regression = (
        "of the outcome on group and stratum"
        if plan.is_parallel
        else "of each participant's difference between its two conditions on their periods"
    )
    baseline = ", and on the baseline" * any(row["baseline"] for row in rows)
    when = "sealed before the first stimulation" if all(row["planned"] for row in rows) else "not sealed beforehand"
    return (
        f"Each contrast ({'; '.join(row['name'] for row in rows)}; {when}) was estimated by a linear regression "
        f"{regression}{baseline} (statsmodels {version('statsmodels')}). Two-sided p-values were corrected by Holm's "
        f"method, and checked by a randomisation test of the t-statistic ({PERMUTATIONS:,} allocations)."
    )


def _responder_test(drift: dict[str, Any] | None) -> str:
    """The thesis's test has no `drift`."""
    rule = "A participant was a responder if they were faster under real than sham stimulation"
    level = f"p < {statistics.ALPHA:g}"
    if drift is None:
        return f"{rule} by a two-sided permutation test ({PERMUTATIONS:,} permutations, {level})."
    source = f"{drift['pairs']} pairs in this cohort" if drift["pairs"] else "public reaching data"
    return (
        f"{rule} by a two-sided t-test ({level}) of the log ratio of their speeds, adjusted for target distance, "
        f"against the SD of that ratio between successive unstimulated blocks ({drift['spread']:.3f}, from {source}), "
        "both with and without the cohort's period effect."
    )


def _outline(header: JournalHeader) -> str:
    steps = header.setup.protocol.steps
    parts = Counter(
        ("stimulated rest" if step.stimulation else "rest", _length(step.duration))
        if isinstance(step, Rest)
        else ("reaching block", f"{step.trials} trials" if step.trials else _length(step.duration or 0))
        for step in steps
        if isinstance(step, Rest | Reach) and not isinstance(step, Practice)
    )
    listed = " and ".join(f"{count} {kind}{'s' * (count > 1)} of {size}" for (kind, size), count in parts.items())
    return listed or "no rest and no reaching"


def _trial(header: JournalHeader) -> str:
    protocol = header.setup.protocol
    tasks = block_tasks(protocol.steps, protocol.task)
    task = tasks.get(min(protocol.stimulated_blocks, default=-1), protocol.task)
    targets = ""
    if task.targets:
        targets = f"There were {len(task.targets.directions)} targets, {task.targets.distance * 100:g} cm from home. "
    if task.rotation:
        targets += f"The cursor was rotated by {task.rotation:g} degrees. "
    return (
        f"{targets}A trial had {task.baseline:g} s of baseline, "
        f"{task.planning[0]:g}-{task.planning[1]:g} s of planning "
        f"and up to {task.go:g} s to come within {task.target_radius * 100:g} cm of the target, "
        f"and the hand's path was low-passed at {task.smoothing:g} Hz"
    )


def _stimulation(header: JournalHeader) -> str:
    stimulation = header.setup.protocol.stimulation
    assert stimulation
    protocol, electrodes = header.setup.protocol, stimulation.electrodes
    steps = protocol.stimulated_steps
    conditions = "; ".join(f"{name}: {condition}" for name, condition in stimulation.conditions.items())
    order = "in parallel groups" if stimulation.allocation == "parallel" else "in a balanced random order"
    how = " and ".join(
        dict.fromkeys(f"{step.trains or 'blocks'} with {stimulation.ramp_in(step):g} s ramps" for step in steps)
    )
    if rhythm := protocol.rhythm:
        power = f"{rhythm.power[0]:g}-{rhythm.power[1]:g}"
        how += f" (the rhythm was {rhythm}, while its power was within the percentiles {power} of an earlier rest)"
    returns = ", ".join(electrodes.returns) + (f", {shape.shape_text}" if (shape := electrodes.return_shape) else "")
    return (
        f"The conditions of tACS ({conditions}) were given {order}, "
        f"{'double-blind' if stimulation.blinded else 'with the operator unblinded'}, in {how}, "
        f"through {electrodes.shape_text} electrodes at {electrodes.centre} (returns: {returns})"
    )


def _length(seconds: float) -> str:
    return f"{seconds / 60:g} min" if seconds % 60 == 0 else f"{seconds:g} s"
