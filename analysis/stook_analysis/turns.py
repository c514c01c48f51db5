"""Forked workers writing to one output in order, so that it never passes through their parent."""

import fcntl
import io
import tempfile
from collections.abc import Iterable
from itertools import islice
from typing import IO, Self

from stook_archive.reading.workers import can_fork, usable_cores

_PARTS_AHEAD = 20_000  # made while waiting for the turn
_PARTS_AT_ONCE = 256


class Turns:
    """The parent locks byte N of a file until it is turn N. Its own locks never hold it up."""

    def __init__(self, output: IO[bytes]) -> None:
        output.flush()
        self._output = output
        self._locks = tempfile.TemporaryFile(buffering=0)  # noqa: SIM115
        fcntl.lockf(self._locks, fcntl.LOCK_EX, 0, 1)
        # Any other kind of output keeps state that forks would not share.
        plain = isinstance(getattr(output, "raw", output), io.FileIO)
        self.writers = usable_cores() if plain and can_fork() else 1

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._locks.close()

    def begin(self, turn: int) -> None:
        fcntl.lockf(self._locks, fcntl.LOCK_UN, turn + 1, 0)

    def write(self, turn: int, parts: Iterable[bytes]) -> None:
        parts = iter(parts)
        ready = list(islice(parts, _PARTS_AHEAD))
        fcntl.lockf(self._locks, fcntl.LOCK_SH, 1, turn)
        fcntl.lockf(self._locks, fcntl.LOCK_UN, 1, turn)
        while ready:
            for start in range(0, len(ready), _PARTS_AT_ONCE):
                self._write(b"".join(ready[start : start + _PARTS_AT_ONCE]))
            ready = list(islice(parts, _PARTS_AT_ONCE))
        self._output.flush()

    def _write(self, data: bytes) -> None:
        while data:  # an unbuffered output may take only some
            data = data[self._output.write(data) :]
