"""Analyse a study: one page, with its tables beside it."""

from pathlib import Path
from typing import Any

import numpy as np

from labctl.config.rig import Amplifier
from labctl.errors import InputError
from labctl.io.outputs import OutputFolder
from labctl.io.tables import format_table
from labctl.predictor.model import Model
from labctl.predictor.offline import read_rest
from labctl.predictor.spec import FeatureSpec
from labctl.report.study import study_page
from labctl.store.study import Study
from labctl.streams.recordings import open_eeg
from labctl.study.analysis import effects, findings, flow, results, safety
from labctl.study.analysis.methods_text import methods_paragraph
from labctl.study.analysis.plan import AnalysisPlan, plan_of
from labctl.study.analysis.planned import planned_results
from labctl.study.analysis.profiles import REHEARSAL, Eeg, Profile, cohort_of, profile_study, raw_spectra, split_by_gain
from labctl.study.parallel import Workers

_TABLES = (
    "incidents",
    "sensations",
    "participants",
    "quality",
    "contrasts",
    "sealed_contrasts",
    "outcomes",
    "responses",
    "lost_trials",
    "validation",
    "state_or_trait",
    "associations",
    "blinding",
    "snr",
)


def analyze(
    folder: Path,
    *,
    model: Model | None = None,
    saline: Path | None = None,
    saline_source: Amplifier | None = None,
    out: Path | None = None,
    workers: Workers = Workers(),
    thesis: bool = False,
) -> dict[str, Any]:
    """Write ``report.html`` and the tables into `out`, by default ``STUDY/analysis``, and return their contents.

    Results cover those who have been unblinded. Until at least three have, there are only safety and quality.
    With `thesis`, they are tested as in the thesis.
    """
    study, out = Study(folder), out or folder / "analysis"
    table_files = [f"{name}.tsv" for name in _TABLES]
    OutputFolder(out).require_free(["report.html", "participants.tsv", "quality.tsv"], outdated=table_files)
    spec = model.features if model else FeatureSpec()
    floor = _noise_floor(saline, saline_source, spec) if saline else None
    study.require()
    plan = plan_of(study)
    tests_each_person = plan is None or plan.tests_each_person
    if thesis and not tests_each_person:
        raise InputError("--thesis tests real against sham, during reaching in one session. This study is otherwise.")
    eeg: Eeg = "both days" if tests_each_person else "before stimulation" if model or saline else "none"
    # With its results elsewhere, the study may be an archive that must stay as it is.
    writes_in_study = out.resolve().is_relative_to(folder.resolve())
    profiles = profile_study(study, spec, workers, plan, eeg=eeg, thesis=thesis, keep=writes_in_study)
    included = flow.analysable(profiles)
    people = [profile for profile in profiles if profile.left_out != REHEARSAL]
    if model and model.simulated and any(not profile.simulated for profile in included):
        raise InputError("The model was trained on simulated data, so it cannot be validated on real participants.")
    found: dict[str, Any] = {
        "study": folder.resolve().name,
        "report": str(out / "report.html"),
        "simulated": any(profile.simulated for profile in people),
        "departures": list(plan.departures) if plan else [],
        "incidents": [row for profile in people for row in profile.incidents],
        "sensations": safety.sensation_rows(one for profile in people for one in profile.sensations),
        "participants": flow.participant_rows(study, profiles, plan),
        "late": [line for profile in profiles for line in _late_sessions(profile)],
        "contrasts": [],
        "quality": [_quality(summary) for profile in profiles for summary in profile.summaries],
    }
    maps, ratios = {}, np.empty(0)
    if included:
        headers = [header for profile in included for header in profile.headers]
        found |= tested_results(included, model, spec, plan, thesis=thesis)
        found["methods"] = methods_paragraph(headers, spec, plan, found)
        # A band that was picked for differing between the groups would show a difference.
        if tests_each_person and (not found["band_chosen_here"] or spec.band == FeatureSpec().band):
            maps = results.topographies(included)
        if floor is not None:
            mains = tuple({header.setup.mains for header in headers})
            found["snr"], ratios = results.signal_to_noise(included, floor, spec, mains)
    else:
        found["why_no_results"] = flow.why_no_results(found["participants"], folder)
    tables = found | {"validation": found.get("validation", {}).get("participants")}
    files = {f"{name}.tsv": format_table(list(rows[0]), rows) for name in _TABLES if (rows := tables.get(name))}
    files["report.html"] = study_page(found, spec, model, maps, ratios)
    OutputFolder(out).write(files, outdated=table_files)
    return found


def tested_results(
    included: list[Profile], model: Model | None, spec: FeatureSpec, plan: AnalysisPlan | None = None, *, thesis: bool
) -> dict[str, Any]:
    """Return the tables that hold tests, and what they found."""
    found = planned_results(included, plan) if plan else {}
    if plan is None or plan.tests_each_person:
        found |= _results_of_each_person(included, model, spec, thesis=thesis)
    elif model and plan.aim.contrasts:
        asked = model.training.get("contrast")
        known = [contrast for contrast in plan.aim.contrasts if str(contrast) == asked]
        split_by_gain(included, plan, (*known, *plan.aim.contrasts)[0])
    found["blinding"] = results.blinding(included)
    if model:
        found["validation"] = results.validation([profile for profile in included if profile.response], model)
    findings.add_corrected_p_values(found, thesis=thesis)
    by_contrasts = bool(plan and not thesis and (plan.is_declared or not plan.tests_each_person))
    return found | {"findings": findings.findings(found, by_contrasts=by_contrasts), "by_contrasts": by_contrasts}


def _results_of_each_person(
    included: list[Profile], model: Model | None, spec: FeatureSpec, *, thesis: bool
) -> dict[str, Any]:
    cohort = cohort_of(included)
    chosen_here = bool(model and results.chose_band_on(model, included))
    found: dict[str, Any] = {"responses": effects.responses(cohort, thesis=thesis)}
    found["group"] = effects.group(found["responses"])
    found["drift"] = None if thesis else effects.yardstick(cohort)
    found["lost_trials"] = effects.lost_trials(cohort)
    found["state_or_trait"] = results.state_or_trait(included, spec.band, chosen_here=chosen_here, thesis=thesis)
    found["band_chosen_here"] = chosen_here
    found["associations"] = results.associations(included)
    return found


def _noise_floor(path: Path, source: Amplifier | None, spec: FeatureSpec) -> np.ndarray:
    file = open_eeg(path, source)
    if reasons := spec.objections(file.layout.labels, file.layout.sfreq):
        raise InputError(f"{path}: {' '.join(reasons)}")
    if not (floor := raw_spectra(read_rest(file), spec.channels)).all():
        raise InputError(f"{path} is flat at {', '.join(spec.channels)}, so it gives no noise floor.")
    return floor


def _late_sessions(profile: Profile) -> list[str]:
    return [text for summary in profile.summaries for text in summary["late"]]


def _quality(summary: dict[str, Any]) -> dict[str, Any]:
    blocks = summary["blocks"]
    return {
        "participant": summary["participant"],
        "session": summary["protocol"],
        "outcome": summary["outcome"],
        **{key: sum(block[key] for block in blocks) for key in ("reached", "failed", "void")},
        "delivered_s": None if any(one["dose_hidden"] for one in blocks) else sum(one["delivered_s"] for one in blocks),
        "gaps": summary["gaps"],
        "late_frames": summary["late_frames"],
        "concerns": " ".join(summary["concerns"]),
        "remarks": " ".join(summary["remarks"]),
    }
