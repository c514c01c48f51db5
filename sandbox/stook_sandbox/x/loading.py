"""Reads real posts from files into the world."""

import gzip
import logging
import zlib
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Any

import msgspec

from stook_sandbox.web import Json
from stook_sandbox.x import upgrade
from stook_sandbox.x.model import Post, User
from stook_sandbox.x.shape import FIELDS
from stook_sandbox.x.world import World

log = logging.getLogger(__name__)

_MENTION_FIELDS = ("start", "end", "username", "id")


def load(world: World, path: Path) -> list[str]:
    """The ids of the file's own posts, without those that it only embeds."""
    loader = _Loader(world)
    for place, line in _lines(path):
        try:
            if line.strip():
                loader.record(msgspec.json.decode(line.decode("utf-8-sig")))
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            log.warning("%s: %s is not a whole post or page, and was skipped", path, place)
    _link(world)
    return list(loader.ids)


def _lines(path: Path) -> Iterator[tuple[str, bytes]]:
    from warcio.archiveiterator import ArchiveIterator
    from warcio.exceptions import ArchiveLoadFailed

    name = path.name.lower()
    with (gzip.open if name.endswith(".gz") else open)(path, "rb") as file:
        try:
            if not name.removesuffix(".gz").endswith(".warc"):
                yield from ((f"line {number}", line) for number, line in enumerate(file, 1))
                return
            for number, record in enumerate(ArchiveIterator(file), 1):
                if record.rec_type == "response":
                    for line in record.content_stream().read().splitlines():
                        yield f"a line of record {number}", line
        except (gzip.BadGzipFile, EOFError, zlib.error, ArchiveLoadFailed) as error:
            raise ValueError(f"{path}: the file is damaged, or not what its name says") from error


def _link(world: World) -> None:
    """Fill in what depends on other posts, which may come later or in another file."""
    for post in sorted(world.posts.values(), key=lambda post: post.id):
        post.original = post.original or world.posts.get(post.reference("retweeted") or "")
        if post.legacy:
            parent_id = post.reference("replied_to")
            parent = world.posts[parent_id].fields if parent_id in world.posts else {}
            root_id = parent.get("conversation_id", parent_id or str(post.id))
            post.fields["conversation_id"] = root_id


class _Loader:
    def __init__(self, world: World) -> None:
        self.ids: dict[str, None] = {}
        self._world = world

    def record(self, record: Any) -> None:
        """Take the posts of a line. Counts, users and control lines hold none."""
        if isinstance(record, list):
            for each in record:
                self.record(each)
        elif "statuses" in record:
            self.record(record["statuses"])
        elif "data" in record:
            self._page(record)
        elif "user" in record and ("text" in record or "full_text" in record):
            self._legacy_post(record, listed=True)
        elif "text" in record:
            self._post(record, listed=True)

    def _page(self, page: Json) -> None:
        includes = page.get("includes", {})
        for user in includes.get("users", ()):
            self._user(user)
        self._world.media |= {each["media_key"]: each for each in includes.get("media", ())}
        self._world.places |= {each["id"]: each for each in includes.get("places", ())}
        self._world.polls |= {each["id"]: each for each in includes.get("polls", ())}
        for post in includes.get("tweets", ()):
            self._post(post, listed=False)
        self.record(page["data"])

    def _post(self, given: Json, *, listed: bool) -> None:
        """A v2 post. In a flattened one, the objects that were merged in are taken out again."""
        fields = _only(given, FIELDS["tweet.fields"])
        for name in ("author", "in_reply_to_user"):
            if given.get(name):
                self._user(given[name])
        for reference in given.get("referenced_tweets", ()):
            if "text" in reference:
                self._post(reference, listed=False)
        if references := given.get("referenced_tweets"):
            fields["referenced_tweets"] = [_only(each, ("type", "id")) for each in references]
        if mentions := given.get("entities", {}).get("mentions"):
            for mention in mentions:
                if "name" in mention:
                    self._user(mention)
            plain = [_only(each, _MENTION_FIELDS) for each in mentions]
            fields["entities"] = given["entities"] | {"mentions": plain}
        if attachments := given.get("attachments"):
            self._world.media |= {m["media_key"]: m for m in attachments.get("media", ()) if m}
            if poll := attachments.get("poll"):
                self._world.polls[poll["id"]] = poll
            fields["attachments"] = _only(attachments, attachments.keys() - {"media", "poll"})
        if "full_name" in (geo := given.get("geo", {})):
            self._world.places[geo["id"]] = _only(geo, FIELDS["place.fields"])
            fields["geo"] = _only(geo, ("place_id", "coordinates"))
        author = self._someone(fields.get("author_id", "0"), None)
        self._keep(Post(int(fields["id"]), author, fields, listed))

    def _legacy_post(self, tweet: Json, *, listed: bool) -> None:
        for name in ("retweeted_status", "quoted_status"):
            if "user" in (tweet.get(name) or {}):
                self._legacy_post(tweet[name], listed=False)
        fields = upgrade.post_fields(tweet)
        author = self._world.put_user(upgrade.user_fields(tweet["user"]))
        author.legacy = tweet["user"]
        if "in_reply_to_user_id" in fields:
            self._someone(fields["in_reply_to_user_id"], tweet.get("in_reply_to_screen_name"))
        for mention in fields.get("entities", {}).get("mentions", ()):
            if "id" in mention:
                self._someone(mention["id"], mention["username"])
        self._world.media |= {each["media_key"]: each for each in upgrade.media_fields(tweet)}
        if place := tweet.get("place"):
            self._world.places[place["id"]] = upgrade.place_fields(place)
        self._keep(Post(int(fields["id"]), author, fields, listed, legacy=tweet))

    def _user(self, fields: Json) -> None:
        self._world.put_user(_only(fields, FIELDS["user.fields"]))

    def _someone(self, user_id: str, username: str | None) -> User:
        """The user with that id, or a bare stand-in until the profile turns up."""
        name = username or f"u{user_id[-14:]}"
        bare = {"id": user_id, "username": name, "name": name}
        return self._world.users.get(user_id) or self._world.put_user(bare)

    def _keep(self, post: Post) -> None:
        if post.listed:
            self.ids[str(post.id)] = None
        if post.listed or str(post.id) not in self._world.posts:
            self._world.put(post)


def _only(fields: Json, names: Container[str]) -> Json:
    return {name: value for name, value in fields.items() if name in names}
