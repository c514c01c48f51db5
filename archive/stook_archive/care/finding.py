"""What an id or a folder stands for: all of a collection's folders, and the bundle around it."""

from pathlib import Path
from typing import NamedTuple

from stook_archive.bundle_layout import bundle_layout
from stook_archive.collection import Collection, find_collection, known_folders
from stook_archive.settings import Settings
from stook_archive.withheld import LEDGER_NAME
from stook_messages.errors import StookError


class Kept(NamedTuple):
    name: str
    folders: list[Collection]  # none for a bundle that has never harvested
    bundle: Path | None


def find_kept(settings: Settings, name: str) -> Kept:
    """A folder stands for itself alone, since it may be a copy."""
    if not known_folders(settings, name) and (layout := bundle_layout(Path(name))):
        has_ledger = (layout.collection / LEDGER_NAME).is_file()
        folders = [Collection(layout.collection.resolve())] if has_ledger else []
        return Kept(Path(name).resolve().name, folders, Path(name).resolve())
    if Path(name).is_dir() and not (
        known_folders(settings, name) or Path(name, LEDGER_NAME).exists()
    ):
        raise StookError(f"{Path(name, LEDGER_NAME)} is missing, so it is no collection's folder")
    folders = find_collection(settings, name)
    first = folders[0]
    around = bundle_layout(first.folder.parent)
    is_bundled = around and around.collection == first.folder
    own_id = first.id if first.id and first.folder == Path(name).resolve() else name
    return Kept(own_id, folders, first.folder.parent if is_bundled else None)
