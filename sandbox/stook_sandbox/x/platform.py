"""The simulated X, with the controls that tests and the demo use."""

from collections.abc import Callable, Sequence
from datetime import datetime, timedelta
from math import ceil
from os import PathLike
from pathlib import Path

from stook_sandbox.clock import Clock
from stook_sandbox.web import Json, Request, Response
from stook_sandbox.x import compose, errors, filler, loading, routes
from stook_sandbox.x.hub import Stream
from stook_sandbox.x.limits import Limit, RateLimits
from stook_sandbox.x.model import Post, State
from stook_sandbox.x.project import Project
from stook_sandbox.x.rules import Rule

_NO_LIMIT = 10**9
_TEMPLATES = 100  # far more than gzip can look back over, so a burst compresses as real posts do


class X(Project):
    everything = "from:X OR -from:X"  # has no keyword, so it finds retweets too

    def __init__(self, clock: Clock) -> None:
        super().__init__(clock)
        self._limits = RateLimits()

    # What the server calls

    def handle(self, request: Request) -> Response:
        with self.lock:
            return routes.answer(self, self._limits, request)

    def common_headers(self) -> dict[str, str]:
        guest = f"guest_id=v1%3A{self.now.timestamp() * 1e8:.0f}"
        return {
            "content-type": "application/json; charset=utf-8",
            "cache-control": "no-cache, no-store, max-age=0",
            "set-cookie": f"{guest}; Max-Age=34214400; Path=/; Secure; SameSite=None",
        }

    def named_error(self, name: str, reset_in: float) -> Callable[[Request], Response]:
        if name not in errors.NAMED:
            raise ValueError(f"no fault is called {name!r}; X has {', '.join(errors.NAMED)}")
        refuse = errors.NAMED[name]
        return lambda request: refuse(request, ceil(self.now.timestamp() + reset_in)).response

    # Time and limits

    def set_time(self, time: datetime) -> None:
        self.advance(time - self.now)

    def advance(self, by: timedelta) -> None:
        self.clock.offset += by

    def set_rate_limit(self, path_fragment: str, limit: int, window_seconds: float = 900) -> None:
        """Replace every limit of the matching endpoints."""
        with self.lock:
            self._limits.override(path_fragment, Limit(limit, window_seconds))

    def lift_rate_limits(self) -> None:
        self.set_rate_limit("", _NO_LIMIT)

    # Users and posts

    def add_user(self, username: str, id: str | int | None = None, state: State = "active") -> str:
        """Add a user, or change the state of one that exists."""
        with self.lock:
            world = self.world
            user = world.user_for(username) if id is None else world.add_user(username, str(id))
            user.state = state
            world.put_user(user.fields | {"protected": state == "protected"})
            return user.id

    def rename(self, id: str | int, new: str) -> None:
        with self.lock:
            self.world.put_user(self.world.users[str(id)].fields | {"username": new})

    def set_followers(self, username: str, count: int) -> None:
        with self.lock:
            fields = self.world.user_for(username).fields
            metrics = fields["public_metrics"] | {"followers_count": count}
            self.world.put_user(fields | {"public_metrics": metrics})

    def post(
        self,
        author: str,
        text: str = "",
        reply_to: str | None = None,
        at: datetime | None = None,
        retweet_of: str | None = None,
        quote_of: str | None = None,
        media: Sequence[str] = (),
        lang: str = "en",
        point: tuple[float, float] | None = None,
    ) -> str:
        """Publish a post. `media` holds URLs; `point` is a longitude and a latitude."""
        with self.lock:
            world = self.world
            user, post_id = world.user_for(author), world.new_ids(at or self.now)[0]
            if retweet_of:
                content = compose.retweet(original := world.posts[retweet_of])
                counts = dict(original.fields.get("public_metrics", {}))
                counts["retweet_count"] = counts.get("retweet_count", 0) + 1
                original.fields["public_metrics"] = counts
            else:
                content = compose.write(world, text, compose.address_of(user, post_id), media)
            content["lang"] = lang
            if point:
                content["geo"] = {"coordinates": {"type": "Point", "coordinates": list(point)}}
            kinds = {"retweeted": retweet_of, "quoted": quote_of, "replied_to": reply_to}
            references = {kind: str(to) for kind, to in kinds.items() if to}
            return self._publish(compose.assemble(world, post_id, user, content, references))

    def generate(
        self, count: int, text: str = "owls", author: str | None = None, seconds: float = 3600
    ) -> list[str]:
        """Add posts, oldest first, over the `seconds` that ended a minute ago."""
        with self.lock:
            end, step = self.now - timedelta(minutes=1), timedelta(seconds=seconds) / max(count, 1)
            ids = [self.world.new_ids(end - step * back)[0] for back in reversed(range(count))]
            for post in filler.posts(self.world, ids, text, author, replies=True):
                self.world.put(post)
            return list(map(str, ids))

    def delete(self, id: str) -> None:
        with self.lock:
            self.world.remove(id)

    def load(self, path: str | PathLike[str]) -> list[str]:
        """Serve the real posts of a JSON Lines or WARC file."""
        with self.lock:
            return loading.load(self.world, Path(path))

    # Streams

    @property
    def rules(self) -> list[Json]:
        with self.lock:
            return self.rulebook.listed()

    @property
    def connections(self) -> int:
        return len(self.hub.open)

    @property
    def connects(self) -> int:
        return self.hub.connects

    @property
    def keep_alive_seconds(self) -> float | None:
        return self.hub.keep_alive_seconds

    @keep_alive_seconds.setter
    def keep_alive_seconds(self, seconds: float | None) -> None:
        self.hub.keep_alive_seconds = seconds
        self.hub.send(b"")  # wakes each stream, to wait anew

    def add_rule(self, value: str, tag: str | None = None) -> str:
        """Add a rule as another program of the same project would."""
        with self.lock:
            reply = self.rulebook.add([Rule(value, tag)], self.rule_cap, dry_run=False)
        if "errors" in reply:
            raise ValueError(reply["errors"][0]["detail"])
        return str(reply["data"][0]["id"])

    def send_line(self, data: bytes) -> None:
        """Send exactly these bytes to every open stream: a whole line ends in CRLF."""
        self.hub.send(data)

    def disconnect(self, clean: bool = True) -> None:
        """Close every stream after what is queued; unless `clean`, without ending the body."""
        with self.lock:
            for stream in self.hub.open.copy():
                self.hub.end(stream, clean=clean)

    def publish(self, count: int, text: str = "owls") -> list[str]:
        """Make up posts now, for open streams and for later searches."""
        with self.lock:
            ids = self.world.new_ids(self.now, count)
            posts = filler.posts(self.world, ids, text, None, replies=True)
            return [self._publish(post) for post in posts]

    def burst(self, count: int, text: str = "owls") -> range:
        """Queue posts for the open streams alone, keep none, and return their ids as numbers."""
        with self.lock:
            return self._burst(self.hub.open, count, text)

    def burst_on_connect(self, count: int, text: str = "owls") -> None:
        self.hub.on_connect = lambda stream: self._burst([stream], count, text)

    def _burst(self, streams: list[Stream], count: int, text: str) -> range:
        ids = self.world.new_ids(self.now, count)
        templates = list(filler.posts(self.world, ids[:_TEMPLATES], text, None, replies=False))
        for stream in streams:
            stream.burst(templates, ids)
        return ids

    def _publish(self, post: Post) -> str:
        self.world.put(post)
        for stream in self.hub.open:
            stream.offer(post)
        return str(post.id)
