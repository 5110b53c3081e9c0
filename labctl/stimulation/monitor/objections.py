"""Whether a rig's monitor and self-test allow a protocol, as far as the files can tell."""

from collections.abc import Iterator

from labctl.config.protocol import Protocol
from labctl.config.rhythm import NO_GAMMA, Rhythm
from labctl.config.rig import LONGEST_DELAY_S, Rig

MOST_JITTER_DEG = 15.0
"""The standard deviation that the loop's jitter may add to the phase."""
RUN_SELFTEST = "Run 'labctl selftest' with a dummy load."


def is_calibrated(rig: Rig) -> bool:
    measured = rig.calibration.monitor if rig.calibration else None
    return bool(rig.monitor and measured and measured.wiring == rig.monitor.wiring)


def lack_of_selftest(rig: Rig) -> str:
    """Return why no self-test speaks for the rig as it is now, if none does."""
    if not rig.selftest:
        return "The rig has had no self-test since it was calibrated."
    if rig.selftest.wiring != rig.tested_wiring:
        return f"The self-test was of {rig.selftest.wiring}, not of {rig.tested_wiring}."
    return ""


def fastest_rhythm(jitter: float) -> float:
    return MOST_JITTER_DEG / 360 / max(jitter, 1e-6)


def monitor_objections(protocol: Protocol, rig: Rig) -> Iterator[str]:
    if not protocol.stimulated_blocks:
        return
    if rig.monitor and not is_calibrated(rig):
        yield f"The monitor, {rig.monitor.wiring}, has no calibration. Run 'labctl calibrate' with a dummy load."
    if rig.selftest and not rig.selftest.passed:
        failed = f"The rig failed its self-test on {rig.selftest.date}"
        yield f"{failed}. Mend what {rig.selftest.report or 'its report'} lists, and run 'labctl selftest' again."
    elif protocol.rhythm:
        yield from _loop_objections(protocol.rhythm, rig)


def _loop_objections(rhythm: Rhythm, rig: Rig) -> Iterator[str]:
    need = "Locked trains need the loop's delay"
    if not rig.monitor:
        yield f"{need}, which is measured at a monitor. Give the rig a 'monitor', then calibrate and self-test it."
    elif lack := lack_of_selftest(rig):
        yield f"{need}. {lack} {RUN_SELFTEST}"
    elif not rig.selftest or rig.selftest.delay is None or rig.selftest.jitter is None:
        yield f"{need}, and the self-test has none. {RUN_SELFTEST}"
    elif rig.selftest.delay > LONGEST_DELAY_S:
        late = f"The loop's delay is {rig.selftest.delay * 1000:.0f} ms"
        remedy = "Raise the amplifier's rate, and run 'labctl selftest' again."
        yield f"{late}, and at most {LONGEST_DELAY_S * 1000:g} ms can be forecast. {remedy}"
    elif rhythm.band[1] > (fastest := fastest_rhythm(rig.selftest.jitter)):
        yield (
            f"The loop's jitter is {rig.selftest.jitter * 1000:.1f} ms, so no rhythm above {fastest:.3g} Hz can be "
            f"locked to, and this one reaches {rhythm.band[1]:g} Hz. {NO_GAMMA} Choose a slower rhythm, or have the "
            "amplifier send smaller chunks and run 'labctl selftest' again."
        )
