"""Recognising compressed streams, and reading on through their damage."""

import io
import lzma
import zlib
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from isal import igzip_lib

from stook_archive.reading.streams import Allowance, CutShort, Damage, Stream

GZIP_MAGIC = b"\x1f\x8b\x08"
_DECOMPRESSORS: dict[bytes, Callable[[], Any]] = {
    GZIP_MAGIC: lambda: igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP),
    b"\xfd7zXZ\x00": lambda: lzma.LZMADecompressor(memlimit=2**30),
}
STEP = 2**16  # a decoder that fails drops what it was making, so it is asked for little at a time
MAY_BE_ALTERED = "so posts that were read from it may be altered"  # the checksum comes last
_SMALL_BYTES = 2**18
CORRUPT: tuple[Any, ...]
CORRUPT = (igzip_lib.IsalError, lzma.LZMAError, zlib.error, EOFError, OSError)


def decompressed(stream: Stream, allowance: Allowance) -> Callable[[int], bytes] | None:
    """What gives the blocks of a stream, if it is compressed."""
    head = stream.peek(16)
    if head.startswith(b"BZh"):
        from stook_archive.reading.bzip2 import Bzip2

        return Bzip2(stream, allowance).pull
    magic = next(filter(head.startswith, _DECOMPRESSORS), None)
    return Inflater(stream, magic).pull if magic else None


def gunzipped(stream: Stream, allowance: Allowance) -> Stream:
    """A response's body. A captured stream just stops, and a line that this cuts is rejected."""
    inflate = Inflater(stream, GZIP_MAGIC).pull

    def pull(size: int) -> bytes:
        try:
            return inflate(size)
        except CutShort:
            return b""

    return Stream(pull, allowance.spend)


class NotAsClaimed(Exception):
    pass


class Gzipped(NamedTuple):
    """A small body that a worker decompresses, which is quicker than sending it the text."""

    data: bytes
    size: int  # of the text, as the last bytes claim
    allowance: Allowance

    @classmethod
    def rest_of(cls, stream: Stream, allowance: Allowance) -> "Gzipped | None":
        data = stream.peek(_SMALL_BYTES)
        size = int.from_bytes(data[-4:], "little")
        is_all = len(data) < _SMALL_BYTES and not stream.has_met_damage
        if not (is_all and data.startswith(GZIP_MAGIC) and len(data) < size <= 16 * _SMALL_BYTES):
            return None
        allowance.spend(size)
        return cls(data, size, allowance)

    def read(self) -> bytes:
        member = _DECOMPRESSORS[GZIP_MAGIC]()
        with suppress(*CORRUPT):
            text: bytes = member.decompress(self.data, self.size + 1)
            if member.eof and not member.unused_data:
                return text
        raise NotAsClaimed

    def stream(self) -> Stream:
        """For one that is not as claimed."""
        return gunzipped(Stream(io.BytesIO(self.data).read, self.allowance.spend), self.allowance)


class Inflater:
    """Decompresses member after member, and goes on at the next whole one after damage."""

    def __init__(self, source: Stream, magic: bytes) -> None:
        self._source = source
        self._magic = magic
        self._member: Any = None
        self._input = b""  # not yet given to a member
        self._given = b""  # lately given to this one, where the next may turn out to start
        self._lost = False

    def pull(self, size: int) -> bytes:
        while self._member or self._next_member():
            data = b""
            if self._member.needs_input:
                data, self._input = self._input or self._source.read(STEP), b""
                self._given = self._given[-STEP:] + data
            starved = self._member.needs_input and not data
            try:
                block: bytes = self._member.decompress(data, min(size, STEP))
            except CORRUPT:
                self._give_up(Damage(f"the compressed data is corrupt, {MAY_BE_ALTERED}"))
                continue
            if self._member.eof:
                self._input, self._member, self._lost = self._member.unused_data, None, False
            elif starved and not block:
                self._give_up(CutShort("the compressed data is cut short"))
            if block:
                return block
        return b""

    def _give_up(self, damage: Damage) -> None:
        self._member, self._input = None, self._given[1:]
        if not self._lost:
            self._lost = True
            raise damage

    def _next_member(self) -> bool:
        while (start := self._input.find(self._magic)) < 0:
            more = self._source.read(STEP)
            keep = len(self._magic) - 1 if more else 0
            self._skip(max(0, len(self._input) - keep), more)
            if not more:
                return False
        self._skip(start, b"")
        self._member, self._given = _DECOMPRESSORS[self._magic](), b""
        return True

    def _skip(self, size: int, more: bytes) -> None:
        skipped, self._input = self._input[:size], self._input[size:] + more
        if skipped.strip(b"\0\r\n") and not self._lost:
            self._lost = True
            raise Damage("the compressed data is followed by something else")
