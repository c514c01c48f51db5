"""A run's `.tar.bz2`: making it, checking it against the raw files, and unpacking it."""

import bz2
import os
import shutil
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import IO

from stook_analysis.bundles.folders import RunFiles, new_folder, remove
from stook_archive.files import make_folder, replacing
from stook_messages.errors import StookError

_BLOCK = 2**20
_MAX_RATIO = 1000  # pages shrink 10 to 40 times
_ALWAYS_ALLOWED_BYTES = 2**26


def compress_run(run: RunFiles) -> None:
    make_folder(run.compressed.parent)
    with (
        replacing(run.compressed) as file,
        tarfile.open(fileobj=file, mode="w:bz2") as archive,
    ):
        for name, path in sorted(_raw_files(run).items()):
            member, status = tarfile.TarInfo(f"{run.name}/{name}"), path.stat()
            member.size, member.mtime = status.st_size, int(status.st_mtime)
            with path.open("rb") as source:
                archive.addfile(member, source)


def archive_run(run: RunFiles) -> None:
    """Delete the raw folder, once the archive has given back every byte of it."""
    files = _raw_files(run)
    same = {name: name in files and _equal(data, files[name]) for name, data in _members(run)}
    if lacking := sorted(name for name in files if not same.get(name)):
        raise StookError(
            f"{run.compressed} does not hold {lacking[0]} as it is in {run.raw}, which is kept; "
            "move the archive away and compress again"
        )
    remove(run.raw)


def uncompress_run(run: RunFiles) -> None:
    with new_folder(run.raw) as folder:
        for name, data in _members(run):
            make_folder((folder / name).parent)
            with (folder / name).open("wb") as file:
                shutil.copyfileobj(data, file, _BLOCK)
                file.flush()
                os.fsync(file.fileno())


def reopen_run(run: RunFiles) -> None:
    """Leave a run with only its raw folder, so that pages can be added to it."""
    if run.compressed.exists():
        if run.raw.is_dir():
            archive_run(run)  # either may be the fuller one
        uncompress_run(run)
    run.drop_derived()
    remove(run.compressed)


def _raw_files(run: RunFiles) -> dict[str, Path]:
    files, folders = {}, [run.raw]
    while folders:
        for path in folders.pop().iterdir():
            if path.is_dir() and not path.is_symlink():
                folders.append(path)
            elif not path.is_file():
                raise StookError(f"{path} is not a plain file, so it cannot be archived")
            elif not _is_litter(path.name):
                files[path.relative_to(run.raw).as_posix()] = path
    return files


def _is_litter(name: str) -> bool:
    is_unfinished = name.startswith(".") and name.endswith(".tmp")
    return is_unfinished or name == ".DS_Store" or name.startswith("._")


def _members(run: RunFiles) -> Iterator[tuple[str, IO[bytes]]]:
    """Each file with its name in the run. Nothing is given that would lie outside it."""
    allowed = _ALWAYS_ALLOWED_BYTES + _MAX_RATIO * run.compressed.stat().st_size
    try:
        with _Checked(run.compressed) as stream, tarfile.open(fileobj=stream, mode="r:") as archive:
            for member in archive:
                if (allowed := allowed - member.size - tarfile.BLOCKSIZE) < 0:
                    raise tarfile.ReadError(f"it unpacks to over {_MAX_RATIO} times its size")
                parts = PurePosixPath(member.name).parts
                if member.isdir() or (parts and _is_litter(parts[-1])):
                    continue
                is_inside = len(parts) > 1 and parts[0] == run.name and ".." not in parts
                if not (is_inside and member.isreg() and (data := archive.extractfile(member))):
                    raise tarfile.ReadError(f"{member.name!r} is not a plain file of this run")
                yield "/".join(parts[1:]), data
            stream.read(_BLOCK)  # the padding, and with it the last checksum
    except tarfile.TarError as error:
        raise StookError(f"{run.compressed} cannot be used: {error}") from None


class _Checked(bz2.BZ2File):
    """Names the archive in errors, wherever its members are being read."""

    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self._path = path

    def read(self, size: int | None = -1) -> bytes:
        try:
            return super().read(size)
        except (EOFError, OSError) as error:
            raise StookError(f"{self._path} is damaged: {error}") from None

    def seek(self, offset: int, whence: int = 0) -> int:
        try:
            return super().seek(offset, whence)
        except (EOFError, OSError) as error:
            raise StookError(f"{self._path} is damaged: {error}") from None


def _equal(data: IO[bytes], path: Path) -> bool:
    with path.open("rb") as file:
        while block := file.read(_BLOCK):
            if data.read(len(block)) != block:
                return False
    return not data.read(1)
