"""The one run loop: paging, retries, waits, cursors and gaps, for every source."""

import logging
import time
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import partial
from typing import TypeVar

import msgspec

from stook_archive.ledger import Cursor, Gap, Progress
from stook_harvesters import cursors
from stook_harvesters.capture.channel import Reply
from stook_harvesters.control import Control
from stook_harvesters.journal import Journal, counted
from stook_harvesters.problems import (
    BoundRejected,
    Fatal,
    Problem,
    RateLimited,
    SeedInvalid,
    SeedRefused,
    Transient,
)
from stook_harvesters.reporter import Reporter
from stook_harvesters.source import Bounds, Feed, Page
from stook_messages.wire import Notice

log = logging.getLogger(__name__)
_T = TypeVar("_T")

LOW_DISK_RETRY_SECONDS = 30
_MAX_RATE_LIMITS = 12  # in a row, for one request
_MAX_WAIT_SECONDS = 24 * 3600


class Yield(Exception):
    """Unwinds a harvest that will go on later, unless it was stopped."""

    def __init__(self, seconds: float = 0, reason: Notice | None = None) -> None:
        self.seconds = seconds
        self.reason = reason


class Capped(Exception):
    """Unwinds a harvest that has its `max_posts`."""


class _DeepEnough(Exception):
    """Unwinds the sweep of a feed that has had its `max_pages`."""


class RunLoop:
    def __init__(self, journal: Journal, reporter: Reporter, control: Control, tries: int) -> None:
        self.journal = journal
        self.errors: list[Notice] = []
        self.max_posts = journal.run.start.options.max_posts
        self._options = journal.run.start.options
        self._reporter = reporter
        self._control = control
        self._tries = tries
        self._has_worked = False
        self._next_request_at = 0.0

    def last_checked(self, feed_key: str) -> float:
        """Sorts feeds so that a cap or a failure does not starve the same ones each time."""
        cursor = self.journal.cursor(self._cursor_key(feed_key))
        return cursor.checked.timestamp() if cursor and cursor.checked else 0.0

    def ask(
        self,
        fetch: Callable[[], Reply],
        read: Callable[[Reply], _T],
        tries: int | None = None,
    ) -> tuple[_T, Reply]:
        """Make one request, with retries and waits. The caller commits the reply's records."""
        failures = limits = 0
        while True:
            self.check_interruptions()
            reply = None
            try:
                reply = fetch()
                return read(reply), reply
            except RateLimited as limit:
                limits += 1
                if limits > _MAX_RATE_LIMITS:
                    raise Fatal(limit.code, "the rate limit does not lift") from None
                self._wait(min(limit.seconds or 2**limits, _MAX_WAIT_SECONDS), limit)
            except Problem as problem:
                failures += 1
                if isinstance(problem, Transient) and self._control.interrupted:
                    raise Yield from None
                if not isinstance(problem, Transient) or failures >= (tries or self._tries):
                    if reply:
                        self.commit(Progress(), reply)
                    raise
                log.warning("Trying again: %s", self._reporter.scrub(str(problem)))
                self._control.sleep(min(failures**2, 60))

    def commit(self, progress: Progress, reply: Reply | None = None) -> None:
        self.commit_records(progress, reply.records if reply else [])

    def commit_records(self, progress: Progress, records: list[bytes]) -> None:
        for gap in progress.gaps:
            progress.warnings.append(gap_notice(gap))
        self.journal.commit(progress, records)
        self._has_worked = self._has_worked or bool(progress.done or progress.cursors)
        if self.journal.is_due:
            self.journal.file()
            self._reporter.running()

    def remaining(self) -> int | None:
        """How many more posts the harvest may take. It ends here when that is none."""
        if self.max_posts is None:
            return None
        if self.journal.posts >= self.max_posts:
            raise Capped
        return self.max_posts - self.journal.posts

    def sweep(self, feed: Feed) -> None:
        """Collect what is new in a feed, after what an earlier harvest left unfinished."""
        key = self._cursor_key(feed.key)
        feed.start, feed.end = feed.start or self._options.since, feed.end or self._options.until
        try:
            while not self.journal.is_done(feed.key):
                cursor = self.journal.cursor(key) or self._first_cursor(feed)
                is_past_end = feed.end and cursor.checked and cursor.checked >= feed.end
                if is_past_end and self._options.incremental:
                    return
                self._sweep_once(feed, key, cursor)
        except SeedRefused as refusal:
            self.refuse(feed.seed_id, refusal, done=feed.key)
        except SeedInvalid as mistake:
            self.errors.append(Notice(mistake.code, str(mistake), feed.seed_id))
        except _DeepEnough:
            self._abandon_if_final(key, "max_pages")
            info = Notice("max_pages_reached", "There may be more pages to collect", feed.seed_id)
            self.commit(Progress(infos=[info], done=[feed.key]))
        except Capped:
            self._abandon_if_final(key, "max_posts")
            raise

    def _abandon_if_final(self, key: str, cause: str) -> None:
        """No later harvest continues the sweep of one that is not incremental."""
        if not self._options.incremental and (unfinished := self.journal.cursor(key)):
            cursor, gaps = cursors.abandon(unfinished, cause)
            self.commit(Progress(cursors={key: cursor}, gaps=gaps))

    def _page_marks(self, feed: Feed) -> list[str]:
        """What counts the next page against `max_pages`, also after an interruption."""
        if self._options.max_pages is None:
            return []
        for number in range(1, self._options.max_pages + 1):
            if not self.journal.is_done(mark := f"page {number} of {feed.key}"):
                return [mark]
        raise _DeepEnough

    def refuse(self, seed_id: str, refusal: Problem, done: str) -> None:
        warning = Notice(refusal.code, self._reporter.scrub(str(refusal)), seed_id)
        self.commit(Progress(warnings=[warning], done=[done]))

    def _cursor_key(self, feed_key: str) -> str:
        """A harvest that is not incremental has a cursor only so as to survive interruptions."""
        if not self._options.incremental:
            return f"{self.journal.run.start.id} {feed_key}"
        scope = self._options.cursor_scope
        return f"[{scope}] {feed_key}" if scope else feed_key

    def _first_cursor(self, feed: Feed) -> Cursor:
        inherited = feed.inherited if self.journal.run.start.options.incremental else None
        return inherited or Cursor(seed=feed.seed_id)

    def _sweep_once(self, feed: Feed, key: str, cursor: Cursor) -> None:
        run = self.journal.run.id
        incremental = self._options.incremental
        polls_again = cursor.sweep is not None and cursor.sweep.run != run
        polls_again = polls_again and not feed.lists_all
        depth, since = feed.first_posts or self._options.first_posts, self._options.since
        bounds = _bounds(feed, cursor)
        rejected: set[str] = set()
        seen_tokens: set[str] = set()
        while True:
            reply: Reply | None = None
            marks = self._page_marks(feed)
            try:
                page, reply = self._page(feed, bounds, cursors.still_wanted(cursor, depth))
                now = reply.now
            except BoundRejected as rejection:
                if rejection.bound in rejected:
                    raise Fatal(rejection.code, str(rejection)) from None
                rejected.add(rejection.bound)
                if rejection.bound != "before":
                    if rejection.bound == "after":
                        cursor = msgspec.structs.replace(cursor, newest=None)
                    bounds = _bounds(feed, cursor, with_start="since" not in rejected)
                    seen_tokens.clear()
                    continue
                page, now = Page(), rejection.now  # the rest of the sweep has aged out of reach
            if page.posts:
                rejected.discard("token")
            is_old = since and page.oldest_at and page.oldest_at < since
            if is_old or cursors.has_enough(cursor, page, depth):
                page = replace(page, next_token=None)
            cursor, gaps = cursors.advance(feed, cursor, page, run, now)
            finished = cursor.sweep is None and not polls_again
            progress = Progress(
                posts=counted(page.posts),
                cost_usd=page.cost_usd,
                cursors={key: Cursor(seed=cursor.seed) if finished and not incremental else cursor},
                gaps=gaps,
                done=[*marks, feed.key] if finished else marks,
            )
            self.commit(progress, reply)
            if page.next_token is None:
                return
            if page.next_token in seen_tokens:
                raise Fatal("endless_paging", "the platform repeats a page")
            seen_tokens.add(page.next_token)
            bounds = replace(bounds, token=page.next_token)

    def _page(self, feed: Feed, bounds: Bounds, most: int | None) -> tuple[Page, Reply]:
        wanted = min(filter(None, (most, self.remaining())), default=None)
        fetch = partial(feed.fetch, bounds, wanted)
        self._control.sleep(self._next_request_at - time.monotonic())
        try:
            return self.ask(fetch, feed.read)
        finally:
            self._next_request_at = time.monotonic() + feed.pause_seconds

    def check_interruptions(self) -> None:
        if self._control.interrupted or (self._has_worked and self._control.slice_is_over):
            raise Yield
        self.check_disk()

    def check_disk(self) -> None:
        if text := self.journal.low_disk():
            raise Yield(LOW_DISK_RETRY_SECONDS, Notice("low_disk", text))

    def _wait(self, seconds: float, cause: Problem) -> None:
        until = datetime.now(UTC) + timedelta(seconds=seconds)
        reason = Notice(cause.code, f"Waiting until {until:%Y-%m-%d %H:%M:%S} UTC: {cause}")
        if seconds > self._control.patience_seconds:
            raise Yield(seconds, reason)
        self._reporter.running(reason, until)
        self._control.sleep(seconds)
        if not self._control.interrupted:
            self._reporter.running()


def gap_notice(gap: Gap) -> Notice:
    start = f"{gap.start:%Y-%m-%d %H:%M:%S}" if gap.start else "the beginning"
    text = f"Posts from {start} to {gap.end:%Y-%m-%d %H:%M:%S} UTC may be missing ({gap.cause})"
    if gap.cause in ("feed_failed", "page_failed"):
        text = f"Not watched from {start} to {gap.end:%Y-%m-%d %H:%M:%S} UTC ({gap.cause})"
    return Notice("gap", text, gap.seed)


def _bounds(feed: Feed, cursor: Cursor, with_start: bool = True) -> Bounds:
    return Bounds(
        after=cursor.newest,
        before=cursor.sweep.oldest if cursor.sweep else None,
        since=feed.start if with_start else None,
    )
