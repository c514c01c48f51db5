"""Searches and timelines page alike: by token on v2, and by `max_id` on v1.1."""

import re
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Annotated, Any

import msgspec

from stook_archive.files import read_text
from stook_archive.formats.x import snowflake_ms
from stook_archive.ledger import Cursor
from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import BoundRejected, SeedRefused, Transient
from stook_harvesters.source import Bounds, Feed, Page
from stook_harvesters.sources.x.client import POST_PRICE_USD, V1_FIELDS, V2_FIELDS, Params, XClient
from stook_harvesters.sources.x.errors import Error, error_of, parse
from stook_messages.errors import StookError

RECENT = timedelta(days=7)


class _Post(msgspec.Struct, gc=False):
    id: int | Annotated[str, msgspec.Meta(pattern="^[0-9]{1,19}$")]


class _Meta(msgspec.Struct):
    next_token: str | None = None


class _V2Page(msgspec.Struct):
    data: list[_Post] | None = None
    meta: _Meta | None = None
    errors: list[Error] = []


class _V1Search(msgspec.Struct):
    statuses: list[_Post]


V2_PAGE = msgspec.json.Decoder(_V2Page)
_V1_PAGE: msgspec.json.Decoder[_V1Search | list[_Post]] = msgspec.json.Decoder(
    _V1Search | list[_Post]
)


@dataclass(kw_only=True)
class XFeed(Feed):
    client: XClient
    path: str
    params: Params
    account: str | None = None  # for a timeline: "uid" or "token", as the seed names it


@dataclass(kw_only=True)
class V2Feed(XFeed):
    fewest: int = 10  # the smallest page that the endpoint gives
    token_name: str = "next_token"
    _sent: Bounds = field(default_factory=Bounds)

    def fetch(self, bounds: Bounds, wanted: int | None) -> Reply:
        self._sent = bounds
        paging: Params = {
            "max_results": max(self.fewest, min(wanted or 100, 100)),
            "since_id": bounds.after,
            "until_id": bounds.before,
            # X refuses an id and a time for the same end.
            "start_time": None if bounds.after else _stamp(bounds.since),
            "end_time": None if bounds.before else _stamp(self.end),
            self.token_name: bounds.token,
        }
        return self.get({**self.params, **V2_FIELDS, **paging})

    def get(self, params: Params) -> Reply:
        return self.client.get(self.path, params)

    def read(self, reply: Reply) -> Page:
        if reply.status == 400:
            self._check_bounds(reply)
        page = parse(reply, V2_PAGE)
        if page.data is None and page.meta is None:
            raise _refusal(page.errors[0] if page.errors else Error(), self.account)
        posts = page.data or []
        token = page.meta.next_token if page.meta else None
        return page_of(posts, token or None, cost_usd=len(posts) * POST_PRICE_USD)

    def _check_bounds(self, reply: Reply) -> None:
        """Drop a bound only for its age: dropping one that is merely wrong would buy too much."""
        error, sent = error_of(reply), self._sent
        blamed = " ".join(f"{each.parameters} {each.message}" for each in [error, *error.errors])
        if sent.token and re.search("(next|pagination)_token", blamed):
            raise BoundRejected("token", reply.now)
        if not self.window:
            return
        edge = reply.now - self.window + timedelta(minutes=10)
        if sent.before and "until_id" in blamed and _time_of_id(sent.before) < edge:
            raise BoundRejected("before", reply.now)
        if sent.after and "since_id" in blamed and _time_of_id(sent.after) < edge:
            raise BoundRejected("after", reply.now)
        if sent.since and "start_time" in blamed and sent.since < edge:
            raise BoundRejected("since", reply.now)


@dataclass(kw_only=True)
class V1Feed(XFeed):
    most: int = 100

    def fetch(self, bounds: Bounds, wanted: int | None) -> Reply:
        before = bounds.token or bounds.before
        paging: Params = {
            "count": min(wanted or self.most, self.most),
            "since_id": bounds.after,
            "max_id": int(before) - 1 if before else None,
        }
        return self.client.get(self.path, {**self.params, **V1_FIELDS, **paging})

    def read(self, reply: Reply) -> Page:
        if self.account and reply.status in (401, 403, 404):
            error = error_of(reply)
            if not any(code in (32, 89, 215, 453) for code in error.codes):
                raise account_refusal(self.account, v1_reason(reply))
        posts = v1_posts(reply)
        return page_of(posts, str(min(int(post.id) for post in posts)) if posts else None)


def v1_posts(reply: Reply) -> list[_Post]:
    answer = parse(reply, _V1_PAGE)
    return answer if isinstance(answer, list) else answer.statuses


def account_refusal(account: str, reason: str, name: str = "the account") -> SeedRefused:
    """With Social Feed Manager's codes, by which its UI switches seeds off."""
    words = {"not_found": "not found", "unauthorized": "protected", "suspended": "suspended"}
    return SeedRefused(f"{account}_{reason}", f"{name} is {words.get(reason, 'unavailable')}")


def v2_reason(error: Error) -> str:
    if "suspended" in error.detail.lower() or error.title == "Forbidden":
        return "suspended"
    reasons = {"resource-not-found": "not_found", "not-authorized-for-resource": "unauthorized"}
    return reasons.get(error.name, "unknown_error")


def v1_reason(reply: Reply) -> str:
    if 63 in error_of(reply).codes:
        return "suspended"
    return "not_found" if reply.status == 404 else "unauthorized"


def _refusal(error: Error, account: str | None) -> Exception:
    if account and error.name:
        return account_refusal(account, v2_reason(error))
    return Transient("bad_answer", f"X answered with no page of posts: {error.text}")


class SfmState:
    """The `since_id`s that Social Feed Manager left in a collection's `state.json`."""

    def __init__(self, folder: Path) -> None:
        self._path = folder / "state.json"
        self._since_ids: dict[str, Any] = {}
        if self._path.is_file():
            try:
                spaces = msgspec.json.decode(read_text(self._path), type=dict[str, dict[str, Any]])
            except msgspec.DecodeError as error:
                raise StookError(f"{self._path}: {error}") from None
            self._since_ids = spaces.get("twitter_harvester", {}) | spaces.get("__main__", {})

    def cursor(self, seed_id: str, *names: str) -> Cursor | None:
        for name in names:
            since_id = self._since_ids.get(f"{name}.since_id")
            if since_id is None:
                continue
            if not re.fullmatch("[0-9]{1,19}", str(since_id)):
                raise StookError(f"{self._path}: `{name}.since_id` is not a post id")
            return cursor_at(seed_id, str(since_id))
        return None


def cursor_at(seed_id: str, since_id: str) -> Cursor:
    return Cursor(seed=seed_id, newest=since_id, checked=_time_of_id(since_id))


def page_of(posts: list[_Post], next_token: str | None, cost_usd: float = 0.0) -> Page:
    if not posts:
        return Page(next_token=next_token)
    ids = [int(post.id) for post in posts]
    oldest = str(min(ids))
    return Page(len(ids), str(max(ids)), oldest, _time_of_id(oldest), next_token, cost_usd)


def _time_of_id(post_id: str | int) -> datetime:
    return datetime.fromtimestamp(snowflake_ms(int(post_id)) / 1000, UTC)


def _stamp(time: datetime | None) -> str | None:
    return f"{time.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}" if time else None
