"""The commands, the API and the store."""

import csv
import io
import re
from contextlib import closing
from datetime import UTC, datetime, timedelta
from itertools import permutations

import pyarrow.parquet
import pytest
import requests

from stook import Particle, StookError
from stook_analysis.links.indexing import Rows
from stook_analysis.links.reports import moments
from stook_analysis.links.rows import LinkTable
from stook_analysis.links.stories import Stories, story_timeline
from stook_archive.collection import Collection
from stook_archive.links.notes import Anchor, Rendering, Visit
from stook_archive.store import open_store
from stook_messages.harvest import LinkRules
from tests.bus.conftest import service, tap  # noqa: F401
from tests.operations.conftest import services  # noqa: F401
from tests.support import ROOT, eventually

TASKS = "twitter,facebook,rssfeeds"


@pytest.fixture(params=["sqlite", "mongo"])
def either_store(request, stook):
    if request.param == "mongo":
        stook.env["STOOK_MONGO_URL"] = request.getfixturevalue("mongo_url")


def test_a_second_run_and_a_rebuild_change_nothing(either_store, desk, stook, sandbox):
    del desk.config["facebook"]["insights_pages"]  # which would add an event in each new bucket
    desk.save()
    stook("links", "run", "-t", TASKS, TZ="Asia/Kathmandu")
    first = desk.answer()
    sources = [name for event in first["events"] for name in event]
    assert sources == ["twitter_desk", "facebook_dailysheaf", "twitter_desk"]
    assert (desk.run(TASKS), desk.answer()) == ([], first)
    sandbox.requests.clear()
    stook("rebuild", "--collection", "links")
    shown = stook.lines("links", "show", f"{desk.short.url}/owl", "--json")
    assert (shown, sandbox.requests) == ([first], [])


def test_reports_exports_and_the_api(desk, stook, sandbox):
    sandbox.facebook.post("dailysheaf", f"=SUM(1) {desk.site.stories[1].url}.")
    desk.config["rssfeeds"]["gone"] = f"{desk.site.url}/gone.xml"
    desk.save()
    assert "gone: HTTP 404" in stook("links", "run", "-t", TASKS, expect=1).stderr
    assert b"published: Owls return" in stook("links", "show", "news-owls-return").stdout
    assert [s["title"] for s in stook.lines("links", "unpromoted", "--json")] == [
        "Parish budget passes"
    ]
    rows = list(csv.DictReader(io.StringIO(stook("links", "export").stdout.decode())))
    assert sum(row["fb_message"].startswith("'=SUM") for row in rows) == 2
    stook("links", "export", "-o", "events.parquet")
    assert pyarrow.parquet.read_table(stook.folder / "events.parquet").num_rows == len(rows) == 7

    server = stook.start("links", "api", "-p", 0)
    (base,) = eventually(lambda: re.findall(r"http://127.0.0.1:\d+/", server.log.read_text()))
    session = requests.Session()
    session.trust_env = False

    def get(path="", **query):
        return session.get(base + path, params={"url": desk.lead.url} | query)

    assert get(url="https://a.example/").json() == {"article": {}, "events": []}
    bare = {"include_article": "False", "include_keys": "FALSE", "order": "asc"}
    (early,), (late,) = get(data_sources="twitter,(", **bare).json()
    assert early["time_bucket"] < late["time_bucket"] <= late["raw_timestamp"]
    assert get(timestamp=late["time_bucket"], **bare).json() == [[late]]
    recent = get("recent-articles/", limit=2).json()
    assert [story["slug"] for story in recent] == ["news-footbridge", "news-parish-budget"]
    assert get(start="soon").status_code == 400


def test_python_runs_the_rest_before_it_raises(desk, stook, monkeypatch):
    monkeypatch.chdir(stook.folder)
    for name, value in stook.env.items():
        monkeypatch.setenv(name, value)
    desk.config["facebook"]["app_secret"] = "not the secret"
    particle = Particle(desk.config)
    with pytest.raises(StookError, match="check app_id and app_secret"):
        particle.run(tasks=["facebook", "twitter"])
    assert len(particle.timeline(desk.lead.url, include_article=False)) == 2


def test_seeded_and_queued_harvests_become_events(desk, stook, services):  # noqa: F811
    desk.save()
    stook("links", "seeds", "-o", "seeds")
    stook("seed", "seeds/links-twitter.json")
    assert len(desk.events()) == 2
    services("harvester", "threads")
    for task in ("facebook", "rssfeeds"):
        stook("publish", f"seeds/links-{task}.json")
    eventually(lambda: len(desk.events()) == 4 and desk.answer()["article"])


@pytest.mark.parametrize(
    "name", ["twitter_list", "facebook_page", "feed", "promo_page", "link_resolve"]
)
def test_the_examples_are_start_messages(name):
    from stook_messages.seed_file import read_start

    assert (
        read_start((ROOT / "harvesters" / "examples" / f"{name}.json").read_bytes())[1].type == name
    )


def test_a_forgotten_account_is_in_no_timeline(desk, stook):
    desk.run("twitter")
    stook("forget", "--collection", "links", "@dailysheaf")
    assert [event["twt_screen_name"] for event in desk.events()] == ["sheaf_nature"]
    with Stories(desk.settings) as stories:
        assert [story.url for story in stories.search()] == [desk.lead.url]
    before = desk.answer()
    stook("forget", "--collection", "links", "--purge")
    assert desk.answer() == before
    assert b"After forty years" not in (stook.home / "store.sqlite3").read_bytes()


def test_the_state_tells_as_many_forgets_apart(desk):
    desk.run("twitter")
    ledger = desk.settings.home / "collections" / "links" / "ledger.jsonl"
    backup, states = ledger.read_bytes(), []
    for account in ("@nobody", "@dailysheaf", "@nobody"):
        ledger.write_bytes(backup)
        Collection(ledger.parent).withhold("forgotten", (), [account])
        with Stories(desk.settings) as stories:
            states.append(stories.state)
    assert states[0] == states[2] != states[1]


def test_the_demo_shows_a_story(stook):
    shown = stook("demo", PATH="").stdout.decode()  # so, with no Chromium
    assert re.search(r"wire +published: Owls.*\n.*twitter_desk.*\n.*facebook_dailysheaf", shown)


def test_any_order_of_notes_gives_one_timeline(settings):
    a, b = "https://a.example/old", "https://a.example/new"
    at = [datetime(2031, 5, 4, 9, tzinfo=UTC) + timedelta(minutes=10 * n) for n in range(4)]
    page = {"source": "home", "url": "https://a.example/"}
    notes = [
        Rendering(at=at[0], anchors=(Anchor(a, "Owls", 20, 1, 1),), **page),
        Rendering(at=at[1], error="HTTP 503", **page),
        Rendering(at=at[2], **page),
        Visit(at=at[3], hops=(a,), declared=b),
    ]
    rows, store = Rows(LinkRules(), "a.warc.gz"), open_store(settings)
    for number, order in enumerate(permutations(notes)):
        for note in order * 2:
            LinkTable(store, str(number)).put(rows.of_note(note))
        story, _, events, changes = story_timeline(settings, str(number), b)
        assert (story.url, len(events), [c.kind for c in changes]) == (b, 1, ["gap", "removed"])
    store.close()


def test_a_place_on_a_page_reads_as_two_numbers(settings):
    anchor, at = Anchor("https://a.example/owls", "Owls", 20, 24, 820), datetime.now(UTC)
    note = Rendering(at=at, source="home", url="https://a.example/", anchors=(anchor,))
    with closing(open_store(settings)) as store:
        LinkTable(store, "links").put(Rows(LinkRules(), "a.warc.gz").of_note(note))
    (moment,) = moments(story_timeline(settings, "links", anchor.href))
    assert moment.text == "820 px down and 24 across, font 20 px: Owls"
