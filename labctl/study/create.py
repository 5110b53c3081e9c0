"""Start a study: its allocation, and protocols and a rig to edit."""

import json
import shutil
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from labctl.config.bundled import bundled_folder
from labctl.config.design import FILE_NAME, Design
from labctl.config.steps import Predict
from labctl.errors import InputError
from labctl.store.study import Study

SEARCH_S = 1.5


@dataclass
class Findings:
    """Streams as (name, type), and serial ports as (name, description)."""

    streams: list[tuple[str, str]] = field(default_factory=list)
    ports: list[tuple[str, str]] = field(default_factory=list)


def find_devices() -> Findings:
    """List the LSL streams and serial ports in sight, without connecting to any."""
    from serial.tools import list_ports

    from labctl.streams.lsl import Directory

    directory = Directory()
    time.sleep(SEARCH_S)
    streams = sorted({(header.name, header.type) for header, _ in directory.all()})
    return Findings(streams, [(port.device, port.description) for port in sorted(list_ports.comports())])


def init(
    folder: Path, *, strata: Sequence[str] = (), found: Findings | None = None, design: Path | None = None
) -> Study:
    """Make a study in `folder`, with a copy of any `design`. What was `found` goes into the rig file."""
    study = Study(folder)
    rig = folder / "rig.yaml"
    protocols = folder / "protocols"
    if not study.ever_existed and (taken := [path for path in (rig, protocols) if path.exists()]):
        raise InputError(f"{taken[0]} is there already, and nothing is ever overwritten. Choose another folder.")
    if design:
        _design_files(design, folder)  # which may refuse, and a study that is half made cannot be made again
    study.create(strata)
    left_out = shutil.ignore_patterns("__pycache__", "designs")
    source, target = (bundled_folder() / "rigs", protocols / "rigs") if design else (bundled_folder(), protocols)
    shutil.copytree(source, target, ignore=left_out, copy_function=shutil.copyfile)
    if design:
        copy_design(design, folder)
    rig.write_text(_rig_text(found or Findings()), encoding="utf-8")
    return study


def copy_design(path: Path, folder: Path) -> Design:
    """Copy a design into a study's folder, with its protocols and their models. Return the copy."""
    for target, source in _design_files(path, folder).items():
        if not target.exists():
            target.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(source, target)
    return Design.load(folder / FILE_NAME)


def _design_files(path: Path, folder: Path) -> dict[Path, Path]:
    """Return each file's place in the study, with its source. Refuses a design that cannot be copied there."""
    design = Design.load(path)
    copies = {folder / FILE_NAME: path}
    for visit in design.visits:
        by_path = visit.path == path.parent / visit.visits.protocol
        target = folder / visit.visits.protocol if by_path else folder / "protocols" / visit.path.name
        models = [step.model for step in visit.protocol.steps if isinstance(step, Predict) and step.model]
        copies |= {target: visit.path} | {target.parent / name: visit.path.parent / name for name in models}
    for target, source in copies.items():
        if target.exists() and target.read_bytes() != source.read_bytes():
            raise InputError(f"{target} is there already, and nothing is ever overwritten. Choose another folder.")
        if not (target.exists() or target.resolve().is_relative_to(folder.resolve())):
            raise InputError(f"{path} needs {source}, which lies outside its folder. Move that into its protocols/.")
    return copies


def _rig_text(found: Findings) -> str:
    """Fill in a stream only where exactly one fits. A port is never guessed: current leaves through it."""
    text = (bundled_folder() / "rigs" / "waveplayer.yaml").read_text(encoding="utf-8")
    for example, kind in (("BrainAmpSeries", "eeg"), ("PhaseSpace", "mocap")):
        names = [name for name, type in found.streams if type.lower() == kind]
        if len(names) == 1:
            text = text.replace(f"name: {example}", f"name: {json.dumps(names[0])}")
    seen = [f"stream {json.dumps(name)}, of type {json.dumps(kind)}" for name, kind in found.streams]
    seen += [f"port {json.dumps(name)}: {json.dumps(description)}" for name, description in found.ports]
    return "".join(["# Found by 'labctl init':\n", *(f"#   {line}\n" for line in seen), "\n"]) + text if seen else text
