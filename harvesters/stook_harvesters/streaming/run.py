"""The stream loop: joins the shared connection, records, refills and reports until told to end."""

import errno
import logging
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from stook_archive.files import file_name_for
from stook_archive.ledger import Progress
from stook_harvesters.capture.channel import Channel
from stook_harvesters.loop import LOW_DISK_RETRY_SECONDS, Yield
from stook_harvesters.problems import Fatal, Problem, RateLimited, Transient
from stook_harvesters.sources import Job
from stook_harvesters.streaming.backoff import Backoff
from stook_harvesters.streaming.hub import Hub
from stook_harvesters.streaming.leader import Leader
from stook_harvesters.streaming.recorder import Recorder
from stook_harvesters.streaming.refill import Refiller
from stook_harvesters.streaming.replay import ReplayRecorder
from stook_harvesters.streaming.source import ReplaySource, StreamSource
from stook_harvesters.streaming.spool import Spool
from stook_messages.wire import Notice

log = logging.getLogger(__name__)

STATUS_SECONDS = 30
_CATCH_UP_SECONDS = 5  # between tries to reach a broker or store that is down
_RULE_CHECK_SECONDS = 120
_LEAVE_SECONDS = 1.0


def run_stream(job: Job, make_source: Callable[[Channel], StreamSource]) -> None:
    """Returns when stopped, and raises Yield when paused."""
    try:
        _Stream(job, make_source).run()
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        if job.control.stopped:
            text = "the disk is full: the last posts and gap wait until this id runs again"
            raise Fatal("disk_error", text) from None
        raise Yield(
            LOW_DISK_RETRY_SECONDS, Notice("low_disk", "Paused: the disk is full")
        ) from None
    if not job.control.stopped:
        raise Yield


class _Stream:
    def __init__(self, job: Job, make_source: Callable[[Channel], StreamSource]) -> None:
        self._job = job
        self._journal = job.loop.journal
        self._make_source = make_source
        self._source = make_source(job.channel)
        work = self._journal.collection.work
        self._spool = Spool(work / f"spool-{file_name_for(str(job.start.id))}")
        self._recorder = (
            ReplayRecorder(self._journal, self._spool, self._source)
            if isinstance(self._source, ReplaySource)
            else Recorder(self._journal, self._spool, self._source.price_usd)
        )
        self._hub: Hub | None = None
        self._leader: Leader | None = None
        self._routes: set[str] = set()

    def run(self) -> None:
        job, completed = self._job, True
        try:
            self._recorder.drain()  # what a crash left
            self._join()
            if self._hub and not job.control.interrupted:
                channel = job.channel.another()
                source = self._make_source(channel)
                if isinstance(source, ReplaySource) and isinstance(self._recorder, ReplayRecorder):
                    source.resume(self._recorder.resumption(job.loop.remaining()))
                self._leader = Leader(self._hub, source, channel, self._spool, job.control)
                self._record(self._hub, self._leader)
            completed = job.control.stopped
        except Yield:
            completed = job.control.stopped
            raise
        finally:
            self._leave()
            self._recorder.finish(completed)

    def _join(self) -> None:
        job, backoff = self._job, Backoff()
        while not job.control.interrupted:
            job.loop.check_disk()
            try:
                self._spool.show_life()
                self._hub = Hub(job.settings.home, self._source.connection_name())
                self._hub.join(self._spool, self._source.rules, job.loop.remaining())
                self._hub.reconcile(self._source)
                self._check_rules(self._hub)
                return
            except (Transient, RateLimited) as problem:
                if not job.control.interrupted:
                    self._recorder.record_outage()
                    job.reporter.running(Notice(problem.code, f"Not connected: {problem}"))
                    job.control.sleep(backoff.delay(problem))

    def _record(self, hub: Hub, leader: Leader) -> None:
        job, journal = self._job, self._journal
        refiller = Refiller(job, self._source, self._recorder)
        status, catch_up = _Every(STATUS_SECONDS), _Every(_CATCH_UP_SECONDS)
        growth, rule_check = _Every(1), _Every(_RULE_CHECK_SECONDS)
        reported = None
        while not job.control.interrupted:
            self._recorder.drain(seconds=1)
            if leader.failure:
                raise leader.failure
            job.loop.remaining()
            job.loop.check_disk()
            outage = leader.outage
            waits_long = outage and outage[1] - datetime.now(UTC) > timedelta(seconds=3)
            if journal.is_due:
                journal.file()
                job.reporter.running()
            elif status.is_due() or (waits_long and outage is not reported):
                reported = outage
                self._check_rules(hub)
                self._report(leader)
            elif job.reporter.is_behind:
                if catch_up.is_due():
                    self._report(leader)
            elif growth.is_due():
                job.reporter.grew()
            if leader.is_leading and rule_check.is_due():
                with suppress(Transient, RateLimited):
                    hub.reconcile(self._source)
            refiller.step()
            job.control.sleep(0.05)

    def _report(self, leader: Leader) -> None:
        outage = leader.outage
        if not outage and self._recorder.is_connected(self._source.stall_seconds):
            self._job.reporter.running()
            return
        self._recorder.drain()
        self._recorder.record_outage()
        text = f"Not connected: {outage[0]}" if outage else "Not connected"
        self._job.reporter.running(Notice("not_connected", text), outage[1] if outage else None)

    def _check_rules(self, hub: Hub) -> None:
        state = hub.read()
        member = state.members.get(str(self._spool.folder))
        if member is None:  # dropped as abandoned, as after a long suspend
            raise Yield(0, Notice("rejoining", "Joining the connection again"))
        if member.refused and len(member.refused) == len({rule.value for rule in member.rules}):
            refusal = next(iter(member.refused.values()))
            raise Fatal(refusal.code, refusal.message)
        if news := [n for n in member.refused.values() if n not in self._journal.totals.warnings]:
            self._journal.commit_now(Progress(warnings=news))
        routes = {state.routes[rule.value] for rule in member.rules if rule.value in state.routes}
        if self._routes - routes:  # another program deleted a rule, since put back
            self._recorder.record_recent(_RULE_CHECK_SECONDS + 2 * STATUS_SECONDS, "rule_deleted")
        self._routes = routes

    def _leave(self) -> None:
        deadline = time.monotonic() + _LEAVE_SECONDS
        if self._leader:
            self._leader.close()
        tidying = threading.Thread(target=self._remove_rules, daemon=True)
        if self._hub:
            with suppress(OSError):
                self._hub.leave(self._spool)
            tidying.start()
        self._recorder.drain()
        # Another process may lead, and needs a moment to finish this spool.
        while self._leader and not self._recorder.has_left and time.monotonic() < deadline:
            if self._leader.is_leading and self._spool.is_empty:
                break
            time.sleep(0.02)
            self._recorder.drain()
        self._spool.retire()
        if tidying.is_alive():
            tidying.join(max(0.0, deadline + 0.3 - time.monotonic()))

    def _remove_rules(self) -> None:
        assert self._hub
        try:
            self._hub.reconcile(self._make_source(self._job.channel.another()))
        except (Problem, OSError) as problem:
            reason = self._job.reporter.scrub(str(problem))
            log.warning("The stream's rules stay until the next stream starts: %s", reason)


class _Every:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next = time.monotonic() + seconds

    def is_due(self) -> bool:
        due = time.monotonic() >= self._next
        if due:
            self._next = time.monotonic() + self._seconds
        return due
