"""One module for each source, loaded when a harvest needs it."""

from collections.abc import Callable
from dataclasses import dataclass
from pkgutil import resolve_name

from stook_archive.settings import Settings
from stook_harvesters.capture.channel import Channel
from stook_harvesters.control import Control
from stook_harvesters.loop import RunLoop
from stook_harvesters.reporter import Reporter
from stook_messages.harvest import HarvestStart

_COLLECTORS = {
    "twitter_search": "x.search:collect",
    "twitter_search_2": "x.search:collect",
    "twitter_academic_search": "x.search:collect",
    "twitter_user_timeline": "x.timeline:collect",
    "twitter_user_timeline_2": "x.timeline:collect",
    "twitter_lookup": "x.lookup:collect",
    "twitter_list": "x.lists:collect",
    "twitter_reposters": "x.reposters:collect",
    "twitter_filter": "x.stream:collect",
    "twitter_sample": "x.stream:collect",
    "twitter_filter_stream": "x.stream:collect",
    "bluesky_search": "bluesky.search:collect",
    "bluesky_user_timeline": "bluesky.timeline:collect",
    "bluesky_thread": "bluesky.thread:collect",
    "bluesky_lookup": "bluesky.lookup:collect",
    "bluesky_reposters": "bluesky.reposters:collect",
    "bluesky_filter": "bluesky.stream:collect",
    "bluesky_sample": "bluesky.stream:collect",
    "mastodon_tag": "mastodon.feeds:collect",
    "mastodon_public": "mastodon.feeds:collect",
    "mastodon_user_timeline": "mastodon.timeline:collect",
    "mastodon_thread": "mastodon.thread:collect",
    "mastodon_lookup": "mastodon.lookup:collect",
    "mastodon_reposters": "mastodon.reposters:collect",
    "mastodon_filter": "mastodon.stream:collect",
    "facebook_page": "facebook.pages:collect",
    "feed": "links.feed:collect",
    "promo_page": "links.promo:collect",
    "link_resolve": "links.resolve:collect",
    "web": "web:collect",
}


@dataclass(frozen=True)
class Job:
    start: HarvestStart
    settings: Settings
    channel: Channel
    loop: RunLoop
    reporter: Reporter
    control: Control


def collect(job: Job) -> None:
    if job.start.options.links:
        from stook_archive.links.rules import check_rules

        check_rules(job.start.options.links)
    collector: Callable[[Job], None] = resolve_name(f"{__name__}.{_COLLECTORS[job.start.type]}")
    collector(job)
