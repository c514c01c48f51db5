"""Where rows go: a stream, or files that appear only when the whole export is done."""

import os
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from stook_analysis.export.layout import AddRows
from stook_archive.files import sync_folder, try_lock
from stook_messages.errors import StookError

NextFile = Callable[[], AbstractContextManager[BinaryIO]]


class Segments:
    """Takes rows, and starts another file after every `size` of them."""

    def __init__(
        self,
        files: ExitStack,
        next_file: NextFile,
        frame: Callable[[BinaryIO], AbstractContextManager[AddRows]],
        size: int | None,
    ) -> None:
        self.rows = 0
        self._files = files
        self._next_file = next_file
        self._frame = frame
        self._size = size
        self._add: AddRows | None = None

    def add(self, rows: list[bytes]) -> None:
        done = 0
        while done < len(rows):
            used = self.rows % self._size if self._size else self.rows
            add = self._add if used and self._add else self._begin()
            fitting = rows[done : done + self._size - used] if self._size else rows
            add(fitting)
            done += len(fitting)
            self.rows += len(fitting)

    def finish(self) -> None:
        if self._add is None:
            self._begin()  # no posts still make a file
        self._files.close()

    def _begin(self) -> AddRows:
        self._files.close()
        file = self._files.enter_context(self._next_file())
        self._add = self._files.enter_context(self._frame(file))
        return self._add


class Staging:
    """A hidden folder beside the output. The next export clears what a killed one left in it."""

    def __init__(self, output: Path, *, numbered: bool) -> None:
        self._output = output
        self._numbered = numbered
        self._folder = output.with_name(f".{output.name[:100]}.stook-export")
        self._count = 0

    @contextmanager
    def held(self) -> Iterator[None]:
        try:
            with suppress(FileExistsError):
                self._folder.mkdir()
            descriptor = os.open(self._folder, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        except OSError as error:
            raise OSError(error.errno, error.strerror, str(self._output)) from None
        try:
            if not try_lock(descriptor) or not os.fstat(descriptor).st_nlink:
                raise StookError(f"another export is writing {self._output}")
            try:
                self._clear()
                yield
            finally:
                with suppress(OSError):
                    self._clear()
                    self._folder.rmdir()
        finally:
            os.close(descriptor)

    @contextmanager
    def next_file(self) -> Iterator[BinaryIO]:
        self._count += 1
        with (self._folder / f"{self._count}.part").open("xb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())

    def publish(self) -> tuple[Path, ...]:
        targets = tuple(map(self._target, range(1, self._count + 1)))
        for target in targets:
            if target.is_dir():
                raise StookError(f"{target} is a folder")
        for number, target in enumerate(targets, 1):
            part = self._folder / f"{number}.part"
            if target.is_file():
                part.chmod(target.stat().st_mode & 0o777)  # a private file stays private
            part.replace(target)
        sync_folder(self._output.parent)
        return targets

    def leftovers(self) -> tuple[Path, ...]:
        """Files whose names continue this export's, and could be taken for part of it."""
        found: list[Path] = []
        while self._numbered and (path := self._target(self._count + len(found) + 1)).exists():
            found.append(path)
        return tuple(found)

    def _target(self, number: int) -> Path:
        output = self._output
        return output.with_stem(f"{output.stem}_{number:03}") if self._numbered else output

    def _clear(self) -> None:
        for path in self._folder.glob("*.part"):
            path.unlink()
