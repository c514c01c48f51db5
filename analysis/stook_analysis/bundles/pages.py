"""Raw pages: one response a file, tied to its term by `search_metadata.query`."""

import codecs
from pathlib import Path
from urllib.parse import parse_qs, quote_plus, unquote_plus, urlsplit

import msgspec

from stook_analysis.bundles.config import X, tidy_term
from stook_analysis.bundles.folders import visible
from stook_archive.reading.chunks import MAX_RECORD_BYTES
from stook_archive.reading.records import (
    hide_lone_surrogates,
    restore_lone_surrogates,
    without_lone_surrogates,
)
from stook_messages.errors import StookError


class Search(msgspec.Struct):
    query: str | None = None
    refresh_url: str | None = None
    max_id_str: str | None = None
    platform: str = X

    @property
    def encoded_query(self) -> str | None:
        asked = parse_qs(urlsplit(self.refresh_url or "").query) if not self.query else {}
        return self.query or (quote_plus(asked["q"][0]) if "q" in asked else None)


class _Page(msgspec.Struct):
    search_metadata: Search = msgspec.field(default_factory=Search)


_decode_page = msgspec.json.Decoder(_Page).decode
_decode_fields = msgspec.json.Decoder(dict[str, msgspec.Raw]).decode


def term_of(query: str | None) -> str:
    return tidy_term(unquote_plus(query or ""))


def page_paths(folder: Path) -> list[Path]:
    names = sorted(name for name in visible(folder) if name.endswith((".json", ".json.gz")))
    return [folder / name for name in names]


def read_page(path: Path) -> tuple[Search, bytes]:
    data = _bytes(path).removeprefix(codecs.BOM_UTF8).strip()
    try:
        try:
            return _decode_page(data).search_metadata, data
        except msgspec.DecodeError:
            data = without_lone_surrogates(data)
            return _decode_page(data).search_metadata, data
    except (ValueError, RecursionError) as error:
        raise StookError(f"{path}: not a page of results ({error}); mend or move it") from None


def _bytes(path: Path) -> bytes:
    if path.suffix == ".gz":
        from isal import igzip, isal_zlib

        try:
            with igzip.open(path) as file:  # type: ignore[no-untyped-call]
                data: bytes = file.read(MAX_RECORD_BYTES + 1)
        except (EOFError, igzip.BadGzipFile, isal_zlib.error) as error:  # type: ignore[misc]
            raise StookError(f"{path}: damaged: {error}") from None
    elif path.stat().st_size <= MAX_RECORD_BYTES:
        return path.read_bytes()
    if path.suffix != ".gz" or len(data) > MAX_RECORD_BYTES:
        raise StookError(f"{path}: larger than {MAX_RECORD_BYTES >> 20} MB")
    return data


def as_page(response: bytes, term: str, platform: str) -> bytes:
    """A response with its term added. A bare list, as Mastodon answers, becomes `statuses`."""
    response = hide_lone_surrogates(response).strip()
    is_list = response.startswith(b"[")
    fields = {"statuses": msgspec.Raw(response)} if is_list else _decode_fields(response)
    own = msgspec.json.decode(fields.get("search_metadata", b"{}"))
    search = own | {"query": quote_plus(term), "platform": platform}
    return restore_lone_surrogates(msgspec.json.encode({**fields, "search_metadata": search}))
