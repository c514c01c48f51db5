"""Everything that exists on the platform."""

from bisect import bisect_left, insort
from collections import defaultdict
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import count
from operator import attrgetter
from zlib import crc32

from stook_sandbox.web import Json
from stook_sandbox.x.model import SEQUENCE_BITS, Post, User, first_id_after, first_id_at

_by_id = attrgetter("id")


class World:
    def __init__(self) -> None:
        self.users: dict[str, User] = {}
        self.posts: dict[str, Post] = {}
        self.media: dict[str, Json] = {}
        self.places: dict[str, Json] = {}
        self.polls: dict[str, Json] = {}
        # Listed posts, oldest first: everyone's, and by author id.
        self.listed: list[Post] = []
        self.timelines: defaultdict[str, list[Post]] = defaultdict(list)
        self.version = 0  # grows with every change that could alter a page
        self._names: dict[str, User] = {}
        self._user_ids = count(2_000_000_001)
        self._sequence = 0

    def named(self, username: str) -> User | None:
        return self._names.get(username.lower())

    def find_user(self, name_or_id: str) -> User | None:
        return self.users.get(name_or_id) or self.named(name_or_id)

    def user_for(self, username: str) -> User:
        return self.named(username) or self.add_user(username)

    def add_user(self, username: str, user_id: str | None = None) -> User:
        user_id = user_id or next(str(n) for n in self._user_ids if str(n) not in self.users)
        return self.put_user(_profile(user_id, username))

    def put_user(self, fields: Json) -> User:
        """Add a user, or replace the profile of the one with that id."""
        user = self.users.setdefault(fields["id"], User(fields))
        if self.named(user.username) is user:
            del self._names[user.username.lower()]
        user.fields = fields
        self._names[user.username.lower()] = user
        self.version += 1
        return user

    def new_ids(self, time: datetime, number: int = 1) -> range:
        first = first_id_at(time) + self._sequence % 2**SEQUENCE_BITS
        self._sequence += number
        return range(first, first + number)

    def put(self, post: Post) -> None:
        if str(post.id) in self.posts:
            self.remove(str(post.id))
        self.posts[str(post.id)] = post
        for index in self._indexes(post):
            insort(index, post, key=_by_id)
        self.version += 1

    def remove(self, post_id: str) -> Post:
        post = self.posts.pop(post_id)
        for index in self._indexes(post):
            del index[bisect_left(index, post.id, key=_by_id)]
        self.version += 1
        return post

    def visible(self, post_id: str | None) -> Post | None:
        post = self.posts.get(post_id or "")
        return post if post and post.author.state == "active" else None

    def timeline(self, user_id: str, now: datetime, cap: int) -> list[Post]:
        """The newest `cap` posts that a user has made by now, oldest first."""
        posts = self.timelines[user_id]
        end = span(posts, 0, first_id_after(now)).stop
        return posts[max(0, end - cap) : end]

    def media_of(self, post: Post) -> list[Json]:
        keys = post.fields.get("attachments", {}).get("media_keys", ())
        return [self.media[key] for key in keys if key in self.media]

    def place_of(self, post: Post) -> Json | None:
        return self.places.get(post.fields.get("geo", {}).get("place_id"))

    def _indexes(self, post: Post) -> list[list[Post]]:
        return [self.listed, self.timelines[post.author.id]] if post.listed else []


def span(posts: list[Post], lowest: int, beyond: int) -> range:
    """Where in `posts` the ids are at least `lowest` and less than `beyond`."""
    return range(bisect_left(posts, lowest, key=_by_id), bisect_left(posts, beyond, key=_by_id))


def newest_first(posts: list[Post], within: range, test: Callable[[Post], bool]) -> Iterator[Post]:
    candidates = (posts[index] for index in reversed(within))
    return (post for post in candidates if post.author.state == "active" and test(post))


def _profile(user_id: str, username: str) -> Json:
    seed = crc32(username.encode())
    home = f"https://t.co/{seed:010d}"
    link = {
        "start": 0,
        "end": len(home),
        "url": home,
        "expanded_url": f"https://example.org/{username}",
        "display_url": f"example.org/{username}",
    }
    return {
        "id": user_id,
        "username": username,
        "name": username.replace("_", " "),
        "created_at": f"{2008 + seed % 6}-0{1 + seed % 9}-{10 + seed % 19}T09:30:00.000Z",
        "description": f"{username} is a fictional account that lives in the Stook sandbox.",
        "location": "Loopback",
        "url": home,
        "entities": {"url": {"urls": [link]}},
        "profile_image_url": f"https://pbs.twimg.com/profile_images/{user_id}/{seed:x}_normal.jpg",
        "protected": False,
        "verified": False,
        "verified_type": "none",
        "public_metrics": {
            "followers_count": seed % 9973,
            "following_count": seed % 997,
            "tweet_count": seed % 19997,
            "listed_count": seed % 47,
            "like_count": seed % 4999,
        },
    }
