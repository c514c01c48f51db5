"""Checking each record of a WARC that Stook wrote, where each is a gzip member of its own."""

import hashlib
import re
from collections.abc import Iterator
from typing import Any, BinaryIO, NamedTuple

from isal import igzip_lib

from stook_archive.reading.compression import CORRUPT, GZIP_MAGIC
from stook_archive.reading.streams import BLOCK

_STEP = 2**16  # what follows a small member is copied, so little is given at a time
_ID = re.compile(rb"\r\nWARC-Record-ID: ([!-~]{1,100})\r\n")
_LENGTH = re.compile(rb"\r\nContent-Length: (\d{1,18})\r\n")
_DIGEST = re.compile(rb"\r\nWARC-Block-Digest: (sha1|sha256):(\w+)\r\n")


class Checked(NamedTuple):
    sha256: str
    records: int  # that are whole
    faults: list[str]


class _Record:
    def __init__(self) -> None:
        self.head = b""
        self._digest: Any = None
        self._expected = ""
        self._left = 0

    def add(self, data: bytes) -> None:
        start = 0
        if self._digest is None:
            if len(self.head) > BLOCK:
                return
            data = self.head + data
            start = data.find(b"\r\n\r\n") + 4
            self.head = data[:start] if start > 3 else data
            length, digest = _LENGTH.search(self.head), _DIGEST.search(self.head)
            if not (start > 3 and length and digest):
                return
            self._digest = hashlib.new(digest[1].decode(), usedforsecurity=False)
            self._left, self._expected = int(length[1]), digest[2].decode()
        block = memoryview(data)[start : start + self._left]
        self._digest.update(block)
        self._left -= len(block)

    @property
    def is_whole(self) -> bool:
        return bool(self._digest and not self._left and self._digest.hexdigest() == self._expected)

    def fault(self, offset: int, what: str) -> str:
        named = _ID.search(self.head)
        return f"the record {named[1].decode() + ' ' if named else ''}at byte {offset:,} {what}"


def check_records(file: BinaryIO) -> Checked:
    """One pass. After a damaged record it goes on at the next that begins."""
    sha256, records, faults = hashlib.sha256(), 0, list[str]()

    def steps() -> Iterator[bytes]:
        while data := file.read(_STEP):
            sha256.update(data)
            yield data

    source, pending, is_lost = steps(), b"", False
    while pending := pending or next(source, b""):
        offset, record = file.tell() - len(pending), _Record()
        member = igzip_lib.IgzipDecompressor(flag=igzip_lib.DECOMP_GZIP)
        fault, given = None, pending
        try:
            record.add(member.decompress(pending, BLOCK))
            while not member.eof:
                data = next(source, b"") if member.needs_input else b""
                is_starved, given = member.needs_input and not data, data or given
                record.add(block := member.decompress(data, BLOCK))
                if is_starved and not block and not member.eof:
                    raise EOFError
            pending = member.unused_data
            fault = None if record.is_whole else "does not match its digest"
            is_lost = False
        except CORRUPT as error:
            fault = None if is_lost else "is cut short" if type(error) is EOFError else "is corrupt"
            start = given.find(GZIP_MAGIC, 1)
            pending, is_lost = given[start:] if start > 0 else b"", True
        records += not (fault or is_lost)
        if fault and len(faults) < 100:
            faults.append(record.fault(offset, fault))
    return Checked(sha256.hexdigest(), records, faults)
