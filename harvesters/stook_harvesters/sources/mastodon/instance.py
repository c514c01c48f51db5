"""What a server says of itself: which feeds it has switched off, and where it streams."""

from typing import Literal

import msgspec

from stook_harvesters.capture.channel import Reply
from stook_harvesters.problems import SeedInvalid
from stook_harvesters.sources.mastodon.addresses import host_of
from stook_harvesters.sources.mastodon.answers import login_needed, parse

PATH = "/api/v2/instance"
Side = Literal["local", "remote"]


class _Access(msgspec.Struct, frozen=True):
    local: str = "public"
    remote: str = "public"


class _Feeds(msgspec.Struct, frozen=True):
    live_feeds: _Access = _Access()
    hashtag_feeds: _Access = _Access()


class _Urls(msgspec.Struct, frozen=True):
    streaming: str | None = None


class Configuration(msgspec.Struct, frozen=True):
    urls: _Urls = _Urls()
    timelines_access: _Feeds = _Feeds()


class _Instance(msgspec.Struct):
    configuration: Configuration = Configuration()


_INSTANCE = msgspec.json.Decoder(_Instance)


def read_configuration(reply: Reply, server: str) -> Configuration:
    if reply.status in (401, 403, 404):  # older or closed servers; the feed itself will tell
        return Configuration()
    return parse(reply, _INSTANCE, host_of(server)).configuration


def withheld_side(
    configuration: Configuration, server: str, sides: list[Side], *, tag: bool, logged_in: bool
) -> Side | None:
    """The side that a feed leaves out. With none on offer it would only look quiet, so raise."""
    feeds = configuration.timelines_access
    access = feeds.hashtag_feeds if tag else feeds.live_feeds
    closed = ("disabled",) if logged_in else ("disabled", "authenticated")
    withheld = [side for side in sides if getattr(access, side) in closed]
    if withheld != sides:
        return withheld[0] if withheld else None
    feed = f"its {'hashtag' if tag else 'public'} feed"
    if any(getattr(access, side) == "authenticated" for side in sides):
        raise login_needed(f"{host_of(server)} shows {feed} only to its users")
    raise SeedInvalid("feed_disabled", f"{host_of(server)} has switched {feed} off")
