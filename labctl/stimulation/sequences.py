"""Balanced orders of conditions, drawn from a secret.

They are drawn by hashing, since what `random` makes of a seed may change with Python, and an allocation never may.
"""

import hashlib
from collections.abc import Iterator, Sequence
from itertools import count, islice
from typing import Self

from labctl.config.conditions import LABELS, Allocated
from labctl.config.protocol import Stimulation
from labctl.messages import Record

_BLOCKS_OF_ONE_SIZE_FROM = 4  # sequences. A longer block would leave a small study unbalanced


class Scheme(Record):
    """What is allocated. The names are sorted, so that their order in a file plays no part."""

    conditions: tuple[str, ...] = ("real", "sham")
    allocation: Allocated = "crossover"

    @classmethod
    def of(cls, stimulation: Stimulation) -> Self:
        return cls(conditions=tuple(sorted(stimulation.conditions)), allocation=stimulation.allocation)

    def __str__(self) -> str:
        return f"{', '.join(self.conditions)} ({self.allocation})"

    def sequences(self) -> list[tuple[str, ...]]:
        """Return each order that a participant can get."""
        if self.allocation == "parallel":
            return [(name,) for name in self.conditions]
        return [tuple(self.conditions[index] for index in row) for row in williams(len(self.conditions))]

    def sequence_at(self, place: int, secret: bytes) -> tuple[str, ...]:
        return next(islice(self._blocks(secret + "\n".join([*self.conditions, self.allocation]).encode()), place, None))

    def _blocks(self, secret: bytes) -> Iterator[tuple[str, ...]]:
        """Each block has every sequence equally often. With few sequences it has one of two sizes."""
        sequences = self.sequences()
        for block in count():
            is_double = len(sequences) < _BLOCKS_OF_ONE_SIZE_FROM and _draw(secret, "size", block)[0] % 2
            yield from _shuffled(sequences * (2 if is_double else 1), secret, block)


def williams(size: int) -> list[tuple[int, ...]]:
    """Return orders in which each condition is in each period, and follows each other one, equally often."""
    zigzag = [(step + 1) // 2 if step % 2 else -(step // 2) for step in range(size)]  # 0, 1, -1, 2, -2, ...
    square = [tuple((first + move) % size for move in zigzag) for first in range(size)]
    return square if size % 2 == 0 or size == 1 else square + [row[::-1] for row in square]


def mixed_labels(conditions: int, trains: int, secret: bytes) -> str:
    """Return the label of each train: rounds in which each comes once."""
    rounds = (_shuffled(LABELS[:conditions], secret, number) for number in range(trains // conditions + 1))
    return "".join(label for labels in rounds for label in labels)[:trains]


def _shuffled[T](items: Sequence[T], secret: bytes, number: int) -> list[T]:
    return [items[index] for index in sorted(range(len(items)), key=lambda index: _draw(secret, number, index))]


def _draw(secret: bytes, *what: int | str) -> bytes:
    return hashlib.sha256(secret + " ".join(map(str, what)).encode()).digest()
