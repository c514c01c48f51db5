"""Accounts and posts. Each exists once; every server that holds one gives it an id of its own."""

import re
from dataclasses import dataclass, field
from datetime import datetime
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stook_sandbox.mastodon.instance import Instance

OPEN = ("public", "unlisted")
_HASHTAG = re.compile(r"(?<![\w/])#(\w+)")


@dataclass(eq=False)
class Account:
    home: "Instance"
    name: str
    suspended: bool = False
    followers: int | None = None
    moved_to: "Account | None" = None

    @property
    def url(self) -> str:
        return f"{self.home.url}/@{self.name}"

    @property
    def uri(self) -> str:
        return f"{self.home.url}/users/{self.name}"

    @property
    def handle(self) -> str:
        return f"{self.name}@{self.home.host}"


@dataclass(eq=False)
class Status:
    author: Account
    text: str
    created_at: datetime
    visibility: str = "public"
    parent: "Status | None" = None
    boosted: "Status | None" = None
    quoted: "Status | None" = None
    mentions: list[Account] = field(default_factory=list)
    warning: str = ""
    images: int = 0
    edited_at: datetime | None = None
    replies: list["Status"] = field(default_factory=list, repr=False)
    boosts: list["Status"] = field(default_factory=list, repr=False)
    id: str = ""  # on its author's server

    @property
    def tags(self) -> list[str]:
        return list(dict.fromkeys(tag.lower() for tag in _HASHTAG.findall(self.text)))

    @property
    def uri(self) -> str:
        return f"{self.author.uri}/statuses/{self.id}{'/activity' if self.boosted else ''}"

    @property
    def url(self) -> str:
        return self.uri if self.boosted else f"{self.author.url}/{self.id}"
