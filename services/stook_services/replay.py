"""Filling the store from ledgers, with the handlers that announcements would run."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from stook_analysis.brands import Brands
from stook_analysis.plugins import Enrichment
from stook_archive.care.bags import collections_in, deposit_info
from stook_archive.care.restoring import check_deposit, restore
from stook_archive.collection import Collection, find_collection
from stook_archive.importing import IMPORT, Destination, import_files
from stook_archive.reading import STDIN, Tally
from stook_archive.settings import Settings
from stook_archive.store.shelf import Shelf
from stook_messages.errors import StookError
from stook_messages.harvest import BrandSpec, WarcCreated
from stook_messages.wire import Ref
from stook_services.pipeline import InProcess

_MISSING = "missing"


def import_into(
    settings: Settings,
    name: str,
    inputs: Sequence[Path],
    tally: Tally,
    brands: Sequence[BrandSpec] = (),
    enrichments: Sequence[Enrichment] = (),
) -> None:
    """Archive, store, thread and enrich. Posts that the store had count as duplicates."""
    for path in inputs:
        if path != STDIN:
            path.stat()  # a mistyped name fails before anything is written
    deposits = [path for path in inputs if path != STDIN and deposit_info(path)]
    for bag in deposits:
        check_deposit(bag)
    destination = Destination(settings, name)
    failure, stored, restored = None, Tally(), set[str]()
    from_bags = Tally(on_reject=tally.add)
    files = [path for path in inputs if path not in deposits]
    for bag in deposits:
        files += restore(destination.open(), bag)
        restored |= {warc.id for source in collections_in(bag) for warc in source.warcs()}
    try:
        import_files(destination, files, tally, brands)
    except StookError as error:
        if not destination.collection:
            raise
        failure = error  # the files before it are in the WARCs, and belong in the store
    collection = destination.open()
    with InProcess(settings, Brands(), enrichments) as pipeline:
        pipeline.resume(name)
        # Those of earlier imports too, in case one was interrupted or the store is new.
        for created in _announcements(name, [collection]):
            if created.warc.id in restored or created.harvest.type == IMPORT:
                pipeline.index(created, from_bags if created.warc.id in restored else stored)
                collection.mark_announced(created.warc.id)
    if failure:
        raise failure
    withheld = min(stored.withheld, tally.posts)
    tally.posts += from_bags.posts - withheld
    tally.withheld += from_bags.withheld + withheld
    tally.duplicates = max(0, tally.posts - stored.kept - from_bags.kept)


def rebuild(
    settings: Settings,
    name: str,
    tally: Tally,
    brands: Brands,
    enrichments: Sequence[Enrichment] = (),
    *,
    skip_missing: bool = False,
) -> None:
    """Replace all that the store holds of a collection with what its WARCs say."""
    name, folders = folders_of(settings, name)
    for folder in folders:
        if folder.work.is_dir():
            folder.recover()
    announcements = _announcements(name, folders)
    paths = (each.warc.path for each in announcements)
    missing = {path: why for path in paths if (why := why_unreadable(Path(path)))}
    if missing and not skip_missing:
        path, why = min(missing.items())
        state = why if why == _MISSING else f"unreadable: {why}"
        raise StookError(
            f"the ledger lists {path}, which is {state} ({len(missing):,} in all), so the "
            "store is left as it is; restore the files, or pass --skip-missing"
        )
    tally.skipped += len(missing)
    with InProcess(settings, brands, enrichments) as pipeline:
        while not Shelf(pipeline.builder.store, name).empty():
            pass  # a worker committed first
        for created in announcements:
            if created.warc.path not in missing:
                pipeline.index(created, tally)


def why_unreadable(path: Path) -> str | None:
    try:
        with path.open("rb") as file:
            file.read(1)
    except OSError as error:
        return _MISSING if isinstance(error, FileNotFoundError) else error.strerror or str(error)
    return None


def folders_of(settings: Settings, name: str) -> tuple[str, list[Collection]]:
    """A collection's id and all its folders, even if it was named by one of them."""
    folders = find_collection(settings, name)
    if folders[0].id and folders[0].folder == Path(name).resolve():
        name = folders[0].id
        with suppress(StookError):
            folders += find_collection(settings, name)
    return name, list({each.folder: each for each in folders}.values())


def _announcements(name: str, folders: Sequence[Collection]) -> list[WarcCreated]:
    found = [
        replace(folder.warc_created(run, warc), collection=Ref(id=name))
        for folder in folders
        for run in folder.runs.values()
        for warc in run.warcs
    ]
    return sorted(found, key=lambda each: (each.warc.date_created, Path(each.warc.path).name))
