"""A queued message, with the notes that workers keep in its headers."""

from typing import Any

import msgspec
import pika

_HEADER = "stook"


class Notes(msgspec.Struct, frozen=True, omit_defaults=True):
    """`key` is the first routing key, which a message loses when it is sent to a queue by name."""

    key: str
    queue: str
    failures: int = 0
    not_before: float = 0.0  # seconds since 1970
    reason: str = ""
    parked_at: float = 0.0


class Envelope(msgspec.Struct, frozen=True):
    body: bytes
    notes: Notes

    def __repr__(self) -> str:  # the body holds credentials
        return f"Envelope({self.notes!r})"

    @classmethod
    def received(cls, queue: str, method: Any, properties: Any, body: bytes) -> "Envelope":
        try:
            notes = msgspec.json.decode((properties.headers or {})[_HEADER], type=Notes)
        except (KeyError, TypeError, ValueError):
            notes = Notes(str(method.routing_key), queue)
        return cls(body, notes)

    def noting(self, **changes: object) -> "Envelope":
        return Envelope(self.body, msgspec.structs.replace(self.notes, **changes))

    def properties(self) -> pika.BasicProperties:
        return persistent_json({_HEADER: msgspec.json.encode(self.notes).decode()})

    def subject(self) -> str | None:
        """The id of the harvest or export that the message is about, if it can be told."""
        about = _about(self.body)
        found = about.harvest.get("id") if isinstance(about.harvest, dict) else about.id
        return found[:200] if isinstance(found, str) else None

    def secrets(self) -> list[str]:
        given = _about(self.body).credentials
        values = given.values() if isinstance(given, dict) else [given]
        return [value for value in values if isinstance(value, str)]


def persistent_json(headers: dict[str, Any] | None = None) -> pika.BasicProperties:
    return pika.BasicProperties(
        content_type="application/json",
        content_encoding="utf-8",
        delivery_mode=pika.DeliveryMode.Persistent,
        headers=headers,
    )


class _About(msgspec.Struct):
    """Reads what it can of any message, valid or not."""

    id: Any = None
    harvest: Any = None
    credentials: Any = None
    message: "_About | str | None" = None


def _about(body: bytes) -> _About:
    try:
        about = msgspec.json.decode(body, type=_About)
    except (ValueError, RecursionError):
        return _About()
    return about.message if isinstance(about.message, _About) else about
