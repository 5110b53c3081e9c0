"""The protocols and example rigs that come with labctl."""

from pathlib import Path

from labctl.errors import InputError, suggest


def bundled_folder() -> Path:
    """Return the folder of bundled files: the checkout's own if labctl runs from one."""
    root = Path(__file__).parents[2]
    return installed if (installed := root / "labctl_protocols").is_dir() else root / "protocols"


def find_protocol(name: str | Path, study: Path | None = None) -> Path:
    """Return the protocol that `name` means: a path, else the study's copy, else the bundled one."""
    folders = [study / "protocols"] if study else []
    named = {path.stem: path for folder in (bundled_folder(), *folders) for path in folder.glob("*.yaml")}
    if Path(name).is_file():
        return Path(name)
    if str(name) in named:
        return named[str(name)]
    raise InputError(f"There is no protocol file or name '{name}'. {suggest(str(name), sorted(named))}")
