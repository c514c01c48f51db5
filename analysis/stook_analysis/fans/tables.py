"""The old scripts' CSV files, in and out."""

import csv
import io
import json
import re
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from pathlib import Path

from stook_analysis.export.delimited import as_text_cell
from stook_analysis.fans.facts import Page, Story
from stook_analysis.fans.notes import Mapped, Note, Scored
from stook_analysis.fans.pool import Pool
from stook_analysis.fans.study import Feature, moment
from stook_archive.files import read_text
from stook_archive.formats import x
from stook_archive.tables import read_rows
from stook_messages.errors import StookError

MAX_BYTES = 2**28
_TAXONOMIES = ("event", "location", "organization", "person", "section", "story_type", "topic")
_KEPT = ("w_authors", "w_genre", "w_id", "w_show")
_POST_COLUMNS = sorted(
    [f"t_{name}" for name in ("date", "favorites", "hashtags", "id", "mentions", "retweets")]
    + ["t_text", "t_url", "w_date", "w_link", "w_title", *_KEPT]
    + [f"w_tags_{name}" for name in _TAXONOMIES]
)
_SCORE_COLUMNS = ("follower", "influencer", "mention", "score", "t_id")
_HEADER_WITHIN = 20  # rows
_COUNT = re.compile(r"(\d{1,18}|\d{1,3}([,\s'’_])\d{3}(?:\2\d{3}){0,4})(?:[.,]00?)?")
_GUARDED = re.compile(r"'(?=[\t\r]|\s*[-=+@＝＋－＠])")

_Lines = Iterator[tuple[int, list[str]]]


class _Row:
    def __init__(self, place: str, cells: dict[str, str]) -> None:
        self._place, self._cells = place, cells

    def text(self, name: str) -> str:
        return _unguarded(self._cells.get(name, ""))

    def count(self, name: str, default: int | None = None) -> int:
        if not (text := self.text(name)) and default is not None:
            return default
        if not (found := _COUNT.fullmatch(text)):
            raise self.error(name, "not a whole number")
        return int(re.sub(r"\D", "", found[1]))

    def post_id(self) -> str:
        text = self.text("t_id").removeprefix("'").removeprefix('="').removesuffix('"')
        if not re.fullmatch(r"[0-9]{1,20}|(?:at|https?)://\S+", text):
            hint = "; was it rounded on saving?" if text[:1].isdecimal() else ""
            raise self.error("t_id", f"not a post's id{hint}")
        return text

    def names(self, name: str) -> tuple[str, ...]:
        """A JSON array without its brackets, or names with commas between them."""
        found: list[object] = [*(text := self.text(name)).split(",")]
        if text.startswith(('"', "[")):
            try:
                found = json.loads(text if text[0] == "[" else f"[{text}]", strict=False)
            except (ValueError, RecursionError):
                raise self.error(name, 'not a list such as "Birds","City Life"') from None
        names = (str(each).encode(errors="replace").decode().strip() for each in found)
        return tuple(dict.fromkeys(filter(None, names)))

    def time_ms(self) -> int:
        """An id from X tells the time better than a date that a spreadsheet has respelt."""
        text, post_id = self.text("t_date"), self.post_id()
        is_timed = post_id.isdecimal() and int(post_id) >= 2**40
        with suppress(ValueError, OverflowError):
            time = datetime.fromisoformat(text)
            if not is_timed or re.search(r":\d\d:\d\d", text):
                return round(time.replace(tzinfo=time.tzinfo or UTC).timestamp() * 1000)
        if not is_timed:
            raise self.error("t_date", "not a time such as 2031-05-04 09:30:00")
        return x.snowflake_ms(post_id) // 1000 * 1000

    def error(self, name: str, why: str) -> StookError:
        return StookError(f"{self._place}: `{name}` is {self.text(name)[:40]!r}, {why}")


def read_files(
    posts: Sequence[Path], scores: Sequence[Path], mappings: Sequence[Path] = ()
) -> Note:
    stories, pages = [], {}
    for row in _rows(posts, ["t_id"], ["t_text", "t_hashtags", "w_tags_section", "w_tags_topic"]):
        story, page = _story(row)
        stories.append(story)
        if page:
            pages[page.url] = page
    rows = [_scored(row) for row in _rows(scores, ["influencer", "follower", "mention", "t_id"])]
    chosen = tuple(dict.fromkeys(story.id for story in stories))
    matrices = list(map(_matrix, mappings))
    return Note(
        chosen=chosen,
        pages=pages,
        stories=tuple(stories),
        scores=tuple(rows),
        labels=tuple(label for labels, _ in matrices for label in labels),
        matrix=tuple(row for _, some in matrices for row in some),
    )


def _matrix(path: Path) -> tuple[list[str], list[Mapped]]:
    """Its header is the first row with no name in the first column."""
    rows, found = _table(path), []
    header = next((cells for _, cells in islice(rows, _HEADER_WITHIN) if not cells[0]), [])
    labels = [_unguarded(cell) for cell in header[1:] if cell]
    if not labels or {"t_id", "influencer"} & set(labels):
        raise StookError(f"{path}: no header of a matrix, such as `,#Owls,Birds,News`")
    if len(set(labels)) < len(labels):
        raise StookError(f"{path}: two columns are named {Counter(labels).most_common()[0][0]!r}")
    for place, cells in _body(path, rows, header):
        if cells == header or not any(cells[1:]):
            continue
        row = _Row(place, dict(zip(map(_unguarded, header[1:]), cells[1:], strict=False)))
        if not (handle := _unguarded(cells[0]).removeprefix("@")):
            raise StookError(f"{place}: no name in the first column")
        found.append(Mapped(handle, {one: n for one in labels if (n := row.count(one, 0))}))
    if found and "total" in found[-1].handle.lower():  # a spreadsheet's, if the sums bear it out
        sums = {one: sum(row.cells.get(one, 0) for row in found[:-1]) for one in labels}
        if found[-1].cells == {one: n for one, n in sums.items() if n}:
            found.pop()
    return labels, found


def _table(path: Path) -> _Lines:
    if path.stat().st_size > MAX_BYTES:
        raise StookError(f"{path}: larger than {MAX_BYTES >> 20} MB")
    return read_rows(read_text(path), path, comments=False)


def _body(path: Path, rows: _Lines, header: list[str]) -> Iterator[tuple[str, list[str]]]:
    for line, cells in rows:
        if cells[0].startswith("#") and not any(cells[1:]):
            continue
        if any(cells[len(header) :]):
            raise StookError(f"{path}, line {line}: more cells than the header has")
        yield f"{path}, line {line}", cells


def _unguarded(text: str) -> str:
    return text[1:] if _GUARDED.match(text) else text


def _rows(paths: Sequence[Path], needed: list[str], one_of: Sequence[str] = ()) -> Iterator[_Row]:
    for path in paths:
        header = _header(path, rows := _table(path), needed, one_of)
        for place, cells in _body(path, rows, header):
            row = dict(zip(header, cells, strict=False))
            if _column(row.get("t_id", "")) != "t_id":  # joined files repeat the header
                yield _Row(place, row)


def _header(path: Path, rows: _Lines, needed: list[str], one_of: Sequence[str]) -> list[str]:
    for _, cells in islice(rows, _HEADER_WITHIN):
        header = list(map(_column, cells))
        if set(needed) <= set(header) and (not one_of or set(one_of) & set(header)):
            return header
    names = ", ".join([*needed, *one_of[:1]])
    raise StookError(f"{path}: no header with the columns {names}")


def _column(cell: str) -> str:
    name = re.sub(r"[\s-]+", "_", cell.lower())
    return name.removesuffix("s") if name in ("followers", "mentions") else name


def _story(row: _Row) -> tuple[Story, Page | None]:
    post_id, link = row.post_id(), row.text("w_link") or row.text("t_url")
    terms = {name: found for name in _TAXONOMIES if (found := row.names(f"w_tags_{name}"))}
    url = x.post_url(post_id) if post_id.isdecimal() else post_id
    page = None
    if terms or row.text("w_title"):
        link = link or url
        cells = {name: row.text(name) for name in (*_KEPT, "t_url") if row.text(name)}
        page = Page(link, row.text("w_title"), row.text("w_date").strip('"'), terms, cells=cells)
    story = Story(
        post_id,
        row.time_ms(),
        url,
        row.text("t_text"),
        tuple(tag.removeprefix("#") for tag in row.names("t_hashtags")),
        tuple(name.removeprefix("@") for name in row.names("t_mentions")),
        (link,) if link else (),
        reposts=row.count("t_retweets", 0),
        likes=row.count("t_favorites", 0),
        seen_ms=1,
    )
    return story, page


def _scored(row: _Row) -> Scored:
    if not (handle := row.text("influencer").removeprefix("@")):
        raise row.error("influencer", "not a name")
    followers, mentions = row.count("follower"), row.count("mention")
    score = row.count("score", followers * mentions)
    if score >= 2**63:
        raise row.error("follower", "too large")
    return Scored(handle, row.post_id(), followers, mentions, score)


def posts_csv(pool: Pool, stories: Iterable[Story]) -> bytes:
    rows = (_post_cells(pool, story) for story in stories)
    table = ([row.get(name, "") for name in _POST_COLUMNS] for row in rows)
    return _csv(["", *_POST_COLUMNS], ([index, *row] for index, row in enumerate(table)))


def _post_cells(pool: Pool, story: Story) -> dict[str, object]:
    cells: dict[str, object] = {
        "t_date": f"{moment(story.time_ms):%Y-%m-%d %H:%M:%S}",
        "t_favorites": story.likes,
        "t_hashtags": ",".join(story.hashtags),
        "t_id": story.id,
        "t_mentions": ",".join(story.mentions),
        "t_retweets": story.reposts,
        "t_text": story.text,
        "t_url": story.links[0] if story.links else "",
    }
    for page in pool.pages_of(story)[:1]:
        features = dict.fromkeys(pool.features_of(story))
        terms = page.terms | {
            kind: tuple(one.name for one in features if one.kind == kind)
            for kind in ("section", "topic")
        }
        cells |= {f"w_tags_{name}": _bare_array(names) for name, names in terms.items()}
        cells |= {"w_link": page.url, "w_title": page.title, **page.cells}
        cells["w_date"] = _bare_array([page.published] if page.published else [])
    return cells


def _bare_array(names: Sequence[str]) -> str:
    return json.dumps(names, ensure_ascii=False, separators=(",", ":"))[1:-1]


def scores_csv(pool: Pool) -> bytes:
    rows = (
        (one.person.followers, one.person.handle or one.key, one.mentions, one.score, post_id)
        for one in sorted(pool.scored, key=lambda one: (-one.score, one.key))
        for post_id in one.studied
    )
    return _csv(["", *_SCORE_COLUMNS], ([index, *row] for index, row in enumerate(rows)))


def matrix_csv(pool: Pool) -> bytes:
    """A name that is both a section and a topic has a column for each, such as `topic:News`."""
    names = Counter(map(_plain_label, pool.columns))
    labels = {
        one: _plain_label(one) if names[_plain_label(one)] == 1 else f"{one.kind}:{one.name}"
        for one in pool.columns
    }
    columns = sorted(labels, key=labels.__getitem__)
    places = {feature: place for place, feature in enumerate(columns)}
    lines = [_csv(["", *map(labels.get, columns)], ())]
    for one in (*pool.superfans, *pool.awaiting):
        cells = [b",0.0"] * len(columns)
        for feature, count in pool.cells(one).items():
            cells[places[feature]] = b",%d.0" % count
        lines.append(_csv([one.person.handle or one.key], ())[:-1] + b"".join(cells) + b"\n")
    return b"".join(lines)


def _plain_label(feature: Feature) -> str:
    return f"#{feature.name}" if feature.kind == "hashtag" else feature.name


def _csv(header: Sequence[object], rows: Iterable[Sequence[object]]) -> bytes:
    buffer = io.StringIO()
    writer = csv.writer(buffer, lineterminator="\n")
    for row in (header, *rows):
        # With this terminator, the writer would leave a cell that holds a lone CR unquoted.
        writer.writerow(
            as_text_cell(cell).replace("\r\n", "\n").replace("\r", "\n")
            if isinstance(cell, str)
            else cell
            for cell in row
        )
    return buffer.getvalue().encode()
