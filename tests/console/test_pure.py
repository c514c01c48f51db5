"""The guard, searches and charts, as pure functions."""

import base64
import random
import sqlite3
import sys
from contextlib import closing, suppress
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_archive.reading import Tally, read_warc_range
from stook_archive.settings import Settings
from stook_archive.withheld import Withheld
from stook_messages.errors import BadMessage, StookError
from stook_services.web.charts import position_chart, tree_rails
from stook_services.web.guard import Access
from stook_services.web.index import posts
from stook_services.web.index.database import PostRow, first_key, reading
from stook_services.web.index.words import match_expression
from stook_services.web.views.collections import Listing
from stook_services.web.views.conversations import Turn
from stook_services.web.views.exports import formats
from stook_services.web.views.stories import Position
from tests.console.tools import START, harvest
from tests.posts import at, tweet

PASSWORD = "twelve: letters"


def access(host=None, **variables):
    return Access.configured(Settings.from_variables(variables), host)


def row(post_id, key=0, **fields):
    blank = PostRow(*[None] * len(PostRow._fields))
    return blank._replace(key=key, id=post_id, time_ms=0, text="owls", aliases="")._replace(
        **fields
    )


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1", "console.test", "0"])
def test_only_loopback_needs_no_password(host):
    with pytest.raises(StookError, match="STOOK_WEB_PASSWORD"):
        access(host)
    with pytest.raises(StookError, match="at least 12"):
        access(host, STOOK_WEB_PASSWORD="short")
    assert access(host, STOOK_WEB_PASSWORD=PASSWORD).host == host
    assert [access(each).host for each in (None, "[::1]")] == ["127.0.0.1", "::1"]


@pytest.mark.parametrize(
    ("method", "headers", "status"),
    [
        ("GET", {"host": "LOCALHOST:1"}, None),
        ("GET", {"host": "[::1]:1"}, None),
        ("GET", {"host": "console.test"}, None),
        ("GET", {"host": "localhost.other.test"}, 421),
        ("GET", {"host": "other.test@localhost"}, 421),
        ("GET", {"host": "["}, 421),
        ("GET", {"host": ""}, 421),
        ("POST", {"origin": "http://localhost:1"}, None),
        ("POST", {"origin": "http://localhost:2"}, 403),
        ("DELETE", {"sec-fetch-site": "same-site"}, 403),
        ("GET", {"sec-fetch-site": "cross-site"}, None),
        ("GET", {"authorization": "Basic é"}, 401),
        ("GET", {"authorization": "Basic " + base64.b64encode(b"a:twelve").decode()}, 401),
    ],
)
def test_refusals(method, headers, status):
    guard = access(STOOK_WEB_PASSWORD=PASSWORD, STOOK_WEB_NAMES="https://Console.test/, ")
    login = "Basic " + base64.b64encode(f"any:{PASSWORD}".encode()).decode()
    refusal = guard.refusal(method, "/", {"host": "localhost:1", "authorization": login} | headers)
    assert (refusal and refusal[0]) == status


@given(st.lists(st.sampled_from([*'"-*:()^+ \0\\é東_', "NOT", "from:", "a"]) | st.text(max_size=3)))
def test_whatever_is_typed_is_a_valid_search(parts):
    with closing(sqlite3.connect(":memory:")) as db, suppress(BadMessage):
        db.execute("CREATE VIRTUAL TABLE words USING fts5(text, author)")
        if expression := match_expression("".join(parts)):
            assert not db.execute("SELECT * FROM words(?)", (expression,)).fetchall()


def test_posts_of_one_moment_all_get_a_key(settings):
    with reading(settings, "none") as db:
        for batch in ("ab", "cde"):
            rows = [row(name, first_key(10**15) + n % 2) for n, name in enumerate(batch)]
            posts._insert(db, posts._with_free_keys(db, rows))
        assert db.execute("SELECT count(*) FROM words('owls')").fetchone() == (5,)


def test_every_spelling_of_a_withheld_post_or_author_is_removed(settings):
    gone = [
        row("1"),
        row("2", reposted_id="1"),
        row("at://did:plc:a/app.bsky.feed.post/k", handle="Ann.test"),
        row("https://a.test/users/x/statuses/7", aliases="https://b.test/api/v1/statuses/9"),
        row("3", handle="Bob"),
        row("4", reposted_id="5", reposted_user_id="50"),
    ]
    kept = [row("11"), row("at://did:plc:b/app.bsky.feed.post/k", handle="cat.test"), row("9")]
    names = ["1", "at://ann.test/app.bsky.feed.post/k", "https://b.test/api/v1/statuses/9"]
    with reading(settings, "none") as db:
        posts._insert(db, posts._with_free_keys(db, gone + kept))
        posts.remove_withheld(db, Withheld(names, ["@bob", "50"]))
        left = db.execute("SELECT id FROM words('owls') LEFT JOIN posts ON key = words.rowid")
        assert {post_id for (post_id,) in left} == {each.id for each in kept}


def test_a_position_is_not_drawn_through_a_gap_or_after_a_removal():
    places = [(400, False), (100, False), (None, True), (100, False), (None, False)]
    positions = [Position(START + timedelta(hours=n), *each) for n, each in enumerate(places)]
    chart = position_chart({"home": positions})
    assert chart.lines[0].path == "M3.70 100.0H26.85V25.0H50.00M73.15 25.0H96.30"
    assert [(round(box.x), round(box.x + box.width)) for box in chart.shades] == [(50, 73)]


def test_a_damaged_warc_gives_the_posts_that_can_be_read(settings):
    (path,) = harvest(settings, "a", [tweet(at(n)) for n in range(20)], stored=False).warc_paths()
    whole, chance = path.read_bytes(), random.Random(1)
    for _ in range(150):
        spot = chance.randrange(len(whole))
        rest = chance.choice([b"", chance.randbytes(4) + whole[spot + 4 :]])
        path.write_bytes(whole[:spot] + rest)
        with reading(settings, "none") as db:
            posts.add_warc(db, 1, path, 0, len(whole), Withheld())
            ids = {post_id for (post_id,) in db.execute("SELECT id FROM posts")}
        assert ids == {post.id for post in read_warc_range(path, 0, len(whole), Tally())}


def test_a_line_of_the_tree_ends_at_its_last_branch():
    shape = [(0, 0), (1, 1), (2, 1), (2, 0), (2, 1), (1, 1), (2, 1), (2, 1), (2, 0)]
    turns = [Turn("1", None, "a", indent, bool(fork), "present", None) for indent, fork in shape]
    whole = tree_rails(Listing(turns, 9, 1, False))
    assert whole == [[], [1], [1, 2], [1, 2], [1], [], [2], [], []]
    assert tree_rails(Listing(turns, 900, 1, True))[-1] == [1, 2]


def test_parquet_is_offered_only_where_it_can_be_written(monkeypatch):
    assert "parquet" in formats()
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    assert "parquet" not in formats() and "csv" in formats()
