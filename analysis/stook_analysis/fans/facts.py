"""What is known of an account's posts and of people. Adding a fact twice changes nothing."""

from array import array
from collections.abc import Iterable
from zlib import crc32

from msgspec import Struct
from msgspec.structs import replace

PROTECTED, GONE, FETCHED = "protected", "gone", "fetched"

_MOST_MENTIONS = 63
_LATEST_MS = 2**42 - 1


class Story(Struct, frozen=True, omit_defaults=True, gc=False):
    """One of the account's posts."""

    id: str = ""
    time_ms: int = 0
    url: str = ""
    text: str = ""
    hashtags: tuple[str, ...] = ()
    mentions: tuple[str, ...] = ()
    links: tuple[str, ...] = ()
    aliases: tuple[str, ...] = ()
    reposts: int = 0
    likes: int = 0
    seen_ms: int = 0  # 0 where only a repost has named it

    def with_copy(self, other: "Story") -> "Story":
        """The latest copy has the words. Counts only grow, since a far server knows of fewer."""
        return replace(
            max(self, other, key=lambda each: (each.seen_ms, each.text, -each.time_ms)),
            aliases=tuple(sorted({*self.aliases, *other.aliases})),
            reposts=max(self.reposts, other.reposts),
            likes=max(self.likes, other.likes),
        )


class Page(Struct, frozen=True, omit_defaults=True):
    """The article that a link leads to."""

    url: str
    title: str = ""
    published: str = ""
    terms: dict[str, tuple[str, ...]] = {}  # by taxonomy
    text: str = ""
    cells: dict[str, str] = {}  # what only an old CSV file says of it


class Person(Struct, array_like=True, gc=False):
    handle: str | None = None
    followers: int | None = None
    seen_ms: int = 0  # when those two were
    protected: bool = False
    marks: bytes = b""  # their latest posts
    mentions: int = 0  # in those
    reposts: dict[str, int] = {}  # the time of each, by post; 0 where a list gave none
    stated: tuple[int, int] | None = None  # mentions and score, from a CSV file
    cells: dict[str, int] | None = None  # by label, from a matrix file

    def see(self, handle: str | None, followers: int | None, seen_ms: int) -> bool:
        """The latest sighting wins, but one with a count of followers beats one without."""
        sighting = followers is not None, seen_ms, followers or 0, handle or ""
        known = self.followers is not None, self.seen_ms, self.followers or 0, self.handle or ""
        if is_news := sighting >= known:
            self.handle, self.followers, self.seen_ms = handle, followers, seen_ms
        return is_news

    def add_repost(self, post_id: str, time_ms: int) -> None:
        self.reposts[post_id] = max(time_ms, self.reposts.get(post_id, 0))

    def add_marks(self, marks: Iterable[int], window: int) -> None:
        # Of two versions of an edited post, the one with more mentions sorts last, and stays.
        by_post = {mark >> 6: mark for mark in sorted([*marks, *array("Q", self.marks)])}
        kept = array("Q", by_post.values())[-window:]
        self.marks, self.mentions = kept.tobytes(), sum([mark & _MOST_MENTIONS for mark in kept])

    def mentions_before(self, time_ms: int) -> int:
        marks = array("Q", self.marks)
        return sum(mark & _MOST_MENTIONS for mark in marks if mark >> 22 < time_ms)


def mark(post_id: str, time_ms: int, mentions: int) -> int:
    """A post in 64 bits, which sort by time: enough to count it once, and a million fit in 8 MB."""
    name = crc32(post_id.encode()) & 0xFFFF
    return min(max(time_ms, 0), _LATEST_MS) << 22 | name << 6 | min(mentions, _MOST_MENTIONS)


class Facts(Struct):
    stories: dict[str, Story] = {}
    pages: dict[str, Page] = {}  # by link
    people: dict[str, Person] = {}  # by id or, from a CSV file, by @handle
    chosen: dict[str, int] = {}  # the posts of the ranges studied, and when each was last chosen
    listed: dict[str, int] = {}  # when each post's reposters were
    states: dict[str, str] = {}  # of the people whose timelines were asked for
    asked: dict[str, int] = {}  # and when
    drawn: dict[str, bool] = {}  # other collections, and whether all their posts are chosen
    read_to: dict[str, int] = {}  # by WARC
    labels: dict[str, bool] = {}  # the columns of matrix files

    def person(self, key: str) -> Person:
        if (found := self.people.get(key)) is None:
            found = self.people[key] = Person()
        return found

    def add_story(self, story: Story) -> None:
        known = self.stories.get(story.id)
        self.stories[story.id] = known.with_copy(story) if known else story
