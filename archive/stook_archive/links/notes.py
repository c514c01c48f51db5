"""What a harvest made of a page, as a `metadata` record beside the page's own.

A rendering cannot be repeated offline, and another parser may read a feed differently. With the
result in the WARC, a rebuild gives the same events.
"""

from collections.abc import Iterator
from datetime import datetime
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from stook_archive.links.pages import Article
from stook_archive.reading.containers import Place
from stook_archive.reading.tally import Reject
from stook_archive.reading.warcs import visit_file
from stook_archive.warc_writer import CHECKPOINT_TYPE, Checkpoint, warc_record
from stook_messages.errors import StookError

NOTE_TYPE = "application/vnd.stook.links.v1+json"


class _Note(msgspec.Struct, frozen=True, kw_only=True, omit_defaults=True, tag_field="kind"):
    at: datetime


class Visit(_Note, frozen=True, tag="visit"):
    """A link, followed as far as it went."""

    hops: tuple[str, ...]  # the link itself comes first
    declared: str | None = None  # the last page's canonical link
    article: Article | None = None
    error: str | None = None


class Entry(_Note, frozen=True, tag="entry"):
    source: str
    link: str
    title: str | None = None
    updated: datetime | None = None
    summary: str = ""  # HTML
    full_text: bool = False

    @property
    def appeared(self) -> datetime:
        """A feed's clock may be ahead."""
        return min(self.updated or self.at, self.at)


class Picture(msgspec.Struct, frozen=True):
    src: str
    width: int
    height: int


class Anchor(msgspec.Struct, frozen=True, omit_defaults=True):
    href: str
    text: str
    font_size: int
    x: int
    y: int
    picture: Picture | None = None


class Rendering(_Note, frozen=True, tag="rendering"):
    source: str
    url: str
    anchors: tuple[Anchor, ...] = ()
    screenshot: str | None = None  # the id of its record
    error: str | None = None


class PageCounts(_Note, frozen=True, tag="facebook_page"):
    """Goes with one listing of a Facebook Page's posts."""

    likes: int | None = None
    talking_about: int | None = None
    insights: bool = False


Note = Visit | Entry | Rendering | PageCounts
_decode_note = msgspec.json.Decoder(Note).decode


class Batch(NamedTuple):
    """The records that a harvest committed together."""

    seed: str | None  # whose cursor they moved
    responses: list[str]  # record ids
    notes: list[Note]


def note_record(note: Note) -> bytes:
    return warc_record("metadata", msgspec.json.encode(note), NOTE_TYPE, date=note.at)


def batches(path: Path) -> Iterator[Batch]:
    batch = Batch(None, [], [])
    for record_id, media_type, block in _records(path, (NOTE_TYPE, CHECKPOINT_TYPE)):
        if media_type == NOTE_TYPE:
            batch.notes.append(_decode_note(block))
        elif media_type == CHECKPOINT_TYPE:
            cursors = msgspec.json.decode(block, type=Checkpoint).progress.cursors.values()
            yield batch._replace(seed=next((cursor.seed for cursor in cursors), None))
            batch = Batch(None, [], [])
        elif media_type.endswith("response"):
            batch.responses.append(record_id)
    yield batch


def read_screenshot(path: Path, wanted: str) -> bytes:
    for record_id, _, block in _records(path, ("image/png",)):
        if record_id == wanted:
            return block
    raise StookError(f"{path} has no record {wanted}")


def _records(path: Path, media_types: tuple[str, ...]) -> Iterator[tuple[str, str, bytes]]:
    """Damage is passed over here: the reader of posts accounts for it."""

    def visit(headers: Any, part: Any, place: Place) -> Iterator[tuple[str, str, bytes]]:
        media_type = headers.get_header("Content-Type", "")
        block = b"".join(iter(lambda: part.read(2**20), b"")) if media_type in media_types else b""
        yield headers.get_header("WARC-Record-ID", ""), media_type, block

    return (found for found in visit_file(path, visit) if not isinstance(found, Reject))
