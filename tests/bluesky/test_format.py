import json
from datetime import UTC, datetime

import pytest

from stook_analysis.threads import build_conversations
from stook_archive.post import User
from stook_archive.reading import Tally, parse_content, read_contents, read_posts
from tests.support import SAMPLES, needs_samples

FILES = sorted((SAMPLES / "bluesky").glob("*"))
URI = "at://did:plc:a/app.bsky.feed.post/3a"


@needs_samples
@pytest.mark.parametrize("path", FILES, ids=lambda path: path.name)
def test_a_real_file_gives_its_counts(path):
    expected = json.loads((SAMPLES / "expected.json").read_text())
    expected = expected.get("files", expected)[f"bluesky/{path.name}"]
    posts = list(read_posts([path], tally := Tally()))
    distinct = {post.id: post for post in posts}
    threads = build_conversations(posts)
    assert expected == {
        "posts": len(distinct),
        "replies": sum(bool(post.parent_id) for post in distinct.values()),
        "absent_parents": sum(len(thread.missing) for thread in threads),
        "conversations": len(threads),
        "largest_conversation": max(len(thread.posts) for thread in threads),
        "max_depth": max(max(thread.depths) for thread in threads),
        "repeated_posts": len(posts) - len(distinct),
        "other_records": tally.others,
        "unparsable_lines": tally.problems,
    }
    assert [content.post.id for content in read_contents([path], Tally())] == [p.id for p in posts]


@needs_samples
def test_real_files_import_thread_and_export(stook):
    stook("import", *FILES, "--collection", "sky")
    direct = stook.lines("threads", *FILES, "--add_enrichments")
    assert len(stook.lines("threads", "--collection", "sky")) == len(direct) == 470
    stook("export", "--collection", "sky", "--format", "csv", "-o", "sky.csv")
    assert (stook.folder / "sky.csv").read_text().count("https://bsky.app/profile/did:") >= 544


def test_facets_count_bytes_and_the_time_is_the_servers():
    def facet(start, end, **feature):
        return {"index": {"byteStart": start, "byteEnd": end}, "features": [feature]}

    text = "🦉 @Ann.test example.com/lo... é"
    facets = [facet(5, 14, did="did:plc:ann"), facet(15, 34, uri="https://example.com/long")]
    facets += [facet(1, 3, did="did:plc:cut"), facet(0, 1, tag="owl"), facet(0, 1, tag=5)]
    record = {"text": text, "facets": facets, "createdAt": "0001-01-01T00:00:00Z"}
    view = {"uri": URI, "record": record, "indexedAt": "2025-01-02T00:00:00.000Z"}
    content = parse_content(json.dumps(view).encode())
    assert (content.text, content.hashtags) == (text, ("owl",))
    assert content.urls == ("https://example.com/long",)
    assert content.post.mentions == (User("ann.test", "did:plc:ann"), User(None, "did:plc:cut"))
    assert content.post.time_ms == datetime(2025, 1, 2, tzinfo=UTC).timestamp() * 1000


@pytest.mark.parametrize("year", ["0000", "0001"])
def test_an_impossible_server_time_gives_way_to_the_keys(year):
    view = {"uri": f"{URI[:-2]}3kbpuogc6fz2o", "record": {"text": ""}}
    content = parse_content(json.dumps(view | {"indexedAt": f"{year}-10-14T15:06:10Z"}).encode())
    assert str(datetime.fromtimestamp(content.post.time_ms / 1000, UTC).date()) == "2023-10-14"


def test_a_feed_gives_each_reply_its_parent_as_context(tmp_path, bluesky):
    parents = [bluesky.post("a.test", "question") for _ in range(3)]
    replies = [bluesky.appview.posts[bluesky.post("b.test", "yes", reply_to=p)] for p in parents]
    feed = [{"post": one.view(), "reply": {"parent": one.parent.view()}} for one in replies]
    (path := tmp_path / "feed.json").write_text(json.dumps({"feed": feed}))
    assert [content.embedded[0].id for content in read_contents([path], Tally())] == parents


def test_a_streamed_quote_with_a_gallery():
    media = {"items": [{"image": {"ref": {"$link": "bafk"}}}]}
    record = {"text": "", "embed": {"media": media, "record": {"record": {"uri": URI}}}}
    commit = {"collection": "app.bsky.feed.post", "rkey": "3b", "record": record}
    event = {"did": "did:plc:b", "time_us": 5000, "commit": commit}
    content = parse_content(json.dumps(event).encode())
    assert (content.kind, content.quoted_id, content.post.time_ms) == ("quote", URI, 5)
    assert content.media_urls == (
        "https://cdn.bsky.app/img/feed_fullsize/plain/did:plc:b/bafk@jpeg",
    )


@pytest.mark.parametrize("brand", ["Acme.test", "did"])
def test_a_brand_is_known_by_handle_or_did(stook, bluesky, brand):
    question = bluesky.post("a.test", "@acme.test help", at=datetime(2025, 1, 1, tzinfo=UTC))
    bluesky.post("acme.test", "here", reply_to=question, at=datetime(2025, 1, 1, 2, tzinfo=UTC))
    views = [post.view() for post in bluesky.appview.posts.values()]
    (stook.folder / "b.csv").write_text(brand.replace("did", bluesky.add_account("acme.test")))
    (thread,) = stook.lines(
        "threads", "--add_enrichments", "--brand_info", "b.csv", input=json.dumps({"posts": views})
    )
    assert thread["time_to_first_brand_response"] == "02:00:00"
