"""Superfan studies, and their fans by section, topic or hashtag."""

from dataclasses import dataclass
from typing import Literal

from stook_analysis.fans.shelf import Summary
from stook_analysis.fans.study import Fan, Feature
from stook_messages.errors import NotFound
from stook_services.fans import views
from stook_services.web.views.collections import Listing, listing
from stook_services.web.views.context import PAGE_SIZE, Home, web_url

Ranking = Literal["score", "loyalty"]
_CITED = 3


@dataclass
class StudyView:
    name: str
    platform: str
    account: str
    posts: int
    reposters: int
    superfans: int
    threshold: int  # a superfan's score is above it


@dataclass
class Topic:
    key: str  # such as hashtag:owls; give it as `topic`
    kind: str
    name: str
    posts: int
    fans: int


@dataclass
class Evidence:
    title: str
    date: str
    url: str | None


@dataclass
class FanView:
    handle: str
    score: int
    followers: int
    mentions: int
    loyalty: float
    reposts: int  # on the topic
    latest: list[Evidence]


@dataclass
class Superfans:
    study: StudyView
    topics: list[Topic]  # those with the most fans first
    chosen: Topic | None
    fans: Listing[FanView]


def studies(home: Home) -> list[StudyView]:
    return [_study(each) for each in views.studies(home.settings)]


def superfans(
    home: Home, name: str, topic: str = "", rank: Ranking = "score", page: int = 1
) -> Superfans:
    """With no `topic`, the fans of the one that has the most."""
    if name not in {each.name for each in studies(home)}:
        raise NotFound(f"there is no study {name!r}")
    counted = sorted(views.features(home.settings, name), key=lambda each: -each.fans)
    # Read again, since asking for the features brings the study up to date.
    summary = next(each for each in views.studies(home.settings) if each.study.name == name)
    topics = [Topic(Feature(c.kind, c.name).key, c.kind, c.name, c.posts, c.fans) for c in counted]
    chosen = next((each for each in topics if topic.casefold() in ("", each.key)), None)
    if topic and not chosen:
        raise NotFound(f"the study has no {topic!r}")
    fans = Listing[FanView]([], 0, page, False)
    if chosen:
        feature, most = Feature(chosen.kind, chosen.name), page * PAGE_SIZE + 1
        found = listing(views.fans_for(home.settings, name, [feature], rank, most), page)
        total = chosen.fans if rank == "score" else summary.regulars.get(chosen.key, chosen.fans)
        fans = Listing(list(map(_fan, found.items)), total, page, found.has_more)
    return Superfans(_study(summary), topics, chosen, fans)


def _study(summary: Summary) -> StudyView:
    study, reposters = summary.study, sum(summary.people.values())
    figures = summary.posts, reposters, summary.superfans, summary.bar
    return StudyView(study.name, study.platform, study.account, *figures)


def _fan(fan: Fan) -> FanView:
    latest = [Evidence(post.title, post.date, web_url(post.url)) for post in fan.posts[:_CITED]]
    figures = fan.score, fan.followers, fan.mentions, fan.loyalty
    return FanView(fan.screen_name, *figures, len(fan.posts), latest)
