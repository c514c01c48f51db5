"""Reading conversation lines back, to use them or to enrich them."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, count
from pathlib import Path
from typing import IO

from msgspec import DecodeError, Raw

from stook_analysis.lines import read_line
from stook_analysis.rendering import Rendering
from stook_analysis.threads import Conversation
from stook_analysis.turns import Turns
from stook_archive.reading import Tally, parse_post
from stook_archive.reading.account import Event
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.containers import events
from stook_archive.reading.pipeline import map_chunks
from stook_archive.reading.records import is_json, is_utf8, one_line
from stook_archive.reading.walking import Report, Walk
from stook_archive.reading.workers import Workers
from stook_messages.errors import StookError

MAX_LINE_BYTES = 2**31

Line = tuple[Conversation, dict[str, Raw]]  # with its other fields, undecoded


def read_conversations(paths: Sequence[Path], tally: Tally) -> Iterator[Line]:
    """The conversations that `stook threads` wrote, in their order."""
    for lines in map_chunks(events(paths, MAX_LINE_BYTES), tally, Workers(None, 1), _read):
        yield from lines


def rewrite_conversations(
    paths: Sequence[Path], tally: Tally, output: IO[bytes], rendering: Rendering
) -> None:
    """Write conversations again. Fields that the rendering does not set are kept."""
    with Turns(output) as turns, Workers((turns, rendering), turns.writers) as workers:
        for turn in map_chunks(_numbered(events(paths, MAX_LINE_BYTES)), tally, workers, _rewrite):
            turns.begin(turn)


class _Lines(Walk):
    def __init__(self, chunk: Chunk) -> None:
        super().__init__(chunk)
        self.lines: list[Line] = []
        self.walk()
        self.report.posts = len(self.lines)
        self.report.recognised |= bool(self.lines)

    def take(self, record: bytes, offset: int) -> bool:
        try:
            if not is_utf8(record):
                raise StookError("not UTF-8 text")
            self.lines.append(read_line(one_line(record), parse_post))
        except (StookError, DecodeError, RecursionError) as error:
            if not is_json(record):
                return False
            self.report.rejects.append((self.report.lines, str(error)))
        return True


def _read(state: None, chunks: list[Chunk]) -> tuple[list[Report], list[Line]]:
    read = [_Lines(chunk) for chunk in chunks]
    return [one.report for one in read], [line for one in read for line in one.lines]


def _numbered(met: Iterable[Event]) -> Iterator[Event]:
    numbers = count()
    for event in met:
        if isinstance(event, Chunk):
            event.label = next(numbers)
        yield event


def _rewrite(state: tuple[Turns, Rendering], chunks: list[Chunk]) -> tuple[list[Report], int]:
    """Gives the turn that comes next."""
    if not chunks:
        return [], 0
    turns, rendering = state
    reports, lines = _read(None, chunks)
    parts = (rendering.parts(conversation, kept=kept) for conversation, kept in lines)
    turns.write(chunks[0].label, chain.from_iterable(parts))
    return reports, chunks[-1].label + 1
