"""Moves a harvest's spool into its WARC, and turns the holes in it into gaps."""

import time
from datetime import UTC, datetime, timedelta

from msgspec.structs import replace

from stook_archive.care.deletions import deletions_in
from stook_archive.history import History
from stook_archive.ledger import Cursor, Progress
from stook_harvesters.cursors import make_gap
from stook_harvesters.journal import Journal, counted
from stook_harvesters.loop import gap_notice
from stook_harvesters.streaming.fanout import LEFT
from stook_harvesters.streaming.spool import Segment, Spool

STOPPED = "stopped"
WITHHELD = "withheld"
_FIRST_CONNECTION_ALLOWANCE = timedelta(seconds=10)
_QUIET_CHECKPOINT_SECONDS = 300


class Recorder:
    """Its cursor holds the last segment in the WARC, and the time up to which all is known."""

    _in_flight = timedelta(seconds=1)  # posts made just before a break were still on their way

    def __init__(self, journal: Journal, spool: Spool, price_usd: float) -> None:
        start = journal.run.start
        self.seed = str(start.seeds[0].id if len(start.seeds) == 1 else start.id)
        self._journal = journal
        self._spool = spool
        self._price_usd = price_usd
        self._key = f"stream {start.id}"
        self._cursor = journal.cursor(self._key) or Cursor(seed=self.seed)
        self._closed: str | None = None
        self._saved_at = time.monotonic()
        runs = journal.collection.look_up(History.runs_of, start.id)
        self.gaps = {gap.id: gap for run in runs for gap in run.progress.gaps if gap.id[0] == "s"}
        if len(runs) > 1 and runs[-2].ended and self.covered_until < journal.run.started:
            self._pass_over_break()

    @property
    def covered_until(self) -> datetime:
        return self._cursor.checked or self._journal.run.started

    @property
    def has_left(self) -> bool:
        """Whether the leader has closed this spool for good, with the connection still up."""
        return self._closed == LEFT

    def drain(self, seconds: float = float("inf")) -> None:
        deadline = time.monotonic() + seconds
        for segment in self._spool.finished_segments():
            if time.monotonic() > deadline:
                return
            if segment.name != self._cursor.newest:  # else a crash came before its deletion
                self._take(segment)
            self._release(segment)
        if time.monotonic() - self._saved_at > _QUIET_CHECKPOINT_SECONDS:
            self.save()

    def is_connected(self, stall_seconds: float) -> bool:
        silence = datetime.now(UTC) - self.covered_until
        if not self._cursor.checked:
            return silence < _FIRST_CONNECTION_ALLOWANCE
        return not self._closed and silence.total_seconds() < stall_seconds + 10

    def record_outage(self) -> None:
        """Enter the present outage, so far, in the ledger."""
        self._record(self.covered_until, datetime.now(UTC), self._cause(), has_ended=False)

    def record_recent(self, seconds: float, cause: str) -> None:
        now = datetime.now(UTC)
        self._record(max(now - timedelta(seconds=seconds), self._journal.run.started), now, cause)

    def finish(self, completed: bool) -> None:
        """A harvest that is only paused finds its gap when it resumes."""
        now = datetime.now(UTC)
        if completed and not self.has_left:
            self._record(self.covered_until, now, self._cause())
            self._cursor = replace(self._cursor, checked=now)
        self.save()

    def save(self) -> None:
        self._journal.commit(Progress(cursors={self._key: self._cursor}))
        self._saved_at = time.monotonic()

    def _pass_over_break(self) -> None:
        """Nobody asked for the time between two runs, so it is not bought back."""
        self._record(self.covered_until, self._journal.run.started, STOPPED)
        self._cursor = replace(self._cursor, checked=None)
        self.save()

    def _release(self, segment: Segment) -> None:
        """Called when a segment is in the WARC, before it is deleted. A crash may repeat it."""

    def _take(self, segment: Segment) -> None:
        frames, since = segment.frames, _time(segment.header.since)
        allowance = timedelta() if self._cursor.checked else _FIRST_CONNECTION_ALLOWANCE
        if since > self.covered_until + allowance:
            self._record(self.covered_until, since, self._cause())
        began = max(since, self.covered_until)
        ended = max([began, *(_time(frame.at) for frame in frames[-1:])])
        if any(frame.withheld for frame in frames):
            self._record(began, ended, WITHHELD)
        self._closed = frames[-1].closed if frames else None
        is_first = self._cursor.checked is None
        cursor = Cursor(seed=self.seed, newest=segment.name, checked=ended)
        had_gap = began > self.covered_until
        if not self._write(segment, cursor, ended) and (is_first or had_gap):
            self.save()

    def _write(self, segment: Segment, cursor: Cursor, date: datetime) -> bool:
        """Move the cursor, and say whether there were lines to put in the WARC with it."""
        if lines := b"".join(frame.lines for frame in segment.frames):
            deleted = deletions_in(lines)  # at once, since the WARC may stay open for long
            self._journal.collection.withhold("deleted", deleted.posts, deleted.accounts)
            posts = sum(frame.posts for frame in segment.frames)
            progress = Progress(
                posts=counted(posts, date),
                cost_usd=posts * self._price_usd,
                cursors={self._key: cursor},
            )
            self._journal.commit(progress, segment.header.origin.segment_records(lines, date))
            self._journal.sync()
            self._saved_at = time.monotonic()
        self._cursor = cursor
        return bool(lines)

    def _cause(self) -> str:
        if self.has_left:
            return "paused"
        return self._closed or ("interrupted" if self._cursor.checked else "not_connected")

    def _record(self, start: datetime, end: datetime, cause: str, has_ended: bool = True) -> None:
        if self._cursor.checked and cause != WITHHELD:
            start -= self._in_flight
        # The "s" marks it as the stream's own, apart from any gap that a refill leaves.
        named = make_gap(f"{self._key} {cause == WITHHELD}", start, end, cause)
        gap = self.gaps["s" + named.id] = replace(named, id="s" + named.id, seed=self.seed)
        warnings = [gap_notice(gap)] if has_ended and cause != STOPPED else []
        self._journal.commit_now(Progress(gaps=[gap], warnings=warnings))


def _time(seconds: float) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
