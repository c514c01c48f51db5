"""Posts by their ids, fetched as ordinary harvests and read back from the WARCs."""

import hashlib
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from datetime import UTC, datetime, timedelta
from functools import cached_property
from itertools import groupby
from pathlib import Path
from typing import Self

from msgspec.structs import replace

from stook_analysis.brands import Brands
from stook_analysis.export.flatten import whole_post
from stook_analysis.plugins import load_enrichments
from stook_archive.collection import Collection, Run, find_collection
from stook_archive.post import Post
from stook_archive.reading import Tally, read_contents
from stook_archive.settings import Settings
from stook_archive.store.interface import batched
from stook_archive.withheld import Withheld, withheld_in
from stook_harvesters.control import Control
from stook_harvesters.harvester import Harvester
from stook_messages import routing
from stook_messages.errors import StookError
from stook_messages.harvest import Credentials, HarvestStart, HarvestStatus, Options, Seed
from stook_messages.wire import Ref, Wire
from stook_services.pipeline import InProcess

DEFAULT_COLLECTION = "lookups"
_IDS_PER_HARVEST = 5000
_FRESH = timedelta(hours=24)  # X's terms allow a day's delay in following deletions


class Lookups:
    """The same question within a day is answered from the WARCs, so a repeat buys nothing twice.

    The posts of a `collection` that is named are also stored, threaded and enriched.
    """

    def __init__(
        self,
        settings: Settings,
        collection: str | None = None,
        *,
        credentials: Credentials | None = None,
        api: str = "2",
        on_status: Callable[[HarvestStatus], None] = lambda status: None,
    ) -> None:
        self.cost_usd = 0.0
        self.unavailable: list[str] = []
        self._settings = settings
        self._name = collection
        self._credentials = credentials
        self._api = api
        self._on_status = on_status
        self._resources = ExitStack()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *failure: object) -> None:
        self._resources.close()

    def fetch(self, ids: Iterable[str]) -> Iterator[Post]:
        """The posts that are available, each with all that its page says of it."""
        withheld = self.withheld
        ids = (post_id for post_id in ids if not withheld.has_id(post_id))
        for kind, same_platform in groupby(sorted(ids, key=_lookup_type), _lookup_type):
            for batch in batched(same_platform, _IDS_PER_HARVEST):
                found = self._fetch(kind, batch)
                yield from (found.pop(post_id) for post_id in batch if post_id in found)
                yield from found.values()  # asked for by a link, not by the id

    @property
    def withheld(self) -> Withheld:
        try:
            folders = find_collection(self._settings, self._name or DEFAULT_COLLECTION)
        except StookError:  # it is made by the first lookup
            return Withheld()
        return withheld_in(folders[0].folder)

    @cached_property
    def _collection(self) -> Collection:
        return _open(self._settings, self._name or DEFAULT_COLLECTION)

    @cached_property
    def _harvester(self) -> Harvester:
        pipeline = None
        if self._name:
            handlers = InProcess(self._settings, Brands(), load_enrichments())
            pipeline = self._resources.enter_context(handlers)

        def publish(key: str, message: Wire) -> None:
            if isinstance(message, HarvestStatus):
                self._on_status(message)
            elif pipeline:
                pipeline.publish(key, message)

        harvester = Harvester(self._settings, publish, announces=pipeline is not None)
        return self._resources.enter_context(harvester)

    def _fetch(self, kind: str, ids: list[str]) -> dict[str, Post]:
        question = "\n".join([self._api, *ids]).encode()
        name = f"{kind}-{hashlib.sha256(question).hexdigest()[:16]}"
        runs = self._runs(name)
        if not any(map(_is_final, runs)):
            found = self._posts(runs)
            if rest := [post_id for post_id in ids if post_id not in found]:
                self._harvest(kind, name, rest)
                runs = self._runs(name)
        for notice in runs[-1].progress.warnings:
            if notice.code == "posts_unavailable":
                self.unavailable += re.split(r"[,\s]+", notice.message.partition(": ")[2])
        return self._posts(runs)

    def _harvest(self, kind: str, name: str, ids: list[str]) -> None:
        start = HarvestStart(
            type=kind,
            id=name,
            path=str(self._collection.folder),
            seeds=(Seed(id="ids", token=",".join(ids)),),
            options=Options(api=self._api),
            credentials=self._credentials,
            collection=Ref(id=self._collection.id or DEFAULT_COLLECTION),
        )
        outcome = self._harvester.run(start, routing.start_key(kind), Control(), once=False)
        self.cost_usd += outcome.status.estimated_cost_usd or 0
        if outcome.status.errors or outcome.resume_in is not None:
            reason = (outcome.status.errors or outcome.status.infos)[-1].message
            kept = ". What was fetched is kept: run it again to go on"
            raise StookError(reason + kept if outcome.status.stats else reason)

    def _runs(self, name: str) -> list[Run]:
        self._collection.recover()
        since = datetime.now(UTC) - _FRESH
        runs = self._collection.runs.values()
        return [run for run in runs if run.start.id == name and run.started > since]

    def _posts(self, runs: list[Run]) -> dict[str, Post]:
        tally = Tally()
        paths = [self._collection.folder / warc.path for run in runs for warc in run.warcs]
        posts: dict[str, Post] = {}
        for content in read_contents(paths, tally):
            post = content.post  # two servers may each have been asked for it, by their own ids
            aliases = tuple(dict.fromkeys(post.aliases + posts.get(post.id, post).aliases))
            posts[post.id] = replace(post, payload=whole_post(content), aliases=aliases)
        if tally.problems:
            raise StookError(f"the platform's answer cannot be read: {tally.first_problem}")
        return posts


def _is_final(run: Run) -> bool:
    """A server that was down has not said that its posts are gone."""
    failed = any(notice.code == "server_failed" for notice in run.progress.warnings)
    return bool(run.ended and run.ended.status == "completed success" and not failed)


def _open(settings: Settings, name: str) -> Collection:
    try:
        known = find_collection(settings, name)[0]
    except StookError:
        return Collection.for_writing(settings, name)
    return Collection.for_writing(settings, known.id if Path(name).is_dir() else name, known.folder)


def _lookup_type(post_id: str) -> str:
    if post_id.startswith(("at://", "https://bsky.app/")):
        return "bluesky_lookup"
    return "mastodon_lookup" if ":" in post_id else "twitter_lookup"
