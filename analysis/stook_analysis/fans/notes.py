"""What a study did, as `metadata` records in its collection, from which it can be rebuilt."""

from collections import Counter
from collections.abc import Container, Iterator
from typing import Any

import msgspec

from stook_analysis.fans.facts import Facts, Page, Story
from stook_analysis.fans.study import Study
from stook_archive.collection import Collection
from stook_archive.reading.warcs import visit_file
from stook_archive.warc_writer import FANS_NOTE_TYPE, warc_record
from stook_messages.errors import StookError

RUN_TYPE = "fans"


class Scored(msgspec.Struct, frozen=True, gc=False):
    """A row of a scores file. A purge leaves it empty, as it does a story."""

    handle: str = ""
    post_id: str = ""
    followers: int = 0
    mentions: int = 0
    score: int = 0


class Mapped(msgspec.Struct, frozen=True):
    """A row of a matrix file, without its zeros. A purge leaves it empty."""

    handle: str = ""
    cells: dict[str, int] = {}  # by label


class Note(msgspec.Struct, frozen=True, omit_defaults=True):
    study: Study | None = None
    chosen: tuple[str, ...] = ()
    pages: dict[str, Page] = {}  # by link
    drawn: dict[str, bool] = {}
    stories: tuple[Story, ...] = ()  # the rest are from CSV files
    scores: tuple[Scored, ...] = ()
    labels: tuple[str, ...] = ()
    matrix: tuple[Mapped, ...] = ()


def note_record(note: Note) -> bytes:
    return warc_record("metadata", msgspec.json.encode(note), FANS_NOTE_TYPE)


def notes_in(collection: Collection, skipped: Container[str]) -> Iterator[tuple[str, int, Note]]:
    """Each with its WARC's id and time, oldest first."""
    runs = (run for run in collection.runs.values() if run.start.type == RUN_TYPE)
    for warc in (warc for run in runs for warc in run.warcs if warc.id not in skipped):
        for found in visit_file(collection.folder / warc.path, _note_in):
            if not isinstance(found, Note):
                raise StookError(f"the study cannot be read: {found}")
            yield warc.id, round(warc.created.timestamp() * 1000), found


def _note_in(headers: Any, part: Any, place: object) -> Iterator[Note]:
    if headers.get_header("Content-Type") == FANS_NOTE_TYPE:
        yield msgspec.json.decode(b"".join(iter(lambda: part.read(2**20), b"")), type=Note)


def apply_note(facts: Facts, note: Note, time_ms: int) -> None:
    facts.chosen |= dict.fromkeys(note.chosen, time_ms)
    facts.pages |= note.pages
    facts.drawn |= note.drawn
    for story in note.stories:
        if story.id:
            facts.add_story(story)
    # The old script scored a person again for each post. The highest of those scores stands.
    rows = (row for row in note.scores if row.handle)
    for row in sorted(rows, key=lambda row: (row.score, row.followers, row.handle)):
        person = facts.person(f"@{row.handle.lower()}")
        person.handle, person.followers, person.seen_ms = row.handle, row.followers, time_ms
        person.stated = row.mentions, row.score
        person.add_repost(row.post_id, 0)
        facts.listed[row.post_id] = time_ms
    facts.labels |= dict.fromkeys(note.labels, True)
    for mapped in (row for row in note.matrix if row.handle):
        person = facts.person(f"@{mapped.handle.lower()}")
        person.handle = person.handle or mapped.handle
        person.cells = dict(Counter(person.cells) | Counter(mapped.cells))
