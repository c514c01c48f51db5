"""A bundle's own files without what is withheld: in a deposit, or in place."""

import bz2
import gzip
import io
import lzma
import tarfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from stook_analysis.bundles.report import Report
from stook_archive.bundle_layout import BundleLayout
from stook_archive.care.scrubbing import scrubbed_bytes
from stook_archive.files import copy_file, make_folder, write_file
from stook_archive.reading.compression import CORRUPT, GZIP_MAGIC
from stook_archive.withheld import Withheld, withheld_in
from stook_messages.errors import StookError

_Coder = Callable[[bytes], bytes]
_PACKINGS: dict[bytes, tuple[_Coder, _Coder]] = {
    GZIP_MAGIC: (gzip.decompress, partial(gzip.compress, mtime=0)),
    b"BZh": (bz2.decompress, bz2.compress),
    b"\xfd7zXZ": (lzma.decompress, lzma.compress),
}


def copy_bundle(bundle: Path, layout: BundleLayout, target: Path) -> list[Path]:
    """Returns the copies of its pages and archives.

    What was derived from those may repeat a withheld post in any form, so it then stays behind.
    """
    withheld = withheld_in(layout.collection)

    def place(path: Path) -> Path:
        copy = target / path.relative_to(bundle)
        make_folder(copy.parent)
        return copy

    for path in (*layout.descriptions, *(() if withheld else layout.derived)):
        copy_file(path, place(path))
    for path in layout.pages:
        if withheld and (data := _changed(path, withheld)):
            write_file(place(path), data)
        else:
            copy_file(path, place(path))
    return list(map(place, layout.pages))


def purge_bundle(bundle: Path, layout: BundleLayout, report: Report) -> None:
    """Rewrite its pages and archives. The caller holds its lock."""
    withheld = withheld_in(layout.collection)
    for unfinished in bundle.glob("raw/*/**/*_run/.*.tmp"):
        unfinished.unlink()
    for path in layout.pages:
        with report.attempt(path):
            if data := _changed(path, withheld):
                write_file(path, data)


def _changed(path: Path, withheld: Withheld) -> bytes | None:
    try:
        if path.name.endswith(".tar.bz2"):
            return _changed_archive(path, withheld)
        return _changed_page(path.read_bytes(), withheld)
    except (tarfile.TarError, *CORRUPT) as error:
        raise StookError(f"{path} cannot be read: {error}") from None


def _changed_page(data: bytes, withheld: Withheld) -> bytes | None:
    magic = next(filter(data.startswith, _PACKINGS), None)
    unpack, pack = _PACKINGS[magic] if magic else (bytes, bytes)
    scrubbed = scrubbed_bytes(text := unpack(data), withheld)
    return None if scrubbed == text else pack(scrubbed)


def _changed_archive(path: Path, withheld: Withheld) -> bytes | None:
    """Read twice, since compressing is slow and most archives need no change."""

    def pages() -> Iterator[tuple[tarfile.TarInfo, bytes]]:
        with tarfile.open(path, "r:bz2") as old:
            for member in old:
                if member.isfile() and (content := old.extractfile(member)):
                    yield member, content.read()

    if not any(_changed_page(page, withheld) for _, page in pages()):
        return None
    with tarfile.open(fileobj=(packed := io.BytesIO()), mode="w:bz2") as new:
        for member, page in pages():
            data = _changed_page(page, withheld) or page
            member.size = len(data)
            new.addfile(member, io.BytesIO(data))
    return packed.getvalue()
