"""The members of tar and zip archives. Nothing is ever unpacked under its own name."""

import os
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import PurePosixPath
from typing import IO, Any

from stook_archive.formats import x_archive
from stook_archive.reading.account import Event
from stook_archive.reading.compression import CORRUPT
from stook_archive.reading.containers import Place, member
from stook_archive.reading.streams import BLOCK, Damage, Part, Stream

_ZIP_ERRORS = (zipfile.BadZipFile, RuntimeError, ValueError, *CORRUPT)


class _Members:
    """Reads members, giving an account archive's tweets the owner named beside them."""

    def __init__(self, place: Place) -> None:
        self._place = place
        self._owners: dict[PurePosixPath, bytes | None] = {}

    def read(self, name: str, pull: Callable[[int], bytes]) -> Iterator[Event]:
        path = PurePosixPath(os.fsencode(name).decode(errors="replace"))
        if any(part == "__MACOSX" or (part[0] == "." and part != "..") for part in path.parts):
            return
        inner = self._place.inside(str(path))._replace(owner=self._owners.get(path.parent))
        stream = inner.stream(pull)
        if path.name == x_archive.ACCOUNT_FILE:
            self._owners[path.parent] = x_archive.owner(stream.peek(BLOCK))
        yield from member(stream, inner)


class _Forward:
    """Lets tarfile seek in a stream. Its own stream mode drops the bytes before a cut."""

    def __init__(self, stream: Stream) -> None:
        self.read, self.tell = stream.read, stream.tell

    def seek(self, position: int) -> None:
        if position < self.tell():
            raise tarfile.ReadError("a header is corrupt")
        while self.tell() < position and self.read(min(BLOCK, position - self.tell())):
            pass


def tar_events(stream: Stream, place: Place) -> Iterator[Event]:
    members = _Members(place)
    file: Any = _Forward(stream)
    try:
        archive: Any = tarfile.TarFile(fileobj=file)
        while entry := archive.next():
            archive.members.clear()  # or it keeps every header
            if entry.isreg() and not entry.issparse():
                part = Part(stream, entry.size, "tar member")
                yield from members.read(entry.name, part.read)
                if part.broken:
                    return
        # The library takes a cut or a bad header for the end, which is really two empty blocks.
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
            yield place.damaged("the tar archive is cut short or corrupt")
        while stream.read(BLOCK):  # up to the checksum of the compression around it
            pass
    except (tarfile.TarError, ValueError, Damage) as error:
        yield place.damaged(f"the tar archive cannot be read to its end: {error}")


def zip_events(stream: Stream, place: Place, file: IO[bytes] | None) -> Iterator[Event]:
    with nullcontext(file) if file else tempfile.TemporaryFile() as seekable:
        try:
            while file is None and (block := stream.read(BLOCK)):
                seekable.write(block)
            archive = zipfile.ZipFile(seekable)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, Damage) as error:
            yield place.damaged(f"the zip archive is cut short or corrupt: {error}")
            return
        members = _Members(place)
        entries = [entry for entry in archive.infolist() if entry.file_size]
        entries.sort(key=lambda entry: PurePosixPath(entry.filename).name != x_archive.ACCOUNT_FILE)
        for entry in entries:
            try:
                opened = archive.open(entry)
            except _ZIP_ERRORS as error:
                reason = "encrypted" if entry.flag_bits & 1 else error
                yield place.inside(entry.filename).damaged(reason)
                continue
            with opened:
                yield from members.read(entry.filename, _until_damage(opened))


def _until_damage(opened: IO[bytes]) -> Callable[[int], bytes]:
    def pull(size: int) -> bytes:
        try:
            return b"" if opened.closed else opened.read(size)
        except _ZIP_ERRORS as error:
            opened.close()
            raise Damage(f"the zip member is corrupt: {error}") from None

    return pull
