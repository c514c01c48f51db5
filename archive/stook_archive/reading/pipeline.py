"""Reading chunks in order, here or in worker processes, and accounting for each."""

from collections import deque
from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from stook_archive.formats.base import Content
from stook_archive.formats.x_v1_skimming import Skimmed
from stook_archive.post import Post
from stook_archive.reading.account import Accountant, Event
from stook_archive.reading.chunks import Chunk, stream_chunks
from stook_archive.reading.compression import Gzipped, NotAsClaimed
from stook_archive.reading.containers import events, range_events
from stook_archive.reading.records import Reading
from stook_archive.reading.tally import Tally
from stook_archive.reading.walking import Report
from stook_archive.reading.workers import Workers

State = TypeVar("State")
Result = TypeVar("Result")

TASK_BYTES = 2**22
_TASK_EVENTS = 5000
_BATCH_POSTS = 250  # enough to spread a batch's own cost, and few enough for the processor's cache


def read_posts(inputs: Sequence[Path], tally: Tally) -> Iterator[Post]:
    """Every top-level post of files and folders, duplicates included. `-` is standard input."""
    for reading in _readings(events(inputs), tally, contents=False):
        yield from reading.shown if reading.report.withheld else reading.posts


def read_contents(inputs: Sequence[Path], tally: Tally) -> Iterator[Content]:
    for reading in _readings(events(inputs), tally, contents=True):
        yield from reading.contents


def read_warc_range(path: Path, start: int, end: int, tally: Tally) -> Iterator[Post]:
    """The posts between two byte offsets of a WARC, which must fall between records.

    What holds the place of a withheld post is among them.
    """
    for reading in _readings(range_events(path, start, end), tally, contents=False):
        yield from reading.posts


def read_warc_contents(path: Path, start: int, end: int, tally: Tally) -> Iterator[Content]:
    for reading in _readings(range_events(path, start, end), tally, contents=True):
        yield from reading.contents


def map_contents(
    inputs: Sequence[Path],
    tally: Tally,
    work: Callable[[list[Content]], Result],
    workers: int,
    skim: type[Skimmed] | None = None,
) -> Iterator[Result]:
    """Apply `work` to batches of contents in worker processes. Results come in input order.

    `work` and its results must be picklable: use a function of a module, or a partial of one.
    Work that needs no payloads of v1.1 tweets names a shape to `skim` them as.
    """
    with Workers(work, workers) as pool:
        met = events(inputs, leaves_gzipped=True)
        for results in map_chunks(met, tally, pool, partial(_work_on_contents, skim)):
            yield from results


def _work_on_contents(
    skim: type[Skimmed] | None, work: Callable[[list[Content]], Result], chunks: list[Chunk]
) -> tuple[list[Report], list[Result]]:
    reports, results, contents = [], [], list[Content]()
    for chunk in chunks:
        reading = Reading(chunk, contents=True, skim=skim)
        reports.append(reading.report)
        contents += reading.contents
        del reading
        while len(contents) >= _BATCH_POSTS:
            results.append(work(contents[:_BATCH_POSTS]))
            del contents[:_BATCH_POSTS]
    return reports, [*results, work(contents)]


def map_chunks(
    met: Iterable[Event],
    tally: Tally,
    workers: Workers[State],
    work: Callable[[State, list[Chunk]], tuple[list[Report], Result]],
) -> Iterator[Result]:
    """Hand out chunks. `work` gives back a report for each, and a result for them all."""
    accountant = Accountant(tally)
    waiting: deque[list[Event]] = deque()

    def tasks() -> Iterator[list[Chunk]]:
        for batch in _batches(met, workers.share):
            waiting.append(batch)
            yield [event for event in batch if isinstance(event, Chunk)]

    def accounted(batch: list[Event], reports: list[Report], result: Result) -> Result:
        each = iter(reports)
        for event in batch:
            if isinstance(event, Chunk):
                accountant.add(event.source, next(each))
            else:
                accountant.note(event)
        return result

    for outcome in workers.map(partial(_if_as_claimed, work), tasks()):
        batch = waiting.popleft()
        if outcome:
            yield accounted(batch, *outcome)
            continue
        for event in _unzipped(batch):
            chunks = [event] if isinstance(event, Chunk) else []
            yield accounted([event], *workers.here(work, chunks))


def _if_as_claimed(
    work: Callable[[State, list[Chunk]], Result], state: State, chunks: list[Chunk]
) -> Result | None:
    try:
        return work(state, chunks)
    except NotAsClaimed:
        return None


def _unzipped(batch: list[Event]) -> Iterator[Event]:
    """The events as they would be had nothing been left gzipped, with their damage."""
    for event in batch:
        if isinstance(event, Chunk) and isinstance(event.data, Gzipped):
            for part in stream_chunks(event.data.stream(), event.source, None):
                yield replace(event, data=part.data) if isinstance(part, Chunk) else part
        else:
            yield event


def _batches(
    met: Iterable[Event], share: Callable[[Chunk, int, int], Chunk]
) -> Iterator[list[Event]]:
    batch: list[Event] = []
    number = size = 0
    for event in met:
        if isinstance(event, Chunk):
            event = share(event, number, size)
            size += event.size
        batch.append(event)
        if size >= TASK_BYTES or len(batch) >= _TASK_EVENTS:
            yield batch
            batch, number, size = [], number + 1, 0
    yield batch


def _readings(met: Iterable[Event], tally: Tally, *, contents: bool) -> Iterator[Reading]:
    accountant = Accountant(tally)
    for event in met:
        if isinstance(event, Chunk):
            reading = Reading(event, contents=contents)
            accountant.add(event.source, reading.report)
            yield reading
        else:
            accountant.note(event)
