"""A part's first and last words in its folder and in the study's register."""

import datetime
import os
from importlib.metadata import version
from pathlib import Path

from labctl.archive.codec import DEFINITIONS, JournalHeader
from labctl.archive.recorder import Recorder
from labctl.config.roles import EEG, MARKERS
from labctl.io.files import set_aside, write_durably
from labctl.runner.job import Job
from labctl.runner.room import Room
from labctl.session.engine import REVISION
from labctl.session.setup import Setup
from labctl.session.stimulation import RECOVERY_S
from labctl.store import adoption, entries
from labctl.store.declarations import new_declaration
from labctl.store.journal import Check
from labctl.store.ledger import write_ledger
from labctl.store.testimony import read_testimony


def setup_for(job: Job, room: Room) -> Setup:
    person, answers = job.person(), job.so_far().answers
    corrections = session.corrections if (session := person.sessions.get(job.session)) else {}
    return Setup(
        protocol=job.experiment.protocol,
        models=job.experiment.models,
        eeg=room.eeg,
        tracker=room.tracker,
        others=room.others,
        mains=room.rig.mains,
        seed=job.seed,
        left_handed=job.participant.left_handed,
        unmixing=job.unmixing(),
        corrections=tuple((*key, one.answer) for key, one in corrections.items() if answers.get(key) != one.answer),
        recovering=RECOVERY_S if job.recovering(room.clock) else 0.0,
        kept_frequencies=job.kept_frequencies(),
        monitor=room.monitor,
        loop_delay=room.loop_delay,
    )


def open_part(job: Job, room: Room, setup: Setup, checks: list[Check]) -> Recorder:
    """Write the part's files, and then enter it. Dying at any point leaves nothing that is in the next run's way."""
    part = job.part
    job.study.upgrade()
    job.study.write_card(job.participant)
    part.folder.mkdir(exist_ok=True)
    sources = job.experiment.sources | {"rig.yaml": room.rig_source}
    for name in (*sources, "recording.xdf", "journal.jsonl"):
        set_aside(part.file(name))
    for name, source in sources.items():
        write_durably(part.file(name), source)
    streams = room.headers | {MARKERS: room.marker_header}
    if setup.eeg:
        notes = {"labctl_layout": setup.eeg.model_dump_json(), "labctl_mains": repr(setup.mains)}
        streams[EEG] = streams[EEG].with_notes(notes)
    header = _header(job, setup, tuple(streams), checks, wall=room.clock.wall())
    recorder = Recorder(part, header, streams, sync=not job.options.fast)
    try:
        job.study.record(*_opening_entries(job, room.clock.wall()))
    except BaseException:
        recorder.close()
        raise
    return recorder


def close_part(job: Job) -> None:
    """Enter how the part ended. After a crash, whoever next holds the study does the same."""
    with job.study.register_lock:
        person = job.person()
        if job.session in person.sessions:  # unless the register was turned back meanwhile, which repair mends
            job.study.record(*adoption.missing_entries(job.part, read_testimony(job.part), person))
            write_ledger(job.study, job.person())


def _opening_entries(job: Job, wall: float) -> list[entries.Entry]:
    protocol, key = job.experiment.protocol, job.participant.key
    opened = entries.Opened(
        person=key,
        wall=wall,
        session=job.session,
        part=job.part_number,
        name=protocol.name,
        folder=job.part.folder.name,
        requires=protocol.requires,
        use="blinded" if protocol.blinded else "open",
    )
    enrolled = [] if key in job.study.register().people else [job.participant.enrolment()]
    again = [entries.RunAgain(person=key, session=job.session, reason=job.again)] if job.again else []
    declared = new_declaration(job.study, job.experiment.design, job.participant)
    return [*enrolled, *declared, opened, *again]


def _header(job: Job, setup: Setup, streams: tuple[str, ...], checks: list[Check], *, wall: float) -> JournalHeader:
    def as_stored(path: Path | None) -> str | None:
        """A file in the study moves with it."""
        if path is None:
            return None
        study = Path(os.path.abspath(job.study.folder))  # noqa: PTH100
        path = Path(os.path.abspath(path))  # noqa: PTH100
        return (path.relative_to(study) if path.is_relative_to(study) else path).as_posix()

    return JournalHeader(
        session=job.session,
        person=job.participant.key,
        study=job.study.id,
        labctl=version("labctl"),
        engine=REVISION,
        definitions=DEFINITIONS,
        participant=job.participant.id,
        stratum=job.participant.stratum,
        started=datetime.datetime.fromtimestamp(wall).astimezone().isoformat(timespec="seconds"),
        simulated=job.participant.simulated,
        simulation=job.simulation,
        rig_path=as_stored(job.rig_path),
        protocol_path=as_stored(job.experiment.path),
        amendments=job.amendments,
        mouse=job.options.mouse,
        streams=streams,
        preflight=tuple(checks),
        setup=setup,
    )
