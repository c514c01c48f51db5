"""Payloads left on disk until they are needed, so that memory holds only their addresses."""

import fcntl
import os
import struct
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from itertools import accumulate
from pathlib import Path
from typing import Self

from stook_archive.files import write_all
from stook_archive.post import Post
from stook_archive.reading.account import Event
from stook_archive.reading.chunks import Chunk, Extent
from stook_archive.reading.records import Reading
from stook_messages.errors import StookError

_ADDRESS = struct.Struct("<IQI")  # file, offset, size. File 0 is the spool
_OPEN_FILES = 200


class Spool:
    """Plain files are read again in place. All else goes to a temporary file that forks share."""

    def __init__(self) -> None:
        self._file = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        self._descriptor = self._file.fileno()
        self.paths: list[Path] = []
        self._seen: dict[Path, tuple[int, os.stat_result]] = {}
        self._open: dict[int, int] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._close_files()
        self._file.close()

    def hold(self, met: Iterable[Event]) -> Iterator[Event]:
        """Put each chunk where any process can read it, labelled with its file."""
        for event in met:
            if isinstance(event, Chunk):
                if isinstance(event.data, bytes):
                    event.data = Extent(self._descriptor, self._append(event.data), event.size)
                elif isinstance(event.data, Extent) and isinstance(event.data.file, Path):
                    event.label = self._number(event.data.file)
            yield event

    def leave(self, reading: Reading) -> None:
        """Replace the payload of each post in a held chunk with its address."""
        assert isinstance(reading.chunk.data, Extent)
        pack, file, start = _ADDRESS.pack, reading.chunk.label, reading.chunk.data.start
        elsewhere = []
        for post, offset in zip(reading.posts, reading.offsets, strict=True):
            if offset < 0:
                elsewhere.append(post)
            else:
                post.payload = pack(file, start + offset, len(post.payload))
        self.put(elsewhere)

    def put(self, posts: Sequence[Post]) -> None:
        """Write payloads out, and replace them with their addresses."""
        if posts:
            payloads = [post.payload for post in posts]
            offsets = accumulate(map(len, payloads), initial=self._append(b"".join(payloads)))
            for post, offset in zip(posts, offsets, strict=False):
                post.payload = _ADDRESS.pack(0, offset, len(post.payload))

    def payload(self, post: Post) -> bytes:
        file, offset, size = _ADDRESS.unpack(post.payload)
        descriptor = (self._open.get(file) or self._reopen(file)) if file else self._descriptor
        data = os.pread(descriptor, size, offset)
        if len(data) < size:
            raise StookError(f"{self.paths[file - 1]} shrank while it was being read")
        return data

    def check(self) -> None:
        """Fail if a file was rewritten, since addresses would be wrong. It may have grown."""
        for path, (_, then) in self._seen.items():
            now = path.stat()
            touched = now.st_size <= then.st_size and now.st_mtime_ns != then.st_mtime_ns
            if touched or not os.path.samestat(now, then):
                raise StookError(f"{path} was rewritten while it was being read")

    def _number(self, path: Path) -> int:
        if path not in self._seen:
            self.paths.append(path)
            self._seen[path] = len(self.paths), path.stat()
        return self._seen[path][0]

    def _append(self, data: bytes) -> int:
        fcntl.lockf(self._descriptor, fcntl.LOCK_EX)
        try:
            start = os.lseek(self._descriptor, 0, os.SEEK_END)
            write_all(self._descriptor, data)
        except OSError as error:
            reason = f"{error.strerror}; set TMPDIR to a folder with room for the input"
            raise OSError(error.errno, reason, tempfile.gettempdir()) from None
        finally:
            fcntl.lockf(self._descriptor, fcntl.LOCK_UN)
        return start

    def _reopen(self, file: int) -> int:
        if len(self._open) >= _OPEN_FILES:
            os.close(self._open.popitem()[1])
        self._open[file] = os.open(self.paths[file - 1], os.O_RDONLY)
        return self._open[file]

    def _close_files(self) -> None:
        while self._open:
            os.close(self._open.popitem()[1])
