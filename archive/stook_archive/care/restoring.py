"""Importing a deposit: its WARCs as they are, and its history with them."""

from pathlib import Path

from msgspec.structs import replace

from stook_archive import ledger
from stook_archive.care.bags import CONTENT_TAG, IDS_ONLY, collections_in, deposit_info, verify_bag
from stook_archive.care.verifying import sha256_of
from stook_archive.collection import Collection
from stook_archive.files import copy_file, locked, make_folder
from stook_messages.errors import StookError


def check_deposit(bag: Path) -> None:
    if (deposit_info(bag) or {}).get(CONTENT_TAG) == IDS_ONLY:
        raise StookError(f"{bag} holds only ids; fetch the posts: stook hydrate {bag}/data/ids.txt")
    if problems := verify_bag(bag).problems:
        raise StookError(
            f"{problems[0]}. Nothing is imported; stook verify {bag} lists all that is wrong, and "
            f"importing {bag}/data takes what can still be read"
        )


def restore(collection: Collection, bag: Path) -> list[Path]:
    """Add what the collection lacks of a sound deposit. Returns a bundle's own files of posts."""
    with locked(collection.work / "import.lock"), locked(collection.work / "purge.lock"):
        for source in collections_in(bag):
            _restore(collection, source)
    return sorted([*bag.glob("data/bundle/raw"), *bag.glob("data/bundle/compressed")])


def _restore(collection: Collection, source: Collection) -> None:
    collection.refresh()
    held = {warc.path: warc for warc in collection.warcs()}
    for warc in source.warcs():
        target = collection.folder / warc.path
        is_wanted = held.get(warc.path, warc).sha256 == warc.sha256  # else one has been purged
        if is_wanted and not (target.is_file() and sha256_of(target) == warc.sha256):
            make_folder(target.parent)
            copy_file(source.folder / warc.path, target)
    is_new = collection.runs.keys() <= source.runs.keys()
    in_place = {warc.path for warc in source.warcs() if _is_at(collection, warc, held)}
    entries: list[ledger.Entry] = []
    for entry in source.history():
        if isinstance(entry, ledger.Purged):
            if warcs := tuple(warc for warc in entry.warcs if warc.path in in_place):
                entries.append(replace(entry, warcs=warcs))
        elif not isinstance(entry, ledger.Opened if is_new else ledger.Opened | ledger.Policy):
            entries.append(entry)
    collection.adopt(entries)


def _is_at(collection: Collection, warc: ledger.WarcFile, held: dict[str, ledger.WarcFile]) -> bool:
    """The file decides, since a crash may have cut the history short of the purge."""
    path = collection.folder / warc.path
    if held.get(warc.path, warc) == warc:
        return True
    return path.is_file() and sha256_of(path) == warc.sha256
