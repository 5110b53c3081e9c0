"""Keep the computer and its screens awake while nobody touches them."""

from collections.abc import Iterator
from contextlib import contextmanager

from wakepy import keep


@contextmanager
def kept_awake() -> Iterator[bool]:
    """Yield whether the system has agreed. It forgets the wish if this process dies."""
    with keep.presenting(on_fail="pass") as mode:
        yield bool(mode.active)
