"""Users and posts. Both are kept as API v2 objects with every field, in the "tweet" vocabulary."""

import html
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Literal

from stook_sandbox.web import Json

State = Literal["active", "protected", "suspended"]

_SNOWFLAKE_EPOCH = datetime(2010, 11, 4, 1, 42, 54, 657_000, UTC)
_MILLISECOND = timedelta(milliseconds=1)
SEQUENCE_BITS = 22
# Scripts without spaces are split into characters, and each symbol is a word of its own.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_TOKEN = re.compile(rf"[^\W{_UNSPACED}]+|[^\s!-~\u2000-\u206f\ufe0f]")


def first_id_at(time: datetime) -> int:
    return (time - _SNOWFLAKE_EPOCH) // _MILLISECOND << SEQUENCE_BITS


def first_id_after(time: datetime) -> int:
    return first_id_at(time + _MILLISECOND)


def time_of(post_id: int) -> datetime:
    return _SNOWFLAKE_EPOCH + (post_id >> SEQUENCE_BITS) * _MILLISECOND


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).isoformat(timespec="seconds")[:19] + ".000Z"


def tokens(text: str) -> str:
    """The words of `text`, each between spaces, so that `in` finds a word or a phrase."""
    return f" {' '.join(_TOKEN.findall(text.casefold()))} "


@dataclass
class User:
    fields: Json
    state: State = "active"
    legacy: Json | None = None  # the v1.1 object that it was loaded from

    @property
    def id(self) -> str:
        return str(self.fields["id"])

    @property
    def username(self) -> str:
        return str(self.fields["username"])


@dataclass
class Post:
    id: int
    author: User
    fields: Json
    listed: bool = True  # False for context, which searches and timelines leave out
    legacy: Json | None = None  # the v1.1 object that it was loaded from
    original: "Post | None" = None  # what it retweets

    def reference(self, kind: str) -> str | None:
        """The id of the post that this one has `retweeted`, `quoted` or `replied_to`."""
        references = self.fields.get("referenced_tweets", ())
        return next((each["id"] for each in references if each["type"] == kind), None)

    @property
    def whole(self) -> Json:
        """Whatever holds the unclipped `text` and its `entities`."""
        whole: Json = self.fields.get("note_tweet", self.fields)
        return whole

    def entities(self, kind: str) -> list[Json]:
        own: list[Json] = self.whole.get("entities", {}).get(kind, [])
        return own + self.original.entities(kind) if self.original else own

    @property
    def point(self) -> list[float] | None:
        """Longitude, then latitude."""
        geometry: dict[str, list[float]] = self.fields.get("geo", {}).get("coordinates", {})
        return geometry.get("coordinates")

    @cached_property
    def words(self) -> str:
        links = (url.get("expanded_url") or "" for url in self.entities("urls"))
        own = tokens(" ".join([html.unescape(self.whole["text"]), *links]))
        return own + self.original.words if self.original else own


@dataclass
class UserList:
    id: str
    name: str
    owner: str
    private: bool
    members: list[str] = field(default_factory=list)
