"""Takes followers-only and direct posts out of an answer before it is recorded."""

import re

import msgspec
from msgspec import Raw

from stook_archive.reading.records import without_lone_surrogates
from stook_harvesters.sources.parsing import UNREADABLE

OPEN = ("public", "unlisted")
# Other server software has further levels, all of them restricted.
_RESTRICTED = re.compile(rb'"visibility"\s*:\s*"(?!public"|unlisted")')
_decode = msgspec.json.Decoder(list[Raw] | dict[str, Raw]).decode


def public_part(body: bytes) -> bytes:
    """The posts that stay keep their bytes. Nothing stays of what cannot be taken apart."""
    if not _RESTRICTED.search(body):
        return body
    try:
        return _sifted(without_lone_surrogates(body)) or b""
    except UNREADABLE:
        return b""


def _sifted(value: bytes) -> bytes | None:
    if not _RESTRICTED.search(value):
        return value
    parts = _decode(value)
    if isinstance(parts, list):
        return b"[%b]" % b",".join(filter(None, (_sifted(bytes(part)) for part in parts)))
    if _RESTRICTED.match(b'"visibility":' + bytes(parts.get("visibility", b""))):
        return None
    return msgspec.json.encode({k: Raw(_sifted(bytes(v)) or b"null") for k, v in parts.items()})
