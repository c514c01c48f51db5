"""File operations that survive a crash."""

import fcntl
import os
import re
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from stook_messages.errors import StookError


def read_text(path: Path, max_mb: int = 256) -> str:
    """Read a file that a person or a spreadsheet wrote."""
    with path.open("rb") as file:
        return text_in(file, path, max_mb)


def text_in(file: BinaryIO, name: object, max_mb: int) -> str:
    data = bytearray()
    while piece := file.read(2**20):  # one large read would reserve the whole limit
        data += piece
        if len(data) > max_mb * 2**20:
            raise StookError(f"{name}: larger than {max_mb:,} MB")
    return as_text(data, name)


def as_text(data: bytes | bytearray, name: object) -> str:
    try:
        return data.decode("utf-8-sig")
    except UnicodeDecodeError as error:
        line = error.object[: error.start].count(b"\n") + 1
        raise StookError(f"{name}, line {line}: not UTF-8 text; save the file as UTF-8") from None


def file_name_for(name: str) -> str:
    """A file name of its own for any id. Plain ids stay as they are."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", name)[:80]
    if plain == name:
        return name
    import hashlib  # slow to import

    return f"{plain}-{hashlib.sha256(name.encode(errors='replace')).hexdigest()[:10]}"


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


def make_folder(folder: Path) -> None:
    """Create a folder and its parents so that they are still there after a power cut."""
    if not folder.is_dir():
        make_folder(folder.parent)
        folder.mkdir(exist_ok=True)
        sync_folder(folder.parent)


@contextmanager
def replacing(path: Path, *, mode: int = 0o666) -> Iterator[BinaryIO]:
    """Write a file that appears whole under `path`, or not at all."""
    temporary = path.with_name(f".{path.name[:100]}.{os.urandom(4).hex()}.tmp")
    try:
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:
        raise OSError(error.errno, error.strerror, str(path)) from None
    try:
        with os.fdopen(descriptor, "wb") as file:
            yield file
            file.flush()
            os.fsync(descriptor)
        temporary.replace(path)
        sync_folder(path.parent)
    finally:
        temporary.unlink(missing_ok=True)


def write_file(path: Path, data: bytes) -> None:
    with replacing(path) as file:
        file.write(data)


def copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as data, replacing(target) as file:
        shutil.copyfileobj(data, file, 2**20)


def try_lock(descriptor: int) -> bool:
    """Take a file's lock if it is free. The kernel releases it when its holder dies."""
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True


@contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold the lock file `path`, waiting for it if need be."""
    with path.open("ab") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


def write_all(descriptor: int, data: bytes) -> None:
    remaining = memoryview(data)
    while remaining:
        remaining = remaining[os.write(descriptor, remaining) :]
