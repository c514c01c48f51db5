"""WARC files under construction, with checkpoints inside them.

Each batch of records ends with a `metadata` record that says what the batch achieved. A file
left by a crash therefore tells its own cursor, and that cursor is never ahead of its records.
"""

import hashlib
import os
import re
import uuid
from collections.abc import Iterable, Iterator, Mapping
from datetime import UTC, datetime
from itertools import chain
from pathlib import Path
from typing import BinaryIO

import msgspec
from isal import isal_zlib

from stook_archive.files import sync_folder, try_lock, write_all
from stook_archive.ledger import Progress, WarcFile
from stook_archive.version import SOFTWARE

CHECKPOINT_TYPE = "application/vnd.stook.checkpoint+json"
FANS_NOTE_TYPE = "application/vnd.stook.fans.v1+json"  # may name people and quote posts
OPEN_SUFFIX = ".open"
ROLLOVER_BYTES = 500 * 2**20
_GZIP = 31
_NAME_TIME = "%Y%m%d%H%M%S%f"


class Checkpoint(msgspec.Struct, frozen=True):
    run: str
    progress: Progress


def new_record_id() -> str:
    return f"<urn:uuid:{uuid.uuid4()}>"


def warc_record(
    kind: str,
    block: bytes,
    content_type: str,
    *,
    date: datetime | None = None,
    headers: Mapping[str, str] | None = None,
) -> bytes:
    """One record as a gzip member. The block is stored byte for byte."""
    fields = {**(headers or {}), "WARC-Block-Digest": _digest(block)}
    is_http = content_type.startswith("application/http") and kind != "revisit"
    if is_http and (blank := re.search(rb"\n\r?\n", block)):
        fields["WARC-Payload-Digest"] = _digest(memoryview(block)[blank.end() :])
    head = record_head(kind, content_type, len(block), date, fields)
    gzip = isal_zlib.compressobj(2, wbits=_GZIP)
    return b"".join([*map(gzip.compress, (head, block, b"\r\n\r\n")), gzip.flush()])


def record_head(
    kind: str, content_type: str, length: int, date: datetime | None, headers: Mapping[str, str]
) -> bytes:
    fields = {
        "WARC-Type": kind,
        "WARC-Record-ID": new_record_id(),
        "WARC-Date": f"{date or datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ}",
        **headers,
        "Content-Type": content_type,
        "Content-Length": str(length),
    }
    lines = (f"{name}: {' '.join(value.splitlines())}\r\n" for name, value in fields.items())
    return f"WARC/1.0\r\n{''.join(lines)}\r\n".encode(errors="replace")


def _digest(data: bytes | memoryview) -> str:
    return "sha1:" + hashlib.sha1(data, usedforsecurity=False).hexdigest()


def checksums(file: BinaryIO) -> tuple[str, str]:
    """The SHA-256 and the SHA-1 of the rest of a file."""
    sha256, sha1 = hashlib.sha256(), hashlib.sha1(usedforsecurity=False)
    while chunk := file.read(2**20):
        sha256.update(chunk)
        sha1.update(chunk)
    return sha256.hexdigest(), sha1.hexdigest()


def filed_path(name: str) -> str:
    """Where a WARC belongs in its collection: in folders that follow the time in its name."""
    return f"{created_at(name):%Y/%m/%d/%H}/{name}"


def created_at(name: str) -> datetime:
    return datetime.strptime(name.rsplit("-", 3)[1], _NAME_TIME).replace(tzinfo=UTC)


class OpenWarc:
    """A WARC that one process is writing. Its lock tells others that the writer is alive."""

    def __init__(self, path: Path, file: BinaryIO, run: str) -> None:
        self.path = path
        self.name = path.name.removesuffix(OPEN_SUFFIX)
        self.run = run
        self.size = 0
        self.progress = Progress()
        self._file = file

    @classmethod
    def create(cls, folder: Path, harvest_id: str, serial: int, run: str) -> "OpenWarc":
        safe_id = re.sub(r"[^A-Za-z0-9]", "_", harvest_id)[:150]
        time = datetime.now(UTC).strftime(_NAME_TIME)[:17]
        name = f"{safe_id}-{time}-{serial:05d}-{os.urandom(4).hex()}.warc.gz"
        path = folder / (name + OPEN_SUFFIX)
        file = path.open("x+b", buffering=0)
        try_lock(file.fileno())
        sync_folder(folder)
        return cls(path, file, run)

    @classmethod
    def adopt(cls, path: Path) -> "OpenWarc | None":
        """Take over a file whose writer died, cut back to its last whole checkpoint."""
        file = path.open("r+b", buffering=0)
        if not try_lock(file.fileno()):
            file.close()
            return None
        warc = cls(path, file, run="")
        for end, checkpoint in _checkpoints(file):
            warc.size, warc.run = end, checkpoint.run
            warc.progress.add(checkpoint.progress)
        warc._cut_back()
        return warc

    def append(self, records: Iterable[bytes], progress: Progress) -> None:
        """Add records and what they achieved: all of it, or on an error none."""
        checkpoint = msgspec.json.encode(Checkpoint(self.run, progress))
        first, last = [], [warc_record("metadata", checkpoint, CHECKPOINT_TYPE)]
        if not self.size:
            info = f"software: {SOFTWARE}\r\nformat: WARC File Format 1.0\r\n".encode()
            named = {"WARC-Filename": self.name}
            first.append(warc_record("warcinfo", info, "application/warc-fields", headers=named))
        try:
            for data in chain(first, records, last):  # one by one, since an import's are large
                write_all(self._file.fileno(), data)
        except BaseException:
            self._cut_back()
            raise
        self.size = self._file.tell()
        self.progress.add(progress)

    def sync(self) -> None:
        os.fsync(self._file.fileno())

    def describe(self) -> WarcFile:
        self._file.seek(0)
        sha256, sha1 = checksums(self._file)
        return WarcFile(
            id=hashlib.sha256(self.name.encode()).hexdigest()[:32],
            path=filed_path(self.name),
            bytes=self.size,
            sha256=sha256,
            sha1=sha1,
            created=created_at(self.name),
        )

    def close(self) -> None:
        self._file.close()

    def _cut_back(self) -> None:
        self._file.truncate(self.size)
        self._file.seek(self.size)


def _checkpoints(file: BinaryIO) -> Iterator[tuple[int, Checkpoint]]:
    """Each checkpoint before the first damaged gzip member, with the offset of its end."""
    marker = f"\r\nContent-Type: {CHECKPOINT_TYPE}\r\n".encode()
    start = b"WARC/1.0\r\nWARC-Type: metadata\r\n"
    pending = b""
    while True:
        member, record = isal_zlib.decompressobj(_GZIP), bytearray()
        while not member.eof:
            pending = pending or file.read(2**16)
            if not pending:
                return
            try:
                data = member.decompress(pending)
            except isal_zlib.error:  # type: ignore[misc]
                return
            if start.startswith(record[: len(start)]):  # other records may not fit in memory
                record += data
            pending = member.unused_data
        head, _, block = record.partition(b"\r\n\r\n")
        if head.startswith(start) and marker in head:
            yield file.tell() - len(pending), msgspec.json.decode(block, type=Checkpoint)
