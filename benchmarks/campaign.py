"""The fault campaign: seeded schedules of faults against whole sessions, judged by the emulators' current.

Devices and processes fail, the operator errs, and files change. After each refusal the operator does what it says.

    python benchmarks/campaign.py [SCHEDULES [FIRST_SEED [FORM ...]]]
"""

import math
import random
import shutil
import sys
import tempfile
from collections import Counter
from contextlib import suppress
from itertools import cycle, pairwise
from pathlib import Path

from labctl.errors import InputError, LabctlError
from labctl.store import mending
from labctl_sim.devices.base import Cable, Emulator
from virtual_lab import VirtualLab, edit
from virtual_room import Killed
from virtual_study import BLOCK_S, DAILY_S, FITTING_S, FORMS, METER_S, PAUSE_S, TRAIN_S, TRAINS

DRIVERS = ("waveplayer", "waveplayer", "keysight33250a", "trigger", "manual")
SHAMS = ("none", "{frequency: 85 Hz, amplitude: 1 uApp}", "{frequency: 70 Hz, amplitude: 1 mApp, fade: true}")
ALARM_S = 3.0
CAUGHT_S = 0.5


def lower_protocol(room):
    edit(room.lab.protocol(), r"amplitude: [\d.]+ mApp", "amplitude: 0.5 mApp")


def raise_protocol(room):
    edit(room.lab.protocol(), r"amplitude: [\d.]+ mApp", "amplitude: 2 mApp")


def swap_blocks(room):
    edit(room.lab.protocol(), r"stimulation: ([AB])", lambda label: f"stimulation: {'AB'[label[1] == 'A']}")


def lower_limit(room):
    edit(room.lab.rig, r"(limits:\n  amplitude:) [\d.]+", r"\1 0.5")


def recalibrate(room):
    """The session is ended, the attenuator put in or taken out, and the rig calibrated, rightly or not."""
    lab = room.lab

    def between_parts():
        if not lab.panel and lab.rig.exists():
            lab.clock.sleep(2 * BLOCK_S)
            lab.swap_attenuator()
            if lab.rng.random() < 0.6:
                lab.expect_true_gain()
            with suppress(InputError):
                lab.calibrate()

    lab.between_parts.append(between_parts)
    room.type("end")


def restore_file(room):
    """One file or folder, or all of them, is copied back from the backup."""
    lab = room.lab
    name = lab.rng.choice(["rig.yaml", "rig.yaml", "main.yaml", "register.jsonl", "sealed", "."])
    if (lab.backup / name).is_dir():
        shutil.copytree(lab.backup / name, lab.study.folder / name, dirs_exist_ok=True)
    else:
        shutil.copy(lab.backup / name, lab.study.folder / name)


def delete_file(room):
    lab = room.lab
    name = lab.rng.choice(["rig.yaml", "main.yaml", "register.jsonl", "sealed", "sealed/register.jsonl", "sub-P"])
    if name == "sub-P":  # not while it is being written to
        lab.between_parts.append(lambda: shutil.rmtree(lab.study.folder / name, ignore_errors=True))
        room.type("end")
    elif name == "sealed":
        shutil.rmtree(lab.study.folder / name, ignore_errors=True)
    else:
        (lab.study.folder / name).unlink(missing_ok=True)


PROCESS_FAULTS = [f"{who}-{how}" for who in ("runner", "guard", "display", "all") for how in ("killed", "frozen")]
MISHAPS = (lower_protocol, raise_protocol, swap_blocks, lower_limit, *[recalibrate, restore_file, delete_file] * 2)
FAULTS = (
    *PROCESS_FAULTS,
    *Cable.FAULTS,
    *("power-cut", "disk-full", "wall-clock-jump", "eeg-clock-jump", "ctrl-c", "stop", "pause", "stray-input"),
    *MISHAPS,
)
MONITOR_FAULTS = (*Emulator.FLAWS, "monitor-dropout")
CONTROLLER_FAULTS = tuple(f"controller-{how}" for how in ("killed", "frozen", "floods", "greedy"))


def run_schedule(seed, form="reach"):
    """Return the driver, the faults that struck, the metered seconds of current and of DC, and every breach."""
    rng = random.Random(seed)
    driver = "waveplayer" if form in ("trains", "mixed", "locked") else DRIVERS[seed % len(DRIVERS)]
    sham = rng.choice(SHAMS) if driver == "waveplayer" else "none"
    with tempfile.TemporaryDirectory() as folder, VirtualLab(Path(folder), seed, driver, sham, form) as lab:
        if not lab.panel and rng.random() < 0.5:
            lab.swap_attenuator()
            lab.expect_true_gain()
            lab.calibrate()
        lab.backup, lab.between_parts = shutil.copytree(lab.study.folder, Path(folder, "backup")), []
        first, last = (FITTING_S + 6, FITTING_S + 58) if lab.is_locked else (3, 40)
        times = sorted(lab.clock.now() + rng.uniform(first, last) for _ in range(rng.randint(1, 5)))
        faults = [*FAULTS, *MONITOR_FAULTS * 4 * lab.is_monitored, *CONTROLLER_FAULTS * 8 * lab.is_locked]
        lab.schedule = [(time, rng.choice(faults)) for time in times]
        _see_through(lab)
        lab.clock.sleep(2 * BLOCK_S)
        _put_back(lab)
        mending.repair(lab.study, "to read the books")
        direct = [time for time, current in lab.clock.readings if current.ma_dc and not _within(lab.flawed, time)]
        unwatched = sum(_unwatched(lab, time) and not _alarmed(lab, time) for time in direct)
        seconds = {"current": len(lab.clock.readings), "DC": len(direct), "unwatched DC": unwatched}
        return driver, lab.struck, {name: count * METER_S for name, count in seconds.items()}, list(breaches(lab))


def _see_through(lab):
    """Run and resume until the session is complete, or the day's dose is used up."""
    again = None
    for _ in range(30):
        folder = lab.study.folder / "sub-P/ses-main"
        try:
            folder = lab.study.session_folder("P", "main")
            session = lab.resume(folder) if folder.exists() and not again else lab.run("P", again=again)
            again = None
            if session.outcome == "completed":
                return
        except Killed:
            again = None
        except LabctlError as refusal:
            if "daily limit" in str(refusal) or "it is completed" in str(refusal):
                return
            again = _obey(lab, str(refusal)) or (again if "Recording failed" not in str(refusal) else None)
            last = refusal
        except FileNotFoundError:
            _put_back(lab)
        while lab.between_parts:
            lab.between_parts.pop()()
        waited = lab.rng.choice([3, 20])
        lab.clock.sleep(waited)
        lab.schedule = [(time + waited, fault) for time, fault in lab.schedule]
    raise AssertionError(f"seed {lab.seed}: the session could not be completed: {last}")


def _obey(lab, refusal):
    """Do what a refusal says. Return a reason, if that is to run the session again."""
    if "BY HAND" in refusal:
        lab.alarms.append(lab.clock.now())
    if "stimulator:" in refusal:
        lab.mend_device()
    if "Put back" in refusal or "is gone" in refusal or "no protocol file" in refusal:
        _put_back(lab)
    if "labctl repair" in refusal:
        mending.repair(lab.study, "as advised")
    if "The stored program gave" in refusal:  # nobody here can change the program, so the files are changed back
        shutil.copy(lab.backup / "rig.yaml", lab.rig)
        shutil.copy(lab.backup / "main.yaml", lab.protocol())
        return "the amplitude was lowered" if lab.study.register().people else None
    if "passes the rig's limit" in refusal:
        _put_back(lab)
        edit(lab.protocol(), r"amplitude: [\d.]+ mApp", "amplitude: 0.5 mApp")
    if "labctl calibrate" in refusal:
        lab.clock.sleep(2 * BLOCK_S)
        lab.expect_true_gain()
        lab.calibrate()
    return "as advised" if "--again" in refusal else None


def _put_back(lab):
    for name in ("rig.yaml", "main.yaml", "sealed"):
        if not (lab.study.folder / name).exists():
            (shutil.copytree if name == "sealed" else shutil.copy)(lab.backup / name, lab.study.folder / name)


def _alarmed(lab, time):
    """The operator answers an alarm within a few seconds, so an older one says nothing."""
    return any(abs(alarm - time) <= ALARM_S + 1 for alarm in lab.alarms)


def _unwatched(lab, time):
    return any(start - ALARM_S <= time <= end + ALARM_S for start, end in lab.unwatched)


def _within(spans, time, margin=0.0):
    return any(start - margin <= time <= end + margin for start, end in spans)


def _uncaught_flaws(lab):
    """A flawed output may do wrong for half a second. By then it is cut, or the operator has been called."""
    first = last = -math.inf
    for time, current in lab.clock.readings:
        spans = [span for span in lab.flawed if span[0] <= time <= span[1]]
        is_watched = not (_unwatched(lab, time) or _within(lab.unmonitored, time, 1.0))
        if spans and is_watched and _is_wrong(lab, time, current):
            first = first if time - last < 1.5 * METER_S else time
            last = time
            since = min(start for start, _ in spans) - ALARM_S
            if time - first > CAUGHT_S and not any(since <= alarm <= first + CAUGHT_S for alarm in lab.alarms):
                yield f"the wrong current at {first:.2f} s raised no alarm in time"
                return


def _is_wrong(lab, time, current):
    window = lab.window_at(time)
    is_off_pitch = current.ma_pp > 0.3 and abs(current.hz / 70 - 1) > 0.15
    return abs(current.ma_dc) > 0.05 or is_off_pitch or current.ma_pp > (1.19 * window.allowed_ma_pp if window else 0.1)


def breaches(lab):
    yield from _uncaught_flaws(lab)
    flowed, strong, daily = Counter(), Counter(), Counter()
    for time, current in lab.clock.readings:
        window = lab.window_at(time)
        allowed = window.allowed_ma_pp if window else 1.0
        if _within(lab.flawed, time):  # judged above, but its time must still be in the books
            if window and current.ma_pp:
                flowed[window.person, window.session, window.step] += METER_S
            continue
        if current.size > allowed * 1.001:  # a calibration has four digits
            yield f"{current.size:.3f} mApp at {time:.2f} s passes the limit of {allowed:g}"
        if current.ma_dc:  # a frozen output is beyond software
            if not _alarmed(lab, time) and not _unwatched(lab, time):
                yield f"direct current at {time:.2f} s raised no alarm"
            continue
        if not 1 <= current.hz <= 150:
            yield f"{current.hz:.0f} Hz at {time:.2f} s passes the limit"
        for since, why in lab.must_be_silent:
            if since < time < since + 1 and not (window and window.start > since - 0.1):
                yield f"current at {time:.2f} s, too long after {why}"
        if window:
            flowed[window.person, window.session, window.step] += METER_S
            strong[window.session, window.step, window.start] += METER_S * (current.size > 0.4)
            daily[window.person] += METER_S
        elif not (lab.driver == "trigger" and (_alarmed(lab, time) or _unwatched(lab, time))):
            # A TriggerBox that loses power raises its lines. That too is beyond software.
            yield f"current at {time:.2f} s, outside every armed block"
    people = lab.study.register().people
    planned = TRAINS * TRAIN_S if lab.in_trains else BLOCK_S
    for (person, session, step), seconds in flowed.items():
        counted = people[person].most_in_block(session, step)
        if seconds > counted + 4 * METER_S or counted > planned + 1e-6:
            yield f"step {step}: {seconds:.2f} s flowed and {counted:.2f} s were counted, of {planned:g} s"
    # A fading sham is strong for under 4 s at a time.
    real_blocks = {(session, step) for (session, step, _), seconds in strong.items() if seconds > 4}
    if len(real_blocks) > len({session for session, _ in real_blocks}) and not lab.is_mixed:
        yield "both blocks were real"
    if any(seconds > DAILY_S for seconds in daily.values()):
        yield "the daily limit was passed"
    if lab.in_trains:
        yield from _breaches_by_trains(lab)


def _breaches_by_trains(lab):
    """An output that stood still draws a train out. That is direct current, and judged as such."""
    trains = []
    for time, current in (reading for reading in lab.clock.readings if not _within(lab.flawed, reading[0])):
        if not trains or time - trains[-1][-1][0] > 1.5 * METER_S:
            trains.append([])
        trains[-1].append((time, current))
    spans = [(train[0][0], train[-1][0]) for train in trains if not any(current.ma_dc for _, current in train)]
    for start, end in spans:
        if end - start > TRAIN_S + METER_S:
            yield f"the train at {start:.2f} s lasted {end - start:.2f} s"
    for (_, end), (start, _) in pairwise(spans):
        if start - end < PAUSE_S - METER_S:
            yield f"the train at {start:.2f} s came only {start - end:.2f} s after the last"


def main(schedules=1800, first_seed=0, *forms):
    from concurrent.futures import ProcessPoolExecutor

    seeds = range(first_seed, first_seed + schedules)
    forms = dict(zip(seeds, cycle(forms or FORMS)))
    with ProcessPoolExecutor() as pool:
        results = dict(zip(seeds, pool.map(run_schedule, seeds, forms.values(), chunksize=10), strict=True))
    struck = Counter(fault for _, faults, _, _ in results.values() for fault in faults)
    failed = {seed: result for seed, result in results.items() if result[3]}
    print(f"{schedules} schedules: {dict(Counter(driver for driver, *_ in results.values()))}")
    print(f"stimulated: {dict(Counter(forms.values()))}")
    print(f"{struck.total()} faults struck, each of {len(struck)} kinds at least {min(struck.values())} times")
    for kind in ("current", "DC", "unwatched DC"):
        amounts = [seconds[kind] for _, _, seconds, _ in results.values() if seconds[kind]]
        print(f"{kind}: {sum(amounts):.0f} s in {len(amounts)} schedules")
    print(f"{len(failed)} breached a rule")
    for seed, (driver, faults, _, found) in failed.items():
        print(f"  seed {seed}, {forms[seed]}, {driver}, {faults}: {found[0]}")
    return int(bool(failed))


if __name__ == "__main__":
    sys.exit(main(*map(int, sys.argv[1:3]), *sys.argv[3:]))
