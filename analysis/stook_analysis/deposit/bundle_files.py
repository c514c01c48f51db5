"""A bundle's own files in a deposit."""

import io
import shutil
import tarfile
from pathlib import Path

from stook_archive.bundle_layout import BundleLayout
from stook_archive.care.bags import write_file
from stook_archive.care.scrubbing import scrubbed_bytes
from stook_archive.files import make_folder, replacing
from stook_archive.withheld import Withheld, withheld_in
from stook_messages.errors import StookError


def copy_bundle(bundle: Path, layout: BundleLayout, target: Path) -> list[Path]:
    """Returns the copies of its pages and archives.

    What was derived from those may repeat a withheld post in any form, so it then stays behind.
    """
    withheld, pages = withheld_in(layout.collection), []
    for path in (*layout.descriptions, *layout.data):
        name = path.relative_to(bundle)
        copy, is_raw = target / name, name.parts[0] in ("raw", "compressed")
        if withheld and not is_raw and path not in layout.descriptions:
            continue
        make_folder(copy.parent)
        if not (withheld and is_raw):
            copy_file(path, copy)
        elif name.parts[0] == "raw":
            write_file(copy, scrubbed_bytes(path.read_bytes(), withheld))
        else:
            _scrub_archive(path, copy, withheld)
        pages += [copy] if is_raw else []
    return pages


def copy_file(source: Path, target: Path) -> None:
    with source.open("rb") as data, replacing(target) as file:
        shutil.copyfileobj(data, file, 2**20)


def _scrub_archive(source: Path, target: Path, withheld: Withheld) -> None:
    try:
        with (
            tarfile.open(source, "r:bz2") as old,
            replacing(target) as file,
            tarfile.open(fileobj=file, mode="w:bz2") as new,
        ):
            for member in old:
                if member.isfile() and (content := old.extractfile(member)):
                    page = scrubbed_bytes(content.read(), withheld)
                    member.size = len(page)
                    new.addfile(member, io.BytesIO(page))
    except (tarfile.TarError, EOFError) as error:
        raise StookError(f"{source} is damaged: {error}") from None
