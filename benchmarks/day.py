"""Day 2 at full size on the virtual clock, its replay, and the commands that read its recording."""

import sys
import tempfile
from pathlib import Path

from common import LABCTL, report, timed, watched
from labctl.archive.sessions import RecordedSession


def fast_run(protocol, study, participant):
    seconds, memory = watched(
        [*LABCTL, "run", protocol, "--sim", "--fast", "--participant", participant, "--study", study]
    )
    session = RecordedSession.open(next(study.glob(f"sub-{participant}/ses-*")))
    return session, session.parts[0].entries[-1].time - session.parts[0].entries[0].time, seconds, memory


def main():
    report("labctl --help", f"{timed([*LABCTL, '--help']):.2f} s")
    report("labctl check day2", f"{timed([*LABCTL, 'check', 'day2']):.2f} s")
    with tempfile.TemporaryDirectory() as name:
        study = Path(name)
        session, length, seconds, memory = fast_run("day2", study, "P1")
        report(
            "run day2 --sim --fast",
            f"{seconds:.1f} s",
            f"{length / seconds:.0f}x real time",
            f"peak {max(memory):.0f} MB",
        )
        seconds, memory = watched([*LABCTL, "replay", session.folder, "--verify"])
        report(
            "replay --verify", f"{seconds:.1f} s", f"{length / seconds:.0f}x real time", f"peak {max(memory):.0f} MB"
        )
        recording = session.parts[0].recording
        seconds, memory = watched([sys.executable, "-c", f"import pyxdf; pyxdf.load_xdf({str(recording)!r})"])
        report(
            f"pyxdf.load_xdf of its {recording.stat().st_size / 1e9:.1f} GB",
            f"{seconds:.1f} s",
            f"peak {max(memory):.0f} MB",
        )
        for command in (["inspect"], ["features", "--start", 1530, "--stop", 1820]):
            seconds, memory = watched([*LABCTL, *command, recording])
            report(" ".join(map(str, command)), f"{seconds:.1f} s", f"peak {max(memory):.0f} MB")
        recording.unlink()

        hours = "name: long\nsteps:\n  - calibrate\n" + "  - rest: 5 min\n  - reach: 15 min\n" * 9
        (study / "long.yaml").write_text(hours)
        _, length, _, memory = fast_run(study / "long.yaml", study, "P2")
        running = memory[: int(0.9 * len(memory))]  # less the report at the end
        thirds = [max(running[len(running) * k // 3 : len(running) * (k + 1) // 3]) for k in range(3)]
        report(
            f"runner's peak in each third of {length / 3600:.1f} simulated hours",
            *(f"{size:.0f} MB" for size in thirds),
        )


if __name__ == "__main__":
    main()
