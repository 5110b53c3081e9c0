"""One session as BIDS files. Each part is a run."""

import datetime
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from labctl.archive.sessions import Part, RecordedSession
from labctl.archive.spans import Grid
from labctl.config.rig import AmplifierFacts
from labctl.config.roles import EEG
from labctl.config.step_kinds import BUILT_IN
from labctl.io.tables import format_table
from labctl.streams.gaps import find_breaks
from labctl.study.bids import streams
from labctl.study.bids.eeg import describe_eeg, describe_electrodes, facts_of
from labctl.study.bids.events import event_table
from labctl.study.bids.files import write_json, write_table

_NO_DATE = datetime.datetime(1920, 1, 1, tzinfo=datetime.UTC)
"""In BIDS, a year up to 1925 says that the date is not the true one."""

Scans = dict[Path, datetime.datetime]
"""When each file's recording began."""


@dataclass(frozen=True)
class SessionWriter:
    root: Path
    for_sharing: bool
    facts: AmplifierFacts | None
    """For what a session's own copy of the rig does not say."""

    def write(self, session: RecordedSession, parts: list[Part]) -> None:
        subject, name = f"sub-{session.participant}", f"ses-{session.header.setup.protocol.name}"
        folder, prefix = self.root / subject / name, f"{subject}_{name}"
        scans = Scans()
        for part in parts:
            scans |= self._write_part(session, part, folder, prefix)
        caps = [part.header.setup.eeg.labels for part in parts if part.header.setup.eeg]
        describe_electrodes(folder / "eeg" / prefix, list(dict.fromkeys(label for cap in caps for label in cap)))
        # The files' times still differ as they did, since that is what lines up the hand with the EEG.
        shift = _began(parts[0]) - _NO_DATE if self.for_sharing else datetime.timedelta()
        rows = [
            {"filename": path.relative_to(folder).as_posix(), "acq_time": f"{began - shift:%Y-%m-%dT%H:%M:%S.%fZ}"}
            for path, began in sorted(scans.items())
        ]
        if rows:
            write_table(folder / f"{prefix}_scans.tsv", rows)

    def _write_part(self, session: RecordedSession, part: Part, of_session: Path, prefix: str) -> Scans:
        """Events and further streams lie beside the EEG. Without any, they are behavioural data."""
        setup, scans = part.header.setup, Scans()
        only_rests = not setup.tracker and all(step.kind in BUILT_IN for step in setup.protocol.steps)
        task = "rest" if only_rests else streams.TASK
        run = f"_run-{part.number}" if len(session.parts) > 1 else ""
        folder = of_session / ("eeg" if setup.eeg else "beh")
        folder.mkdir(parents=True, exist_ok=True)
        stem = folder / f"{prefix}_task-{task}{run}"
        vhdr = Path(f"{stem}_eeg.vhdr")

        converted = streams.convert(part, folder, vhdr if setup.eeg else None)
        if setup.eeg:
            eeg_times = converted.times.pop(EEG)
            grid = Grid.of(setup.eeg.sfreq, eeg_times)
            gaps = [gap.index for gap in find_breaks(eeg_times, setup.eeg.sfreq)]
            describe_eeg(stem, part, facts_of(part, self.facts), task=task, n_samples=len(eeg_times))
            scans[vhdr] = _began(part)
        else:
            grid, gaps = _milliseconds(part), []

        columns, rows = event_table(session, part, grid, converted.markers, gaps, only_numbers=self.for_sharing)
        Path(f"{stem}_events.tsv").write_bytes(format_table(["onset", "duration", *columns], rows))
        write_json(Path(f"{stem}_events.json"), columns | ({} if setup.eeg else {"TaskName": task}))

        for name, times in converted.times.items():
            table, start_s = streams.draft_table(folder, name), float(times[0] - grid.times[0])
            if name in setup.others:
                layout = setup.others[name]
                source = "" if self.for_sharing else f" '{layout.name}', source '{layout.source_id}'"
                own_stem = Path(f"{stem}_recording-{name}")
                streams.file_physio(table, own_stem, layout, times, start_s=start_s, source=source)
            elif setup.tracker and len(times) > 1:
                own_stem = of_session / "motion" / f"{prefix}_task-{task}_tracksys-hand{run}"
                filed = streams.file_motion(table, own_stem, setup.tracker, times)
                scans[filed] = _began(part) + datetime.timedelta(seconds=start_s)
            else:
                table.unlink()
        return scans


def _began(part: Part) -> datetime.datetime:
    return datetime.datetime.fromisoformat(part.header.started).astimezone(datetime.UTC)


def _milliseconds(part: Part) -> Grid:
    start = part.entries[0].time
    ends = np.array([0, round(1000 * (part.entries[-1].time - start))])
    return Grid.of(1000.0, start + ends / 1000, ends)
