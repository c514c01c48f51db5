"""The pure parts: cursors, query translation, back-off and credentials."""

import re
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_archive.ledger import Cursor
from stook_archive.settings import Settings
from stook_harvesters.credentials import x_credentials
from stook_harvesters.cursors import advance
from stook_harvesters.problems import RateLimited, Transient, Unreachable
from stook_harvesters.source import Feed, Page
from stook_harvesters.sources.x.queries import rules_from_filter, search_from_v1
from stook_harvesters.streaming.backoff import Backoff
from stook_messages.errors import BadMessage, StookError

NOW = datetime(2026, 1, 1, tzinfo=UTC)


@dataclass(kw_only=True)
class AnyFeed(Feed):
    fetch = read = None


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(1, 12)), max_size=25))
def test_wherever_harvests_stop_each_post_is_taken_once(steps):
    """Each step adds posts, then takes one page from nothing but the stored cursor."""
    feed, cursor = AnyFeed(key="k", seed_id="s"), Cursor(seed="s")
    posted, taken = 0, []
    for step, (added, size) in enumerate([*steps, (0, 1000), (0, 1000)]):
        posted += added
        before = int(cursor.sweep.oldest) if cursor.sweep else posted + 1
        owed = list(range(before - 1, int(cursor.newest or 0), -1))
        ids = owed[:size]
        ends = (str(ids[0]), str(ids[-1])) if ids else (None, None)
        page = Page(len(ids), *ends, next_token="more" if owed[size:] else None)
        cursor, gaps = advance(feed, cursor, page, "run", NOW + timedelta(minutes=step))
        taken += ids
        assert not gaps
        assert set(range(1, int(cursor.newest or 0) + 1)) <= set(taken)
    assert sorted(taken) == list(range(1, posted + 1))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("owls", "owls"),
        ("a OR b", "a OR b"),
        ("a b OR c", "a (b OR c)"),
        ('"barn owl" AND -filter:retweets filter:links', '"barn owl" -is:retweet has:links'),
        ("-(a OR b) c exclude:replies", "-(a OR b) c -is:reply"),
        ('"filter:links since:2020-01-01"', '"filter:links since:2020-01-01"'),
        ("point_radius:[1 2 3mi] a", "point_radius:[1 2 3mi] a"),
    ],
)
def test_old_queries_keep_their_meaning(old, new):
    assert search_from_v1(old).query == new


def test_days_in_a_query_become_times():
    search = search_from_v1("owls since:2020-01-01 until:2020-02-01")
    assert (search.query, search.since, search.until) == ("owls", "2020-01-01", "2020-02-01")


@given(st.text('ab OR()"-[]:', max_size=40))
def test_translation_loses_no_word(query):
    assert re.findall("[ab]", search_from_v1(query).query) == re.findall("[ab]", query)


def test_a_filter_becomes_rules():
    assert rules_from_filter("barn owl, #owls,is:retweet", "42", "", "en,ES") == [
        '((barn owl) OR #owls OR "is:retweet" OR from:42 OR to:42 OR retweets_of:42) '
        "(lang:en OR lang:es)"
    ]


@given(st.sets(st.from_regex("[a-z]{3,40}", fullmatch=True), min_size=1, max_size=80))
def test_every_term_is_in_one_rule_that_search_accepts(words):
    words -= {"and"}
    rules = rules_from_filter(",".join([*words, "owls1"]), "", "", "")
    assert all(len(rule) <= 512 for rule in rules)
    assert sorted(" OR ".join(rules).split(" OR ")) == sorted([*words, "owls1"])


def test_a_large_box_is_tiled_and_the_world_is_refused():
    boxes = re.findall(r"\[(.*?)\]", " ".join(rules_from_filter("", "", "-74,40,-73,41", "")))
    edges = [tuple(map(float, box.split())) for box in boxes]
    assert sum((e - w) * (n - s) for w, s, e, n in edges) == pytest.approx(1, abs=1e-4)
    assert all((n - s) * 69.2 < 25 and (e - w) * 53.1 < 25 for w, s, e, n in edges)
    with pytest.raises(BadMessage, match="25-mile"):
        rules_from_filter("", "", "-180,-90,180,90", "")


@pytest.mark.parametrize(
    ("problem", "first", "last"),
    [
        (Unreachable(""), [0, 0.25, 0.5, 0.75], 16),
        (Transient("", ""), [0, 5, 10, 20], 320),
        (RateLimited(None), [1, 60, 120, 240], 960),
    ],
)
def test_back_off_follows_the_documented_steps(problem, first, last):
    backoff = Backoff()
    delays = [backoff.delay(problem) for _ in range(100)]
    assert (delays[:4], delays[-1]) == (first, last)


TWURLRC = """---
configuration:
  default_profile: [archive, KEY]
profiles:
  archive:
    KEY: {token: 0123, secret: s, consumer_secret: cs, consumer_key: KEY}
"""


def test_credentials_come_whole_from_the_first_place_that_has_any(tmp_path):
    def found(**variables):
        return x_credentials(None, Settings.from_variables({"HOME": str(tmp_path)} | variables))

    with pytest.raises(StookError, match="TWITTER_BEARER_TOKEN"):
        found(ACCESS_TOKEN="another program's")
    (tmp_path / ".twurlrc").write_text(TWURLRC)
    assert found().access_token == "0123"
    assert found(CONSUMER_KEY="k", CONSUMER_SECRET="s").access_token is None
    assert found(TWITTER_BEARER_TOKEN=" b\n", CONSUMER_KEY="k").bearer_token == "b"
    with pytest.raises(StookError, match="its secret"):
        found(TWITTER_CONSUMER_KEY="k")
    (tmp_path / ".twurlrc").write_text("profiles:\n  secret: 'hunter22\n x: [")
    with pytest.raises(StookError, match=r"line \d: not YAML(?!.*hunter)"):
        found()
