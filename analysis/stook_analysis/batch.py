"""Conversations from files, with no store.

One pass reads the posts and leaves their payloads on disk. A second threads them, a batch of whole
conversations at a time. Both are spread over processes.
"""

import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import IO

from stook_analysis.grouping import Groups, parcel, unpack
from stook_analysis.rendering import Rendering, with_payloads
from stook_analysis.threads import NOBODY, Conversation, build_conversations
from stook_analysis.turns import Turns
from stook_archive.garbage import without_gc
from stook_archive.post import Post
from stook_archive.reading import Tally, usable_cores
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.containers import events
from stook_archive.reading.pipeline import map_chunks
from stook_archive.reading.records import Reading
from stook_archive.reading.spool import Spool
from stook_archive.reading.walking import Report
from stook_archive.reading.workers import Workers, can_fork


@dataclass(frozen=True)
class _Job:
    spool: Spool
    fill: bool
    join: bool
    output: tuple[Turns, Rendering] | None = None


def thread_files(
    paths: Sequence[Path], tally: Tally, *, fill: bool = False, join: bool = False
) -> Iterator[Conversation]:
    """Yield conversations with their payloads, in the order of their oldest posts.

    The tally is complete by the first one. `fill` takes absent parents from embedded posts.
    `join` reunites the parts of a thread by conversation id.
    """
    with Spool() as spool:
        job = _Job(spool, fill, join)
        with without_gc(), Workers(job, usable_cores() if can_fork() else 1) as workers:
            groups = _group(paths, tally, job, workers)
        for batch in groups.batches():
            for conversation in build_conversations(unpack(batch), join=join):
                yield with_payloads(conversation, spool.payload)
        spool.check()


def write_threads(
    paths: Sequence[Path],
    tally: Tally,
    output: IO[bytes],
    rendering: Rendering,
    *,
    fill: bool = False,
    join: bool = False,
) -> int:
    """Write what `thread_files` would yield, much faster. Returns the number of conversations."""
    with Spool() as spool, Turns(output) as turns, without_gc():
        job = _Job(spool, fill, join, (turns, rendering))
        with Workers(job, turns.writers) as workers:
            batches = _group(paths, tally, job, workers).batches()
            tasks = ((turn, batch, spool.paths) for turn, batch in enumerate(batches))
            total = 0
            for turn, count in enumerate(workers.map(_write_batch, tasks), 1):
                turns.begin(turn)
                total += count
        spool.check()
    return total


def _group(paths: Sequence[Path], tally: Tally, job: _Job, workers: Workers[_Job]) -> Groups:
    groups = Groups(join=job.join)
    met = job.spool.hold(events(paths))
    for posts, withheld, embedded in map_chunks(met, tally, workers, _read_chunks):
        if withheld:
            groups.add(withheld)
        tally.duplicates += groups.add(posts)
        groups.add_embedded(embedded)
    if job.fill:
        groups.fill_holes()
    job.spool.check()
    return groups


def _read_chunks(job: _Job, chunks: list[Chunk]) -> tuple[list[Report], tuple[bytes, ...]]:
    reports, posts, withheld = [], [], list[Post]()
    embedded: dict[str, Post] = {}
    for chunk in chunks:
        reading = Reading(chunk, contents=job.fill)
        for post in chain.from_iterable(content.embedded for content in reading.contents):
            embedded.setdefault(post.id, post)
        job.spool.leave(reading)
        reports.append(reading.report)
        if reading.report.withheld:
            withheld += (post for post in reading.posts if post.withheld)
        posts += reading.shown if reading.report.withheld else reading.posts
    if job.output and not job.output[1].shows_users:
        for post in posts:
            post.author, post.mentions = NOBODY, ()  # spares packing them
    spare = list(embedded.values())
    job.spool.put(spare)
    marks = parcel(withheld, join=job.join) if withheld else b""
    return reports, (parcel(posts, join=job.join), marks, parcel(spare, join=job.join))


def _write_batch(job: _Job, task: tuple[int, bytes, list[Path]]) -> int:
    assert job.output
    turns, rendering = job.output
    turn, batch, job.spool.paths = task  # the workers began before the files were known
    conversations = build_conversations(unpack(batch), join=job.join)
    parts, payload = rendering.parts, job.spool.payload
    if rendering.enrichments:
        gc.enable()  # a user's code may make cycles
    turns.write(turn, chain.from_iterable(parts(one, payload) for one in conversations))
    return len(conversations)
