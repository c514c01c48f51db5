"""Answers that hold people and no posts: who reposted a post, and Bluesky's profiles.

Such a list does not say whose it is, so it is known by the URL that it came from. An account that
was purged from it gives a profile with neither id nor name.
"""

import re
from typing import NamedTuple

from msgspec import Struct
from msgspec.json import Decoder

from stook_archive.formats import mastodon, x
from stook_archive.post import User


class Profile(NamedTuple):
    user: User
    handle: str | None  # in its own letter case
    followers: int | None
    protected: bool = False


class People(NamedTuple):
    profiles: list[Profile]
    reposted_id: str | None = None  # on Mastodon, the post's alias on the server that answered


class _Metrics(Struct, gc=False):
    followers_count: x.Count = None


class _XUser(Struct, gc=False):
    id: x.Id = None
    username: str | None = None
    protected: bool | None = None
    public_metrics: _Metrics | None = None


class _XUsers(Struct):
    data: list[_XUser] = []


class _Actor(Struct, gc=False, rename="camel"):
    did: str | None = None
    handle: str | None = None
    followers_count: int | None = None


class _Actors(Struct, rename="camel"):
    uri: str
    reposted_by: list[_Actor]


class _Account(Struct, gc=False):
    acct: str = ""
    url: str | None = None
    followers_count: x.Count = None


_ENDPOINT = re.compile(
    r"/2/tweets/(?P<x>\d+)/retweeted_by(?:\?|$)"
    r"|/xrpc/app\.bsky\.(?P<bluesky>feed\.getRepostedBy|actor\.getProfile)\?"
    r"|(?P<mastodon>/reblogged_by)(?:\?|$)"
)
_decode_x = Decoder(_XUsers).decode
_decode_actor = Decoder(_Actor).decode
_decode_actors = Decoder(_Actors).decode
_decode_accounts = Decoder(list[_Account]).decode


def read_people(url: str, body: bytes) -> People | None:
    """None for any other endpoint. Raises msgspec.DecodeError for an answer of another shape."""
    if not (found := _ENDPOINT.search(url)):
        return None
    if found["x"]:
        return People([_of_x(user) for user in _decode_x(body).data], found["x"])
    if found["mastodon"]:
        return People(list(map(_of_mastodon, _decode_accounts(body))), url[: found.start()])
    if found["bluesky"] == "actor.getProfile":
        return People([_of_bluesky(_decode_actor(body))])
    page = _decode_actors(body)
    return People(list(map(_of_bluesky, page.reposted_by)), page.uri)


def _of_x(user: _XUser) -> Profile:
    followers = x.count((user.public_metrics or _Metrics()).followers_count)
    return Profile(x.user(user.username, user.id), user.username, followers, bool(user.protected))


def _of_bluesky(actor: _Actor) -> Profile:
    handle = None if actor.handle == "handle.invalid" else actor.handle
    return Profile(User(handle and handle.lower(), actor.did), handle, actor.followers_count)


def _of_mastodon(account: _Account) -> Profile:
    handle = mastodon.full_handle(account.acct, account.url)
    return Profile(User(handle.lower(), account.url), handle, x.count(account.followers_count))
