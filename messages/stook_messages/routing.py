"""Routing keys, as Social Feed Manager spells them."""

from typing import NamedTuple

EXCHANGE = "sfm_exchange"
WARC_CREATED = "warc_created"
WARC_GREW = "warc_grew"
FANS_WARC_CREATED = "fans.warc_created"
FANS_WARC_GREW = "fans.warc_grew"
CONVERSATION_UPDATED = "conversation.updated"
CONVERSATION_ENRICHED = "conversation.enriched"
WEB = "web"
LINK_RESOLVE = "link_resolve"


class HarvestType(NamedTuple):
    platform: str
    stream: bool = False
    needs_seeds: bool = True


HARVEST_TYPES = {
    "twitter_search": HarvestType("twitter"),
    "twitter_user_timeline": HarvestType("twitter"),
    "twitter_filter": HarvestType("twitter", stream=True),
    "twitter_sample": HarvestType("twitter", stream=True, needs_seeds=False),
    "twitter_search_2": HarvestType("twitter2"),
    "twitter_user_timeline_2": HarvestType("twitter2"),
    "twitter_academic_search": HarvestType("twitter2"),
    "twitter_filter_stream": HarvestType("twitter2", stream=True),
    "twitter_lookup": HarvestType("twitter2"),
    "twitter_list": HarvestType("twitter2"),
    "twitter_reposters": HarvestType("twitter2"),
    "bluesky_search": HarvestType("bluesky"),
    "bluesky_user_timeline": HarvestType("bluesky"),
    "bluesky_thread": HarvestType("bluesky"),
    "bluesky_lookup": HarvestType("bluesky"),
    "bluesky_reposters": HarvestType("bluesky"),
    "bluesky_filter": HarvestType("bluesky", stream=True),
    "bluesky_sample": HarvestType("bluesky", stream=True, needs_seeds=False),
    "mastodon_tag": HarvestType("mastodon"),
    "mastodon_public": HarvestType("mastodon"),
    "mastodon_user_timeline": HarvestType("mastodon"),
    "mastodon_thread": HarvestType("mastodon"),
    "mastodon_lookup": HarvestType("mastodon"),
    "mastodon_reposters": HarvestType("mastodon"),
    "mastodon_filter": HarvestType("mastodon", stream=True),
    "facebook_page": HarvestType("facebook"),
    "feed": HarvestType(WEB),
    "promo_page": HarvestType(WEB),
    LINK_RESOLVE: HarvestType(WEB),
    WEB: HarvestType(WEB),
}
EXPORT_TYPES = tuple(name for name, kind in HARVEST_TYPES.items() if kind.platform != WEB)
LINK_TYPES = ("feed", "promo_page", LINK_RESOLVE)


def start_key(harvest_type: str) -> str:
    if harvest_type == WEB:
        return "harvest.start.web"
    return f"harvest.start.{HARVEST_TYPES[harvest_type].platform}.{harvest_type}"


def export_key(harvest_type: str) -> str:
    return f"export.start.{HARVEST_TYPES[harvest_type].platform}.{harvest_type}"


def stop_key(start: str) -> str:
    return _with_verb(start.removesuffix(".priority"), "stop")


def status_key(start: str) -> str:
    """The key for statuses of the harvest or export that was started under `start`."""
    return _with_verb(start, "status")


def _with_verb(key: str, verb: str) -> str:
    subject, _, *rest = key.split(".")
    return ".".join([subject, verb, *rest])
