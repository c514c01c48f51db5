"""A harvest's received lines, on disk before anything else is done with them.

A spool is a folder of segments. Each is a header and then frames, in MessagePack with a length
before each. Its writer holds its lock, so an unlocked segment is finished or its writer is dead.
"""

import os
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

import msgspec

from stook_archive.files import make_folder, replacing, sync_folder, try_lock, write_all
from stook_harvesters.capture.records import Origin
from stook_messages.errors import StookError

FORMAT_VERSION = 1
_ABANDONED_AFTER_SECONDS = 15 * 60


class Header(msgspec.Struct, frozen=True):
    version: int
    since: float  # the connection has served this harvest without a break from this time
    origin: Origin


class Mark(msgspec.Struct, frozen=True, omit_defaults=True):
    """Where a stream that can be replayed stands after some lines. Times are the platform's."""

    through_us: int | None = None  # of the latest event, kept or not
    behind: bool = False  # more is waiting to be replayed
    lost: tuple[int, int] | None = None  # a span that the platform could no longer replay
    events: list[str] = []  # a key for each line, by which a repeat is known
    names: list[str] = []  # of what is now held, so that later changes to it are kept


class Frame(msgspec.Struct, frozen=True, omit_defaults=True):
    at: float  # when the connection last showed life
    lines: bytes = b""
    posts: int = 0
    withheld: bool = False
    closed: str | None = None  # why the connection ended
    mark: Mark | None = None


@dataclass(frozen=True)
class Segment:
    name: str
    header: Header
    frames: list[Frame]


class SegmentWriter:
    def __init__(self, folder: Path, header: Header) -> None:
        self.opened = time.monotonic()
        self.size = 0
        self._folder = folder
        self._has_unsynced_lines = False
        self._is_listed_on_disk = False
        path = folder / f"{time.time_ns():020d}-{os.urandom(4).hex()}.segment"
        hidden = path.with_suffix(".new")  # until it is locked
        self._file = hidden.open("xb", buffering=0)
        try:
            try_lock(self._file.fileno())
            self._write(header)
            hidden.rename(path)
        except OSError:
            self._file.close()
            hidden.unlink(missing_ok=True)
            raise

    def add(self, frame: Frame) -> None:
        self._write(frame)
        self._has_unsynced_lines = self._has_unsynced_lines or bool(frame.lines)

    def sync(self) -> None:
        if self._has_unsynced_lines:
            os.fsync(self._file.fileno())
            if not self._is_listed_on_disk:
                sync_folder(self._folder)
            self._has_unsynced_lines, self._is_listed_on_disk = False, True

    def close(self) -> None:
        self._file.close()

    def _write(self, item: Header | Frame) -> None:
        write_all(self._file.fileno(), data := _framed(item))
        self.size += len(data)


class Spool:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def show_life(self) -> None:
        make_folder(self.folder)
        (self.folder / "alive").touch()

    @property
    def is_abandoned(self) -> bool:
        """Its harvest has been gone so long that it should stop costing money and space."""
        try:
            return time.time() - (self.folder / "alive").stat().st_mtime > _ABANDONED_AFTER_SECONDS
        except OSError:
            return True

    @property
    def is_empty(self) -> bool:
        return not any(self.folder.glob("*.segment"))

    def finished_segments(self) -> Iterator[Segment]:
        """Yield segments in order. Each is deleted when the next step is taken."""
        for path in sorted(self.folder.glob("*.segment")):
            with path.open("r+b") as file:
                if not try_lock(file.fileno()):
                    return
                segment = _parse(path, file.read())
            if segment:
                yield segment
            path.unlink()

    def rewrite(self, change: Callable[[bytes], bytes]) -> bool:
        """Change the lines that are waiting. False if a segment is still being written."""
        for path in sorted(self.folder.glob("*.segment")):
            with suppress(FileNotFoundError), path.open("r+b") as file:
                if not try_lock(file.fileno()):
                    return False
                if segment := _parse(path, file.read()):
                    old = segment.frames
                    new = [msgspec.structs.replace(one, lines=change(one.lines)) for one in old]
                    if new != old:
                        with replacing(path) as copy:
                            copy.writelines([_framed(segment.header), *map(_framed, new)])
        return True

    def retire(self) -> None:
        (self.folder / "alive").unlink(missing_ok=True)
        with suppress(OSError):  # a late segment stays for the next run
            self.folder.rmdir()


def _framed(item: Header | Frame) -> bytes:
    data = msgspec.msgpack.encode(item)
    return len(data).to_bytes(4) + data


def _parse(path: Path, data: bytes) -> Segment | None:
    """Everything before the first frame that a crash cut short."""
    header, frames, offset = None, [], 0
    with suppress(msgspec.DecodeError):
        while offset < len(data):
            end = offset + 4 + int.from_bytes(data[offset : offset + 4])
            item, offset = memoryview(data)[offset + 4 : end], end
            if header:
                frames.append(msgspec.msgpack.decode(item, type=Frame))
                continue
            if msgspec.msgpack.decode(item, type=_Versioned).version > FORMAT_VERSION:
                raise StookError(f"{path} was written by a newer Stook; upgrade to read it")
            header = msgspec.msgpack.decode(item, type=Header)
    return Segment(path.stem, header, frames) if header else None


class _Versioned(msgspec.Struct):
    version: int
