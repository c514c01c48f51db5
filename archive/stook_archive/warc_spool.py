"""WARC records too large for memory, compressed piece by piece and in any process."""

import struct
from collections.abc import Iterator, Mapping
from pathlib import Path
from tempfile import SpooledTemporaryFile
from typing import NamedTuple

from isal import isal_zlib

from stook_archive.warc_writer import record_head

_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\xff"
_LAST_BLOCK = b"\x03\0"  # empty; it ends a deflate stream
_IN_MEMORY_BYTES = 2**23


class Piece(NamedTuple):
    """Deflate blocks that end on a byte boundary, so that pieces can be joined."""

    packed: bytes
    crc: int
    size: int

    @classmethod
    def of(cls, data: bytes) -> "Piece":
        deflate = isal_zlib.compressobj(2, wbits=-15)
        packed = deflate.compress(data) + deflate.flush(isal_zlib.Z_SYNC_FLUSH)
        return cls(packed, isal_zlib.crc32(data), len(data))


class Spool:
    """A record's block, held back until its length is known, since the header comes first."""

    def __init__(self, folder: Path) -> None:
        self._file = SpooledTemporaryFile(_IN_MEMORY_BYTES, dir=str(folder))  # noqa: SIM115
        self._crc = 0
        self._size = 0

    def add(self, piece: Piece) -> None:
        self._file.write(piece.packed)
        self._crc = isal_zlib.crc32_combine(self._crc, piece.crc, piece.size)
        self._size += piece.size

    def record(
        self, kind: str, content_type: str, sha256: str, headers: Mapping[str, str]
    ) -> Iterator[bytes]:
        """The parts of the record's one gzip member."""
        fields = {**headers, "WARC-Block-Digest": f"sha256:{sha256}"}
        head = Piece.of(record_head(kind, content_type, self._size, None, fields))
        self.add(Piece.of(b"\r\n\r\n"))
        yield _GZIP_HEADER + head.packed
        self._file.seek(0)
        while data := self._file.read(2**20):
            yield data
        crc = isal_zlib.crc32_combine(head.crc, self._crc, self._size)
        yield _LAST_BLOCK + struct.pack("<II", crc, (head.size + self._size) % 2**32)

    def close(self) -> None:
        self._file.close()
