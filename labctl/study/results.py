"""The study's results, each a function of the participants' profiles (Mastakouri 2020, 6.3 and 6.4)."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from labctl.eeg.names import as_right_handed
from labctl.eeg.power import band_bins
from labctl.errors import InputError
from labctl.predictor import grid
from labctl.predictor.model import Model
from labctl.predictor.spec import FeatureSpec
from labctl.study import statistics
from labctl.study.profiles import Profile, RestProfile

Row = dict[str, Any]
_STRONGEST = {"a": "A", "second": "A", "b": "B", "third": "B"}


def responses(profiles: Sequence[Profile]) -> list[Row]:
    """Each participant's test of real against sham, and the same test between their last two blocks of day 1."""
    rows: list[Row] = []
    for profile in profiles:
        assert profile.response and profile.order
        blocks = profile.first_day_speeds or []
        control = statistics.compare(blocks[-1], blocks[-2]) if len(blocks) > 1 else None
        rows.append(
            {"participant": profile.id, "first": profile.order["A"]}
            | {f"{name}_trials": len(profile.speeds[name]) for name in ("real", "sham")}
            | {f"{name}_speed_m_s": float(profile.speeds[name].mean()) for name in ("real", "sham")}
            | {"effect_size": profile.response.effect_size, "p_value": profile.response.p_value}
            | {"responder": profile.responder}
            | {"control_effect_size": control and control.effect_size, "control_p_value": control and control.p_value}
        )
    corrected = statistics.holm_sidak([row["p_value"] for row in rows])
    return [row | {"p_holm_sidak": float(p_value)} for row, p_value in zip(rows, corrected, strict=True)]


def group(rows: Sequence[Row]) -> Row:
    controls = [row["control_p_value"] for row in rows if row["control_p_value"] is not None]
    significant = [row for row in rows if row["p_value"] < statistics.ALPHA]
    return statistics.group_effect(np.array([row["effect_size"] for row in rows])) | {
        "faster": sum(row["responder"] for row in significant),
        "slower": sum(not row["responder"] for row in significant),
        "controls": len(controls),
        "controls_significant": sum(p_value < statistics.ALPHA for p_value in controls),
    }


def first_rest_probability(rests: dict[str, RestProfile], model: Model) -> float | None:
    powers = next(iter(rests.values())).powers.get(model.features.band) if rests else None
    return None if powers is None else model.probability(powers.tolist())


def validation(profiles: Sequence[Profile], model: Model) -> Row:
    """Apply a frozen model to the first rest of everyone whom it was not trained on."""
    trained_on = {example.get("fingerprint") for example in model.training.get("data", ())}
    unseen = [profile for profile in profiles if profile.fingerprint not in trained_on]
    rows: list[Row] = [
        {
            "participant": profile.id,
            "probability": probability,
            "predicted": None if probability is None else probability > 0.5,
            "responder": profile.responder,
            "effect_size": profile.response and profile.response.effect_size,
            "first_day_probability": first_rest_probability(profile.first_day_rests, model),
        }
        for profile in unseen
        for probability in [first_rest_probability(profile.rests, model)]
    ]
    judged = [row for row in rows if row["predicted"] is not None]
    result: Row = {"participants": rows, "n": len(judged), "in_training": len(profiles) - len(unseen)}
    if not judged:
        return result
    counts = Counter((row["predicted"], row["responder"]) for row in judged)
    correct, responders = counts[True, True] + counts[False, False], sum(bool(row["responder"]) for row in judged)
    strata = [np.array([row["effect_size"] for row in judged if row["predicted"] is side]) for side in (True, False)]
    return result | {
        "confusion": [[counts[predicted, actual] for actual in (True, False)] for predicted in (True, False)],
        "accuracy": correct / len(judged),
        "interval": [float(end) for end in stats.binomtest(correct, len(judged)).proportion_ci()],
        "majority": max(responders, len(judged) - responders) / len(judged),
        "strata": [statistics.group_effect(sizes) if len(sizes) else None for sizes in strata],
        "strata_p_value": statistics.compare(strata[0], strata[1], one_sided=True).p_value
        if all(map(len, strata))
        else None,
        "favourable_on_first_day": sum(
            not row["responder"] and (row["first_day_probability"] or 0) > 0.5 for row in rows
        ),
    }


def state_or_trait(profiles: Sequence[Profile], spec: FeatureSpec) -> list[Row]:
    """How well each rest predicts the response, leaving one participant out. A trait would show on day 1 too."""
    rows = []
    for day, rests in (
        ("first day", [p.first_day_rests for p in profiles]),
        ("day of stimulation", [p.rests for p in profiles]),
    ):
        for name in dict.fromkeys(name for own in rests for name in own):
            usable = [
                (own[name].powers[spec.band], p.responder)
                for own, p in zip(rests, profiles, strict=True)
                if name in own and spec.band in own[name].powers
            ]
            try:
                found = grid.search(
                    np.array([[powers for powers, _ in usable]]), np.array([label for _, label in usable])
                )
            except InputError:
                continue
            accuracy, p_value = float(found.accuracy[0]), float(found.p_value[0])
            rows.append(
                {
                    "day": day,
                    "rest": name,
                    "n": len(usable),
                    "accuracy": accuracy,
                    "p_value": p_value,
                    "majority": found.majority,
                }
            )
    return rows


def associations(profiles: Sequence[Profile]) -> list[Row]:
    """Test whether responding goes with something other than the brain's state."""

    def strongest(profile: Profile) -> str | None:
        answer = profile.answers.get("strongest", "").casefold()
        return (profile.order or {}).get(_STRONGEST.get(answer, ""), answer) or None

    labels = [profile.responder for profile in profiles]
    baseline = [float(np.concatenate(p.first_day_speeds).mean()) if p.first_day_speeds else None for p in profiles]
    return [
        _categorical("sex", [profile.answers.get("sex", "").casefold() or None for profile in profiles], labels),
        _categorical("order", [profile.order and f"{profile.order['A']} first" for profile in profiles], labels),
        _categorical("strongest sensation", [strongest(profile) for profile in profiles], labels),
        _continuous("speed on the first day, m/s", baseline, labels),
        _continuous("components kept", [profile.components_kept for profile in profiles], labels),
    ]


def _categorical(factor: str, values: Sequence[Any], labels: Sequence[bool]) -> Row:
    counts = Counter((value, label) for value, label in zip(values, labels, strict=True) if value is not None)
    levels = sorted({value for value, _ in counts})
    table = np.array([[counts[level, label] for label in (True, False)] for level in levels])
    details = "; ".join(f"{level}: {row[0]} of {row.sum()} respond" for level, row in zip(levels, table, strict=True))
    row = {"factor": factor, "test": None, "p_value": None, "details": details or "not recorded"}
    if len(levels) < 2 or not table.sum(axis=0).all():
        return row
    name, test = ("Fisher's exact", stats.fisher_exact) if len(levels) == 2 else ("chi-squared", stats.chi2_contingency)
    return row | {"test": name, "p_value": float(test(table).pvalue)}


def _continuous(factor: str, values: Sequence[float | None], labels: Sequence[bool]) -> Row:
    sides = [
        [v for v, label in zip(values, labels, strict=True) if v is not None and label is side]
        for side in (True, False)
    ]
    if min(map(len, sides)) < 2 or not any(np.ptp(side) for side in sides):
        return {"factor": factor, "test": None, "p_value": None, "details": "too few values"}
    details = f"responders {np.mean(sides[0]):.3g}; non-responders {np.mean(sides[1]):.3g}"
    return {
        "factor": factor,
        "test": "one-way ANOVA",
        "p_value": float(stats.f_oneway(*sides).pvalue),
        "details": details,
    }


def blinding(profiles: Sequence[Profile]) -> list[Row]:
    """Bang's index of the guesses about block A, for each person who guessed and each true condition."""
    rows = []
    for who in ("participant", "operator"):
        for arm, other in (("real", "sham"), ("sham", "real")):
            in_arm = [profile for profile in profiles if profile.order and profile.order["A"] == arm]
            guesses = [guess.casefold() for profile in in_arm if (guess := profile.answers.get(f"{who}_guess_a"))]
            if guesses:
                rows.append(
                    {"who": who, "arm": arm}
                    | statistics.bang_index(guesses.count(arm), guesses.count(other), len(guesses))
                )
    return rows


def topographies(profiles: Sequence[Profile]) -> dict[str, dict[str, float]]:
    """Each group's mean map of the last rest before stimulation, with left-handers mirrored."""
    maps: dict[str, dict[str, float]] = {}
    for title, side in (("responders", True), ("non-responders", False)):
        levels: dict[str, list[float]] = {}
        for profile in (profile for profile in profiles if profile.responder is side and profile.rests):
            own = list(profile.rests.values())[-1].topography
            for index, label in as_right_handed(list(own), left_handed=profile.left_handed).items():
                levels.setdefault(label, []).append(list(own.values())[index])
        if levels:
            maps[title] = {label: float(np.mean(values)) for label, values in levels.items()}
    return maps


def signal_to_noise(
    profiles: Sequence[Profile], floor: np.ndarray, spec: FeatureSpec, mains: tuple[float, ...]
) -> tuple[list[Row], np.ndarray]:
    """Compare each first rest's raw spectra with those of the electrodes in saline.

    Returns a row for each channel in the spec's band, and ``(n_participants, n_channels, n_freqs)`` in dB.
    """
    spectra = [
        rest.raw_spectra for p in profiles for rest in list(p.rests.values())[:1] if rest.raw_spectra is not None
    ]
    if not spectra:
        return [], np.empty(0)
    top = min(spectrum.shape[1] for spectrum in (floor, *spectra))
    ratios = np.array([10 * np.log10(spectrum[:, :top] / floor[:, :top]) for spectrum in spectra])
    in_band = ratios[:, :, band_bins(np.arange(top, dtype=float), spec.band, mains)].mean(axis=2)
    rows = [
        {
            "channel": name,
            "n": len(values),
            "mean_db": float(values.mean()),
            "sd_db": float(values.std()),
            "lowest_db": float(values.min()),
        }
        for name, values in zip(spec.channels, in_band.T, strict=True)
    ]
    return rows, ratios
