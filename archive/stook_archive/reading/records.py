"""Reading the records of a chunk, each in whichever format it has."""

import re
from collections.abc import Callable, Iterable, Iterator
from functools import cached_property
from itertools import accumulate
from typing import TYPE_CHECKING, Any

import msgspec

from stook_archive.formats import x_v1
from stook_archive.formats.base import BadRecord, Content, Format, Page, with_field
from stook_archive.formats.x_v1_skimming import Skimmed, skimmer_for
from stook_archive.post import Post
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.values import MAX_SCRAPS, SCRAP_BYTES, SCRAPS, TOO_DEEP
from stook_archive.reading.walking import Walk
from stook_archive.withheld import withheld_in

if TYPE_CHECKING:
    from stook_archive.care.scrubbing import Scrubber

UNKNOWN = "not a post in any format that Stook reads"

# Escaped backslashes and whole pairs are matched too, so that they are passed over.
_SURROGATE = re.compile(
    rb"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|u([dD][89a-fA-F][0-9a-fA-F]{2}))"
)
_REPLACEMENT = rb"\ufffd"
_STAND_IN = rb"\uFfFd\uFFfD\ufFFd"

_READ = (Post, Content)
_UNREAD = (msgspec.DecodeError, BadRecord, RecursionError)

Found = tuple[Post, Content | None] | BadRecord | int  # a number counts what are not posts


class NotJson(BadRecord):
    pass


class Recogniser:
    """Tries first the formats that it last met."""

    def __init__(self) -> None:
        self.formats: tuple[Format, ...] = (x_v1.TWEET,)  # until a record is something else

    @cached_property
    def _inner(self) -> "Recogniser":
        """For the records of pages, so that a page is not first scanned as one of its posts."""
        return Recogniser()

    def read(self, record: bytes) -> tuple[Format, Post | Page]:
        formats = self.formats
        for format in formats:
            try:
                result = format.read(record)
            except msgspec.ValidationError:
                continue
            if result is not None:
                if format is not formats[0] and (isinstance(result, Post) or result.records):
                    self.formats = (format, *(other for other in formats if other is not format))
                return format, result
        if len(formats) > 1:
            raise BadRecord(_why_not(record))
        self.formats = _all_formats()
        return self.read(record)

    def find(self, record: bytes, *, contents: bool) -> list[Found]:
        """All that one JSON value holds."""
        try:
            return list(self._walk(one_line(record), contents, None))
        except msgspec.DecodeError:
            pass
        # Real posts have half surrogate pairs, which the decoder refuses. Values come from a
        # copy without them, and payloads from a copy in which they can be put back.
        if (mended := without_lone_surrogates(record)) == record:
            raise NotJson("not valid JSON")
        try:
            found = list(self._walk(one_line(mended), contents, None))
            marked = list(self._walk(one_line(hide_lone_surrogates(record)), contents, None))
        except msgspec.DecodeError:
            raise NotJson("not valid JSON") from None
        for item, twin in zip(found, marked, strict=False):
            if isinstance(item, tuple) and isinstance(twin, tuple):
                for post, other in zip(_posts_in(*item), _posts_in(*twin), strict=False):
                    post.payload = restore_lone_surrogates(other.payload)
        return found

    def _at_once(self, record: bytes, context: Any) -> Content | None:
        read_content = self.formats[0].read_content
        try:
            return read_content(record, context) if read_content else None
        except msgspec.ValidationError:  # it may be of another format
            return None

    def _walk(self, record: bytes, contents: bool, context: Any) -> Iterator[Found]:
        try:
            if contents and (whole := self._at_once(record, context)):
                yield whole.post, whole
                return
            format, result = self.read(record)
            if isinstance(result, Post):
                content = format.content(result, context) if contents and format.content else None
                yield result, content
                return
        except BadRecord as error:
            yield error
        except msgspec.ValidationError as error:
            yield BadRecord(str(error))
        except RecursionError:
            yield BadRecord(TOO_DEEP)
        else:
            if result.others or not result.records:
                yield result.others
            records = result.records
            if len(records) > MAX_SCRAPS:
                longer = [inner for inner in records if len(inner) >= SCRAP_BYTES]
                if len(records) - len(longer) > MAX_SCRAPS:
                    yield BadRecord(SCRAPS)
                    records = longer
            for inner in records:
                found = self._inner._walk(inner, contents, result.context)
                yield from _amended(found, result.amend) if result.amend else found


def _all_formats() -> tuple[Format, ...]:
    from stook_archive.formats.table import FORMATS  # slow to import

    return FORMATS


def _amended(found: Iterator[Found], amend: Callable[[Post], None]) -> Iterator[Found]:
    for item in found:
        if isinstance(item, tuple):
            amend(item[0])
        yield item


def _why_not(record: bytes) -> str:
    """Name the field at fault, if the record has the look of a post."""
    if record.startswith(b"{") and re.search(rb'"(?:text|full_text|body)"', record):
        for format in _all_formats():
            try:
                format.read(record)
            except msgspec.ValidationError as error:
                return f"{UNKNOWN}: {error}"
    return UNKNOWN


def _posts_in(post: Post, content: Content | None) -> tuple[Post, ...]:
    return (post, *content.embedded) if content else (post,)


def one_line(record: bytes) -> bytes:
    """Raises DecodeError if it has line breaks and is not JSON."""
    if 10 not in record and 13 not in record:
        return record
    try:
        return msgspec.json.format(record, indent=-1)
    except msgspec.DecodeError:
        return restore_lone_surrogates(msgspec.json.format(hide_lone_surrogates(record), indent=-1))


def is_json(record: bytes) -> bool:
    try:
        msgspec.json.decode(without_lone_surrogates(record), type=msgspec.Raw)
    except (msgspec.DecodeError, RecursionError):
        return False
    return True


def without_lone_surrogates(record: bytes) -> bytes:
    """JSON that msgspec can decode: each half of a surrogate pair becomes U+FFFD."""
    return _SURROGATE.sub(lambda match: _REPLACEMENT if match[1] else match[0], record)


def hide_lone_surrogates(record: bytes) -> bytes:
    return _SURROGATE.sub(lambda match: _STAND_IN + match[1] if match[1] else match[0], record)


def restore_lone_surrogates(record: bytes) -> bytes:
    return record.replace(_STAND_IN, rb"\u")


_recogniser = Recogniser()


def parse_post(payload: bytes) -> Post:
    """Read a `Post.payload` back. Raises BadRecord for anything else."""
    try:
        post = _recogniser.formats[0].read(payload)
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        post = None
    return post if isinstance(post, Post) else _only(payload, contents=False)[0]


def parse_content(payload: bytes) -> Content:
    """The content of a `Post.payload`, without what only its page said."""
    if not (content := _only(payload, contents=True)[1]):
        raise BadRecord("the post is withheld")
    return content


def _only(payload: bytes, *, contents: bool) -> tuple[Post, Content | None]:
    if not is_utf8(payload):
        raise BadRecord("not UTF-8 text")
    match [item for item in _recogniser.find(payload, contents=contents) if item]:
        case [tuple() as only]:
            return only
        case [BadRecord() as error]:
            raise error
    raise BadRecord("not a single post")


def is_utf8(data: bytes) -> bool:
    try:
        return data.isascii() or bool(data.decode())
    except UnicodeDecodeError:
        return False


class Reading(Walk):
    """The posts of one chunk, and their contents if asked for.

    With a shape to `skim` contents as, v1.1 tweets may come without payloads and offsets.
    """

    def __init__(self, chunk: Chunk, *, contents: bool, skim: type[Skimmed] | None = None) -> None:
        super().__init__(chunk)
        self.posts: list[Post] = []
        self.offsets: list[int] = []  # of each payload in the chunk; -1 if it is not there as it is
        self.contents: list[Content] = []
        self._with_contents = contents
        self._skimmer = skimmer_for(skim) if skim else None
        self._all_utf8 = is_utf8(self._data)
        self._simple = self._all_utf8 and not chunk.owner
        self._scrubber = self._scrubber_if_needed() if chunk.withheld_by else None
        self.walk()
        if aliased := [post for post in self.posts if post.aliases]:
            for settle in filter(None, (format.settle for format in _all_formats())):
                settle(aliased, chunk.source.url)
        self.report.posts = len(self.posts) - self.report.withheld
        self.report.recognised |= bool(self.posts)

    @property
    def shown(self) -> list[Post]:
        """The posts, without what holds the place of those that are withheld."""
        return [post for post in self.posts if not post.withheld]

    def _scrubber_if_needed(self) -> "Scrubber | None":
        from stook_archive.care.scrubbing import Scrubber

        assert self.chunk.withheld_by
        scrubber = Scrubber(withheld_in(self.chunk.withheld_by), self.chunk.source.url)
        if scrubber.look_through(self._data) or self.chunk.owner:
            self._simple = False
            return scrubber
        return None

    def take_run(self, position: int) -> int:
        """Read lines while each is one post in the last format met. Most input is all like that."""
        data, read = self._data, self._quick_reader(_recogniser.formats[0])
        if read is None:
            return position
        find, found, offsets = data.find, [], []
        try:
            while (end := find(b"\n", position)) > 0 and data[position] == 123:
                line = data[position:end].rstrip()
                if 13 in line or type(one := read(line)) not in _READ:
                    break
                found.append(one)
                offsets.append(position)
                position = end + 1
        except _UNREAD:
            pass  # the line is read again, with care
        self._keep(found, offsets)
        self.report.lines += len(found)
        return position

    def take_line(self, line: bytes, offset: int) -> bool:
        return self._take_tweets(line, offset) or super().take_line(line, offset)

    def take_all(self, records: list[bytes], offsets: list[int]) -> bool:
        read = self._quick_reader(_recogniser.formats[0])
        return read is not None and self._take_posts(read, records, offsets)

    def _take_tweets(self, line: bytes, offset: int) -> bool:
        """Take a page of v1.1 tweets whole, or leave it all to be read with care."""
        if not (read := self._quick_reader(x_v1.TWEET)):
            return False
        try:
            if self._skimmer:
                self._keep(found := self._skimmer.page(line), ())
                return bool(found)
            start, records = x_v1.cut_page(line)
        except _UNREAD:
            return False
        if not records or 13 in line or any(record[-1] != 125 for record in records):  # `}`
            return False
        offsets = accumulate([len(record) + 1 for record in records[:-1]], initial=offset + start)
        return self._take_posts(read, records, offsets)

    def _take_posts(
        self, read: Callable[[bytes], Any], records: list[bytes], offsets: Iterable[int]
    ) -> bool:
        try:
            found = list(map(read, records))
        except _UNREAD:
            return False
        if not set(map(type, found)).issubset(_READ):
            return False
        self._keep(found, offsets)
        return True

    def _quick_reader(self, format: Format) -> Callable[[bytes], Any] | None:
        if not (self._simple and format.content):
            return None
        if self._skimmer and format is x_v1.TWEET:
            return self._skimmer.tweet
        return format.read_content if self._with_contents else format.read

    def _keep(self, found: list[Any], offsets: Iterable[int]) -> None:
        self.offsets += offsets
        if self._with_contents:
            source = self.chunk.source
            for content in found:
                content.source = source
            self.contents += found
            found = [content.post for content in found]
        self.posts += found

    def take(self, record: bytes, offset: int) -> bool:
        report, owner = self.report, self.chunk.owner
        if not (self._all_utf8 or is_utf8(record)):
            report.rejects.append((report.lines, "not UTF-8 text"))
            return True
        whole = with_field(record, b"user", owner) if owner else record
        try:
            if self._scrubber and (owner or self._scrubber.suspects(offset, offset + len(record))):
                whole = self._scrubber.record(whole)
            found = _recogniser.find(whole, contents=self._with_contents)
        except NotJson:
            return False
        except RecursionError:
            found = [BadRecord(TOO_DEEP)]
        for item in found:
            if isinstance(item, tuple):
                post, content = item
                report.withheld += post.withheld
                self.posts.append(post)
                self.offsets.append(offset if post.payload is record else -1)
                if content:
                    content.source = self.chunk.source
                    self.contents.append(content)
            elif isinstance(item, int):
                report.others += item
                report.recognised = True
            else:
                report.rejects.append((report.lines, str(item)))
        return True
