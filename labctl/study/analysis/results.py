"""What goes with responding, from the participants' profiles (Mastakouri 2020, 6.3 and 6.4)."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np
from scipy import stats

from labctl.config.conditions import is_sham
from labctl.eeg.names import as_right_handed
from labctl.eeg.power import band_bins
from labctl.errors import InputError
from labctl.predictor import grid
from labctl.predictor.model import Model
from labctl.predictor.spec import BANDS, FeatureSpec
from labctl.study.analysis import statistics
from labctl.study.analysis.profiles import Band, Profile, RestProfile

Row = dict[str, Any]
_STRONGEST = {"a": "A", "second": "A", "b": "B", "third": "B"}
_PERMUTATIONS = 5000  # enough for a p-value to stay under 5 % when it is corrected


def first_rest_probability(rests: dict[str, RestProfile], model: Model) -> tuple[float | None, str]:
    """Return the probability of responding, or else why there is none."""
    rest = next(iter(rests.values()), RestProfile(("There is no rest.",)))
    band = model.features.band
    if band not in rest.powers:
        return None, " ".join(rest.problems) or rest.lacks.get(band, "The band lies above the Nyquist frequency.")
    if strange := model.strangeness(rest.observation(band)):
        return None, strange
    return model.probability(rest.powers[band].tolist()), ""


def unseen_by(model: Model, profiles: Sequence[Profile]) -> list[Profile]:
    """Return those whom the model was not trained on."""
    trained_on = {example.get("fingerprint") for example in model.training.get("data", ())}
    return [profile for profile in profiles if not profile.fingerprints & trained_on]


def chose_band_on(model: Model, profiles: Sequence[Profile]) -> bool:
    """Return whether any of these people may have had a part in choosing the model's band.

    A band that was given by hand counts too, unless it is the default: it may come from an earlier search.
    """
    searched = {tuple(cell["band"]) for cell in model.training.get("grid", ())}
    return searched != {FeatureSpec().band} and len(unseen_by(model, profiles)) < len(profiles)


def validation(profiles: Sequence[Profile], model: Model) -> Row:
    """Apply a frozen model to the first rest of everyone whom it was not trained on."""
    unseen = unseen_by(model, profiles)
    rows = [_prediction(profile, model) for profile in unseen]
    judged = [row for row in rows if row["predicted"] is not None]
    result: Row = {"participants": rows, "n": len(judged), "in_training": len(profiles) - len(unseen)}
    if not judged:
        return result
    counts = Counter((row["predicted"], row["responder"]) for row in judged)
    correct = counts[True, True] + counts[False, False]
    responders = sum(bool(row["responder"]) for row in judged)
    strata = [np.array([row["effect_size"] for row in judged if row["predicted"] is side]) for side in (True, False)]
    p_value = statistics.compare(strata[0], strata[1], one_sided=True).p_value if all(map(len, strata)) else None
    return result | {
        "confusion": [[counts[predicted, actual] for actual in (True, False)] for predicted in (True, False)],
        "accuracy": correct / len(judged),
        "interval": [float(end) for end in stats.binomtest(correct, len(judged)).proportion_ci()],
        "majority": max(responders, len(judged) - responders) / len(judged),
        "strata": [statistics.group_effect(sizes) if len(sizes) else None for sizes in strata],
        "strata_p_value": p_value,
        "p_value": p_value,  # as the tests of the other tables are named
        "favourable_on_first_day": sum(
            not row["responder"] and (row["first_day_probability"] or 0) > 0.5 for row in rows
        ),
    }


def _prediction(profile: Profile, model: Model) -> Row:
    probability, reason = first_rest_probability(profile.rests, model)
    return {
        "participant": profile.id,
        "probability": probability,
        "predicted": None if probability is None else probability > 0.5,
        "responder": profile.responder,
        "effect_size": profile.response and profile.response.effect_size,
        "first_day_probability": first_rest_probability(profile.first_day_rests, model)[0],
        "reason": reason,
    }


def state_or_trait(profiles: Sequence[Profile], band: Band, *, chosen_here: bool, thesis: bool) -> list[Row]:
    """How well each rest predicts the response, leaving one participant out. A trait would show on day 1 too.

    A band that was `chosen_here`, on these people, would flatter. It is then chosen anew without each of them.
    """
    rows = []
    for day, rests in (
        ("first day", [p.first_day_rests for p in profiles]),
        ("day of stimulation", [p.rests for p in profiles]),
    ):
        for name in dict.fromkeys(name for own in rests for name in own):
            usable = [i for i, own in enumerate(rests) if name in own and band in own[name].powers]
            powers = [rests[i][name].powers for i in usable]
            bands = [band]
            if chosen_here:
                bands = [one for one in dict.fromkeys([band, *BANDS.values()]) if all(one in own for own in powers)]
            features = np.array([[own[one] for own in powers] for one in bands])
            responder = np.array([profiles[i].responder for i in usable])
            preferred = np.array([one == FeatureSpec().band for one in bands])
            try:
                found = grid.search(features, responder, preferred=preferred, permutations=_PERMUTATIONS, thesis=thesis)
            except InputError:
                continue
            row = {"day": day, "rest": name, "n": len(usable), "bands": len(bands), "accuracy": found.nested_accuracy}
            rows.append(row | {"p_value": found.max_statistic_p, "majority": found.majority})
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
    """Bang's index of the guesses, for each person who guessed and each true condition.

    A guess is a condition's name, or `real` for any that is no sham. Anything else is "don't know".
    """
    conditions = sorted({name for profile in profiles for name in (profile.order or {}).values()})
    possible = {"real", "sham", *(name.casefold() for name in conditions)}
    rows = []
    for who in ("participant", "operator"):
        for arm in conditions:
            labels = [(one, label) for one in profiles for label, name in (one.order or {}).items() if name == arm]
            answers = [profile.answers.get(f"{who}_guess_{label.lower()}") for profile, label in labels]
            if guesses := [answer.casefold() for answer in answers if answer]:
                right = sum(guess in (arm.casefold(), "sham" if is_sham(arm) else "real") for guess in guesses)
                wrong = sum(guess in possible for guess in guesses) - right
                p_value = float(stats.binomtest(right, right + wrong).pvalue) if right + wrong else 1.0
                index = statistics.bang_index(right, wrong, len(guesses))
                rows.append({"who": who, "arm": arm, **index, "p_value": p_value})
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
    powers = np.array([spectrum[:, :top] for spectrum in spectra])
    over_floor = powers / floor[:, :top]
    ratios = 10 * np.log10(over_floor)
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
