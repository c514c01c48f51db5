"""bzip2, a block at a time, so that damage costs one block and a faster decoder can be used.

indexed_bzip2 is many times faster than `bz2`, but on a whole stream it stops at the first damage,
and passes over whatever follows the end.
"""

import bz2
import io
import re
from collections.abc import Iterator
from typing import NamedTuple

from stook_archive.reading.streams import BLOCK, Allowance, CutShort, Damage, Stream

# These 48 bits begin each block and each stream's end. They need not begin a byte.
_START, _END, _MARK_BITS = 0x314159265359, 0x177245385090, 48
_HEAD_BITS = _MARK_BITS + 32  # with the checksum
_LONGEST_BYTES = 2**22  # far above any block
_FEW_BITS = 2**15  # decoded by `bz2` sooner than the other decoder starts
_CORRUPT_BYTES = 2**23  # the charge for a corrupt block, which may expand far before it fails
_BETWEEN_STREAMS = re.compile(rb"[\0\r\n]*+(?:BZh[1-9])?")


class _Bits(NamedTuple):
    value: int
    size: int

    @classmethod
    def between(cls, data: bytes, start: int, end: int) -> "_Bits":
        value = int.from_bytes(data[start // 8 : (end + 7) // 8]) >> -end % 8
        return cls(value & ((1 << end - start) - 1), end - start)

    def then(self, other: "_Bits") -> "_Bits":
        return _Bits(self.value << other.size | other.value, self.size + other.size)

    def head(self, size: int) -> int:
        return self.value >> self.size - size if self.size >= size else -1

    def first(self, size: int) -> "_Bits":
        return _Bits(self.head(size), size)

    def checksum(self) -> int:
        return self.head(_HEAD_BITS) & 0xFFFFFFFF

    def padded(self) -> bytes:
        return (self.value << -self.size % 8).to_bytes((self.size + 7) // 8)


class Bzip2:
    def __init__(self, source: Stream, allowance: Allowance) -> None:
        self._blocks = _blocks(_pieces(source), allowance)
        self._lost = False

    def pull(self, size: int) -> bytes:
        """A whole block, which is at most 46 MB."""
        for block in self._blocks:
            lost, self._lost = self._lost, isinstance(block, Damage)
            if isinstance(block, bytes):
                return block
            if not lost:
                raise block
        return b""


def _blocks(pieces: Iterator[_Bits | Damage], allowance: Allowance) -> Iterator[bytes | Damage]:
    broken, ended = None, False
    total: int | None = 0  # of the checksums in this stream; None once damage is reported
    for piece in pieces:
        if isinstance(piece, Damage):
            broken = total = None
            yield piece
            continue
        if broken:
            # A mark can occur inside a block by chance.
            block, broken = _decoded(broken.then(piece)), None
            yield block or Damage("the compressed data is corrupt")
            if block:
                continue
            total = None
        if piece.head(_MARK_BITS) != _START:
            if (rest := _after_end(piece)) is None:
                continue
            if piece.head(_MARK_BITS) == _END:
                if total not in (None, piece.checksum()):  # a whole block may be missing
                    yield Damage("the compressed data is corrupt")
                ended, total = True, 0
            ended = ended and not rest.strip(b"\0\r\n")
            if not _BETWEEN_STREAMS.fullmatch(rest):
                total = None
                yield Damage("the compressed data is followed by something else")
            continue
        ended = False
        if total is not None:
            total = (total << 1 & 0xFFFFFFFF | total >> 31) ^ piece.checksum()
        if block := _decoded(piece):
            yield block
        else:
            allowance.spend(_CORRUPT_BYTES)
            broken = piece
    if broken and (block := _before_cut_mark(broken)):
        yield block
    if not ended:
        yield CutShort("the compressed data is cut short")


def _before_cut_mark(piece: _Bits) -> bytes | None:
    """A whole block, if the input ends inside the mark that follows it."""
    for size in range(1, _MARK_BITS):
        tail, missing = piece.value & ((1 << size) - 1), _MARK_BITS - size
        is_cut_mark = tail in (_START >> missing, _END >> missing)
        if is_cut_mark and (block := _decoded(piece.first(piece.size - size))):
            return block
    return None


def _after_end(piece: _Bits) -> bytes | None:
    """The bytes outside any stream. None if the stream's end is cut short."""
    size = (piece.size - (_HEAD_BITS if piece.head(_MARK_BITS) == _END else 0)) // 8
    return (piece.value & ((1 << 8 * size) - 1)).to_bytes(size) if size >= 0 else None


def _decoded(block: _Bits) -> bytes | None:
    """Wrap a block as a stream of its own, whose checksum is then the block's."""
    stream = b"BZh9" + block.then(_Bits(_END << 32 | block.checksum(), _HEAD_BITS)).padded()
    try:
        if block.size < _FEW_BITS:
            return bz2.decompress(stream)
        import indexed_bzip2

        with indexed_bzip2.open(io.BytesIO(stream), parallelization=1) as file:
            return bytes(file.read())
    except (OSError, RuntimeError, ValueError, IndexError, EOFError):
        return None


def _pieces(source: Stream) -> Iterator[_Bits | Damage]:
    """The input, cut before each mark."""
    data, start = b"", 0
    while True:
        damage = None
        try:
            more = source.read(BLOCK)
        except Damage as error:
            more, damage = b"", error
        data += more
        cuts = [bit for bit in _marks(data) if bit > start]
        if not more or (not cuts and len(data) > _LONGEST_BYTES):
            cuts.append(8 * (len(data) - (16 if more else 0)))
        for end in cuts:
            yield _Bits.between(data, start, end)
            start = end
        data, start = data[start // 8 :], start % 8
        if damage:
            yield damage
        elif not more:
            return


def _marks(data: bytes) -> list[int]:
    found = []
    for mark in (_START, _END):
        for shift in range(8):
            whole_bytes = (mark << 8 - shift).to_bytes(7)[1:6]
            at = 0
            while (at := data.find(whole_bytes, at + 1)) > 0:
                bit = 8 * (at - 1) + shift
                end = bit + _MARK_BITS
                if end <= 8 * len(data) and _Bits.between(data, bit, end).value == mark:
                    found.append(bit)
    return sorted(found)
