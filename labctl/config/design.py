"""A study's ``design.yaml``: its conditions, its sessions and their intervals, its outcome and its contrasts."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, NamedTuple, Self

from pydantic import Field, ValidationError

from labctl.config.base import Names, Settings, mistakes, rule
from labctl.config.bundled import find_protocol
from labctl.config.conditions import LABELS, MIXED, Allocated, Condition, Conditions, Peak
from labctl.config.loading import load_settings
from labctl.config.outcomes import Outcome, readings
from labctl.config.protocol import Protocol
from labctl.config.schedule import Interval, WrittenInterval
from labctl.config.wording import findings, in_words
from labctl.errors import InputError, matching, suggest

FILE_NAME = "design.yaml"
MOST_SESSIONS = 100


class Visits(Settings):
    """One protocol, run once or on several days."""

    protocol: str
    """Its name, or its path from the design."""
    times: Annotated[int, Field(ge=1, le=MOST_SESSIONS)] = 1
    """With more than one, the sessions are numbered. In a crossover, block A becomes B, then C."""
    apart: WrittenInterval | None = None
    """From each of these sessions to the next, such as `5-9 days` or `at least 48 h`."""
    after: WrittenInterval | None = None
    """From the session before these to the first of them."""

    @classmethod
    def expand(cls, data: Any) -> Any:
        return {"protocol": data} if isinstance(data, str) else data

    @rule
    def _apart_from_something(self) -> Self:
        if self.apart and self.times == 1:
            raise mistakes([(("apart",), "This needs 'times'. For the interval since the last session, use 'after'.")])
        return self

    def __str__(self) -> str:
        times = f"{self.times} times" if self.times > 1 else ""
        apart = f"{self.apart} apart" if self.apart else ""
        after = f"after {self.after}" if self.after else ""
        return " ".join(filter(None, [self.protocol, times, apart, after]))


class Declaration(Settings):
    """What spans a study's sessions. It is sealed when the first of them begins."""

    description: str = ""
    """Any text, for whoever reads the file."""
    conditions: Conditions = {}
    """As in a protocol. Without them, they are those of the protocols."""
    allocation: Allocated = "crossover"
    """In a `crossover` everyone has each condition, in a Williams sequence. In `parallel` groups they have one."""
    sessions: Annotated[tuple[Visits, ...], Field(min_length=1, max_length=MOST_SESSIONS)]
    """In order. Each is a protocol's name, or has the keys of its own table."""
    outcome: Outcome
    """A measure of each trial, or a band's change."""
    contrasts: Annotated[Names, Field(min_length=1, max_length=100)]
    """The differences to test, such as `gamma - sham`."""

    @rule
    def _begins_at_once(self) -> Self:
        if self.sessions[0].after:
            raise mistakes([(("sessions", 0, "after"), "No session comes before this one.")])
        return self


class Contrast(NamedTuple):
    condition: str
    reference: str

    @classmethod
    def parse(cls, text: str, names: Sequence[str]) -> Self:
        """A name may have a hyphen of its own, so each dash is tried."""
        splits = [(text[: dash.start()].strip(), text[dash.end() :].strip()) for dash in re.finditer("[-−–—]", text)]
        found = [
            cls(names[first[0]], names[second[0]])
            for left, right in splits
            if (first := matching(left, names)) and (second := matching(right, names))
        ]
        if len(found) == 1 and found[0].condition != found[0].reference:
            return found[0]
        unknown = [side for side in (splits[0] if len(splits) == 1 else ()) if not matching(side, names)]
        advice = suggest(unknown[0], names) if unknown else f"Write it like '{names[0]} - {names[-1]}'."
        raise InputError(f"The contrast '{text}' is not the difference of two of the conditions. {advice}")

    def __str__(self) -> str:
        return f"{self.condition} - {self.reference}"


@dataclass(frozen=True)
class Visit:
    """One session. `protocol` has the session's name, and the design's conditions and labels."""

    protocol: Protocol
    path: Path
    in_file: str
    """The name that the protocol has in its file."""
    repeat: int
    """From 0."""
    visits: Visits

    @property
    def name(self) -> str:
        return self.protocol.name

    @property
    def interval(self) -> Interval | None:
        """Since the session before it."""
        return self.visits.apart if self.repeat else self.visits.after


@dataclass(frozen=True)
class Design:
    """A declaration with its protocols. It loads only if its sessions can give its outcome and its contrasts."""

    path: Path
    source: bytes
    declaration: Declaration
    visits: tuple[Visit, ...]

    @classmethod
    def load(cls, path: Path) -> Self:
        declaration, source = load_settings(path, Declaration)
        try:
            design = cls(path, source, declaration, tuple(_visits(declaration, path.parent)))
            design._require_analysable()
        except InputError as error:
            raise InputError(f"{path}: {error}") from None
        return design

    @classmethod
    def of_study(cls, folder: Path) -> Self | None:
        return cls.load(folder / FILE_NAME) if (folder / FILE_NAME).exists() else None

    @property
    def conditions(self) -> dict[str, Condition]:
        """As the first stimulated session has them."""
        stimulated = [visit.protocol for visit in self.visits if visit.protocol.stimulated_blocks]
        if not stimulated or not stimulated[0].stimulation:
            raise InputError("None of its sessions stimulates. Mark a step with 'stimulation: A'.")
        return stimulated[0].stimulation.conditions

    @property
    def contrasts(self) -> tuple[Contrast, ...]:
        return tuple(Contrast.parse(text, list(self.conditions)) for text in self.declaration.contrasts)

    def visit(self, name: str) -> Visit | None:
        return next((visit for visit in self.visits if visit.name == name), None)

    def _require_analysable(self) -> None:
        names = [visit.name.casefold() for visit in self.visits]
        if twice := [visit.name for visit in self.visits if names.count(visit.name.casefold()) > 1]:
            raise InputError(f"Two sessions are named '{twice[0]}'. To repeat a protocol, give it 'times'.")
        protocols = [visit.protocol for visit in self.visits]
        stimulations = [one.stimulation for one in protocols if one.stimulated_blocks and one.stimulation]
        if any(one.conditions.keys() != self.conditions.keys() for one in stimulations):
            raise InputError("Its protocols name different conditions. Give the 'conditions' once, in the design.")
        if len({one.blinded for one in stimulations}) > 1:
            raise InputError("Some of its protocols are blinded and some are not, so they could not share one order.")
        if len({frozenset(contrast) for contrast in self.contrasts}) < len(self.contrasts):
            raise InputError("Two of its contrasts compare the same conditions.")
        self._require_outcome(protocols, stimulations[0].labels)
        self._require_rests_for_peaks(protocols)

    def _require_outcome(self, protocols: list[Protocol], labels: str) -> None:
        outcome = self.declaration.outcome
        found = readings(protocols, outcome)
        if MIXED not in found and (missing := [label for label in labels if label not in found]):
            raise InputError(
                f"In a crossover everyone has all {len(labels)} conditions, but no session has a block {missing[0]}. "
                "Add that block, or repeat the protocol with 'times', or write 'allocation: parallel'."
            )
        names = [step.name for protocol in protocols for step in protocol.steps if step.name]
        if unknown := [name for name in outcome.blocks if name not in names]:
            raise InputError(f"The outcome's block '{unknown[0]}' is in no session. {suggest(unknown[0], names)}")

    def _require_rests_for_peaks(self, protocols: list[Protocol]) -> None:
        measured: set[str] = set()
        for protocol in protocols:
            measured |= {key for key, own in protocol.peaks.items() if own.rest in protocol.rests_before_current}
            for key, own in protocol.peaks.items() if protocol.stimulated_blocks else ():
                if key not in measured:
                    advice = "If it is in an earlier session, give the 'conditions' in the design."
                    raise InputError(f"No rest named '{own.rest}' comes before the first stimulation. {advice}")


def read_session(path: Path, name: str, design: Design | None) -> tuple[Protocol, dict[str, bytes]]:
    """Return a protocol as it is run in the session of this name, and its files by the names of their copies.

    One that is no session of the design stays as it is.
    """
    protocol, source = load_settings(path, Protocol)
    visit = design.visit(name) if design else None
    sources = {"protocol.yaml": source} | ({FILE_NAME: design.source} if design and visit else {})
    if design and visit and visit.in_file == protocol.name:
        return _for_visit(protocol, design.declaration, visit.visits, visit.repeat, visit.protocol.requires), sources
    return _with_conditions(protocol), sources


def _visits(declaration: Declaration, folder: Path) -> Iterator[Visit]:
    previous: tuple[str, ...] = ()
    for visits in declaration.sessions:
        path = find_protocol(visits.protocol, folder, relative_to=folder)
        protocol = load_settings(path, Protocol)[0]
        for repeat in range(visits.times):
            own = _for_visit(protocol, declaration, visits, repeat, previous)
            previous = (own.name,)
            yield Visit(own, path, protocol.name, repeat, visits)


def _for_visit(
    protocol: Protocol, declaration: Declaration, visits: Visits, repeat: int, previous: Sequence[str]
) -> Protocol:
    changes: dict[str, Any] = {"requires": tuple(dict.fromkeys([*protocol.requires, *previous]))}
    if visits.times > 1:
        changes["name"] = f"{protocol.name}{repeat + 1}"
    rests = [rest.name for rest in protocol.measured_rests.values()]
    frequencies = (condition.frequency for condition in declaration.conditions.values())
    changes["kept_peaks"] = [own for own in frequencies if isinstance(own, Peak) and own.keep and own.rest in rests]
    if stimulation := protocol.stimulation:
        if stimulation.conditions and declaration.conditions:
            raise InputError(f"'conditions' are given both here and in the protocol '{protocol.name}'. Keep these.")
        if "allocation" in stimulation.model_fields_set and stimulation.allocation != declaration.allocation:
            raise InputError(f"The protocol '{protocol.name}' has another 'allocation'. Remove it there.")
        shared = {"conditions": stimulation.conditions or declaration.conditions, "allocation": declaration.allocation}
        changes["stimulation"] = stimulation = stimulation.model_copy(update=shared)
        changes["steps"] = _relabelled(protocol, repeat, len(stimulation.labels))
    try:
        return _with_conditions(Protocol.model_validate(dict(protocol) | changes))
    except ValidationError as error:
        mistake = findings(error)[0]
        where = f", step {int(mistake['loc'][1]) + 1}" if mistake["loc"][0] == "steps" else ""
        raise InputError(f"In '{protocol.name}'{where}: {in_words(mistake)}") from None


def _relabelled(protocol: Protocol, repeat: int, count: int) -> list[Any]:
    """Each repeat goes on through the conditions where the last one stopped, and after the last begins again."""
    own = {label for label, _ in protocol.stimulated_blocks.values()} & set(LABELS[:count])
    shifted = {label: LABELS[(LABELS.index(label) + repeat * len(own)) % count] for label in own}
    return [
        step.model_copy(update={"stimulation": shifted[step.stimulation]}) if step.stimulation in shifted else step
        for step in protocol.steps
    ]


def _with_conditions(protocol: Protocol) -> Protocol:
    if protocol.stimulated_blocks and protocol.stimulation and not protocol.stimulation.conditions:
        raise InputError(
            f"The protocol '{protocol.name}' stimulates, but has no 'conditions'. Give them under 'stimulation', or "
            f"in the {FILE_NAME} of a study that lists it, which --study names."
        )
    return protocol
