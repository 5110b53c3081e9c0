"""Reading files within limits."""

import os
from pathlib import Path

from pydantic import BaseModel, ValidationError

from labctl.errors import InputError

MAX_RECORD_BYTES = 50_000_000


def read_limited(path: Path, limit: int, kind: str) -> bytes:
    """Return a file's bytes, unless there are more than `limit`. A pipe has no size, so it is read that far."""
    with path.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        if size > limit or len(data := file.read(size or limit + 1)) > limit:
            raise InputError(f"{path} is over {limit / 1e6:g} MB, too large to be {kind}.")
    return data


def read_record[M: BaseModel](path: Path, model: type[M]) -> M:
    """Read a JSON file that labctl wrote."""
    source = read_limited(path, MAX_RECORD_BYTES, f"a {model.__name__} file")
    try:
        return model.model_validate_json(source.decode("utf-8-sig", errors="replace"))
    except ValidationError as error:
        raise InputError(f"{path} is not a valid {model.__name__} file: {first_cause(error)}") from None


def first_cause(error: ValidationError) -> str:
    """Return the first thing that pydantic found wrong, in one line."""
    detail = error.errors()[0]
    where = ".".join(map(str, detail["loc"]))
    return f"{where}: {detail['msg']}" if where else detail["msg"]
