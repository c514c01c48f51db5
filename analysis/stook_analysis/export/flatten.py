"""Whole posts: a v2 post with what its page says of it written inline, as twarc does."""

from contextlib import suppress
from functools import cached_property, lru_cache
from typing import Any

import msgspec

from stook_archive.formats.x_v2_responses import Includes
from stook_archive.reading import Content, without_lone_surrogates

Json = dict[str, Any]

_DEPTH = 2  # a repost of a quote
_decode = msgspec.json.Decoder(Json).decode
_encode = msgspec.json.Encoder().encode


def whole_post(content: Content) -> bytes:
    """Any other post stays as it is, byte for byte."""
    if isinstance(content.context, Includes):
        # An entry of an unheard-of shape costs the post its context, not its row.
        with suppress(AttributeError, TypeError, KeyError, msgspec.DecodeError, RecursionError):
            return _encode(flattened(content))
    return content.post.payload


def flattened(content: Content, *, brief: bool = False) -> Json:
    """A `brief` post has the posts that it refers to but not theirs, and bare mentions."""
    try:
        post = _decode(content.post.payload)
    except msgspec.DecodeError:
        post = _decode(without_lone_surrogates(content.post.payload))
    if not isinstance(content.context, Includes):
        return post
    page = _page(content.context, brief)
    page.expand(post, 1 if brief else _DEPTH)
    post.update(page.notes)
    return post


class _Page:
    def __init__(self, includes: Includes, brief: bool) -> None:
        self._includes = includes
        self._brief = brief
        self._users: dict[str, Json] = {}
        self._posts: dict[tuple[str, int], Json] = {}
        response = includes.response
        notes = {"__twarc": response.twarc, "matching_rules": response.matching_rules}
        self.notes = {name: msgspec.json.decode(raw) for name, raw in notes.items() if raw}

    def expand(self, post: Json, depth: int) -> Json:
        if "author" not in post and (user_id := post.get("author_id")):
            post["author"] = self._user(str(user_id))
        if not self._brief:
            self._add_people(post)
        if attachments := post.get("attachments"):
            self._attach(attachments)
        if (geo := post.get("geo")) and "place_id" in geo:
            geo.update(_look_up(self._includes.places, geo["place_id"]))
        if depth:
            for reference in references(post):
                reference.update(self._post(str(reference["id"]), depth - 1))
        return post

    def _add_people(self, post: Json) -> None:
        if "in_reply_to_user" not in post and (user_id := post.get("in_reply_to_user_id")):
            post["in_reply_to_user"] = self._user(str(user_id))
        for holder in (post, post.get("note_tweet"), post.get("note_post")):
            if holder and (entities := holder.get("entities")):
                for mention in entities.get("mentions") or ():
                    mention.update(self._by_name.get(mention.get("username"), ()))

    def _user(self, user_id: str) -> Json:
        if user_id not in self._users:
            self._users[user_id] = _look_up(self._includes.users, user_id)
        return self._users[user_id]

    @cached_property
    def _by_name(self) -> dict[str | None, Json]:
        return {user.get("username"): user for user in map(self._user, self._includes.users)}

    def _attach(self, attachments: Json) -> None:
        if keys := attachments.get("media_keys"):
            attachments["media"] = [_look_up(self._includes.media, key) for key in keys]
        if polls := attachments.get("poll_ids"):
            attachments["poll"] = _look_up(self._includes.polls, polls[-1])

    def _post(self, post_id: str, depth: int) -> Json:
        if (post_id, depth) not in self._posts:
            self._posts[post_id, depth] = self.expand(
                _look_up(self._includes.posts, post_id), depth
            )
        return self._posts[post_id, depth]


_page = lru_cache(maxsize=1)(_Page)  # a page's posts come together


def references(post: Json) -> list[Json]:
    return post.get("referenced_tweets") or post.get("referenced_posts") or []


def _look_up(table: dict[str, msgspec.Raw], key: object) -> Json:
    raw = table.get(str(key))
    return _decode(raw) if raw else {}
