"""Run, resume and verify sessions. They start processes, so a script needs ``if __name__ == "__main__":``."""

from pathlib import Path

from labctl.api import AnyPath
from labctl.api.sessions import Session, open_session
from labctl.config.simulation import Simulation
from labctl.runner import launch
from labctl.runner import verify as verifying
from labctl.runner.amendments import Holds
from labctl.runner.job import Options


def run(
    protocol: AnyPath,
    participant: str,
    *,
    study: AnyPath,
    rig: AnyPath | Simulation,
    options: Options = Options(),
    seed: int | None = None,
    left_handed: bool | None = None,
    stratum: str | None = None,
    again: str | None = None,
) -> Session:
    """Run a protocol, given by path or name, on a rig file or on the simulator, as ``labctl run`` does."""
    recorded = launch.run(
        Path(protocol),
        participant,
        study=Path(study),
        rig=rig if isinstance(rig, Simulation) else Path(rig),
        options=options,
        seed=seed,
        left_handed=left_handed,
        stratum=stratum,
        again=again,
    )
    return open_session(recorded.folder)


def resume(
    session: AnyPath,
    *,
    rig: AnyPath | None = None,
    options: Options = Options(),
    protocol: AnyPath | None = None,
    holds: Holds | None = None,
) -> Session:
    """Go on with a session that crashed or was ended early, as ``labctl resume`` does."""
    recorded = launch.resume(
        Path(session),
        rig=Path(rig) if rig else None,
        options=options,
        protocol=Path(protocol) if protocol else None,
        holds=holds,
    )
    return open_session(recorded.folder)


def verify(session: AnyPath) -> verifying.Verification:
    """Check a session's files, and derive its results again, as ``labctl replay --verify`` does."""
    return verifying.verify(Path(session))
