"""The protocols and example rigs that come with labctl."""

from pathlib import Path

from labctl.errors import InputError, suggest


def bundled_folder() -> Path:
    """Return the folder of bundled files: the checkout's own if labctl runs from one."""
    root = Path(__file__).parents[2]
    return installed if (installed := root / "labctl_protocols").is_dir() else root / "protocols"


def bundled_designs() -> dict[str, Path]:
    """Return each bundled design's file, by its name. Its protocols lie beside it, as in a study."""
    return {path.parent.name: path for path in sorted(bundled_folder().glob("designs/*/design.yaml"))}


def find_design(name: str | Path) -> Path:
    """Return the design that `name` means: a file, a study's, or a bundled one."""
    for path in (Path(name), Path(name, "design.yaml"), bundled_designs().get(str(name))):
        if path and path.is_file():
            return path
    raise InputError(f"There is no design file or name '{name}'. {suggest(str(name), bundled_designs())}")


def find_protocol(name: str | Path, study: Path | None = None, *, relative_to: Path = Path()) -> Path:
    """Return the protocol that `name` means: a path, else the study's copy, else the bundled one."""
    folders = [study / "protocols"] if study else []
    named = {path.stem: path for folder in (bundled_folder(), *folders) for path in folder.glob("*.yaml")}
    if (relative_to / name).is_file():
        return relative_to / name
    if str(name) in named:
        return named[str(name)]
    raise InputError(f"There is no protocol file or name '{name}'. {suggest(str(name), sorted(named))}")
