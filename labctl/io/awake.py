"""Keep the computer and its screens awake while nobody touches them."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from wakepy import keep


@contextmanager
def kept_awake() -> Iterator[bool]:
    """Yield whether the system has agreed. It forgets the wish if this process dies."""
    mode = keep.presenting(on_fail="pass").__enter__()
    try:
        yield bool(mode.active)
    finally:
        with suppress(RuntimeError):  # the desktop may have gone meanwhile, which must not cost a session its report
            mode.__exit__(None, None, None)
