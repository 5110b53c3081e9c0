"""What ``import labctl`` offers."""

from os import PathLike

AnyPath = str | PathLike[str]
