"""Accounts and posts, and how the AppView shows them."""

import base64
import hashlib
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime

from stook_sandbox.web import Json

POST = "app.bsky.feed.post"
RICH_TEXT = re.compile(r"https?://\S+|(?<!\S)[#@]\w(?:[\w.-]*\w)?")
_SORTABLE = "234567abcdefghijklmnopqrstuvwxyz"


def stamp(time: datetime, precision: str = "milliseconds") -> str:
    return time.astimezone(UTC).isoformat(timespec=precision).replace("+00:00", "Z")


def tid(number: int) -> str:
    return "".join(_SORTABLE[number >> shift & 31] for shift in range(60, -1, -5))


def base32(data: bytes) -> str:
    return base64.b32encode(data).decode().lower().rstrip("=")


def cid_of(value: object) -> str:
    return "b" + base32(b"\x01\x71\x12\x20" + hashlib.sha256(repr(value).encode()).digest())


@dataclass
class Account:
    did: str
    handle: str
    state: str = "active"  # or "takendown", "deactivated"
    followers: int = 0
    posts: list["Post"] = field(default_factory=list)
    reposts: list[tuple[datetime, "Post"]] = field(default_factory=list)

    def view(self) -> Json:
        avatar = f"https://cdn.bsky.app/img/avatar/plain/{self.did}/{cid_of(self.did)}@jpeg"
        name = self.handle.partition(".")[0].title()
        return {"did": self.did, "handle": self.handle, "displayName": name, "avatar": avatar}


@dataclass(eq=False)
class Post:
    author: Account
    rkey: str
    record: Json
    indexed: datetime
    sort_at: datetime
    parent: "Post | None" = None
    quoted: "Post | None" = None
    deleted: bool = False
    replies: list["Post"] = field(default_factory=list)
    reposters: list[Account] = field(default_factory=list, repr=False)

    @property
    def uri(self) -> str:
        return f"at://{self.author.did}/{POST}/{self.rkey}"

    @property
    def is_visible(self) -> bool:
        return not self.deleted and self.author.state == "active"

    @property
    def ref(self) -> Json:
        return {"uri": self.uri, "cid": cid_of(self.record)}

    def view(self) -> Json:
        view = self._common() | {"record": self.record}
        if self.quoted:
            view["embed"] = {"$type": "app.bsky.embed.record#view", "record": self.quoted._quote()}
        return view

    def view_or_stub(self) -> Json:
        if self.is_visible:
            return {"$type": "app.bsky.feed.defs#postView", **self.view()}
        return {"$type": "app.bsky.feed.defs#notFoundPost", "uri": self.uri, "notFound": True}

    def thread(self, depth: int | None, height: int) -> Json:
        if not self.is_visible:
            return self.view_or_stub()
        node: Json = {"$type": "app.bsky.feed.defs#threadViewPost", "post": self.view()}
        if height and self.parent:
            node["parent"] = self.parent.thread(None, height - 1)
        if depth:
            node["replies"] = [one.thread(depth - 1, 0) for one in self.replies if one.is_visible]
        return node

    def _quote(self) -> Json:
        kind = "app.bsky.embed.record#view"
        if self.is_visible:
            return {"$type": f"{kind}Record", **self._common(), "value": self.record}
        return {"$type": f"{kind}NotFound", "uri": self.uri, "notFound": True}

    def _common(self) -> Json:
        return self.ref | {
            "author": self.author.view(),
            "replyCount": sum(not reply.deleted for reply in self.replies),
            "repostCount": len(self.reposters),
            "likeCount": 0,
            "quoteCount": 0,
            "indexedAt": stamp(self.indexed),
            "labels": [],
        }
