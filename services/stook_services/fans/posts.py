"""Choosing a range of the account's posts."""

import math
import time
import zlib
from typing import NamedTuple

from msgspec.structs import replace

from stook_analysis.export.selection import ALWAYS, Period
from stook_analysis.fans.facts import Story
from stook_analysis.fans.notes import Note
from stook_analysis.fans.pool import Pool
from stook_analysis.fans.study import Study, moment
from stook_archive.collection import find_collection
from stook_messages.errors import StookError
from stook_messages.harvest import Options, Seed
from stook_services.fans.articles import describe
from stook_services.fans.harvests import Harvests
from stook_services.fans.keeper import Keeper
from stook_services.status_board import posts_in

TOP_AMONG = 3200  # posts, where no dates are given; X's timelines reach no further


class Range(NamedTuple):
    period: Period = ALWAYS
    recent: int | None = None
    top: int | None = None

    def within(self, stories: list[Story]) -> list[Story]:
        found = [story for story in stories if self.period.holds(story.time_ms // 1000)]
        return sorted(found, key=lambda story: (story.time_ms, story.id))[-(self.recent or 0) :]

    def of(self, stories: list[Story]) -> list[Story]:
        """The most reposted first."""
        return sorted(self.within(stories), key=lambda story: story.reposts)[::-1][: self.top]


def choose_posts(
    keeper: Keeper, study: Study, harvests: Harvests, wanted: Range, collection: str | None = None
) -> tuple[Pool, list[Story]]:
    """From the platform, or else from a collection. Their articles are fetched either way."""
    if collection:
        keeper.note(keeper.drawing_on(collection, all_posts=False))
        pool = keeper.update()
        stories = [story for story in pool.facts.stories.values() if story.seen_ms]
    else:
        pool, stories = _harvested(keeper, study, harvests, wanted)
    chosen = wanted.of(stories)
    keeper.note(Note(chosen=tuple(story.id for story in chosen)))
    add_articles(keeper, pool, harvests, chosen)
    return keeper.update(), chosen


def add_articles(keeper: Keeper, pool: Pool, harvests: Harvests, stories: list[Story]) -> bool:
    """Whether any was added."""
    links = [link for story in stories for link in story.links if link not in pool.facts.pages]
    if pages := describe(pool.study, harvests, links):
        keeper.note(Note(pages=pages))
    return bool(pages)


def _harvested(
    keeper: Keeper, study: Study, harvests: Harvests, wanted: Range
) -> tuple[Pool, list[Story]]:
    start, end = wanted.period
    since = None if start == -math.inf else moment(max(0, int(start) * 1000))
    until = moment(max(0, int(end + 1) * 1000)) if end < time.time() - 15 else None
    depth = wanted.recent or (TOP_AMONG if wanted.period == ALWAYS else None)
    while True:
        options = Options(incremental=False, first_posts=depth, since=since, until=until)
        name = f"fans-posts-{zlib.crc32(repr(options).encode()):x}"
        seed = Seed(id="account", token=study.account, uid=study.account_id or None)
        kind = f"{study.platform}_user_timeline"
        status = harvests.run(kind, name, study.collection, [seed], options)
        refusals = (each for each in status.warnings if each.code.startswith(("token_", "uid_")))
        if problem := next(iter((*status.errors, *refusals)), None):
            raise StookError(problem.message)
        if account_id := status.uids.get("account"):
            keeper.note(Note(study=(study := replace(study, account_id=account_id))))
        pool = keeper.update()
        runs = find_collection(keeper.settings, study.collection)[0].runs.values()
        # Older copies may be of posts that have since been deleted.
        began = max(run.started for run in runs if run.start.id == name).timestamp()
        stories = [one for one in pool.facts.stories.values() if one.seen_ms >= int(began * 1000)]
        # The account's own reposts take up places in its timeline.
        is_short = len(wanted.within(stories)) < (wanted.recent or 0)
        if not (is_short and depth and posts_in(status) >= depth):
            return pool, stories
        depth *= 2
