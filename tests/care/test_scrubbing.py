"""The one mechanism, on real posts of every format."""

import json
import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_archive.care.deletions import deletions_in
from stook_archive.care.needles import Needles
from stook_archive.care.scrubbing import Scrubber, scrubbed_bytes, scrubbed_text
from stook_archive.reading import Tally, read_contents
from stook_archive.reading.chunks import Chunk
from stook_archive.reading.containers import events
from stook_archive.reading.records import Reading
from stook_archive.withheld import Withheld
from tests.care.tools import ALONE, MIDDLE, QUOTE, SECRET, deletion, v1_posts, v2_pages
from tests.posts import jsonl, tweet
from tests.support import SAMPLES, needs_samples

FILES = """twitter-v1/rtweet-search-page.json.gz twitter-v1/tweet_parser-original-format.jsonl
twitter-v1/python-twitter-mentions.json twitter-v2/twarc-csv-noflat.jsonl.gz
twitter-v2/twarc-csv-flat.jsonl.gz twitter-v2/twarc-csv-streaming_output_with_error.jsonl
zeeschuimer/twitter-search.ndjson.gz gnip/gnacs-twitter-sample.jsonl gnip/gnip_api-search-page.json
mastodon/rtoot-context-2025.json.gz mastodon/rtoot-account-statuses.jsonl.gz
twitter-archive/alrocar-tweets.js.gz""".split()  # noqa: SIM905


@needs_samples
@pytest.mark.parametrize("by", ["post", "id", "handle"])
@pytest.mark.parametrize("name", FILES)
def test_real_posts_go_and_the_rest_stay_byte_for_byte(name, by):
    before = list(read_contents([SAMPLES / name], Tally()))
    everyone = [post for content in before for post in (content.post, *content.embedded)]
    chosen = random.Random(1).sample(everyone, min(8, len(everyone) // 3 + 1))
    withheld = Withheld([post.id for post in chosen] if by == "post" else ())
    if by != "post":
        authors = (p.author.user_id if by == "id" else f"@{p.author.screen_name}" for p in chosen)
        withheld.add((), filter(None, authors))
    after = []
    for chunk in (event for event in events([SAMPLES / name]) if isinstance(event, Chunk)):
        text = scrubbed_text(chunk, Scrubber(withheld))
        again = Chunk(chunk.source, text, chunk.owner)
        assert scrubbed_text(again, Scrubber(withheld)) == text
        reading = Reading(again, contents=True)
        assert len(reading.report.rejects) <= len(Reading(chunk, contents=True).report.rejects)
        after += reading.contents
    assert not any(withheld.has_post(p) for each in after for p in (each.post, *each.embedded))
    kept = [
        each
        for each in before
        if not any(withheld.has_post(one.post) for one in (each, each.reposted) if one)
    ]
    assert [each.post.id for each in after] == [each.post.id for each in kept]
    for old, new in zip(kept, after, strict=True):
        assert (new.text, new.quoted_id) == (old.text, old.quoted_id)
        if by == "post" and not any(map(withheld.has_post, old.embedded)):
            assert new.post.payload == old.post.payload


@given(st.sampled_from([v1_posts(), v2_pages()]), st.sampled_from([None, 0, 2]), st.randoms())
def test_any_layout_stays_valid_json(records, indent, chance):
    text = json.dumps(chance.sample(records, len(records)), indent=indent).encode()
    scrubbed = scrubbed_bytes(text, Withheld([MIDDLE]))
    assert SECRET.encode() not in scrubbed
    assert len(json.loads(scrubbed)) == len(records)
    assert f"post {QUOTE}".encode() in scrubbed


def test_broken_copies_go_too_and_other_damage_stays():
    whole = jsonl(tweet(MIDDLE, text=SECRET))
    half_a_pair = whole.replace(b"Must", b"Must\\ud83d")
    other = jsonl(tweet(ALONE, text="\ud83d"))
    for copy in (whole[:-30] + b"\n", half_a_pair, whole.replace(b"Go", b"Go\xff")):
        scrubbed = scrubbed_bytes(other[:-9] + b"\n" + other + copy + other, Withheld([MIDDLE]))
        assert b"wordsThat" not in scrubbed
        assert scrubbed.startswith(other[:-9] + b"\n" + other)
        assert scrubbed.endswith(other)


@given(st.lists(st.lists(st.integers(1, 500).map(str), max_size=20), max_size=12))
def test_names_that_come_in_batches_are_all_found(batches):
    needles, names = Needles(), []
    for batch in batches:
        names += batch
        needles.take(names)
    assert {n for n in range(501) if needles.positions(b'"%d"' % n)} == set(map(int, names))


def test_notices_of_each_platform():
    commit = {"operation": "delete", "collection": "app.bsky.feed.post", "rkey": "3k"}
    notices = [
        deletion("7"),
        tweet(ALONE, text='delete "delete'),
        {"delete": {"favorite": {"tweet_id": 8}}},
        {"verb": "delete", "object": {"id": "tag:search.twitter.com,2005:9"}},
        {"event": "delete", "instance": "https://a.example", "payload": "10"},
        {"did": "did:plc:a", "time_us": 1, "commit": commit},
        {"did": "did:plc:a", "time_us": 1, "commit": commit | {"collection": "app.bsky.feed.like"}},
        {"payload": {"did": "did:plc:b", **commit}},
        {"did": "did:plc:c", "time_us": 1, "account": {"active": False, "status": "deleted"}},
        {"did": "did:plc:d", "time_us": 1, "account": {"active": False, "status": "deactivated"}},
    ]
    for text in (jsonl(*notices), *(json.dumps(notices, indent=i).encode() for i in (None, 0, 2))):
        found = deletions_in(text)
        assert found.posts == [
            "7",
            "9",
            "https://a.example/api/v1/statuses/10",
            "at://did:plc:a/app.bsky.feed.post/3k",
            "at://did:plc:b/app.bsky.feed.post/3k",
        ]
        assert found.accounts == ["did:plc:c"]
