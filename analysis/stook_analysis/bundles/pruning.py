"""Pruning: a run's pages reduced to one row for each candidate and post."""

import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import msgspec

from stook_analysis.bundles.config import Race
from stook_analysis.bundles.folders import RunFiles, remove
from stook_analysis.bundles.pages import page_paths, read_page, term_of
from stook_analysis.bundles.pruned_files import Row, read_rows
from stook_analysis.bundles.withholding import Withholding
from stook_archive.files import make_folder, replacing
from stook_archive.formats import x
from stook_archive.reading import BadRecord, Content, usable_cores
from stook_archive.reading.pipeline import TASK_BYTES
from stook_archive.reading.records import Recogniser, is_utf8
from stook_archive.reading.workers import Workers
from stook_messages.errors import StookError

Id = int | str  # X's are numbers, as SMET wrote them
_NO_ORIGINAL = (None,) * 8
_encode = msgspec.json.Encoder().encode
_recogniser = Recogniser()


class _Row(msgspec.Struct, gc=False):
    """A row up to `candidate` and `qs`, which only the whole run can give."""

    id: Id
    text: str
    date: str
    fav: int | None
    rtc: int | None
    u: str | None
    uid: Id | None
    ufol: int | None
    hashtags: tuple[str, ...]
    rt_id: Id | None
    rt_text: str | None
    rt_date: str | None
    rt_fav: int | None
    rt_rtc: int | None
    rt_u: str | None
    rt_uid: Id | None
    rt_ufol: int | None


@dataclass
class _PrunedPage:
    query: str | None
    rows: list[tuple[Id, bytes]] = field(default_factory=list)
    rejects: list[str] = field(default_factory=list)


class Owners:
    """Which candidates a page belongs to."""

    def __init__(self, race: Race | None, former: Callable[[], Iterable[tuple[str, str]]]) -> None:
        candidates = race.candidates if race else ()
        self._pairs = [(term, one.name) for one in candidates for term in one.terms]
        self._former = former
        self._known: dict[str | None, list[str]] = {}

    def of(self, query: str | None) -> list[str]:
        if query not in self._known:
            term = term_of(query)
            self._known[query] = _naming(term, self._pairs) or _naming(term, [*self._former()])
        return self._known[query]


def _naming(term: str, pairs: Sequence[tuple[str, str]]) -> list[str]:
    names = {name for known, name in pairs if known == term}
    return sorted(names or {name for known, name in pairs if known.casefold() == term.casefold()})


def prune_run(
    run: RunFiles, owners: Owners, withholding: Withholding, warn: Callable[[str], None]
) -> int:
    """Write the pruned file, and give the number of its rows."""
    held: dict[str | None, dict[Id, list[bytes]]] = {}  # each row's start, and then its queries
    with Workers(withholding, usable_cores()) as workers:
        for pages in workers.map(_prune_pages, _batches(page_paths(run.raw))):
            for page in pages:
                for reject in page.rejects:
                    warn(reject)
                query = _encode(page.query)
                candidates: Sequence[str | None] = owners.of(page.query)
                for candidate in candidates or [None]:
                    rows = held.setdefault(candidate, {})
                    for post_id, row in page.rows:
                        rows.setdefault(post_id, [row]).append(query)
    _write(run, _finished(held))
    return sum(map(len, held.values()))


def withhold_from(run: RunFiles, withholding: Withholding) -> int:
    """Take withheld rows out of a pruned file, and give their number."""
    hidden = [withholding.hides_row(row) for row in read_rows(run, Row)]
    if any(hidden):
        rows = zip(read_rows(run, msgspec.Raw), hidden, strict=True)
        _write(run, (bytes(row) for row, is_hidden in rows if not is_hidden))
    return sum(hidden)


def _write(run: RunFiles, rows: Iterable[bytes]) -> None:
    run.drop_summaries()
    make_folder(run.pruned.parent)
    with replacing(run.pruned) as file:
        file.write(b"[")
        file.writelines(b"," + row if number else row for number, row in enumerate(rows))
        file.write(b"]\n")
    remove(run.pruned_parts)


def _finished(held: Mapping[str | None, Mapping[Id, list[bytes]]]) -> Iterator[bytes]:
    for candidate in sorted(held, key=lambda name: name or ""):
        rows, name = held[candidate], _encode(candidate)
        numbers = sorted([post_id for post_id in rows if isinstance(post_id, int)])
        for post_id in numbers + sorted([one for one in rows if isinstance(one, str)]):
            start, *queries = rows[post_id]
            yield b'%b,"candidate":%b,"qs":[%b]}' % (start, name, b",".join(queries))


def _batches(paths: list[Path]) -> Iterator[list[Path]]:
    batch, size = [], 0
    for path in paths:
        batch.append(path)
        if (size := size + path.stat().st_size) >= TASK_BYTES:
            yield batch
            batch, size = [], 0
    yield batch


def _prune_pages(withholding: Withholding, paths: list[Path]) -> list[_PrunedPage]:
    return [_prune_page(withholding, path) for path in paths]


def _prune_page(withholding: Withholding, path: Path) -> _PrunedPage:
    search, data = read_page(path)
    if not is_utf8(data):
        raise StookError(f"{path}: not UTF-8 text; mend or move it")
    page = _PrunedPage(search.encoded_query)
    for number, found in enumerate(_recogniser.find(data, contents=True), 1):
        if isinstance(found, BadRecord):
            page.rejects.append(f"{path}, record {number}: {found}")
        elif isinstance(found, tuple) and (content := found[1]) and not withholding.hides(content):
            row = _row(content)
            page.rows.append((row.id, _encode(row)[:-1]))
    return page


def _row(content: Content) -> _Row:
    text, hashtags = content.own_words or (content.text, content.hashtags)
    original: tuple[Any, ...] = _NO_ORIGINAL
    if reposted := content.reposted:
        original = _facts(reposted, reposted.text)
    elif content.reposted_id:  # the page did not include it
        original = (_id(content, content.reposted_id), *_NO_ORIGINAL[1:])
    return _Row(*_facts(content, text or content.text), hashtags, *original)  # type: ignore[call-arg]


def _facts(content: Content, text: str) -> tuple[Any, ...]:
    post = content.post
    return (
        _id(content, post.id),
        text,
        content.created_at or _twitter_date(post.time_ms),
        content.like_count,
        content.repost_count,
        content.author_handle,
        _id(content, post.author.user_id),
        content.author_followers,
    )


def _id(content: Content, text: str | None) -> Id | None:
    is_number = content.platform == x.PLATFORM and text and text.isdecimal() and len(text) <= 20
    return int(text) if is_number and text else text


def _twitter_date(unix_ms: int) -> str:
    weekday, month, day, clock, year = time.asctime(time.gmtime(unix_ms // 1000)).split()
    return f"{weekday} {month} {day:0>2} {clock} +0000 {year}"
