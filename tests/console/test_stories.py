"""Finding stories: in the store, and in the console's index."""

import random
from contextlib import closing
from datetime import UTC, datetime, timedelta
from unittest.mock import patch

import pytest

from stook_analysis.links.indexing import Rows
from stook_analysis.links.rows import LinkTable
from stook_analysis.links.stories import Stories
from stook_archive.collection import Collection
from stook_archive.links.notes import Entry, Visit
from stook_messages.harvest import HarvestStart, LinkRules
from stook_services.web.index import indexer
from stook_services.web.views.context import Home
from stook_services.web.views.stories import stories
from tests.links.conftest import desk, sandbox  # noqa: F401

WORDS = [
    "Owls",
    "STRASSE",
    "Straße",
    "東京タワー",
    'say"so',
    "50%",
    "a_b",
    "é",
    "NOT",
    "x*",
    "a\0b",
]
BEGAN = datetime(2031, 5, 4, tzinfo=UTC)


def url(number):
    return f"https://a.example/{number}"


def news(chance, count):
    """Stories of which some lead to others, in chains and in circles."""
    for number in range(count):
        at = BEGAN + timedelta(hours=chance.randrange(100))
        title = " ".join(chance.sample(WORDS, chance.randrange(4))) or None
        yield Entry(at=at, source="wire", link=url(number), title=title)
        if chance.random() < 0.5:
            yield Visit(at=at, hops=(url(number),), declared=url(chance.randrange(count)))


def put(home, notes):
    rows = Rows(LinkRules(), "a.warc.gz")
    LinkTable(home.store, "links").put(row for note in notes for row in rows.of_note(note))


def from_index(home, *asked):
    with patch.object(Stories, "newest_first", side_effect=AssertionError):
        return stories(home, "links", *asked)


@pytest.fixture
def home(either, monkeypatch):
    monkeypatch.setattr(indexer, "_REST_FACTOR", 0)
    Collection.for_writing(either, "links").begin_run(HarvestStart(type="feed", id="wire"))
    with closing((home := Home(either)).store):
        yield home


def test_the_index_finds_what_the_store_does(home):
    put(home, news(random.Random(1), 120))
    searches = [*WORDS, "", "タワ", "wl", "ow tras", "example/1 owls", '"', "\0wls", "a%b", "none"]
    asked = [(text, page) for text in searches for page in (1, 2)]
    wanted = [stories(home, "links", *each) for each in asked]
    assert all(found.items for found in wanted[: 2 * len(WORDS) : 2])
    indexer.Indexer(home.settings, home.store).round()
    assert [from_index(home, *each) for each in asked] == wanted


def test_a_new_story_is_found_before_and_after_it_is_indexed(home):
    running = indexer.Indexer(home.settings, home.store)
    for number in range(2):
        put(home, [Entry(at=BEGAN, source="wire", link=url(number), title="Owls")])
        assert stories(home, "links", "owls").total == number + 1
        running.round()
        assert from_index(home, "owls").total == number + 1


def test_a_story_that_only_a_withheld_post_had_is_gone_at_once(desk):  # noqa: F811
    desk.run("twitter")
    with closing((home := Home(desk.settings)).store):
        indexer.Indexer(home.settings, home.store).round()
        assert len(from_index(home).items) > 1
        Collection(home.settings.home / "collections/links").withhold(
            "deleted", [], ["@dailysheaf"]
        )
        assert [story.url for story in stories(home, "links").items] == [desk.lead.url]


@pytest.mark.parametrize("single_scans", [0, 1000])
def test_stories_read_together_are_those_read_alone(home, monkeypatch, single_scans):
    monkeypatch.setattr("stook_analysis.links.joins._SINGLE_SCANS", single_scans)
    notes = list(news(random.Random(2), 60))
    put(home, notes)
    groups = {url(number): {url(number)} for number in range(60)}
    for visit in (note for note in notes if isinstance(note, Visit)):
        merged = groups[visit.hops[0]] | groups[visit.declared]
        groups |= dict.fromkeys(merged, merged)
    with Stories(home.settings, "links") as stored:
        together = stored.search(limit=None)
        assert len(together) == len(set(map(frozenset, groups.values())))
        for story in together:
            assert len(story.links) == len(groups[story.url])
            assert {stored.find(each) for each in groups[story.url]} == {story}
