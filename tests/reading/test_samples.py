"""Real files give the counts that were taken from them independently."""

import json

import pytest

from stook_analysis.batch import thread_files
from stook_analysis.threads import Placeholder
from stook_archive.reading import Tally, parse_content, parse_post
from tests.support import SAMPLES, needs_samples

pytestmark = needs_samples
FOLDERS = ("gnip/", "sfm-warc/", "smet/", "twitter-", "zeeschuimer/")
ALL = json.loads((SAMPLES / "expected.json").read_text()) if SAMPLES.is_dir() else {}
EXPECTED = {name: counts for name, counts in ALL.items() if name.startswith(FOLDERS)}


@pytest.mark.parametrize("name", EXPECTED)
def test_counts(name):
    tally = Tally()
    conversations = list(thread_files([SAMPLES / name], tally))
    posts = [p for one in conversations for p in one.posts if not isinstance(p, Placeholder)]
    counts = {
        "posts": len(posts),
        "replies": sum(post.parent_id is not None for post in posts),
        "absent_parents": sum(len(one.missing) for one in conversations),
        "conversations": len(conversations),
        "largest_conversation": max((len(one.posts) for one in conversations), default=0),
        "max_depth": max((max(one.depths) for one in conversations), default=0),
        "repeated_posts": tally.duplicates,
        "other_records": tally.others,
        "unparsable_lines": tally.rejected,
    }
    assert counts == {key: EXPECTED[name][key] for key in counts}
    assert (tally.kept, tally.damaged) == (len(posts), 0)


@pytest.mark.parametrize("name", [name for name in EXPECTED if not name.startswith("smet/")])
def test_every_payload_stands_alone(read, name):
    for content in read(SAMPLES / name).contents:
        assert parse_post(content.post.payload) == content.post
        assert parse_content(content.post.payload).text
        assert isinstance(json.loads(content.post.payload), dict)


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (
            "gnip/tweet_parser-activity-streams.jsonl",
            "twitter-v1/tweet_parser-original-format.jsonl",
        ),
        ("twitter-v2/twarc-csv-flat.jsonl.gz", "twitter-v2/twarc-csv-noflat.jsonl.gz"),
    ],
)
def test_the_same_posts_in_two_formats_agree(read, one, other):
    def names(users):
        return [user.screen_name for user in users]

    def facts(name):
        return {
            c.post.id: (c.post.author, c.post.parent_id, names(c.post.mentions), c.kind, c.hashtags)
            for c in read(SAMPLES / name).contents
        }

    assert facts(one) == facts(other)
