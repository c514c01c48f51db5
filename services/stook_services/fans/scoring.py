"""Fetching the reposters of a study's posts and their timelines, within a budget."""

import math
import time
from contextlib import suppress
from typing import NamedTuple

from stook_analysis.fans.facts import Story
from stook_analysis.fans.ledgers import PEOPLE_HARVEST, REPOSTERS_HARVEST
from stook_analysis.fans.pool import Reposter
from stook_harvesters.sources.mastodon.addresses import account_address
from stook_harvesters.sources.x.client import POST_PRICE_USD, USER_PRICE_USD
from stook_messages.errors import BadMessage
from stook_messages.harvest import Options, Seed
from stook_services.fans.harvests import Harvests
from stook_services.fans.keeper import Keeper

_PEOPLE_PER_HARVEST = 2000
LAST_PAGE_EXTRA = 4  # X gives no fewer than five posts


class Work(NamedTuple):
    """What is left to fetch."""

    posts: list[Story]
    people: list[Reposter]
    each_usd: float  # the most that a timeline costs; 0 where the platform is free

    def cost_of(self, story: Story) -> float:
        """As if nobody had reposted twice. A count of none may be out of date."""
        return max(1, story.reposts) * (USER_PRICE_USD + self.each_usd) if self.each_usd else 0

    @property
    def cost_usd(self) -> float:
        return sum(map(self.cost_of, self.posts)) + len(self.people) * self.each_usd


class Scoring:
    def __init__(self, keeper: Keeper, refresh_days: float | None = None) -> None:
        """`refresh_days` has what was fetched longer ago than that fetched again."""
        self._keeper = keeper
        self._stale_ms = 0 if refresh_days is None else (time.time() - refresh_days * 86400) * 1000
        self._tried: set[str] = set()
        self.pool = keeper.update()

    def work(self) -> Work:
        """The most reposted posts and the most followed people come first."""
        facts, study = self.pool.facts, self.pool.study
        posts = [
            story
            for key, story in self.pool.stories.items()
            if facts.chosen[key] and key not in self._tried
            if facts.listed.get(key, 0) < max(facts.chosen[key], self._stale_ms)
        ]
        people = [one for one in self.pool.reposters if self._is_due(one)]
        posts.sort(key=lambda story: (-story.reposts, story.id))
        people.sort(key=lambda one: (-(one.person.followers or 0), one.key))
        each = USER_PRICE_USD + (study.window + LAST_PAGE_EXTRA) * POST_PRICE_USD
        return Work(posts, people, each if study.platform == "twitter" else 0)

    def run(self, harvests: Harvests, budget_usd: float = math.inf) -> Work:
        """Returns what the budget did not cover. Nothing is asked for that could exceed it."""
        while True:
            work, left = self.work(), budget_usd - harvests.cost_usd + 1e-9
            is_free = not work.each_usd or left == math.inf
            affordable = _PEOPLE_PER_HARVEST if is_free else int(left / work.each_usd)
            if affordable < 1 or not (work.people or work.posts):
                return work
            try:
                if work.people:
                    self._fetch(harvests, work.people[: min(affordable, _PEOPLE_PER_HARVEST)])
                else:
                    self._list(harvests, work, None if is_free else left)
            finally:
                self.pool = self._keeper.update()

    def _is_due(self, one: Reposter) -> bool:
        if one.key in self._tried or (one.person.protected and not self._stale_ms):
            return False
        if (asked := self.pool.facts.asked.get(one.key)) is None and one.person.stated:
            asked = one.person.seen_ms
        return asked is None or asked < self._stale_ms

    def _list(self, harvests: Harvests, work: Work, left: float | None) -> None:
        """Only as many posts as the money could also score the reposters of."""
        study, posts, total = self.pool.study, list[Story](), 0.0
        for story in work.posts:
            total += work.cost_of(story)
            if posts and left is not None and total > left:
                break
            posts.append(story)
        most = None if left is None else max(1, int(left / (USER_PRICE_USD + work.each_usd)))
        self._tried.update(story.id for story in posts)
        seeds = [Seed(id=story.id, token=story.id) for story in posts]
        kind = f"{study.platform}_reposters"
        options = Options(max_posts=most)  # incremental, so that a list that is cut goes on later
        status = harvests.run(kind, REPOSTERS_HARVEST, study.collection, seeds, options)
        if any(info.code == "max_posts_reached" for info in status.infos):
            self._tried.difference_update(story.id for story in posts)

    def _fetch(self, harvests: Harvests, people: list[Reposter]) -> None:
        study = self.pool.study
        self._tried.update(one.key for one in people)
        if seeds := [seed for one in people if (seed := _seed(study.platform, one))]:
            kind, options = (
                f"{study.platform}_user_timeline",
                Options(incremental=False, first_posts=study.window),
            )
            harvests.run(kind, PEOPLE_HARVEST, study.collection, seeds, options)


def _seed(platform: str, one: Reposter) -> Seed | None:
    if platform != "mastodon":
        is_name = one.key.startswith("@")
        return Seed(one.key, one.key[1:]) if is_name else Seed(one.key, one.person.handle, one.key)
    for address in (one.key, one.person.handle or ""):  # other software has other profile URLs
        with suppress(BadMessage):
            account_address(address)
            return Seed(one.key, address)
    return None
