"""Messages that start and report on exports."""

from typing import Annotated, Literal

import msgspec

from stook_messages.errors import BadMessage
from stook_messages.routing import EXPORT_TYPES, export_key
from stook_messages.seed_file import tidy_fields, unwrap
from stook_messages.wire import Name, Notice, Ref, Time, Wire


class ExportSeed(Wire, frozen=True):
    """Chooses the harvests that had this seed, and the posts by this `uid`."""

    id: Name | int
    uid: str | int | None = None


class ExportStart(Wire, frozen=True):
    """Writes `<path>/<id>_001.<ending>` from a `collection`, from `seeds`, or from both."""

    id: Name
    type: Name
    path: Annotated[str, msgspec.Meta(min_length=1)]
    format: str = "csv"
    segment_size: Annotated[int, msgspec.Meta(ge=0)] | None = None  # rows in a file
    collection: Ref | None = None
    seeds: tuple[ExportSeed, ...] = ()
    dedupe: bool = False
    # ISO 8601 dates or times. Both ends are included.
    item_date_start: str | None = None
    item_date_end: str | None = None
    harvest_date_start: str | None = None
    harvest_date_end: str | None = None
    columns: str | None = None  # by default, Social Feed Manager's for the type
    unguarded: bool = False
    requested_at: Time | None = None


class ExportStatus(Wire, frozen=True, kw_only=True):
    """The whole state of an export: each status replaces the one before."""

    id: str
    status: Literal["running", "completed success", "completed failure"]
    date_started: Time
    date_ended: Time | None = None
    infos: tuple[Notice, ...]
    warnings: tuple[Notice, ...]
    errors: tuple[Notice, ...]
    service: str
    host: str
    instance: str
    rows: int | None = None
    files: tuple[str, ...] = ()
    requested_at: Time | None = None


def read_export(body: bytes) -> tuple[str, ExportStart]:
    """The type's routing key and the checked start message, which may be bare or wrapped."""
    try:
        fields = tidy_fields(unwrap(body)[1], ExportStart.__struct_fields__)
        start = msgspec.convert(fields, ExportStart, strict=False)
    except msgspec.ValidationError as error:
        raise BadMessage(str(error)) from None
    if (kind := start.type.strip().lower()) not in EXPORT_TYPES:
        raise BadMessage(f"unknown `type` {start.type!r}; the types are {', '.join(EXPORT_TYPES)}")
    if not (start.collection or start.seeds):
        raise BadMessage("an export needs `collection` or `seeds`")
    return export_key(kind), msgspec.structs.replace(start, type=kind)
