"""The members of tar and zip archives. Nothing is ever unpacked under its own name."""

import os
import re
import tarfile
import tempfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import nullcontext
from pathlib import PurePosixPath
from typing import IO, Any

from stook_archive.formats import x_archive
from stook_archive.reading.account import Event
from stook_archive.reading.compression import CORRUPT, MAY_BE_ALTERED, STEP
from stook_archive.reading.containers import Place, member
from stook_archive.reading.streams import BLOCK, Damage, Part, Stream
from stook_archive.reading.tally import Reject

_TAR_BLOCK = tarfile.BLOCKSIZE
_TAR_CHECKSUM = re.compile(rb" *[0-7]+[\0 ]*")  # the oldest headers have no other mark
_LONGEST_HEADER = 2**24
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
        self._stream, self.tell = stream, stream.tell

    def read(self, size: int) -> bytes:
        if size > _LONGEST_HEADER:
            raise tarfile.ReadError("a header is corrupt")
        return self._stream.read(size)

    def seek(self, position: int) -> None:
        if position < self.tell():
            raise tarfile.ReadError("a header is corrupt")
        while self.tell() < position and self.read(min(BLOCK, position - self.tell())):
            pass


def tar_events(stream: Stream, place: Place) -> Iterator[Event]:
    """The library ends at an empty or a bad header, but damaged and joined archives go on."""
    members, file = _Members(place), _Forward(stream)
    zeros, lost, first = 0, False, 0  # `first` is where the latest of joined archives starts
    try:
        while block := stream.peek(_TAR_BLOCK):
            start = stream.tell()
            if not any(block):
                zeros += _pass_zeros(stream)
            elif header := _tar_header(file, block):
                if zeros >= 2 * _TAR_BLOCK and not lost:
                    if _is_tar_end(zeros, start - first):
                        first = start
                    else:
                        yield place.damaged("the tar archive has zeros where members may have been")
                (entry, end), zeros, lost = header, 0, False
                if entry.issparse():
                    name = place.inside(entry.name).source.name
                    yield Reject(name, None, "a sparse file; unpack it first", "skipped")
                elif entry.isreg():
                    part = Part(stream, entry.size, "tar member")
                    yield from members.read(entry.name, part.read)
                    if part.broken:
                        return
                file.seek(end)
            elif not lost:
                lost = True
                yield place.damaged("the tar archive is cut short or corrupt")
        stream.read(1)  # raises the damage that `peek` met
        if zeros < 2 * _TAR_BLOCK and not lost:
            yield place.damaged("the tar archive is cut short")
    except (tarfile.TarError, Damage) as error:
        yield place.damaged(f"the tar archive cannot be read to its end: {error}")


def _is_tar_end(zeros: int, size: int) -> bool:
    """Writers end with two empty blocks, and most then fill up a record."""
    return zeros == 2 * _TAR_BLOCK or size % tarfile.RECORDSIZE == 0


def _pass_zeros(stream: Stream) -> int:
    ahead = stream.peek(2**15)
    blocks = (len(ahead) - len(ahead.lstrip(b"\0"))) // _TAR_BLOCK
    return len(stream.read(max(1, blocks) * _TAR_BLOCK))


def _tar_header(file: Any, block: bytes) -> tuple[tarfile.TarInfo, int] | None:
    """Pass at least this block. If a member starts with it, give that and where it ends."""
    if not _TAR_CHECKSUM.fullmatch(block[148:156]):
        file.read(_TAR_BLOCK)
        return None
    try:
        archive: Any = tarfile.TarFile(fileobj=file)
    except (tarfile.TarError, ValueError, IndexError, RecursionError):
        return None
    return (archive.firstmember, archive.offset) if archive.firstmember else None


def zip_events(stream: Stream, place: Place, file: IO[bytes] | None) -> Iterator[Event]:
    with nullcontext(file) if file else tempfile.TemporaryFile() as seekable:
        try:
            while file is None and (block := stream.read(BLOCK)):
                seekable.write(block)
            archive = zipfile.ZipFile(seekable)
        except (zipfile.BadZipFile, NotImplementedError, ValueError, Damage) as error:
            yield place.damaged(f"the zip archive is cut short or corrupt ({error}); try `zip -FF`")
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
            return b"" if opened.closed else opened.read(min(size, STEP))
        except _ZIP_ERRORS as error:
            opened.close()
            raise Damage(f"the zip member is corrupt ({error}), {MAY_BE_ALTERED}") from None

    return pull
