"""Copying the records of someone else's WARC, without the secrets that it may hold."""

import hashlib
import re
from collections.abc import Iterator
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

from stook_archive.reading.containers import Place
from stook_archive.reading.streams import BLOCK, Damage, Part
from stook_archive.reading.warcs import visit_file
from stook_archive.redaction import redact_form, redact_http, redact_url, split_http
from stook_archive.warc_spool import Piece, Spool
from stook_archive.warc_writer import CHECKPOINT_TYPE, warc_record

_LOGIN = re.compile(
    r"[^?#]*/(oauth2?|token|log_?in|sign_?in|sessions?|guest/activate|onboarding/task)"
    r"([/.?#>]|$)",
    re.IGNORECASE,
)
_SUCCESS = re.compile(rb"HTTP/\S+ +2")
_FORM = re.compile(rb"(?im)^content-type: *application/x-www-form-urlencoded")
_REWRITTEN = ("warc-type", "content-type", "content-length", "warc-block-digest")
_SPELLINGS = {name.lower(): name for name in ("WARC-Record-ID", "WARC-Date", "WARC-Truncated")}
_TRUNCATED = {"WARC-Truncated": "unspecified"}


def copied_records(path: Path, work: Path) -> Iterator[bytes]:
    """The bytes of the copy. What can be read of a damaged record is kept, marked as truncated."""
    return (item for item in visit_file(path, partial(_copy, work)) if isinstance(item, bytes))


def _copy(work: Path, headers: Any, part: Part, place: Place) -> Iterator[bytes]:
    kind = headers.get_header("WARC-Type", "resource")
    content_type = headers.get_header("Content-Type", "application/octet-stream")
    if content_type == CHECKPOINT_TYPE:  # of another collection's run
        return
    fields = {
        _SPELLINGS.get(name.lower(), name): redact_url(value)
        for name, value in headers.headers
        if name.lower() not in _REWRITTEN
    }
    block, is_whole = _read(part), True
    if "application/http" in content_type:
        block, is_whole = _without_secrets(kind, headers.get_header("WARC-Target-URI", ""), block)
    elif kind in ("warcinfo", "metadata"):
        block = redact_http(block)
    if is_whole and part.left and not part.broken:
        yield from _large(kind, content_type, fields, block, part, work)
        return
    if part.broken or not is_whole:
        fields = _truncated(fields)
    yield warc_record(kind, block, content_type, headers=fields)


def _large(
    kind: str, content_type: str, fields: dict[str, str], block: bytes, part: Part, work: Path
) -> Iterator[bytes]:
    digest = hashlib.sha256()
    with closing(Spool(work)) as spool:
        while block:
            digest.update(block)
            spool.add(Piece.of(block))
            block = _read(part)
        fields = _truncated(fields) if part.broken else fields
        yield from spool.record(kind, content_type, digest.hexdigest(), fields)


def _without_secrets(kind: str, url: str, block: bytes) -> tuple[bytes, bool]:
    """The start of an HTTP message, and whether the rest of it may follow.

    Logins are answered with secrets and errors repeat them, in places that cannot be known.
    """
    head, body = split_http(redact_http(block))
    if not body or not _LOGIN.match(url):
        if not body or _SUCCESS.match(head):
            return head + body, True
        if kind == "request" and _FORM.search(head):
            form = redact_form(body)
            return head + form, form == body and len(block) < BLOCK
    return head, False


def _read(part: Part) -> bytes:
    try:
        return part.read(BLOCK)
    except Damage:
        return b""


def _truncated(fields: dict[str, str]) -> dict[str, str]:
    return {k: v for k, v in fields.items() if k.lower() != "warc-payload-digest"} | _TRUNCATED
