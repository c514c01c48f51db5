"""Copies of WARCs without what is withheld. Records keep their ids, dates and order."""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from shlex import quote
from typing import Any
from urllib.parse import unquote, urlsplit

from msgspec.structs import replace

from stook_archive.care.scrubbing import Scrubber, scrubbed_bytes, scrubbed_text
from stook_archive.collection import Collection
from stook_archive.files import replacing
from stook_archive.ledger import WarcFile
from stook_archive.reading import usable_cores
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.containers import Place
from stook_archive.reading.streams import BLOCK, Part
from stook_archive.reading.tally import Reject, counted
from stook_archive.reading.warcs import OWNER_HEADER, record_events, visit_file
from stook_archive.reading.workers import Workers, can_fork
from stook_archive.redaction import redact_url, split_http
from stook_archive.warc_spool import Piece, Spool
from stook_archive.warc_writer import FANS_NOTE_TYPE, checksums
from stook_archive.withheld import Withheld, withheld_in
from stook_messages.errors import StookError

_ID = "WARC-Record-ID"
_FRAMING = re.compile(rb"(?im)^(?=content-length:|transfer-encoding:|content-encoding:)")
_REWRITTEN = ("warc-type", "content-type", "content-length", "warc-block-digest")
_POST_PAGE = re.compile(r"/status(?:es)?/(\d+)")


@dataclass
class Changes:
    """Of one WARC, by record id."""

    texts: set[str] = field(default_factory=set)  # that hold something withheld
    emptied: set[str] = field(default_factory=set)  # pictures and pages of withheld posts
    pictures: set[str] = field(default_factory=set)  # URLs
    captures: list[tuple[str, str]] = field(default_factory=list)  # each with its URL


def find_changes(paths: Sequence[Path], withheld: Withheld) -> dict[Path, Changes]:
    """For the WARCs that have any. A post's pictures may be in any other."""
    if not withheld:
        return {}
    with Workers(withheld, usable_cores() if can_fork() else 1) as workers:
        found = dict(zip(paths, workers.map(_survey, paths), strict=True))
    pictures = {redact_url(url) for changes in found.values() for url in changes.pictures}
    for changes in found.values():
        changes.emptied = {
            key for key, url in changes.captures if url in pictures or _shows_post(url, withheld)
        }
    return {path: changes for path, changes in found.items() if changes.texts or changes.emptied}


def purge_notes(folders: Iterable[Collection]) -> Iterator[str]:
    """Says so if a collection that was purged has since been given withheld posts."""
    for folder in folders:
        paths = [folder.folder / warc.path for warc in folder.since_purge or ()]
        paths = list(filter(Path.is_file, paths))
        if due := paths and find_changes(paths, withheld_in(folder.folder)):
            yield (
                f"a purge is due: withheld posts are in {counted(len(due), 'WARC')} filed since "
                f"the last one; run stook forget --collection {quote(str(folder.folder))} --purge"
            )


def _shows_post(url: str, withheld: Withheld) -> bool:
    try:
        parts = urlsplit(url)
    except ValueError:
        return False
    is_x = (parts.hostname or "").split(".")[-2:] in (["twitter", "com"], ["x", "com"])
    page = _POST_PAGE.search(parts.path) if is_x else None
    return withheld.has_id(page[1] if page else url)


def _survey(withheld: Withheld, path: Path) -> Changes:
    changes = Changes()

    def visit(headers: Any, part: Part, place: Place) -> Iterator[None]:
        key, has_text = headers.get_header(_ID), False
        if (note := _study_note(headers, part)) and Scrubber(withheld).record(note) != note:
            changes.texts.add(key)
        for event in record_events(headers, part, place):
            if isinstance(event, Chunk):
                has_text, scrubber = True, Scrubber(withheld, event.source.url)
                if scrubbed_text(event, scrubber) != event.data:
                    changes.texts.add(key)
                    changes.pictures |= scrubber.pictures
        if not has_text and headers.get_header("WARC-Type") in ("response", "resource"):
            changes.captures.append((key, headers.get_header("WARC-Target-URI", "").strip("<>")))
        yield from ()

    for _ in visit_file(path, visit):
        pass
    return changes


def write_purged(
    source: Path, warc: WarcFile, changes: Changes, withheld: Withheld, target: Path
) -> WarcFile:
    """Write the copy, and describe it for the ledger."""
    with replacing(target) as file:
        for item in visit_file(source, partial(_copy, changes, withheld, target.parent)):
            if isinstance(item, Reject):
                raise StookError(f"{item}; run stook verify")
            file.write(item)
    with target.open("rb") as written:
        sha256, sha1 = checksums(written)
    return replace(warc, bytes=target.stat().st_size, sha256=sha256, sha1=sha1)


def _copy(
    changes: Changes, withheld: Withheld, scratch: Path, headers: Any, part: Part, place: Place
) -> Iterator[bytes]:
    key, kind = headers.get_header(_ID), headers.get_header("WARC-Type")
    content_type = headers.get_header("Content-Type", "application/octet-stream")
    fields = {name: value for name, value in headers.headers if name.lower() not in _REWRITTEN}
    blocks: Iterable[bytes] = iter(partial(part.read, BLOCK), b"")
    if key in changes.texts or key in changes.emptied:
        fields = {k: v for k, v in fields.items() if k.lower() != "warc-payload-digest"}
        fields["Stook-Redacted"] = "withheld"
        owner = unquote(fields.get(OWNER_HEADER, "")).encode()
        if owner and withheld.accounts and _is_withheld(owner, withheld):
            del fields[OWNER_HEADER]
        if key in changes.texts:
            blocks = _scrubbed(withheld, headers, part, place)
        else:
            kind, content_type, blocks = "metadata", "text/plain", ()
    digest = hashlib.sha256()
    with closing(Spool(scratch)) as spool:
        for block in blocks:
            digest.update(block)
            spool.add(Piece.of(block))
        yield from spool.record(kind, content_type, digest.hexdigest(), fields)


def _study_note(headers: Any, part: Part) -> bytes:
    is_note = headers.get_header("Content-Type") == FANS_NOTE_TYPE
    return b"".join(iter(partial(part.read, BLOCK), b"")) if is_note else b""


def _is_withheld(owner: bytes, withheld: Withheld) -> bool:
    return scrubbed_bytes(owner, withheld) != owner


def _scrubbed(withheld: Withheld, headers: Any, part: Part, place: Place) -> Iterator[bytes]:
    """The record's JSON text, decoded. An answer keeps its head, with the old framing renamed."""
    if note := _study_note(headers, part):
        yield Scrubber(withheld).record(note)
        return
    size, stream = part.left, place.stream(part.read)
    if headers.get_header("WARC-Type") == "response":
        yield _FRAMING.sub(b"X-Archive-Orig-", split_http(stream.peek(BLOCK))[0])
    last: Chunk | None = None
    is_broken = False
    for event in record_events(headers, Part(stream, size, "WARC record"), place):
        if isinstance(event, Chunk):
            if last and (is_broken or last.source is not event.source):
                yield b"\n"
            yield scrubbed_text(event, Scrubber(withheld, event.source.url))
            last = event
        is_broken = not isinstance(event, Chunk)
