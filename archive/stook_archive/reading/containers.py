"""Walking through folders, compression, archives and WARCs to the JSON text inside."""

import codecs
import os
import stat
import sys
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import IO, NamedTuple

from msgspec.structs import replace

from stook_archive.formats import x_archive
from stook_archive.formats.base import Source
from stook_archive.reading.account import Enter, Event, Known, Leave
from stook_archive.reading.chunks import MAX_RECORD_BYTES, Chunk, file_extents, stream_chunks
from stook_archive.reading.compression import decompressed
from stook_archive.reading.streams import BLOCK, Allowance, Stream
from stook_archive.reading.tally import Reject
from stook_archive.withheld import collection_of, withheld_in
from stook_messages.errors import StookError

STDIN = Path("-")
MAX_LAYERS = 12
_HEAD = 512


class Place(NamedTuple):
    """Where a stream is, and what its containers know of it."""

    source: Source
    allowance: Allowance
    layers: int = 0
    path: Path | None = None  # of the file on disk that the stream is or is the compression of
    owner: bytes | None = None
    longest: int = MAX_RECORD_BYTES
    leaves_gzipped: bool = False  # chunks may be `Gzipped`, which only `map_chunks` reads

    def inside(self, member: str) -> "Place":
        source = replace(self.source, name=f"{self.source.name}!{member}")
        return Place(source, self.allowance, self.layers + 1, longest=self.longest)

    def stream(self, pull: Callable[[int], bytes]) -> Stream:
        return Stream(pull, self.allowance.spend)

    def damaged(self, reason: object) -> Reject:
        return Reject(self.source.name, None, str(reason), "damaged")

    def unreadable(self, reason: str) -> Reject:
        return Reject(self.source.name, None, reason)


_NewPlace = Callable[..., Place]


def events(
    inputs: Iterable[Path], longest: int = MAX_RECORD_BYTES, *, leaves_gzipped: bool = False
) -> Iterator[Event]:
    new_place = partial(Place, longest=longest, leaves_gzipped=leaves_gzipped)
    for path in inputs:
        yield from _path(path, frozenset(), new_place)


def range_events(path: Path, start: int, end: int) -> Iterator[Event]:
    with path.open("rb", buffering=0) as file:
        file.seek(start)
        place = Place(Source(str(path)), Allowance(str(path), end - start), path=path)
        yield from (Enter(str(path)), Known())
        stream = place.stream(lambda size: file.read(max(0, min(size, end - file.tell()))))
        yield from _withholding(path, contents(stream, place))
        if file.tell() < end and os.fstat(file.fileno()).st_size < end:
            yield place.damaged(f"the file ends before byte {end}")
        yield Leave()


def _path(path: Path, above: frozenset[Path], new_place: _NewPlace) -> Iterator[Event]:
    name = "standard input" if path == STDIN else os.fsencode(path).decode(errors="replace")
    yield Enter(name)
    if path == STDIN:
        yield from _pipe(sys.stdin.buffer, name, new_place)
    elif path.is_dir():
        yield from _folder(path, above, new_place)
    else:
        with path.open("rb", buffering=0) as file:
            status = os.fstat(file.fileno())
            if stat.S_ISREG(status.st_mode):
                place = new_place(Source(name), Allowance(name, status.st_size), path=path)
                yield from _withholding(path, contents(place.stream(file.read), place, file))
            else:
                yield from _pipe(file, name, new_place)
    yield Leave()


def _withholding(path: Path, met: Iterator[Event]) -> Iterator[Event]:
    """Every way into a collection leads through here, so none can pass by what it withholds."""
    folder = collection_of(path)
    if not (folder and withheld_in(folder)):
        return met
    return (replace(e, withheld_by=folder) if isinstance(e, Chunk) else e for e in met)


def _pipe(file: IO[bytes], name: str, new_place: _NewPlace) -> Iterator[Event]:
    place = new_place(Source(name), Allowance(name, 0))
    return contents(Stream(file.read, place.allowance.earn), place)


def _folder(folder: Path, above: frozenset[Path], new_place: _NewPlace) -> Iterator[Event]:
    if (real := folder.resolve()) in above:  # a link to a folder that it is in
        return
    if (folder / "ledger.jsonl").is_file():
        from stook_archive.collection import Collection

        yield Known()
        paths = Collection(folder).warc_paths()
    else:
        paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
        paths = [path for path in paths if path.is_file() or path.is_dir()]
    for path in paths:
        yield from _path(path, above | {real}, new_place)


def contents(stream: Stream, place: Place, file: IO[bytes] | None = None) -> Iterator[Event]:
    """Read a stream of any kind. `file` is the seekable file that it starts, if there is one."""
    if place.layers > MAX_LAYERS:
        raise StookError(f"{place.source.name}: over {MAX_LAYERS} layers of archive or compression")
    head = stream.peek(_HEAD)
    if pull := decompressed(stream, place.allowance):
        return contents(place.stream(pull), place._replace(layers=place.layers + 1))
    if head.startswith(b"WARC/"):
        from stook_archive.reading.warcs import warc_events

        return warc_events(stream, place)
    if head.startswith((b"PK\x03\x04", b"PK\x05\x06")):
        from stook_archive.reading.archives import zip_events

        return zip_events(stream, place, file)
    if head[257:263] in (b"ustar\0", b"ustar ") and b"\0" in head[:257]:
        from stook_archive.reading.archives import tar_events

        return tar_events(stream, place)
    return _text(stream, place, head, file)


def member(stream: Stream, place: Place) -> Iterator[Event]:
    yield Enter(place.source.name)
    yield from contents(stream, place)
    yield Leave()


def _text(stream: Stream, place: Place, head: bytes, file: IO[bytes] | None) -> Iterator[Event]:
    mark = len(codecs.BOM_UTF8) if head.startswith(codecs.BOM_UTF8) else 0
    start = x_archive.json_start(head[mark:])
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        yield place.unreadable("UTF-16 text; save the file as UTF-8")
    elif head.startswith(b"\x28\xb5\x2f\xfd"):
        yield place.unreadable("Zstandard data; pipe it through `zstd -dc`")
    elif b"\0" in head and not head.strip(b"\0\r\n").startswith((b"{", b"[")):
        yield place.unreadable("binary data")
    elif start is None:
        yield place.unreadable("a part of an account archive that holds no published posts")
    elif start:
        stream.read(mark + start)
        yield from stream_chunks(stream, place.source, place.owner or _owner_beside(place.path))
    else:
        if file and place.path:
            for extent in file_extents(place.path, file.fileno()):
                yield Chunk(place.source, extent)
                start = extent.start + extent.size
            file.seek(start)
            stream = place.stream(file.read)
        yield from stream_chunks(stream, place.source, None, place.longest)


def _owner_beside(path: Path | None) -> bytes | None:
    if path and (account := path.with_name(x_archive.ACCOUNT_FILE)).is_file():
        with account.open("rb") as file:
            return x_archive.owner(file.read(BLOCK))
    return None
