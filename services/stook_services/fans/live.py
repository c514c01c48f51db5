"""Updating pools as WARCs arrive: from the bus, or from a stream in this process."""

import logging
from contextlib import closing

from stook_analysis.fans.notes import Note
from stook_analysis.fans.study import Study
from stook_archive.collection import Collection
from stook_archive.settings import Settings
from stook_archive.store import Store, open_store
from stook_messages.errors import NotFound, StookError, Unavailable
from stook_messages.harvest import HarvestStart, Options, Seed, WarcCreated, WarcGrew
from stook_messages.wire import Ref, Wire
from stook_services import topology
from stook_services.conversation_services import warc_in
from stook_services.fans.harvests import Harvests
from stook_services.fans.keeper import Keeper
from stook_services.fans.posts import add_articles
from stook_services.fans.relay import studies_of
from stook_services.worker import Service

log = logging.getLogger(__name__)


class Pools:
    """Brings each study that draws on a collection up to date with it."""

    def __init__(self, settings: Settings, store: Store) -> None:
        self._settings, self._store = settings, store
        self._described: set[tuple[str, str]] = set()

    def publish(self, key: str, message: Wire) -> None:
        if isinstance(message, WarcCreated | WarcGrew):
            self.handle(message)

    def handle(self, message: WarcCreated | WarcGrew) -> None:
        for name in studies_of(self._store, message.collection.id):
            try:
                self._update(Keeper(self._settings, self._store, name), message)
            except NotFound as error:  # it must not hold up the other studies
                log.warning("%s", error)

    def _update(self, keeper: Keeper, message: WarcCreated | WarcGrew) -> None:
        grew = message if isinstance(message, WarcGrew) else None
        try:
            pool = keeper.update(grew)
        except FileNotFoundError:  # the WARC was being filed
            pool = keeper.update(grew)
        if message.collection.id != pool.study.live_collection:
            return
        new = [
            story
            for key, story in pool.stories.items()
            if story.links and not pool.facts.chosen[key]
            if (keeper.name, key) not in self._described
        ]
        self._described.update((keeper.name, story.id) for story in new)
        try:
            if add_articles(keeper, pool, Harvests(self._settings), new):
                keeper.update(grew)
        except Unavailable:
            raise
        except StookError as error:
            log.warning("New posts have no articles yet: %s", error)


def fans_service(settings: Settings, store: Store) -> Service:
    pools = Pools(settings, store)
    return Service([topology.FANS], lambda job: pools.handle(warc_in(settings, job)))


def stream_start(keeper: Keeper, study: Study, max_posts: int | None) -> HarvestStart:
    """The stream of the account's reposts. From now on the study draws on its collection."""
    Collection.for_writing(keeper.settings, study.live_collection)
    keeper.note(Note(drawn={study.live_collection: True}))
    keeper.update()
    return HarvestStart(
        type="twitter_filter_stream",
        id=study.live_collection,
        seeds=(Seed(id="reposts", token={"rule": f"retweets_of:{study.account}"}),),
        options=Options(max_posts=max_posts),
        collection=Ref(id=study.live_collection),
    )


def run_stream(harvests: Harvests, start: HarvestStart) -> None:
    with closing(open_store(harvests.settings)) as store:
        status = harvests.start(start, Pools(harvests.settings, store).publish)
    if status.errors:
        raise StookError(status.errors[-1].message)
