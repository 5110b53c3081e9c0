"""What a channel's label means."""

import re
from collections import Counter
from collections.abc import Sequence
from functools import lru_cache
from typing import Literal, NamedTuple

from labctl.errors import InputError

# The rows of the 10-5 system, by the numbers that they have. Odd numbers are on the left.
_ROWS = {
    ("z", 1, 2): "N NFp Fp O OI I",
    ("z", *range(1, 7)): "FFC FC FCC C CCP CP CPP",
    (7, 8, 9, 10): "FFT FT FTT T TTP TP TPP",
    ("z", *range(1, 11)): "AFp AF AFF F P PPO PO POO",
}
_TEN_FIVE = [
    f"{row}{number}{half}"
    for numbers, rows in _ROWS.items()
    for row in rows.split()
    for number in numbers
    for half in (("",) if number == "z" else ("", "h"))
]
_EARS = ["A1", "A2", "M1", "M2"]
_CUSTOMARY = ["T1", "T2", "CB1", "CB2"]  # in clinics, and on Neuroscan's caps
_FORMER = {"t3": "T7", "t4": "T8", "t5": "P7", "t6": "P8", "o9": "I1", "o10": "I2"}
_ELECTRODES = {name.casefold(): name for name in (*_TEN_FIVE, *_EARS, *_CUSTOMARY)} | _FORMER

_WRAPPING = re.compile(r"^eeg[ _.:-]*(?=[a-z])|[. ]+$")
_REFERENCE = re.compile(r"ref\w*|le|re|ar|av|avg|avr|car|cle|g2|[am]1?2?|[am]1[+/]?[am]2")
_NUMBERED = re.compile(r"[a-h](\d\d?)")
_NOT_EEG = re.compile(
    r"eog|ecg|ekg|emg|exg ?\d|(?<![a-z])(aux|bip|tri?g|status|marker|mkidx|event|annot|sample|counter|packet|time|acc"
    r"|gyr|interpol|batter|valid|resp|gsr|eda|temp|pleth|ppg|pulse|s[ap]o2|photic|chin|cq|sync|imped"
    r"|erg\d|dc ?\d|sti ?\d|[lr]oc\b)"
)


class Site(NamedTuple):
    """`electrode` is the 10-5 name, if the label has one.

    A `stray` has an unknown name among channels with 10-5 names. It can be asked for, but does not count as scalp EEG.
    """

    electrode: str | None
    kind: Literal["scalp", "stray", "not EEG"]


def identify(labels: Sequence[str]) -> tuple[Site, ...]:
    """Say which electrode each of a recording's labels means, and whether it is scalp EEG at all.

    It takes them all, since a label alone cannot tell: on a cap that is numbered A1 to D32, C3 is not the 10-5 C3.
    """
    return _identify(tuple(labels))


@lru_cache(maxsize=256)
def _identify(labels: tuple[str, ...]) -> tuple[Site, ...]:
    bare = [_WRAPPING.sub("", label.casefold().strip()) for label in labels]
    eeg = [name for name in bare if not _NOT_EEG.search(name)]
    electrodes = {} if _is_numbered(eeg) else _electrodes(eeg)
    is_named = 3 * len(electrodes) > len(eeg)
    sites = []
    for name in bare:
        if name in electrodes:
            sites.append(Site(electrodes[name], "scalp"))
        elif name not in eeg:
            sites.append(Site(None, "not EEG"))
        else:
            sites.append(Site(None, "stray" if is_named else "scalp"))
    return tuple(sites)


def _is_numbered(names: list[str]) -> bool:
    """Return whether a cap counts its electrodes by letter and number, as BioSemi's larger ones do."""
    numbered = [name for name in names if _NUMBERED.fullmatch(name)]
    foreign = [name for name in numbered if name not in _ELECTRODES]
    return 2 * len(foreign) > len(numbered) > len(names) / 2


def _electrodes(names: list[str]) -> dict[str, str]:
    """`C3-A2` is C3, and so is `C3-Cz` if most channels are against Cz. `C3-P3` and `A2-A1` are no one electrode."""
    pairs = {name: [part.strip(" .") for part in name.replace(":", "-").partition("-")[::2]] for name in names}
    uses = Counter(reference for _, reference in pairs.values())
    found = {}
    for name, (active, reference) in pairs.items():
        electrode = _ELECTRODES.get(active)
        between_ears = electrode in _EARS and reference in _ELECTRODES
        usual = not reference or (_REFERENCE.fullmatch(reference) and not between_ears)
        shared = uses[reference] > max(len(names) / 2, 1)
        if electrode and (usual or shared):
            found[name] = electrode
    return found


def find_channels(wanted: Sequence[str], labels: Sequence[str]) -> dict[str, int]:
    """Return the index in `labels` of each wanted channel that is there: by its label, or else by its electrode."""
    by_label = {label.casefold(): index for index, label in enumerate(labels)}
    electrodes = [site.electrode for site in identify(labels)]
    found = {}
    for name, site in zip(wanted, identify(wanted), strict=True):
        if name.casefold() in by_label:
            found[name] = by_label[name.casefold()]
        elif site.electrode and electrodes.count(site.electrode) == 1:
            found[name] = electrodes.index(site.electrode)
    return found


def mirror(name: str, cap: Sequence[str] = ()) -> str:
    """Return the electrode at the same place over the other hemisphere. `cap` has the recording's labels, if known."""
    index = find_channels([name], cap).get(name)
    site = identify([name])[0] if index is None else identify(cap)[index]
    if not site.electrode:
        raise InputError(
            f"'{name}' cannot be mirrored for a left-handed participant, since it names no electrode of the 10-5 "
            "system. Use 10-5 names."
        )
    return _opposite(site.electrode)


def as_right_handed(labels: Sequence[str], *, left_handed: bool) -> dict[int, str]:
    """Return, by index, the label under which each channel is pooled. What cannot be mirrored is left out."""
    if not left_handed:
        return dict(enumerate(labels))
    electrodes = {index: site.electrode for index, site in enumerate(identify(labels)) if site.electrode}
    label_of = {electrode: labels[index] for index, electrode in electrodes.items()}
    return {index: label_of.get(_opposite(own), _opposite(own)) for index, own in electrodes.items()}


def _opposite(electrode: str) -> str:
    def other_side(match: re.Match[str]) -> str:
        number = int(match[0])
        return str(number + 1 if number % 2 else number - 1)

    return re.sub(r"\d+", other_side, electrode)
