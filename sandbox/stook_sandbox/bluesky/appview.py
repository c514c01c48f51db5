"""The AppView's reads."""

import re
from datetime import UTC, datetime

from stook_sandbox.bluesky.pds import refusal
from stook_sandbox.bluesky.world import Account, Post, stamp
from stook_sandbox.web import Json, Refusal, Request

_WORDS = re.compile(r"[#@]?\w+")


class AppView:
    def __init__(self) -> None:
        self.accounts: dict[str, Account] = {}  # by DID and by handle
        self.posts: dict[str, Post] = {}
        self.search_cap = 10_000
        self.depth_cap = 10
        self.anonymous_search = True  # its first page, that is

    def resolve_handle(self, request: Request) -> Json:
        if not (account := self.accounts.get(_required(request, "handle").lower())):
            raise refusal("InvalidRequest", "Unable to resolve handle")
        return {"did": account.did}

    def get_profile(self, request: Request) -> Json:
        account = self.accounts.get(_required(request, "actor"))
        if account is None:
            raise refusal("InvalidRequest", "Profile not found")
        if account.state == "takendown":
            raise refusal("AccountTakedown", "Account has been suspended")
        if account.state == "deactivated":
            raise refusal("AccountDeactivated", "Account is deactivated")
        count = sum(not post.deleted for post in account.posts)
        counts = {"followersCount": account.followers, "followsCount": 0, "postsCount": count}
        return account.view() | counts

    def get_posts(self, request: Request) -> Json:
        uris = [value for name, value in request.query_pairs if name == "uris"]
        if not 0 < len(uris) <= 25:
            raise refusal("InvalidRequest", "Error: uris must have from 1 to 25 elements")
        found = filter(None, map(self.posts.get, dict.fromkeys(uris)))
        return {"posts": [post.view() for post in found if post.is_visible]}

    def get_reposted_by(self, request: Request) -> Json:
        """Profiles without counts, newest first. Inactive accounts leave a page short."""
        post = self.posts.get(uri := _required(request, "uri"))
        everyone = post.reposters if post else []
        end = _number(request, "cursor", len(everyone), 0, 10**9)
        start = max(0, end - _number(request, "limit", 50, 1, 100))
        shown = [one.view() for one in reversed(everyone[start:end]) if one.state == "active"]
        return {"uri": uri, "repostedBy": shown} | ({"cursor": str(start)} if start else {})

    def get_post_thread(self, request: Request) -> Json:
        post = self.posts.get(uri := _required(request, "uri"))
        depth = min(_number(request, "depth", 6, 0, 1000), self.depth_cap)
        height = _number(request, "parentHeight", 80, 0, 1000)
        if not (post and post.is_visible):
            raise refusal("NotFound", f"Post not found: {uri}")
        return {"thread": post.thread(depth, height)}

    def get_author_feed(self, request: Request) -> Json:
        account = self.accounts.get(_required(request, "actor"))
        if not account or account.state != "active":
            raise refusal("InvalidRequest", "Profile not found")
        own = [(post.sort_at, post, False) for post in account.posts]
        items = {
            f"{stamp(time)}::{post.rkey}": (time, post, reposted)
            for time, post, reposted in [*own, *((*repost, True) for repost in account.reposts)]
        }
        before = request.query.get("cursor") or "~"
        rest = sorted((key for key in items if key < before), reverse=True)
        keys = rest[: _number(request, "limit", 50, 1, 100)]
        shown = [_feed_item(account, *items[key]) for key in keys if items[key][1].is_visible]
        return {"feed": shown} | ({"cursor": keys[-1]} if len(rest) > len(keys) else {})

    def search_posts(self, request: Request) -> Json:
        logged_in = "Authorization" in request.headers
        if not logged_in and ("cursor" in request.query or not self.anonymous_search):
            page = b"<html><body><h1>403 Forbidden</h1></body></html>"
            raise Refusal(403, page, {"content-type": "text/html"})
        terms = re.findall(r'-?"[^"]*"|\S+', _required(request, "q").lower())
        since, until = _time(request, "since"), _time(request, "until")
        hits = [
            post
            for post in list(self.posts.values())
            if post.is_visible
            and (since is None or post.sort_at >= since)
            and (until is None or post.sort_at < until)
            and all(_has(post, term.removeprefix("-")) != term.startswith("-") for term in terms)
        ]
        hits.sort(key=lambda post: (post.sort_at, post.rkey), reverse=True)
        del hits[self.search_cap :]
        start = _number(request, "cursor", 0, 0, 10**9)
        end = start + _number(request, "limit", 25, 1, 100)
        found = {"posts": [post.view() for post in hits[start:end]], "hitsTotal": len(hits)}
        return found | ({"cursor": str(end)} if end < len(hits) else {})


def _feed_item(account: Account, time: datetime, post: Post, reposted: bool) -> Json:
    item: Json = {"post": post.view()}
    if reposted:
        kind = "app.bsky.feed.defs#reasonRepost"
        item["reason"] = {"$type": kind, "by": account.view(), "indexedAt": stamp(time)}
    elif root := post.parent:
        while root.parent:
            root = root.parent
        item["reply"] = {"root": root.view_or_stub(), "parent": post.parent.view_or_stub()}
    return item


def _has(post: Post, term: str) -> bool:
    operator, _, value = term.partition(":")
    if operator == "from" and value:
        return value.removeprefix("@") in (post.author.handle, post.author.did)
    if operator == "lang" and value:
        return value in post.record["langs"]
    text = post.record["text"].lower()
    if not _WORDS.fullmatch(term):
        return term.strip('"') in text
    return term in text and any(term in (word, word.lstrip("#@")) for word in _WORDS.findall(text))


def _required(request: Request, name: str) -> str:
    if not (value := request.query.get(name)):
        raise refusal("InvalidRequest", f'Error: Params must have the property "{name}"')
    return value


def _number(request: Request, name: str, default: int, least: int, most: int) -> int:
    text = request.query.get(name, str(default))
    if not (text.isdecimal() and least <= int(text) <= most):
        raise refusal("InvalidRequest", f"Error: {name} must be from {least} to {most}")
    return int(text)


def _time(request: Request, name: str) -> datetime | None:
    try:
        time = datetime.fromisoformat(request.query[name]) if name in request.query else None
    except ValueError:
        raise refusal("InvalidRequest", f"Error: {name} must be a date or a datetime") from None
    return time and time.replace(tzinfo=time.tzinfo or UTC)
