"""Figures that must agree with what they count."""

from stook_archive.settings import Settings
from stook_services.web.views import collections, fans
from stook_services.web.views.context import Home
from tests.console.tools import harvest
from tests.fans.tools import POSTS, SCORES
from tests.posts import at, jsonl, tweet


def test_an_import_is_not_a_harvest_s_success(stook):
    home = Home(settings := Settings.from_variables(stook.env))
    harvest(settings, "air", [tweet(at(0))], stored=False)
    harvested = collections.summary(home, "air").last_success
    stook("import", "-", "--collection", "air", input=jsonl(tweet(at(1))).decode())
    after = collections.summary(home, "air")
    home.store.close()
    assert harvested and (after.warcs, after.last_success) == (2, harvested)


def test_each_ranking_counts_the_fans_that_it_lists(stook):
    (stook.folder / "posts.csv").write_text(POSTS)
    (stook.folder / "scores.csv").write_text(SCORES)
    stook("fans", "pool", "--posts=posts.csv", "--scores=scores.csv")
    home = Home(Settings.from_variables(stook.env))
    lists = [fans.superfans(home, "default", "hashtag:owls", by) for by in ("score", "loyalty")]
    home.store.close()
    assert [(one.fans.total, len(one.fans.items)) for one in lists] == [(2, 2), (3, 3)]
