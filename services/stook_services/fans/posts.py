"""Choosing a range of the account's posts."""

import math
import time
import zlib
from datetime import datetime
from itertools import takewhile
from typing import NamedTuple

from msgspec.structs import replace

from stook_analysis.export.selection import ALWAYS, Period
from stook_analysis.fans.facts import Story
from stook_analysis.fans.notes import Note
from stook_analysis.fans.pool import Pool
from stook_analysis.fans.study import Study, moment
from stook_archive.collection import Run, find_collection
from stook_archive.reading import Tally, read_posts
from stook_harvesters.sources.x.client import POST_PRICE_USD, USER_PRICE_USD
from stook_messages.errors import StookError
from stook_messages.harvest import Options, Seed
from stook_services.fans.articles import describe
from stook_services.fans.harvests import Harvests
from stook_services.fans.keeper import Keeper
from stook_services.fans.scoring import LAST_PAGE_EXTRA
from stook_services.status_board import posts_in

TOP_AMONG = 3200  # posts, where no dates are given; X's timelines reach no further
TIMELINE_USD = TOP_AMONG * POST_PRICE_USD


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


class Chosen(NamedTuple):
    pool: Pool
    stories: list[Story]
    is_cut: bool  # the budget ended before the range did


def choose_posts(
    keeper: Keeper,
    study: Study,
    harvests: Harvests,
    wanted: Range,
    collection: str | None = None,
    budget_usd: float = math.inf,
) -> Chosen:
    """From the platform, or else from a collection. Their articles are fetched either way."""
    is_cut = False
    if collection:
        keeper.note(keeper.drawing_on(collection, all_posts=False))
        pool = keeper.update()
        stories = [story for story in pool.facts.stories.values() if story.seen_ms]
    else:
        pool, stories, is_cut = _harvested(keeper, study, harvests, wanted, budget_usd)
    chosen = wanted.of(stories)
    keeper.note(Note(chosen=tuple(story.id for story in chosen)))
    add_articles(keeper, pool, harvests, chosen)
    return Chosen(keeper.update(), chosen, is_cut)


def add_articles(keeper: Keeper, pool: Pool, harvests: Harvests, stories: list[Story]) -> bool:
    """Whether any was added."""
    links = [link for story in stories for link in story.links if link not in pool.facts.pages]
    if pages := describe(pool.study, harvests, links):
        keeper.note(Note(pages=pages))
    return bool(pages)


def _harvested(
    keeper: Keeper, study: Study, harvests: Harvests, wanted: Range, budget_usd: float
) -> tuple[Pool, list[Story], bool]:
    start, end = wanted.period
    since = None if start == -math.inf else moment(max(0, int(start) * 1000))
    until = moment(max(0, int(end + 1) * 1000)) if end < time.time() - 15 else None
    depth = wanted.recent or (TOP_AMONG if wanted.period == ALWAYS else None)
    is_billed, began_ms = study.platform == "twitter", math.inf
    if is_billed and _affordable(budget_usd - harvests.cost_usd) < 1:
        raise StookError("nothing was fetched: the budget does not cover one page of posts")
    while True:
        most = _affordable(budget_usd - harvests.cost_usd) if is_billed else math.inf
        if is_capped := most < min(depth or TOP_AMONG, TOP_AMONG):
            depth = int(most)
        options = Options(incremental=False, first_posts=depth, since=since, until=until)
        study, runs = _timeline(keeper, study, harvests, options)
        pool = keeper.update()
        # Older copies may be of posts that have since been deleted.
        began_ms = min(began_ms, int(runs[0].started.timestamp() * 1000))
        stories = [one for one in pool.facts.stories.values() if one.seen_ms >= began_ms]
        # The account's own reposts take up places in its timeline.
        is_short = len(wanted.within(stories)) < wanted.recent if wanted.recent else is_capped
        fetched = sum(posts_in(run.ended) for run in runs if run.ended)
        if not (is_short and depth and fetched >= depth):
            return pool, stories, False
        if is_billed:
            if is_capped or _affordable(budget_usd - harvests.cost_usd) < 1:
                return pool, stories, True
            until = _reached(keeper, study, runs) or until  # so as not to buy those again
        depth *= 2


def _timeline(
    keeper: Keeper, study: Study, harvests: Harvests, options: Options
) -> tuple[Study, list[Run]]:
    """One pass, and its runs: one that failed left its pages, and the next went on from there."""
    name = f"fans-posts-{zlib.crc32(repr(options).encode()):x}"
    seed = Seed(id="account", token=study.account, uid=study.account_id or None)
    kind = f"{study.platform}_user_timeline"
    status = harvests.run(kind, name, study.collection, [seed], options)
    refusals = (each for each in status.warnings if each.code.startswith(("token_", "uid_")))
    if problem := next(iter((*status.errors, *refusals)), None):
        raise StookError(problem.message)
    if account_id := status.uids.get("account"):
        keeper.note(Note(study=(study := replace(study, account_id=account_id))))
    runs = find_collection(keeper.settings, study.collection)[0].runs.values()
    *earlier, last = sorted((run for run in runs if run.start.id == name), key=lambda r: r.started)
    failed = takewhile(lambda run: not run.ended or run.ended.errors, reversed(earlier))
    return study, [*reversed(list(failed)), last]


def _reached(keeper: Keeper, study: Study, runs: list[Run]) -> datetime | None:
    """The end of the second of their oldest post."""
    folder = find_collection(keeper.settings, study.collection)[0].folder
    paths = [folder / warc.path for run in runs for warc in run.warcs]
    oldest_ms = min((post.time_ms for post in read_posts(paths, Tally())), default=None)
    return None if oldest_ms is None else moment((oldest_ms // 1000 + 1) * 1000)


def _affordable(usd: float) -> float:
    """How many posts one harvest on X can ask for, after its look-up of the account."""
    if usd == math.inf:
        return usd
    return math.floor((usd - USER_PRICE_USD) / POST_PRICE_USD + 1e-6) - LAST_PAGE_EXTRA
