"""Preflight's look at the samples themselves: their rate, their size, and the channels that the protocol reads."""

from collections.abc import Collection, Iterator

import numpy as np

from labctl.config.roles import EEG
from labctl.eeg import presence
from labctl.eeg.names import find_channels
from labctl.predictor.measurement import channel_problems
from labctl.predictor.rest import RestData
from labctl.predictor.spec import FeatureSpec
from labctl.runner.preflight import fail, ok, warn
from labctl.stimulation.interface import Clock
from labctl.store.journal import Check
from labctl.streams.gaps import RATE_TOLERANCE, true_rate
from labctl.streams.header import Header
from labctl.streams.layouts import EegLayout, TrackerLayout
from labctl.streams.lsl import Connection

SHORTEST_S, LONGEST_S = 2.2, 8.0
TRACKER_RATE_TOLERANCE = 0.1
SLOWEST_JUDGED_HZ = 10.0
"""A further stream that is slower, or irregular, may send too little in those seconds."""
_FEWEST_SAMPLES = 5
_LASTING = ("flat", "clipped", "noisy")


def watch(inlets: dict[str, Connection], clock: Clock) -> dict[str, tuple[np.ndarray, np.ndarray]]:
    """Return all that each stream has sent, once the EEG's rate can be told."""
    heard = {name: inlet.pull() for name, inlet in inlets.items()}
    begun = clock.now()
    while heard and (watched := clock.now() - begun) < LONGEST_S:
        times = heard[EEG][0] if EEG in heard else np.empty(0)
        is_enough = max(watched, np.ptp(times) if len(times) else 0) >= SHORTEST_S
        if is_enough and (EEG not in heard or rate_is_plain(inlets[EEG].header, times)):
            break
        clock.sleep(0.25)
        for name, inlet in inlets.items():
            (times, data), (later, more) = heard[name], inlet.pull()
            heard[name] = np.concatenate([times, later]), np.concatenate([data, more])
    return heard


def rate_is_plain(header: Header, times: np.ndarray) -> bool:
    """Return whether watching longer could not change the verdict: the rate is right, whatever the jitter."""
    if len(times) < _FEWEST_SAMPLES or times[-1] <= times[0] or not header.rate:
        return True
    rate = true_rate(times, header.rate)
    jitter = np.std(times - np.arange(len(times)) / rate)
    return bool(abs(rate / header.rate - 1) + 5 * jitter / (times[-1] - times[0]) < RATE_TOLERANCE)


def rate_check(key: str, header: Header, times: np.ndarray, now: float, slowest: float) -> Check:
    """Judge the samples of a few seconds, with `times` on this computer's clock."""
    name = f"{key} rate"
    if len(times) < _FEWEST_SAMPLES or times[-1] <= times[0]:
        return fail(name, f"Stream '{header.name}' sends no samples.", "Start the device.")
    if abs(now - times[-1]) > 2:
        return fail(
            name, f"Its timestamps are {now - times[-1]:.1f} s off the clock.", "Make it stamp with LSL's clock."
        )
    # The hand is measured by its timestamps, but spectra by the stated rate.
    verdict = fail if key == EEG else warn
    tolerance = RATE_TOLERANCE if key == EEG else TRACKER_RATE_TOLERANCE
    rate = true_rate(times, header.rate)
    if rate < slowest:
        return fail(name, f"It runs at {rate:.0f} Hz, and {slowest:.0f} Hz are needed.", "Raise the device's rate.")
    if header.rate and abs(rate / header.rate - 1) > tolerance:
        return verdict(name, f"It says {header.rate:g} Hz but runs at {rate:.0f} Hz.", "Correct the connector's rate.")
    return ok(name, f"{rate:.0f} Hz.")


def signal_checks(
    layout: EegLayout, mains: float, data: np.ndarray, specs: Collection[FeatureSpec], *, rehearsal: bool
) -> Iterator[Check]:
    """Judge a few seconds as a rest is judged. A fault refuses the session only if a step needs what it spoils."""
    rest = RestData(layout, mains)
    rest.extend(np.arange(len(data)) / layout.sfreq, layout.microvolts(data))
    if not rest.epochs:
        return
    screening = rest.screen()
    if wrong_size := presence.size_problem(screening.rest.epochs):
        yield fail("eeg signal", wrong_size, "Set 'eeg.unit' in the rig, whatever the stream says.")
        return
    verdict = fail if specs and not rehearsal else warn
    if screening.faults:
        yield verdict("eeg signal", " ".join(screening.faults), "Mend it before the first rest.")
        return
    quality = screening.features()
    if quality.bad_channels:
        yield warn("eeg signal", f"Channels to check: {quality.list_bad_channels()}.", "Improve their contact.")
    else:
        yield ok("eeg signal", " ".join(["It has the size of EEG.", *quality.notes]))
    for spec in specs:
        picks = find_channels(spec.channels, layout.labels)
        # Muscle passes as the participant settles down, and a few seconds cannot tell a noise floor.
        lasting = {name: index for name, index in picks.items() if screening.status[index] in _LASTING}
        for name in (name for name, index in picks.items() if index in screening.references):
            yield warn(
                "predictor",
                f"{name} records nothing, so it is taken for the reference.",
                "If it is not, check its lead.",
            )
        for problem in channel_problems(screening, lasting):
            yield verdict("predictor", problem, "The predictor reads it.")
        if picks and (filtered := screening.filter_problem(spec.band, list(picks.values()))):
            yield verdict("predictor", filtered, "The predictor reads it.")


def hand_check(layout: TrackerLayout, data: np.ndarray) -> Check:
    markers = layout.metres(data)
    hidden = [
        name for name, share in zip(layout.markers, np.isnan(markers[:, :, 0]).mean(axis=0), strict=True) if share > 0.5
    ]
    if hidden:
        verdict = fail if len(hidden) == len(layout.markers) else warn
        return verdict("hand", f"Not in view: {', '.join(hidden)}.", "Uncover the markers, or check 'tracker.markers'.")
    places = np.nanmedian(markers, axis=0)
    if (spread := np.ptp(places, axis=0).max()) > 0.4 or np.abs(places).max() > 20:
        where = f"{spread:.3g} m apart and up to {np.abs(places).max():.3g} m from the origin"
        return fail("hand", f"The markers are {where}.", "Check 'tracker.unit' and 'tracker.markers'.")
    return ok("hand", f"{', '.join(layout.markers)} in view.")
