"""Keep LSL on this computer.

liblsl multicasts to the local network unless configured otherwise. A rehearsal must neither offer fake
EEG to the lab nor pick up its real amplifier.
"""

import configparser
import os
from pathlib import Path

CONFIG = Path(__file__).with_name("loopback.cfg")
_CONFINING = {"ports": ("IPv6",), "multicast": ("ResolveScope", "ListenAddress", "Interfaces"), "lab": ("KnownPeers",)}


def confine() -> Path:
    """Confine this process and its children. Call it before LSL's first use.

    A configuration already named in ``LSLAPICFG`` is kept if it confines LSL in the same way.
    """
    named = Path(os.environ.get("LSLAPICFG", CONFIG))
    chosen = named if _reach(named) == _reach(CONFIG) else CONFIG
    os.environ["LSLAPICFG"] = str(chosen)
    return chosen


def _reach(path: Path) -> dict[str, str]:
    """Return the settings that decide where packets go."""
    parser = configparser.ConfigParser(interpolation=None)
    parser.optionxform = str  # type: ignore[assignment, method-assign]
    try:
        parser.read(path, encoding="utf-8")
        reach = {key: parser[section][key] for section, keys in _CONFINING.items() for key in keys}
        return reach | dict(parser["multicast"])
    except configparser.Error, KeyError, UnicodeDecodeError:
        return {}
