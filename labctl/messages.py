"""The base of everything that passes between engine, guard, windows and journal."""

from typing import Annotated, Any, ClassVar

from pydantic import BaseModel, ConfigDict, PlainSerializer, PlainValidator


class Record(BaseModel):
    """Immutable data that survives a trip through JSON."""

    model_config = ConfigDict(frozen=True, defer_build=True)


class Message(Record):
    """A record that is stored under its class's name, as ``{"kind": "Flip", ...}``."""

    kinds: ClassVar[dict[str, type["Message"]]] = {}

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        if Message.kinds.setdefault(cls.__name__, cls) is not cls:
            raise TypeError(f"There is already a message named {cls.__name__}.")

    def encode(self) -> dict[str, Any]:
        """Return the message as JSON-ready data."""
        return {"kind": type(self).__name__, **self.model_dump(mode="json")}


def decode(data: Any) -> Message:
    """Rebuild a message from the result of `Message.encode`."""
    if isinstance(data, Message):
        return data
    if not isinstance(data, dict) or str(data.get("kind")) not in Message.kinds:
        raise ValueError("not a known kind of message")
    return Message.kinds[data["kind"]].model_validate(data)


AnyMessage = Annotated[Message, PlainValidator(decode), PlainSerializer(Message.encode)]
