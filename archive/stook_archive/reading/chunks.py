"""Cutting JSON text into chunks of whole records, which any process can then read."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import msgspec

from stook_archive.formats.base import Source
from stook_archive.reading.compression import Gzipped
from stook_archive.reading.streams import Damage, Stream
from stook_archive.reading.tally import Reject
from stook_archive.reading.values import BOUNDARY, last_cut
from stook_messages.errors import StookError

CHUNK_BYTES = 2**20
MAX_RECORD_BYTES = 2**28


class Extent(NamedTuple):
    """Bytes of a file, named by its path or by a descriptor that workers inherit."""

    file: Path | int
    start: int
    size: int

    def read(self) -> bytes:
        if isinstance(self.file, int):
            data = os.pread(self.file, self.size, self.start)
        else:
            with self.file.open("rb", buffering=0) as file:
                data = os.pread(file.fileno(), self.size, self.start)
        if len(data) < self.size:
            raise StookError(f"{self.file} shrank while it was being read")
        return data


class Chunk(msgspec.Struct):
    source: Source
    data: bytes | Extent | Gzipped
    owner: bytes | None = None  # the author of an account archive's tweets
    label: int = 0  # for whoever hands chunks out
    withheld_by: Path | None = None  # the folder of its collection, if that withholds anything

    @property
    def size(self) -> int:
        return len(self.data) if isinstance(self.data, bytes) else self.data.size

    def read(self) -> bytes:
        return self.data if isinstance(self.data, bytes) else self.data.read()


def file_extents(path: Path, descriptor: int) -> Iterator[Extent]:
    """Cut a plain file by looking only where the cuts fall, for as long as that works."""
    start, size = 0, os.fstat(descriptor).st_size
    while size - start > CHUNK_BYTES:
        for window in (2**14, 2**18, 2**22):
            data = os.pread(descriptor, window, start + CHUNK_BYTES)
            newline = data.find(b"\n")
            if newline >= 0 and (boundary := BOUNDARY.search(data, max(0, newline - 2))):
                break
        else:
            return
        yield Extent(path, start, CHUNK_BYTES + boundary.end())
        start += CHUNK_BYTES + boundary.end()


def stream_chunks(
    stream: Stream, source: Source, owner: bytes | None, longest: int = MAX_RECORD_BYTES
) -> Iterator[Chunk | Reject]:
    rest = b""
    while True:
        try:
            # Reading as much again keeps the time for a long record in step with its length.
            block = stream.read(max(CHUNK_BYTES, len(rest)))
            if len(rest) >= longest:
                reason = f"a record is longer than {longest >> 20} MB"
                yield Reject(source.name, None, reason)
                rest, block = b"", _from_next_line(rest + block, stream)
        except Damage as damage:
            yield Chunk(source, rest, owner)
            yield Reject(source.name, None, str(damage), "damaged")
            rest = b""
            continue
        if not block:
            yield Chunk(source, rest, owner)
            return
        rest += block
        if len(rest) >= CHUNK_BYTES and (cut := last_cut(rest)):
            yield Chunk(source, rest[:cut], owner)
            rest = rest[cut:]


def _from_next_line(data: bytes, stream: Stream) -> bytes:
    while data and (start := data.find(b"\n{")) < 0:
        more = stream.read(CHUNK_BYTES)
        data = more and data[-1:] + more
    return data and data[start:]
