"""What a stream says about itself, read from LSL's XML."""

import re
from dataclasses import dataclass
from typing import Self
from xml.etree import ElementTree

from labctl.config.rig import Source
from labctl.errors import InputError

FORMATS = {
    "int8": "i1",
    "int16": "<i2",
    "int32": "<i4",
    "int64": "<i8",
    "float32": "<f4",
    "double64": "<f8",
    "string": "O",
}
MAX_CHANNELS = 4096
MAX_RATE = 200_000.0
_SCALING = re.compile(r"unit|scal|resolution|gain|range|reference|filter|pass|coupling", re.IGNORECASE)


@dataclass(frozen=True)
class Header:
    """A stream's description. Each of `channels` maps tags, such as label, type and unit, to their text.

    Any stream can be described and listed. Only one that is read must pass `require_supported`.
    """

    name: str
    type: str
    rate: float
    format: str
    source_id: str
    n_channels: int
    channels: tuple[dict[str, str], ...]
    xml: str

    @classmethod
    def parse(cls, xml: str) -> Self:
        """Read the XML of an LSL stream or an XDF stream header."""
        try:
            root = ElementTree.fromstring(xml)
            count = int(root.findtext("channel_count", ""))
            rate = float(root.findtext("nominal_srate", ""))
        except (ElementTree.ParseError, ValueError) as error:
            raise InputError(f"A stream's description is damaged: {error}.") from None
        channels = [
            {field.tag.lower(): (field.text or "").strip() for field in channel}
            for channel in root.iterfind("desc/channels/channel")
        ]
        if len(channels) != count:
            channels = [{} for _ in range(count if count <= MAX_CHANNELS else 0)]
        name, type, format, source_id = (
            root.findtext(tag, "") for tag in ("name", "type", "channel_format", "source_id")
        )
        return cls(name, type, rate, format, source_id, count, tuple(channels), xml)

    def require_supported(self) -> None:
        if self.format not in FORMATS:
            raise InputError(f"Stream '{self.name}' has the unknown sample format '{self.format}'.")
        if not (1 <= self.n_channels <= MAX_CHANNELS and 0 <= self.rate <= MAX_RATE):
            size = f"{self.n_channels} channels at {self.rate:g} Hz"
            limits = f"{MAX_CHANNELS} channels and {MAX_RATE / 1000:g} kHz"
            raise InputError(f"Stream '{self.name}' has {size}. The limits are {limits}.")

    def change_to(self, later: Self) -> str:
        """Return the first way in which a later description gives the samples another meaning, if any."""
        before, after = self._meaning(), later._meaning()
        for what in before | after:
            if before.get(what) != after.get(what):
                return f"{what} is now '{after.get(what, ''):.40}', and was '{before.get(what, ''):.40}'"
        return ""

    def _meaning(self) -> dict[str, str]:
        """Impedances, times and the like differ at each start of a connector, and change nothing."""
        facts = {"its channel count": str(self.n_channels), "its rate": f"{self.rate:g}", "its format": self.format}
        for number, channel in enumerate(self.channels, 1):
            for tag, text in channel.items():
                if tag in ("label", "type", "marker", "object") or _SCALING.search(tag):
                    facts[f"the {tag} of channel {number}"] = text
        for section in ElementTree.fromstring(self.xml).iterfind("desc/*"):
            for element in section.iter() if section.tag != "channels" else ():
                if _SCALING.search(element.tag):
                    key = f"its {element.tag}"
                    facts[key] = " ".join([facts.get(key, ""), *element.itertext()]).strip()
        return {what: " ".join(text.split()) for what, text in facts.items()}

    @classmethod
    def create(
        cls,
        name: str,
        type: str,
        *,
        rate: float,
        channels: list[dict[str, str]],
        format: str = "float32",
        source_id: str = "",
    ) -> Self:
        """Describe a new stream."""
        root = ElementTree.Element("info")
        fields = {"name": name, "type": type, "channel_count": str(len(channels)), "nominal_srate": repr(rate)}
        _add_children(root, fields | {"channel_format": format, "source_id": source_id})
        listing = ElementTree.SubElement(ElementTree.SubElement(root, "desc"), "channels")
        for channel in channels:
            _add_children(ElementTree.SubElement(listing, "channel"), channel)
        return cls.parse(ElementTree.tostring(root, encoding="unicode"))

    def matches(self, source: Source) -> bool:
        """Return whether this is the stream that a rig asks for."""
        return (
            (source.type or self.type).casefold() == self.type.casefold()
            and source.name in (None, self.name)
            and source.source_id in (None, self.source_id)
        )

    @property
    def address(self) -> Source:
        """Finds this very stream again."""
        return Source(name=self.name, source_id=self.source_id)

    def __str__(self) -> str:
        source = f", source_id '{self.source_id}'" if self.source_id else ""
        return f"'{self.name}' ({self.type}{source})"

    def with_notes(self, notes: dict[str, str]) -> Self:
        """Return a copy with the text at each path under ``desc`` set."""
        root = ElementTree.fromstring(self.xml)
        for path, text in notes.items():
            element = root
            for tag in ("desc", *path.split("/")):
                child = element.find(tag)
                element = ElementTree.SubElement(element, tag) if child is None else child
            element.text = text
        return self.parse(ElementTree.tostring(root, encoding="unicode"))

    def note(self, tag: str) -> str:
        """Return the text of ``desc/<tag>``, or an empty string."""
        return ElementTree.fromstring(self.xml).findtext(f"desc/{tag}", "")


def _add_children(parent: ElementTree.Element, fields: dict[str, str]) -> None:
    for tag, text in fields.items():
        ElementTree.SubElement(parent, tag).text = text


def is_own_markers(header: Header) -> bool:
    return header.name == "labctl" and header.source_id.startswith("labctl:")


def marker_header(first: Header) -> Header:
    """Describe labctl's marker stream. Its source ID names the session's first stream: the EEG, if there is any."""
    return Header.create(
        "labctl",
        "Markers",
        rate=0.0,
        channels=[{"label": "event"}],
        format="string",
        source_id=f"labctl:{first.source_id or first.name}",
    )
