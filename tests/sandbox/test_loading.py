import gzip
import json

import pytest

from tests.sandbox.clients import ARCHIVE, RECENT
from tests.support import SAMPLES, needs_samples

FILES = [
    path
    for folder in ("twitter-threads", "twitter-v2", "sfm-warc")
    for pattern in ("*.jsonl*", "*.warc.gz")
    for path in sorted((SAMPLES / folder).glob(pattern))
]
FIELDS = "author_id,created_at,conversation_id,entities,referenced_tweets"


def records(path):
    with gzip.open(path) as file:
        return [json.loads(line) for line in file]


def in_both_versions(app, x):
    x.lift_rate_limits()
    span = {"start_time": "2006-03-21T00:00:00Z", "max_results": 500}
    posts = app.posts(ARCHIVE, query=x.everything, tweet_fields=FIELDS, **span)
    ids = [post["id"] for post in posts]
    batches = [",".join(ids[at : at + 100]) for at in range(0, len(ids), 100)]
    return posts, [t for batch in batches for t in app.read("/1.1/statuses/lookup.json", id=batch)]


@needs_samples
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name[:30])
def test_real_posts_are_the_same_in_both_versions(x, app, caplog, path):
    expected = json.loads((SAMPLES / "expected.json").read_text())[
        f"{path.parent.name}/{path.name}"
    ]
    loaded = x.load(path)
    posts, tweets = in_both_versions(app, x)
    assert len(loaded) == expected["posts"]
    assert len(caplog.records) == expected["unparsable_lines"]
    assert sorted(loaded) == sorted(post["id"] for post in posts)
    assert sum(bool(tweet["in_reply_to_status_id"]) for tweet in tweets) == expected["replies"]
    for post, tweet in zip(posts, tweets, strict=True):
        links = {each["type"]: each["id"] for each in post.get("referenced_tweets", [])}
        assert links.get("replied_to") == tweet["in_reply_to_status_id_str"]
        assert (post["id"], post["author_id"]) == (tweet["id_str"], tweet["user"]["id_str"])
        assert post["created_at"][11:19] == tweet["created_at"][11:19]
        if not tweet["truncated"]:
            mentions = post.get("entities", {}).get("mentions", [])
            old_mentions = tweet["entities"]["user_mentions"]
            assert [m["username"] for m in mentions] == [m["screen_name"] for m in old_mentions]


@needs_samples
def test_old_tweets_are_unchanged_and_gain_a_conversation(x, app):
    path = SAMPLES / "twitter-threads" / "rumoureval-germanwings-crash.jsonl.gz"
    x.load(path)
    posts, tweets = in_both_versions(app, x)
    assert tweets == sorted(records(path), key=lambda tweet: -tweet["id"])
    assert len({post["conversation_id"] for post in posts}) == 25


@needs_samples
@pytest.mark.parametrize("name", ["noflat", "flat"])
def test_v2_posts_are_unchanged_and_includes_are_context(x, app, name):
    [page] = records(SAMPLES / "twitter-v2" / "twarc-csv-noflat.jsonl.gz")
    loaded = x.load(SAMPLES / "twitter-v2" / f"twarc-csv-{name}.jsonl.gz")
    fields = ",".join({name for post in page["data"] for name in post})
    served = app.read("/2/tweets", ids=",".join(loaded), tweet_fields=fields)["data"]
    for post in served:  # flattening adds the id to each mention
        for mention in post.get("entities", {}).get("mentions", []) if name == "flat" else []:
            mention.pop("id", None)
    assert served == page["data"]
    context = next(post for post in page["includes"]["tweets"] if post["id"] not in loaded)
    assert app.read("/2/tweets", ids=context["id"])["data"][0]["text"] == context["text"]


def test_what_one_version_gave_can_be_loaded_again(x, app, post, tmp_path, caplog):
    root = post("ann", "owls & @bob https://example.org", media=["https://media.example/a.jpg"])
    ids = [post("bob", "@ann owls", reply_to=root, point=(1, 2)), root]
    asked = {"query": "owls", "tweet_fields": FIELDS + ",geo"}
    before = app.read(RECENT, **asked)
    tweets = app.read("/1.1/search/tweets.json", q="owls")["statuses"]
    for post_id in ids:
        x.delete(post_id)
    path = tmp_path / "saved.jsonl"
    lines = [json.dumps(tweets[0]), "", '{"limit": {}}', '{"cut', json.dumps(tweets[1])]
    path.write_text("\r\n".join(lines), encoding="utf-8-sig")
    assert x.load(path) == ids
    assert app.read(RECENT, **asked) == before
    assert caplog.messages == [f"{path}: line 4 is not a whole post or page, and was skipped"]
