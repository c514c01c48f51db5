"""Filling the store from ledgers, with the handlers that announcements would run."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import replace

from stook_analysis.brands import Brands
from stook_analysis.plugins import Enrichment
from stook_archive.collection import Collection, find_collection
from stook_archive.importing import IMPORT, import_files
from stook_archive.reading import STDIN, Tally
from stook_archive.settings import Settings
from stook_archive.store.shelf import Shelf
from stook_messages.errors import StookError
from stook_messages.harvest import BrandSpec, WarcCreated
from stook_messages.wire import Ref
from stook_services.pipeline import InProcess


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
    collection = Collection.for_writing(settings, name)
    failure, stored = None, Tally()
    try:
        import_files(collection, inputs, tally, brands)
    except StookError as error:
        failure = error  # the files before it are in the WARCs, and belong in the store
    with InProcess(settings, Brands(), enrichments) as pipeline:
        pipeline.resume(name)
        # Those of earlier imports too, in case one was interrupted or the store is new.
        for created in _announcements(name, [collection]):
            if created.harvest.type == IMPORT:
                pipeline.index(created, stored)
                collection.mark_announced(created.warc.id)
    if failure:
        raise failure
    tally.duplicates = max(0, tally.posts - stored.kept)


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
    name, folders = _folders(settings, name)
    for folder in folders:
        if folder.work.is_dir():
            folder.recover()
    announcements = _announcements(name, folders)
    missing = {each.warc.path for each in announcements if not Path(each.warc.path).is_file()}
    if missing and not skip_missing:
        raise StookError(
            f"the ledger lists {min(missing)}, which is missing ({len(missing):,} in all), so the "
            "store is left as it is; restore the files, or pass --skip-missing"
        )
    tally.skipped += len(missing)
    with InProcess(settings, brands, enrichments) as pipeline:
        while not Shelf(pipeline.builder.store, name).empty():
            pass  # a worker committed first
        for created in announcements:
            if created.warc.path not in missing:
                pipeline.index(created, tally)


def _folders(settings: Settings, name: str) -> tuple[str, list[Collection]]:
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
