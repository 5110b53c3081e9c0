"""Train the predictor, on a study or on a table of recordings."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from labctl.config.design import Contrast
from labctl.config.rig import Amplifier
from labctl.errors import InputError, command_line, suggest
from labctl.io.tables import MISSING, read_table
from labctl.predictor import grid
from labctl.predictor.model import Model
from labctl.predictor.offline import read_rest
from labctl.predictor.spec import BANDS, FeatureSpec
from labctl.store.study import Study
from labctl.streams.recordings import open_eeg
from labctl.study.analysis.plan import AnalysisPlan, plan_of
from labctl.study.analysis.profiles import Band, Profile, RestProfile, profile_study, rest_profile, split_by_gain
from labctl.study.blinding import refuse_blinded_eeg, session_part
from labctl.study.members import fingerprint
from labctl.study.parallel import Workers

THESIS = {"participants": 19, "band": "90-160 Hz", "accuracy": 0.8947, "p_value": "< 0.001"}
_MOST_LACKING = 0.1  # of the rests; one band among eight is not worth more of them


class Row(NamedTuple):
    name: str
    path: Path
    responder: bool
    start: float
    stop: float | None
    stream: str


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What is fixed beforehand. A `band` or `rest` that is left open is searched for.

    With `thesis`, responders are labelled, the setting is chosen and the model is fitted as in the thesis.
    """

    channels: tuple[str, ...] = FeatureSpec().channels
    band: Band | None = None
    rest: str | None = None
    keep_mains: bool = False
    permutations: int = 1000
    thesis: bool = False

    def spec(self, *, ica: bool = False) -> FeatureSpec:
        return FeatureSpec(
            band=self.band or FeatureSpec().band, channels=self.channels, keep_mains=self.keep_mains, ica=ica
        )


@dataclass
class Example:
    name: str
    responder: bool
    rests: dict[str, RestProfile]
    simulated: bool
    fingerprint: str = ""


def train_on_study(
    folder: Path,
    choices: Choices = Choices(),
    *,
    only: Sequence[str] = (),
    ica: bool | None = None,
    contrast: str | None = None,
    workers: Workers = Workers(),
) -> Model:
    """Label participants by their behaviour, and train on the rests before their first stimulated block.

    By default, components clean the EEG if `labctl ica` has been run on the study. The `contrast` is by default
    the study's first.
    """
    study = Study(folder)
    ica = any(study.unmixing_path(id).exists() for id in only or study.select()) if ica is None else ica
    spec = choices.spec(ica=ica)
    plan = plan_of(study)
    profiles = profile_study(study, spec, workers, plan, only=only, eeg="before stimulation", thesis=choices.thesis)
    left_out = {p.id: p.left_out or "still blinded" for p in profiles if p.left_out or not p.order}
    if "still blinded" in left_out.values() and len(profiles) - len(left_out) < 2 * grid.MIN_PER_CLASS:
        unblind = command_line("unblind", folder, "--reason", "TEXT")
        raise InputError(f"Training needs to know the conditions. First run: {unblind}")
    labels = _label_by_contrast(profiles, plan, contrast) if plan and len(left_out) < len(profiles) else {}
    left_out |= {p.id: "they lack a condition of the contrast" for p in profiles if not p.response} | left_out
    examples = [
        Example(p.id, p.responder, p.rests, p.simulated, p.fingerprint) for p in profiles if p.id not in left_out
    ]
    return train_on_examples(examples, left_out, choices, ica=ica, source=f"study {folder.resolve().name}", **labels)


def _label_by_contrast(profiles: list[Profile], plan: AnalysisPlan, asked: str | None) -> dict[str, str]:
    """Return what makes a responder, for the model's record."""
    if not asked and not plan.aim.contrasts:
        raise InputError("The study has only one condition, so nobody can be said to respond.")
    contrast = Contrast.parse(asked, plan.conditions) if asked else plan.aim.contrasts[0]
    if plan.tests_each_person and contrast == ("real", "sham"):
        return {"contrast": str(contrast), "responder_means": "significantly faster under real than under sham"}
    split_by_gain(profiles, plan, contrast)
    return {"contrast": str(contrast), "responder_means": f"in the upper half by {contrast}, in {plan.aim.outcome}"}


def train_on_table(
    path: Path,
    choices: Choices = Choices(),
    *,
    source: Amplifier | None = None,
    mains: float | None = None,
    workers: Workers = Workers(),
) -> Model:
    """Train on a table with the columns `recording` (relative to it) and `responder`.

    It may also have `start`, `stop` and `stream`.
    """
    table = read_table(path)
    rows: list[Row] = []
    names = [name.casefold() for name in table.names]
    spans = [table.numbers(name) if name in names else [np.nan] * len(table.rows) for name in ("start", "stop")]
    streams = table.text("stream") if "stream" in names else [""] * len(table.rows)
    for line, name, label, start, stop, stream in zip(
        table.lines, table.text("recording"), table.numbers("responder"), *spans, streams, strict=True
    ):
        if label not in (0, 1):
            raise InputError(f"{path}:{line}: 'responder' must be 1 or 0, not {label:g}.")
        file = (path.parent / name.replace("\\", "/")).resolve()
        stream = "" if stream.lower() in MISSING else stream
        if (file, stream) in [(row.path, row.stream) for row in rows]:
            raise InputError(f"{path}:{line}: {name} is listed twice, which would flatter the accuracy.")
        span = 0.0 if np.isnan(start) else start, None if np.isnan(stop) else stop
        rows.append(Row(f"{name}, stream {stream}" if stream else name, file, bool(label), *span, stream))
    examples = workers.map("Reading recordings", partial(_example, choices.spec(), source, mains), rows)
    return train_on_examples(examples, {}, choices, ica=False, source=f"table {path.name}")


def _example(spec: FeatureSpec, source: Amplifier | None, mains: float | None, row: Row) -> Example:
    name, path, responder, start, stop, stream = row
    if stream:
        source = (source or Amplifier()).model_copy(update={"name": stream})
    try:
        refuse_blinded_eeg(path, start, stop, instead="Choose a rest in the table's columns 'start' and 'stop'")
        file = open_eeg(path, source)
        rest = rest_profile(read_rest(file, start=start, stop=stop, mains=mains), spec)
        own = session_part(path)  # so that `analyze` does not validate the model on this participant
        return Example(name, responder, {"rest": rest}, file.simulated, fingerprint(own[0]) if own else "")
    except (InputError, OSError) as error:
        return Example(name, responder, {"rest": RestProfile((str(error),))}, simulated=False)


def _bands_to_search(examples: list[Example], rests: list[str], choices: Choices) -> tuple[list[Band], dict[str, str]]:
    """Return the bands to search, and why each of the others is not. Whoever lacks one that is, will be left out."""
    profiles = [example.rests[name] for example in examples for name in rests]
    bands, left_out = [], {}
    for band in [choices.band] if choices.band else BANDS.values():
        name = f"{band[0]:g}-{band[1]:g} Hz"
        lacks = [one.lacks[band] for one in profiles if band in one.lacks]
        if any(band not in one.powers | one.lacks for one in profiles):
            left_out[name] = f"The band {name} lies above a recording's Nyquist frequency."
        elif lacks and len(lacks) > (len(profiles) - 1 if choices.band else _MOST_LACKING * len(profiles)):
            left_out[name] = lacks[0]
        else:
            bands.append(band)
    return bands, left_out


def train_on_examples(
    examples: list[Example], left_out: dict[str, str], choices: Choices, *, ica: bool, source: str, **labels: str
) -> Model:
    """Search, test and fit. Whoever has a rest that cannot be used is added to `left_out`."""
    rests = list(dict.fromkeys(name for example in examples for name in example.rests))
    if choices.rest and choices.rest not in rests:
        advice = suggest(choices.rest, rests) if rests else "No rest does."
        raise InputError(f"No rest named '{choices.rest}' comes before stimulation. {advice}")
    rests = [choices.rest] if choices.rest else rests
    for example in examples:
        profiles = {name: example.rests.get(name, RestProfile(("It is missing.",))) for name in rests}
        if bad := [f"{name}: {' '.join(profile.problems)}" for name, profile in profiles.items() if profile.problems]:
            left_out[example.name] = bad[0]
    examples = [example for example in examples if example.name not in left_out]
    bands, bands_left_out = _bands_to_search(examples, rests, choices)
    for example in examples:
        lacks = (example.rests[name].lacks.get(band) for name in rests for band in bands)
        if lack := next(filter(None, lacks), None):
            left_out[example.name] = lack
    examples = [example for example in examples if example.name not in left_out]
    responder = np.array([example.responder for example in examples])
    settings = [(rest, band) for rest in rests for band in bands]
    try:
        if examples and not settings:
            reasons = dict.fromkeys(bands_left_out.values()) if rests else ["There is no rest before stimulation."]
            raise InputError(" ".join(["There is nothing to train on.", *reasons]))
        features = np.array([[example.rests[rest].powers[band] for example in examples] for rest, band in settings])
        preferred = np.array([band == FeatureSpec().band for _, band in settings])
        found = grid.search(
            features, responder, preferred=preferred, permutations=choices.permutations, thesis=choices.thesis
        )
    except InputError as error:
        raise InputError(
            "\n".join([str(error), *(f"Left out {who}: {why}" for who, why in left_out.items())])
        ) from None
    rest, band = settings[found.best]
    chosen = [example.rests[rest] for example in examples]
    most_accurate = found.best if choices.thesis else int(found.accuracy.argmax())
    training: dict[str, Any] = {
        "labctl": version("labctl"),
        "source": source,
        **labels,
        "rest": rest,
        "accuracy": float(found.accuracy[most_accurate]),
        "p_value": float(found.p_value[most_accurate]),
        "nested_accuracy": found.nested_accuracy,
        "max_statistic_p": found.max_statistic_p,
        "majority": found.majority,
        **_accuracy_of_parts(chosen, band, responder),
        "permutations": choices.permutations,
        "grid": [
            {"rest": name, "band": list(limits), "accuracy": float(accuracy), "p_value": float(p_value)}
            for (name, limits), accuracy, p_value in zip(settings, found.accuracy, found.p_value, strict=True)
        ],
        "data": [{"name": one.name, "responder": one.responder, "fingerprint": one.fingerprint} for one in examples],
        "left_out": left_out,
        "bands_left_out": bands_left_out,
    }
    spec = choices.spec(ica=ica).model_copy(update={"band": band})
    return Model.fit(
        [one.observation(band) for one in chosen],
        responder.tolist(),
        spec,
        simulated=any(one.simulated for one in examples),
        settings=found.among,
        thesis=choices.thesis,
        **training,
    )


def _accuracy_of_parts(rests: list[RestProfile], band: Band, responder: np.ndarray) -> dict[str, float]:
    """The feature is a ratio, so it also tells apart people who differ only in their total power, such as in alpha."""
    relative = np.array([rest.powers[band] for rest in rests])
    total = np.array([rest.totals[band] for rest in rests])
    parts = {"relative_accuracy": relative, "absolute_accuracy": relative + total, "total_power_accuracy": total}
    odds = grid.leave_one_out(np.array(list(parts.values())), responder[None].astype(float))[:, 0]
    return dict(zip(parts, ((odds > 0) == responder).mean(axis=1).tolist(), strict=True))
