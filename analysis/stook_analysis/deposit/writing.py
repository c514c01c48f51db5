"""Writing a deposit. It appears whole or not at all, and what is withheld never enters it."""

import os
import shutil
from collections.abc import Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from pathlib import Path

import msgspec
from msgspec.structs import replace

from stook_analysis.deposit.bundle_files import copy_bundle
from stook_analysis.deposit.describing import Census, methods_note, take_census, write_tables
from stook_archive import ledger
from stook_archive.bundle_layout import bundle_layout
from stook_archive.care.bags import CONTENT_TAG, IDS_ONLY, seal
from stook_archive.care.purging import find_changes, write_purged
from stook_archive.care.verifying import verify_collection
from stook_archive.collection import Collection
from stook_archive.files import copy_file, locked, make_folder, sync_folder, write_file
from stook_archive.version import SOFTWARE
from stook_archive.withheld import withheld_in
from stook_messages.errors import StookError


def write_deposit(
    name: str,
    folders: Sequence[Collection],
    output: Path,
    *,
    ids_only: bool = False,
    bundle: Path | None = None,
) -> Census:
    """`folders` are a collection's. A bundle that has never harvested has none."""
    output = output.resolve()
    _check_place(output, [*(folder.folder for folder in folders), *filter(None, [bundle])])
    make_folder(output.parent)
    draft = output.with_name(f".{output.name[:100]}.{os.urandom(4).hex()}.tmp")
    with ExitStack() as stack:
        for folder in folders:
            if os.access(folder.work, os.W_OK):
                stack.enter_context(locked(folder.work / "purge.lock"))
                folder.recover()
            if problems := verify_collection(folder).problems:
                raise StookError(f"{problems[0]}. Nothing is deposited; run stook verify")
        stack.callback(shutil.rmtree, draft, ignore_errors=True)
        census = _fill(name, folders, draft, ids_only, bundle)
        draft.replace(output)
    sync_folder(output.parent)
    return census


def _check_place(output: Path, sources: Sequence[Path]) -> None:
    if output.exists() and (not output.is_dir() or any(output.iterdir())):
        raise StookError(f"{output} exists; name a new or empty folder")
    if any(output.is_relative_to(source.resolve()) for source in sources):
        raise StookError(f"{output} is inside what is being deposited; name a folder outside it")


def _fill(
    name: str, folders: Sequence[Collection], bag: Path, ids_only: bool, bundle: Path | None
) -> Census:
    data, copies = bag / "data", list[Collection]()
    make_folder(data)
    for number, folder in enumerate(folders, 1):
        place = data / ("collection" if number == 1 else f"collection-{number}")
        copies.append(_copy_collection(folder, place, ids_only))
    warcs = [(warc, each.folder / warc.path) for each in copies for warc in each.warcs()]
    sources = [(w, f.folder / w.path) for f in folders for w in f.warcs()] if ids_only else warcs
    paths = [path for _, path in sorted(sources, key=lambda s: (s[0].created, s[1].name))]
    if bundle and (layout := bundle_layout(bundle)):
        paths += copy_bundle(bundle, layout, data / "bundle")
    census = take_census(paths, data / "ids.txt")
    if bundle and ids_only:
        for folder_of_posts in filter(Path.is_dir, list((data / "bundle").iterdir())):
            shutil.rmtree(folder_of_posts)
    write_tables(copies, data)
    note = methods_note(name, copies, census, ids_only=ids_only, is_bundle=bool(bundle))
    write_file(data / "README.md", note.encode())
    info = {
        "Bag-Software-Agent": SOFTWARE,
        "Bagging-Date": f"{datetime.now(UTC):%Y-%m-%d}",
        "External-Identifier": name,
        CONTENT_TAG: IDS_ONLY if ids_only else "full",
    }
    seal(bag, info, {path: warc.sha256 for warc, path in warcs})
    return census


def _copy_collection(source: Collection, target: Path, ids_only: bool) -> Collection:
    """The ledger is read once, so a harvest that is running cannot upset the copy."""
    make_folder(target)
    entries = list(map(_public, source.history()))
    book = ledger.Ledger(target / "ledger.jsonl")
    write_file(book.path, msgspec.json.Encoder().encode_lines(entries))
    copy = Collection(target)
    if ids_only:
        return copy
    withheld, purged = withheld_in(source.folder), []
    changes = find_changes([source.folder / warc.path for warc in copy.warcs()], withheld)
    for warc in copy.warcs():
        original, path = source.folder / warc.path, target / warc.path
        make_folder(path.parent)
        if original in changes:
            purged.append(write_purged(original, warc, changes[original], withheld, path))
        else:
            copy_file(original, path)
    if purged:
        book.append(ledger.Purged(at=datetime.now(UTC), software=SOFTWARE, warcs=tuple(purged)))
        copy.refresh()
    return copy


def _public(entry: ledger.Entry) -> ledger.Entry:
    """A deposit does not publish the handles of those who asked to be forgotten."""
    if not isinstance(entry, ledger.Withholding):
        return entry
    return replace(entry, accounts=tuple(name for name in entry.accounts if name[:1] != "@"))
