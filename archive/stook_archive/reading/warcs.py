"""The API responses and imported files in a WARC, parsed by warcio."""

from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import unquote

from msgspec.structs import replace
from warcio.bufferedreaders import BufferedReader, ChunkedDataReader
from warcio.recordloader import ArcWarcRecordLoader
from warcio.statusandheaders import StatusAndHeadersParserException

from stook_archive.formats.base import Source
from stook_archive.reading.account import Event, Known
from stook_archive.reading.chunks import Chunk, stream_chunks
from stook_archive.reading.compression import GZIP_MAGIC, Gzipped, decompressed, gunzipped
from stook_archive.reading.containers import Place, member
from stook_archive.reading.streams import Allowance, Damage, Part, Stream
from stook_archive.reading.tally import Reject

CONTENT_HEADER = "Stook-Content"  # `web` marks a captured page, whose JSON is never taken for posts
OWNER_HEADER = "Stook-Owner"  # the author of an imported account archive's tweets

_T = TypeVar("_T")

# warcio's own iterator would inflate with zlib, and print to stderr about damage.
_loader = ArcWarcRecordLoader(verify_http=False, arc2warc=False)


def warc_events(stream: Stream, place: Place) -> Iterator[Event]:
    return visit_records(stream, place, record_events)


def visit_file(
    path: Path, visit: Callable[[Any, Part, Place], Iterator[_T]]
) -> Iterator[_T | Reject]:
    """`visit_records`, for a file that may be compressed."""
    with path.open("rb", buffering=0) as file:
        place = Place(Source(str(path)), Allowance(str(path), path.stat().st_size))
        stream = place.stream(file.read)
        while pull := decompressed(stream, place.allowance):
            stream = place.stream(pull)
        yield from visit_records(stream, place, visit)


def visit_records(
    stream: Stream, place: Place, visit: Callable[[Any, Part, Place], Iterator[_T]]
) -> Iterator[_T | Reject]:
    """Show `visit` the headers and the block of each record, and report the damage between."""
    lost = False
    while True:
        try:
            if not (line := stream.readline()):
                return
            if line.startswith(b"WARC/"):
                lost = False
                headers = _loader.warc_parser.parse(stream, line)
                length = headers.get_header("Content-Length", "")
                if not (length.isdecimal() and len(length) < 19):
                    raise Damage("a record's header is cut short or has no length")
                if not headers.get_header("WARC-Type"):
                    raise Damage("a record's header has no type")
                part = Part(stream, int(length), "WARC record")
                yield from visit(headers, part, place)
                part.drain()
                lost = part.broken
            elif line.strip():
                raise Damage("something other than a record follows a record")
        except (Damage, StatusAndHeadersParserException) as damage:
            if not lost:
                yield place.damaged(damage)
            lost = True  # until the next record


def record_events(headers: Any, part: Part, outer: Place) -> Iterator[Event]:
    kind = headers.get_header("WARC-Type")
    if kind == "warcinfo":
        if b"software: stook" in part.read(1024).lower():
            yield Known()
    elif headers.get_header(CONTENT_HEADER, "").lower() == "web":
        yield Known()
    elif kind == "resource":
        name = unquote(headers.get_header("WARC-Target-URI", "")).removeprefix("file:").lstrip("/")
        place = _inside(outer, name, headers)
        if owner := unquote(headers.get_header(OWNER_HEADER, "")).encode():
            yield from stream_chunks(place.stream(part.read), place.source, owner)
        else:
            yield from member(place.stream(part.read), place)
    elif kind == "response" and "application/http" in headers.get_header("Content-Type", ""):
        place = _inside(outer, headers.get_header("WARC-Record-ID", "response"), headers)
        url = headers.get_header("WARC-Target-URI", "").strip("<>")
        place = place._replace(source=replace(place.source, url=url))
        yield from _response(place.stream(part.read), place, outer.leaves_gzipped)


def _inside(outer: Place, name: str, headers: Any) -> Place:
    """Posts are traced to the outermost WARC, since that is the file on disk."""
    place = outer.inside(name)
    if outer.source.warc:
        return place
    record_id = headers.get_header("WARC-Record-ID")
    warc = outer.path or Path(outer.source.name)
    return place._replace(source=replace(place.source, warc=warc, record_id=record_id))


def _response(stream: Stream, place: Place, leaves_gzipped: bool) -> Iterator[Event]:
    try:
        http = _loader.http_parser.parse(stream)
    except EOFError:
        return
    if "chunked" in http.get_header("Transfer-Encoding", "").lower():
        stream = place.stream(_dechunked(stream))
    media_type = http.get_header("Content-Type", "").lower()
    is_success = http.get_statuscode().startswith("2")
    may_leave = leaves_gzipped and is_success and "json" in media_type
    if may_leave and (gzipped := Gzipped.rest_of(stream, place.allowance)):
        yield Chunk(place.source, gzipped)
        return
    body = _decoded(stream, http, place)
    starts_as_json = body.peek(256).lstrip().startswith((b"{", b"["))
    if not ("json" in media_type or (starts_as_json and "script" not in media_type)):
        if not body.peek(1):
            body.read(1)  # raises the damage, if that is why there is nothing
        yield replace(place.unreadable("a response that is not JSON"), kind="skipped")
    elif is_success:
        yield from stream_chunks(body, place.source, None)
    else:
        yield Known(others=1)


def _decoded(stream: Stream, http: Any, place: Place) -> Stream:
    encoding = http.get_header("Content-Encoding", "").lower()
    if stream.peek(len(GZIP_MAGIC)) == GZIP_MAGIC:
        return gunzipped(stream, place.allowance)
    if encoding != "gzip" and encoding in BufferedReader.get_supported_decompressors():
        return place.stream(BufferedReader(stream, decomp_type=encoding).read)
    return stream


def _dechunked(stream: Stream) -> Callable[[int], bytes]:
    """warcio drops what it has gathered when a read fails, so it is shown an end instead."""
    quiet = _Quiet(stream)
    reader = ChunkedDataReader(quiet)

    def pull(size: int) -> bytes:
        block: bytes = reader.read(size)
        if not block and quiet.damage:
            raise quiet.damage.pop()
        return block

    return pull


class _Quiet:
    def __init__(self, stream: Stream) -> None:
        self._stream = stream
        self.damage: list[Damage] = []

    def read(self, size: int) -> bytes:
        return self._call(self._stream.read, size)

    def readline(self, size: int) -> bytes:
        return self._call(self._stream.readline, size)

    def _call(self, read: Callable[[int], bytes], size: int) -> bytes:
        try:
            return read(size)
        except Damage as damage:
            self.damage.append(damage)
            return b""
