"""What a run tells others: its statuses, its WARCs and the links that it found."""

import logging
from collections.abc import Iterable
from datetime import datetime

from msgspec.structs import replace

from stook_archive.redaction import Secrets
from stook_archive.warc_writer import created_at, filed_path
from stook_harvesters.journal import Journal
from stook_harvesters.status import run_status
from stook_harvesters.web_links import web_harvests
from stook_messages import routing
from stook_messages.errors import Unavailable
from stook_messages.harvest import (
    HarvestRef,
    HarvestStart,
    HarvestStatus,
    State,
    WarcCreated,
    WarcGrew,
)
from stook_messages.wire import Notice, Publish, Ref

log = logging.getLogger(__name__)


class Reporter:
    def __init__(
        self,
        journal: Journal,
        start: HarvestStart,
        routing_key: str,
        publish: Publish,
        secrets: Secrets,
        announces: bool,
    ) -> None:
        self.scrub = secrets.scrub_text
        self.is_behind = False  # something could not be published
        self._journal = journal
        self._requested_at = start.requested_at
        self._status_key = routing.status_key(routing_key)
        self._publish = publish
        self._announces = announces
        self._searched_for_links = len(journal.run.warcs)
        self._grown_to = ("", 0)

    def status(
        self,
        state: State,
        errors: Iterable[Notice] = (),
        reason: Notice | None = None,
        until: datetime | None = None,
    ) -> HarvestStatus:
        """`reason` says why the run is waiting; unlike other notices, it is not kept."""
        clean = (replace(error, message=self.scrub(error.message)) for error in errors)
        status = run_status(self._journal.run, self._journal.totals, state, clean)
        if reason:
            reason = replace(reason, message=self.scrub(reason.message))
            status = replace(status, infos=(*status.infos, reason), waiting_until=until)
        return self.addressed(status)

    def addressed(self, status: HarvestStatus) -> HarvestStatus:
        folder = str(self._journal.collection.folder)
        return replace(status, path=folder, requested_at=self._requested_at)

    def send(self, status: HarvestStatus) -> None:
        self._publish(self._status_key, status)

    def running(
        self, reason: Notice | None = None, until: datetime | None = None, state: State = "running"
    ) -> None:
        """Report in mid-run. Capture goes on if that fails, and the ledger keeps what is owed."""
        try:
            self.announce()
            self.send(self.status(state, reason=reason, until=until))
            self.is_behind = False
        except Unavailable as error:
            self._fall_behind(error)

    def announce(self) -> None:
        """Publish every WARC of the collection that nobody has announced."""
        collection, run = self._journal.collection, self._journal.run
        if self._announces:
            for owner, created in collection.unannounced():
                self._follow_up(owner.start, created)
                self._publish(routing.WARC_CREATED, created)
        else:
            for warc in run.warcs[self._searched_for_links :]:
                created = collection.warc_created(run, warc)
                self._follow_up(run.start, created)
                self._searched_for_links += 1

    def grew(self) -> None:
        """Publish the synced records that the open WARC has gained."""
        warc, run = self._journal.warc, self._journal.run
        if warc is None or not self._announces or self._grown_to == (warc.name, warc.size):
            return
        message = WarcGrew(
            path=str(self._journal.collection.folder / filed_path(warc.name)),
            open_path=str(warc.path),
            start=self._grown_to[1] if self._grown_to[0] == warc.name else 0,
            end=warc.size,
            date_created=created_at(warc.name),
            harvest=HarvestRef(id=run.start.id or run.id, type=run.start.type),
            collection=run.start.collection or Ref(id=run.id),
            brands=run.start.options.brands,
        )
        try:
            self._publish(routing.WARC_GREW, message)
            self._grown_to = warc.name, warc.size
        except Unavailable as error:
            self._fall_behind(error)

    def _follow_up(self, parent: HarvestStart, created: WarcCreated) -> None:
        collection = self._journal.collection
        harvests = list(web_harvests(parent, created, collection.folder))
        if parent.options.links and parent.type != routing.LINK_RESOLVE:
            from stook_harvesters.link_cache import link_harvests

            harvests += link_harvests(parent, created, collection)
        for start in harvests:
            self._publish(routing.start_key(start.type), start)

    def _fall_behind(self, error: Unavailable) -> None:
        if not self.is_behind:
            log.warning("Capture goes on, and announcements will follow: %s", error)
        self.is_behind = True
