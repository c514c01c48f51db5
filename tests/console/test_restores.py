"""After a collection is restored from a backup, the console shows what a new console would."""

import shutil
import sqlite3
from contextlib import closing

import pytest

from stook_analysis.brands import Brands
from stook_archive.collection import Collection
from stook_archive.ledger import Progress
from stook_archive.reading import Tally
from stook_archive.warc_writer import warc_record
from stook_messages.harvest import HarvestStart
from stook_services.replay import rebuild
from stook_services.web.index import indexer
from stook_services.web.index.database import index_folder
from stook_services.web.views import collections, conversations, posts
from stook_services.web.views.context import Home
from stook_services.web.views.stories import stories
from tests.console.tools import airline, harvest
from tests.links.conftest import desk, sandbox  # noqa: F401
from tests.posts import at, jsonl, tweet


class Site:
    """A console that keeps running while a collection's folder is backed up and restored."""

    def __init__(self, settings, name="air"):
        self.settings, self.name, self.home = settings, name, Home(settings)
        self.folder = settings.home / "collections" / name
        self.indexer = indexer.Indexer(settings, self.home.store)

    def back_up(self):
        shutil.copytree(self.folder, self.settings.home / "backup")

    def restore(self):
        shutil.rmtree(self.folder)
        shutil.copytree(self.settings.home / "backup", self.folder)

    def forget(self, posts=(), accounts=(), cause="forgotten"):
        Collection(self.folder).withhold(cause, posts, accounts)

    def catch_up(self):
        self.indexer.round()  # this one may only find that the index has to go
        self.indexer.round()

    def found(self, words):
        return [post.id for post in posts.search(self.home, self.name, words).posts]

    def summary(self):
        return collections.summary(self.home, self.name)


@pytest.fixture
def site(settings, monkeypatch):
    monkeypatch.setattr(indexer, "_REST_FACTOR", 0)
    with closing((site := Site(settings)).home.store):
        yield site


def test_a_ledger_that_has_grown_past_its_old_length_is_read_again(site):
    def run(name):
        Collection(site.folder).begin_run(HarvestStart(type="feed", id=name))

    def runs():
        return {each.harvest for each in collections.runs(site.home, "air").items}

    airline(site.settings)
    site.back_up()
    run("lost")
    assert runs() == {"air", "lost"}
    site.restore()
    run("next")
    run("last")
    assert runs() == {"air", "next", "last"}


@pytest.mark.parametrize("is_restarted", [False, True])
def test_as_many_forgets_but_other_ones(site, is_restarted):
    airline(site.settings)
    site.back_up()
    site.forget([at(7400)])
    site.catch_up()
    assert (site.found("marmalade"), site.summary().posts) == ([], 36)
    site.restore()
    site.forget(accounts=["@bob"])
    if is_restarted:
        site.indexer = indexer.Indexer(site.settings, site.home.store)
    site.catch_up()
    assert (site.found("marmalade"), site.summary().posts) == ([at(7400)], 35)


def test_as_many_forgets_as_there_were_deletions_that_are_now_kept(site):
    collection = airline(site.settings)
    site.forget([at(7400)], cause="deleted")
    site.catch_up()
    collection.keep_deleted(True)
    site.forget([at(0)])
    site.catch_up()
    assert (site.found("marmalade"), site.found("zurich")) == ([at(7400)], [])


def test_an_account_may_have_the_id_of_a_withheld_post(site):
    harvest(site.settings, "air", [first := tweet(at(0)), tweet(at(1), by="bob")])
    name = first["user"]["id_str"]
    site.back_up()
    site.forget([name])
    site.catch_up()
    site.forget(accounts=[name])
    site.catch_up()
    assert site.summary().posts == 1
    site.restore()
    site.forget([name])
    site.catch_up()
    assert site.summary().posts == 2


def test_kept_pages_and_response_times_are_not_trusted_before_the_index_catches_up(site):
    replies = (tweet(at(n), by="acme", to=at(0)) for n in range(1, 250))
    harvest(site.settings, "air", [tweet(at(0), mentions=["acme"]), *replies])
    site.back_up()
    site.forget(["1"])
    site.catch_up()
    assert conversations.response_times(site.home, "air").is_current
    site.restore()
    site.forget([at(0)])
    view = conversations.conversation(site.home, "air", at(249))
    assert "@ann" not in str(view.enrichments)
    assert not conversations.response_times(site.home, "air").is_current


def test_a_story_that_only_a_withheld_post_had_is_gone_at_once(desk):  # noqa: F811
    desk.run("twitter")
    with closing((site := Site(desk.settings, "links")).home.store):
        site.back_up()
        site.forget(accounts=["@nobody"])
        site.catch_up()
        assert len(stories(site.home, "links").items) > 1
        site.restore()
        site.forget(accounts=["@dailysheaf"])
        assert [story.url for story in stories(site.home, "links").items] == [desk.lead.url]


def test_conversations_follow_a_rebuild_that_comes_after_the_index(site):
    def sizes():
        return [each.size for each in conversations.conversations(site.home, "air").items]

    harvest(site.settings, "air", [tweet(at(0)), tweet(at(1), to=at(0))])
    site.back_up()
    harvest(site.settings, "air", [tweet(at(2), to=at(1))])
    site.catch_up()
    assert sizes() == [3]
    site.restore()
    site.catch_up()
    rebuild(site.settings, "air", Tally(), Brands())
    site.catch_up()
    assert (sizes(), site.summary().index.is_current) == ([2], True)


@pytest.mark.parametrize("is_in_backup", [False, True])
def test_posts_that_a_stream_wrote_after_the_backup_are_gone(site, monkeypatch, is_in_backup):
    def write(number):
        record = warc_record("resource", jsonl(tweet(at(number), text="owls")), "application/json")
        warc.append([record], Progress())

    collection = Collection.for_writing(site.settings, "air")
    run = collection.begin_run(HarvestStart(type="twitter_filter", id="owls"))
    if not is_in_backup:
        site.back_up()
    with closing(warc := collection.open_warc(run)), monkeypatch.context() as patched:
        write(0)
        if is_in_backup:
            site.back_up()
        write(1)
        patched.setattr(indexer, "WarcIndexer", lambda *_: type("", (), {"read_to": warc.size}))
        site.catch_up()
    assert site.found("owls") == [at(1), at(0)]
    site.restore()
    Collection(site.folder).recover()
    site.catch_up()
    assert site.found("owls") == [at(0)] * is_in_backup


def test_an_index_of_format_1_is_built_again(site):
    airline(site.settings)
    site.forget([at(7400)])
    site.catch_up()
    with closing(sqlite3.connect(index_folder(site.settings, "air") / "index.sqlite3")) as db:
        db.executescript(
            "DROP TABLE withheld; CREATE TABLE withheld (name TEXT PRIMARY KEY) WITHOUT ROWID;"
            "INSERT INTO withheld VALUES ('1'); PRAGMA user_version = 1;"
            "REPLACE INTO facts VALUES ('withheld', CAST('1' AS BLOB));"
        )
    assert not site.summary().index.is_current
    site.catch_up()
    assert (site.summary().posts, site.summary().index.is_current) == (36, True)
