"""Forgetting posts and accounts, and purging what a collection withholds."""

import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass, field
from functools import partial
from itertools import accumulate
from pathlib import Path

from msgspec.structs import replace

from stook_analysis.brands import Brands
from stook_analysis.bundles.report import Report
from stook_analysis.deposit.bundle_files import purge_bundle
from stook_analysis.id_lists import post_id
from stook_analysis.plugins import Enrichment
from stook_analysis.withholding import withhold_stored
from stook_archive.bundle_layout import BundleLayout, bundle_layout
from stook_archive.care.purging import find_changes, write_purged
from stook_archive.care.scrubbing import scrubbed_bytes
from stook_archive.care.verifying import sha256_of
from stook_archive.collection import PURGED_SUFFIX, Collection, known_folders
from stook_archive.files import locked, sync_folder
from stook_archive.formats.bluesky import POSTS
from stook_archive.reading import Content, Reject, Tally, map_contents, usable_cores
from stook_archive.reading.workers import can_fork
from stook_archive.settings import Settings
from stook_archive.store import open_store
from stook_archive.store.shelf import Shelf
from stook_archive.warc_writer import OPEN_SUFFIX
from stook_archive.withheld import LOCAL_ID, Withheld, ids_of, withheld_in
from stook_harvesters.streaming.spool import Spool
from stook_messages.errors import StookError
from stook_services.bundles.opened import open_bundle
from stook_services.fans.keeper import update_studies
from stook_services.pipeline import InProcess
from stook_services.replay import folders_of, rebuild, why_unreadable
from stook_services.web.index.database import drop_index

_BLUESKY_POST = re.compile(r"https://bsky\.app/profile/([^/]+)/post/([^/?#]+).*")
_MASTODON_POST = re.compile(r"(https?://[^/]+)/(?:deck/)?@[^/]+/(\d+)/?(?:[?#].*)?")
_PROFILE = re.compile(
    r"(?:https?://)?(?:(?:\w+\.)?(?:twitter|x)\.com|bsky\.app/profile)/([^/?#]+)/?(?:[?#].*)?", re.I
)
_MASTODON_PROFILE = re.compile(r"https?://([^/]+)/(?:@|users/)([^/?#]+)/?")
_HANDLE = re.compile(r"@?([\w.-]+(?:@[\w.:-]+)?)")


@dataclass
class Forgotten:
    posts: int = 0  # that the collection showed until now
    unmatched: list[str] = field(default_factory=list)  # they are withheld if they ever arrive
    purged_warcs: int = 0
    unread: dict[Path, str] = field(default_factory=dict)  # not looked through whole, and why


def forget(
    settings: Settings,
    collection: str,
    posts: Iterable[str] = (),
    accounts: Iterable[str] = (),
    *,
    purge: bool = False,
    brands: Brands | None = None,
    enrichments: Sequence[Enrichment] = (),
    on_unread: Callable[[Path, str], None] = lambda path, why: None,
) -> Forgotten:
    """Withhold posts (ids or links) and accounts (handles, ids or links) from a collection.

    `purge` then removes the bytes of all that it withholds. It is safe to repeat.
    `on_unread` hears of each file in `Forgotten.unread`, even if a later step fails.
    """
    asked = {text: _post_names(text) for text in posts}
    wanted = Withheld((name for names in asked.values() for name in names), ())
    for text in accounts:
        asked[text] = [_account_name(text)]
        wanted.add((), asked[text])
    name, folders = _opened(settings, collection)
    done = Forgotten()
    if wanted:
        before = set(withheld_in(folders[0].folder).names)
        found, met, own = _resolve(folders, wanted, done.unread)
        done.posts = len(own - before)
        done.unmatched = [text for text, names in asked.items() if not {*names} & (met | before)]
        wanted.add(sorted(found.posts), sorted(found.accounts))
        folders[0].withhold("forgotten", sorted(wanted.posts), sorted(wanted.accounts))
        for path, why in done.unread.items():
            on_unread(path, why)
    is_stored = _is_stored(settings, name)
    brands = brands or Brands()
    if wanted and is_stored and not purge:
        with InProcess(settings, brands, enrichments) as pipeline:
            withhold_stored(pipeline.builder.store, name, withheld_in(folders[0].folder))
            pipeline.resume(name)
    if purge:
        done.purged_warcs, damaged = _purge(folders)
        drop_index(settings, name)
        if is_stored:
            rebuild(settings, name, Tally(), brands, enrichments, skip_missing=True)
        if update_studies(settings) or is_stored:
            with closing(open_store(settings)) as store:
                store.erase()
        for folder in folders:
            _purge_bundle_around(folder.folder)
        if damaged:
            raise StookError(
                "all is purged but these WARCs, which are unreadable or not as the ledger has "
                "them. Run stook verify, restore them and purge again:"
                + "".join(f"\n  {path}" for path in damaged)
            )
    return done


def keep_deleted(
    settings: Settings,
    collection: str,
    keep: bool,
    brands: Brands | None = None,
    enrichments: Sequence[Enrichment] = (),
) -> None:
    """Choose whether a collection shows posts whose deletion was announced. It may be new."""
    if not (known_folders(settings, collection) or Path(collection).is_dir()):
        Collection.for_writing(settings, collection)
    name, folders = _opened(settings, collection)
    folders[0].keep_deleted(keep)
    if _is_stored(settings, name):
        rebuild(settings, name, Tally(), brands or Brands(), enrichments)


def _opened(settings: Settings, collection: str) -> tuple[str, list[Collection]]:
    if not known_folders(settings, collection) and (bundle := bundle_layout(Path(collection))):
        own = Path(collection).resolve().name[:150]
        if not (free := Collection(bundle.collection).id):
            free = f"{own}-{os.urandom(4).hex()}" if known_folders(settings, own) else own
        collection = str(Collection.for_writing(settings, free, bundle.collection).folder)
    name, folders = folders_of(settings, collection)
    return name, [Collection.for_writing(settings, name, each.folder) for each in folders]


def _is_stored(settings: Settings, name: str) -> bool:
    with closing(open_store(settings)) as store:
        return Shelf(store, name).version > 0


def _post_names(text: str) -> list[str]:
    name = post_id(text)
    if link := _BLUESKY_POST.fullmatch(name):
        return [f"at://{link[1].lower()}/{POSTS}/{link[2]}"]
    if link := _MASTODON_POST.fullmatch(name):
        return [link[1].lower() + LOCAL_ID + link[2]]
    if _PROFILE.fullmatch(name) or _MASTODON_PROFILE.fullmatch(name):
        raise StookError(f"{name} is an account's link; give it with --account")
    return [name]


def _account_name(text: str) -> str:
    name = text.strip()
    if link := _PROFILE.fullmatch(name):
        name = link[1] if link[1].startswith("did:") else "@" + link[1].lstrip("@")
    elif link := _MASTODON_PROFILE.fullmatch(name):
        name = link[2] if "@" in link[2] else f"{link[2]}@{link[1]}"
    if name.isdecimal() or name.startswith("did:"):
        return name
    if handle := _HANDLE.fullmatch(name):
        return f"@{handle[1].lower()}"
    raise StookError(f"{text[:60]!r} is not an account's handle, id or link")


def _resolve(
    folders: Sequence[Collection], wanted: Withheld, unread: dict[Path, str]
) -> tuple[Withheld, set[str], set[str]]:
    """The lasting ids of what was named, since handles change and many copies lack them.

    Also the names that the collection has, and which of its own posts they come to.
    """
    found, met, own = Withheld(), set[str](), set[str]()
    paths = []
    for folder in folders:
        for warc in folder.warcs():
            path = folder.folder / warc.path
            if why := why_unreadable(path):
                unread[path] = why
                continue
            if path.stat().st_size < warc.bytes:  # a cut between records reads as sound
                unread[path] = "shorter than the ledger has it"
            paths.append(path)
    for layout in filter(None, (_bundle_around(folder.folder) for folder in folders)):
        paths += layout.pages  # SMET's runs are in no WARC
    for posts, accounts, names, ids in _scan(paths, wanted, unread):
        found.add(posts, accounts)
        met |= names
        own |= ids
    return found, met, own


def _scan(
    paths: Sequence[Path], wanted: Withheld, unread: dict[Path, str]
) -> Iterator[tuple[set[str], ...]]:
    """The matches in all that can be read, some of them twice."""
    named = {os.fsencode(path).decode(errors="replace"): path for path in paths}

    def note(reject: Reject) -> None:
        if reject.kind == "damaged":  # its place is FILE or FILE!RECORD
            for name in named.keys() & accumulate(reject.file.split("!"), "{}!{}".format):
                unread.setdefault(named[name], reject.reason)

    workers = usable_cores() if can_fork() else 1
    try:
        yield from map_contents(paths, Tally(on_reject=note), partial(_matches, wanted), workers)
    except (StookError, OSError) as error:
        if len(paths) == 1:
            why = error.strerror if isinstance(error, OSError) else None
            unread.setdefault(paths[0], why or str(error).removeprefix(f"{paths[0]}: "))
        else:  # the reader works ahead, so the error took other files' matches with it
            for path in paths:
                yield from _scan([path], wanted, unread)


def _matches(wanted: Withheld, contents: list[Content]) -> tuple[set[str], ...]:
    posts, accounts, names, own = set[str](), set[str](), set[str](), set[str]()
    for content in contents:
        for post in (content.post, *content.embedded):
            if wanted.has_post(post):
                posts.add(post.id)
                names.update(ids_of(post))
                if post is content.post:
                    own.add(post.id)
            for user in (
                (post.author, post.parent_author, *post.mentions) if wanted.accounts else ()
            ):
                if user and wanted.has_account(user):
                    accounts.update(filter(None, [user.user_id]))
                    names.update((str(user.user_id), f"@{user.screen_name}"))
    return posts, accounts, names, own


def _purge(folders: Sequence[Collection]) -> tuple[int, list[Path]]:
    """How many WARCs were rewritten, and which were left because they are damaged."""
    count, damaged = 0, list[Path]()
    for folder in folders:
        with locked(folder.work / "purge.lock"):
            folder.recover()
            withheld = withheld_in(folder.folder)
            spools = [Spool(path) for path in folder.work.glob("spool-*")]
            if any(folder.work.glob(f"*{OPEN_SUFFIX}")) or not all(
                spool.rewrite(partial(scrubbed_bytes, withheld=withheld)) for spool in spools
            ):
                raise StookError(
                    "a harvest or an import is writing to the collection. The posts are withheld; "
                    "to purge them, stop it and run this again"
                )
            count += _purge_warcs(folder, withheld, damaged)
    return count, damaged


def _bundle_around(folder: Path) -> BundleLayout | None:
    layout = bundle_layout(folder.parent)
    return layout if layout and layout.collection == folder else None


def _purge_bundle_around(folder: Path) -> None:
    if not ((known := _bundle_around(folder)) and withheld_in(folder)):
        return
    errors: list[str] = []
    report = Report([lambda level, text: errors.append(text) if level == "error" else None])
    with report.attempt(folder.parent), open_bundle(folder.parent, report) as opened:
        layout = bundle_layout(folder.parent) or known  # with any new pages
        purge_bundle(folder.parent, layout, report)
        opened.upkeep().purge_withheld()
    if errors:
        raise StookError(
            f"the bundle's own files are not wholly purged: {errors[0]} ({len(errors):,} in all). "
            "The posts are withheld; see to that, and purge again"
        )


def _purge_warcs(folder: Collection, withheld: Withheld, damaged: list[Path]) -> int:
    for abandoned in folder.work.glob(f"*{PURGED_SUFFIX}*"):
        abandoned.unlink()
    sound = {}
    for warc in folder.warcs():
        path = folder.folder / warc.path
        with suppress(OSError):
            if sha256_of(path) == warc.sha256:
                sound[path] = warc
        if path not in sound:  # a new checksum would pass the damage off as sound
            damaged.append(path)
    copies = []
    for path, changes in find_changes(list(sound), withheld).items():
        draft = folder.purged_copy(replace(sound[path], sha256="draft"))
        copies.append(write_purged(path, sound[path], changes, withheld, draft))
        draft.replace(folder.purged_copy(copies[-1]))
    if copies or (withheld and folder.since_purge != []):  # so that later arrivals are noticed
        sync_folder(folder.work)
        folder.replace_warcs(copies)
    return len(copies)
