"""Writing the responses in a bundle's WARCs out as its raw pages."""

import os
from collections.abc import Callable, Iterator
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import msgspec

from stook_analysis.bundles.config import BLUESKY, MASTODON, X
from stook_analysis.bundles.folders import RUN_SUFFIX, Bundle, RunFiles, new_folder, stamp
from stook_analysis.bundles.pages import as_page
from stook_analysis.bundles.tarballs import reopen_run
from stook_archive.collection import Collection, Run
from stook_archive.files import make_folder, replacing
from stook_archive.ledger import WarcFile
from stook_archive.warc_writer import CHECKPOINT_TYPE, Checkpoint
from stook_messages.errors import StookError

TYPES = {X: "twitter_search", BLUESKY: "bluesky_search", MASTODON: "mastodon_tag"}
TERM_SEPARATOR = "\t"  # in the id of a seed that stands for several terms
_PLATFORMS = {kind: platform for platform, kind in TYPES.items()}


def unpack_new(bundle: Bundle, collection: Collection) -> None:
    """The bundle is its WARCs' consumer: one counts as announced once its pages are on disk."""
    for harvest, created in collection.unannounced():
        if run := _run_of(bundle, harvest):
            warc = next(warc for warc in harvest.warcs if warc.id == created.warc.id)
            for number, (name, page) in enumerate(_pages(collection, harvest, warc)):
                if number == 0:
                    reopen_run(run)
                    make_folder(run.raw)
                _write(run.raw / name, page)


def captured_runs(
    bundle: Bundle, collection: Collection | None, slug: str
) -> dict[str, Callable[[], None]]:
    """Each run of a race that the WARCs hold, with a function that writes its raw folder."""
    if collection is None:
        return {}
    harvests: dict[RunFiles, list[Run]] = {}
    for harvest in collection.runs.values():
        if (run := _run_of(bundle, harvest)) and run.slug == slug and harvest.progress.cursors:
            harvests.setdefault(run, []).append(harvest)
    return {run.name: partial(_restore, collection, run, its) for run, its in harvests.items()}


def _restore(collection: Collection, run: RunFiles, harvests: list[Run]) -> None:
    with new_folder(run.raw) as folder:
        for harvest in harvests:
            for warc in harvest.warcs:
                for name, page in _pages(collection, harvest, warc):
                    _write(folder / name, page)


def _write(path: Path, page: bytes) -> None:
    with replacing(path) as file:
        file.write(page)


def _run_of(bundle: Bundle, harvest: Run) -> RunFiles | None:
    """None for a harvest that something else put in the collection."""
    slug, _, name = (harvest.start.parent_id or "").partition("/")
    is_ours = harvest.start.type in _PLATFORMS and name.endswith(RUN_SUFFIX)
    is_inside = slug and not slug.startswith(".") and os.sep not in name
    return bundle.run(slug, name) if is_ours and is_inside else None


def _pages(collection: Collection, harvest: Run, warc: WarcFile) -> Iterator[tuple[str, bytes]]:
    """Names follow from the WARC alone, so unpacking it again repeats nothing."""
    time, path = warc.created, collection.folder / warc.path
    if path.stat().st_size != warc.bytes:
        raise StookError(f"{path} is not the size that the ledger records; see `stook verify`")
    for asked, seed, response in _responses(path):
        for term in seed.split(TERM_SEPARATOR):
            time = max(asked, time + timedelta(microseconds=1))
            yield f"{stamp(time)}.json", as_page(response, term, _PLATFORMS[harvest.start.type])


def _responses(path: Path) -> Iterator[tuple[datetime, str, bytes]]:
    """The checkpoint after a page of results names its seed. Other responses move no cursor."""
    from warcio.archiveiterator import ArchiveIterator
    from warcio.exceptions import ArchiveLoadFailed

    with path.open("rb") as file:
        latest = None
        try:
            for record in ArchiveIterator(file, check_digests="raise"):
                if record.rec_type == "response":
                    asked = datetime.fromisoformat(record.rec_headers.get_header("WARC-Date"))
                    is_answer = record.http_headers.get_statuscode().startswith("2")
                    latest = (asked, record.content_stream().read()) if is_answer else None
                elif record.content_type == CHECKPOINT_TYPE:
                    block = record.content_stream().read()
                    for cursor in msgspec.json.decode(
                        block, type=Checkpoint
                    ).progress.cursors.values():
                        if latest:
                            yield latest[0], cursor.seed, latest[1]
                    latest = None
        except (ArchiveLoadFailed, ValueError) as error:
            raise StookError(f"{path} is damaged; see `stook verify`") from error
