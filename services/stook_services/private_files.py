"""A folder of small, versioned records that hold credentials, and that only its owner can read."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Generic, TypeVar

import msgspec

from stook_archive.files import locked, make_folder, replacing, sync_folder
from stook_messages.errors import StookError

_T = TypeVar("_T", bound=msgspec.Struct)


class _Versioned(msgspec.Struct):
    version: int


class PrivateFiles(Generic[_T]):
    """Names come from `file_name_for`. Write and remove only inside `changing`."""

    def __init__(self, folder: Path, kind: type[_T], version: int) -> None:
        self.folder = folder
        self._kind = kind
        self._version = version

    @contextmanager
    def changing(self) -> Iterator[None]:
        make_folder(self.folder.parent)
        self.folder.mkdir(mode=0o700, exist_ok=True)
        with locked(self.folder / ".lock"):
            yield

    def names(self) -> list[str]:
        try:  # unlike glob, this does not take a forbidden folder for an empty one
            return sorted(path.stem for path in self.folder.iterdir() if path.suffix == ".json")
        except FileNotFoundError:
            return []

    def get(self, name: str) -> _T | None:
        path = self._path(name)
        try:
            content = path.read_bytes()
            if msgspec.json.decode(content, type=_Versioned).version > self._version:
                raise StookError(f"{path} was written by a newer Stook; upgrade to read it")
            return msgspec.json.decode(content, type=self._kind)
        except FileNotFoundError:
            return None
        except (msgspec.DecodeError, UnicodeError) as error:
            raise StookError(f"{path} is damaged: {error}") from None

    def put(self, name: str, record: _T) -> None:
        with replacing(self._path(name), mode=0o600) as file:
            file.write(msgspec.json.encode(record))

    def remove(self, name: str) -> None:
        # A writer that was killed may have left a copy.
        for path in (self._path(name), *self.folder.glob(".*.tmp")):
            path.unlink(missing_ok=True)
        sync_folder(self.folder)

    def _path(self, name: str) -> Path:
        return self.folder / f"{name}.json"
