"""Replies name their parents by ids that hold on one server only."""

import csv
import io
import json
import random
from datetime import UTC, datetime, timedelta

import pytest

from stook_analysis import grouping
from stook_analysis.batch import thread_files
from stook_analysis.indexing import WarcIndexer
from stook_analysis.lines import conversation_line
from stook_analysis.stored import stored_conversations
from stook_analysis.threads import build_conversations
from stook_archive.reading import Tally, read_posts
from stook_archive.store.shelf import Shelf
from stook_sandbox.mastodon import demo, render
from tests.mastodon.tools import message, owls, saved, status

A, B = "a.example", "b.example"


def shapes(lines):
    """For each conversation, its posts' numbers or missing ids, with their depths."""
    return [
        [
            (post.get("missing_tweet_id") or int(post["uri"].rpartition("/")[2]), depth)
            for post, depth in zip(line["tweets"], line["depths"], strict=True)
        ]
        for line in lines
    ]


def test_one_id_on_two_servers_is_two_posts(stook):
    copies = [status(A, 1, 11), status(B, 1, 99), status(B, 2, 11)]
    replies = [
        status(A, 3, 12, 11),
        status(B, 4, 13, 99),
        status(B, 5, 14, 11),
        status(A, 6, 15, 99),
    ]
    lines = stook.lines("threads", saved(stook.folder / "a.jsonl", *replies, *copies))
    assert shapes(lines) == [
        [(1, 0), (3, 1), (4, 1)],
        [(2, 0), (5, 1)],
        [(f"https://{A}/api/v1/statuses/99", 0), (6, 1)],
    ]
    again = saved(stook.folder / "threads.jsonl", *lines)
    assert stook.lines("threads", again) == lines
    assert [line["post_links"] for line in stook.lines("enrich", again)] == [
        line["post_links"] for line in lines
    ]


def test_a_status_that_does_not_name_its_server(stook):
    def pictured(server, *ids):
        post = status(None, *ids)
        return post | {"account": post["account"] | {"avatar": f"https://{server}/1.png"}}

    alone = saved(stook.folder / "alone.jsonl", status(None, 1, 11), status(None, 2, 12, 11))
    assert shapes(stook.lines("threads", alone)) == [[(1, 0), (2, 1)]]
    mixed = [status(A, 1, 11), status(B, 2, 11), pictured(B, 3, 12, 11), pictured(A, 4, 12, 11)]
    lines = stook.lines("threads", saved(stook.folder / "mixed.jsonl", *mixed))
    assert shapes(lines) == [[(1, 0), (4, 1)], [(2, 0), (3, 1)]]


def test_a_boosted_parent_fills_its_hole(tmp_path):
    boost = status(A, 2, 12, reblog=status(None, 1, 11))
    path = saved(tmp_path / "a.jsonl", boost, status(A, 3, 13, 11))
    first, _ = thread_files([path], Tally(), fill=True)
    assert (first.depths, first.missing) == ([0, 1], ())


def copies_of_a_forest(rng, consistent):
    """Posts as three servers show them, each with its own ids, and some never captured."""
    size = rng.randint(2, 25)
    parents = {n: rng.randrange(1, n) for n in range(2, size + 1) if rng.random() < 0.8}
    copies = []
    for server in (A, B, "c.example"):
        ids = dict(zip(range(1, size + 1), rng.sample(range(1, 40), size), strict=True))
        for number in ids:
            own, parent = ids[number], ids.get(parents.get(number)) if rng.random() < 0.9 else None
            if not consistent and rng.random() < 0.2:
                own, parent = rng.randint(1, 40), rng.randint(1, 40)
            if rng.random() < 0.5:
                copies.append(status(server, number, own, parent))
    rng.shuffle(copies)
    return copies or [status(A, 1, 1)], parents


@pytest.mark.parametrize("consistent", [True, False])
def test_the_store_gives_the_batch_result_in_any_order(
    either, store, tmp_path, monkeypatch, consistent
):
    monkeypatch.setattr(grouping, "BATCH_POSTS", 3 if consistent else 1000)
    for seed in range(8 if either.mongo_url else 60):
        rng, name = random.Random(seed), f"forest-{seed}"
        copies, parents = copies_of_a_forest(rng, consistent)
        step = rng.randint(1, 8)
        paths = [
            saved(tmp_path / f"{first:03}.jsonl", *copies[first : first + step])
            for first in range(0, len(copies), step)
        ]
        expected = build_conversations(read_posts(paths, Tally()))
        lines = list(map(conversation_line, expected))
        assert list(map(conversation_line, thread_files(paths, Tally()))) == lines
        for path in rng.sample(paths * 2, 2 * len(paths)):
            created = datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=paths.index(path))
            WarcIndexer(store, name, str(path), created).add(read_posts([path], Tally()))
        assert list(stored_conversations(either, name, enriched=False)) == lines, seed
        threads = {thread.root: thread.size for thread in Shelf(store, name).all_threads()}
        assert threads == {found.id: len(found.posts) for found in expected}, seed
        if consistent:
            check_links(expected, copies, parents)


def check_links(conversations, copies, parents):
    """No link is false, and none is missed where one server showed both of its ends."""

    def number(uri):
        return int(uri.rpartition("/")[2])

    posts = [post for found in conversations for post in found.posts]
    linked = {number(p.id): number(p.parent_id) for p in posts if "far." in (p.parent_id or "")}
    assert linked.items() <= parents.items()
    shown = {(copy["tags"][0]["url"], copy["id"]) for copy in copies}
    for copy in copies:
        if (copy["tags"][0]["url"], copy["in_reply_to_id"]) in shown:
            assert number(copy["uri"]) in linked


def test_from_harvests_to_enriched_threads_and_tables(stook, seeder, sandbox, home):
    root, reply, answer, aside, *_ = demo.populate(sandbox.mastodon)
    other, brand = reply.author.home, reply.author.handle
    starts = [
        message("tag", owls(home), brands=[brand]),
        # Only the WARC says which server gave this page: its one post is a remote one.
        message("lookup", f"{other.url}/api/v1/statuses/{other.ids[answer]}"),
        message("user_timeline", aside.author.handle),
        message("tag", owls(other)),
    ]
    for start in starts:
        stook("seed", seeder.file(start))
    lines = stook.lines("threads", "--collection", "default", "--add-enrichments")
    assert lines == stook.lines(
        "threads", "--collection", "default", "--stored", "--add-enrichments"
    )
    assert [post["uri"] for post in lines[0]["tweets"]] == [
        p.uri for p in (root, reply, answer, aside)
    ]
    assert (lines[0]["depths"], lines[0]["time_to_first_brand_response"]) == (
        [0, 1, 2, 1],
        "00:07:00",
    )
    table = stook("export", "--collection", "default", "--format", "csv").stdout.decode("utf-8-sig")
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(table))}
    assert (len(rows), rows[root.uri]["text"]) == (5, root.text)
    assert rows[reply.uri]["reply_to_id"] == rows[root.uri]["aliases"]
    stook("import", seeder.folder, "--collection", "copy")
    assert stook.lines("threads", "--collection", "copy", "--stored") == stook.lines(
        "threads", "--collection", "default"
    )


def test_recovery_joins_replies_that_two_servers_gave(stook, home, other):
    root = home.post("ann", "first", at=home.network.now - timedelta(hours=2))
    middle = home.post("ann", "second", reply_to=root, at=root.created_at + timedelta(hours=1))
    replies = [server.post("bob", "third", reply_to=middle) for server in (home, other)]
    shown = [render.status_json(reply.author.home, reply) for reply in replies]
    threads = stook("threads", "--add-enrichments", saved(stook.folder / "a.jsonl", *shown)).stdout
    assert len(threads.splitlines()) == 2
    (line,) = stook.lines("recover", input=threads)
    assert (line["depths"], line["size_of_conversation"]) == ([0, 1, 2, 2], 4)
    assert (line["recovered_tweets"], line["unrecoverable_tweets"]) == ([root.uri, middle.uri], [])
    hydrated = stook("hydrate", input=f"{root.uri}\n{replies[1].url}\n").stdout.splitlines()
    assert sorted(json.loads(post)["uri"] for post in hydrated) == sorted(
        [root.uri, replies[1].uri]
    )


def test_a_server_that_failed_is_named_and_asked_again(stook, sandbox, home):
    post = home.post("ann", "first")
    sandbox.fail("api/v1/statuses", 403, times=None)
    failed = stook("hydrate", input=post.uri)
    assert (failed.stdout, failed.stderr.count(f"{home.host} failed")) == (b"", 1)
    sandbox.clear_faults()
    again = stook("hydrate", input=post.uri)
    assert json.loads(again.stdout)["uri"] == post.uri
    assert "1 of 1 posts fetched, 0 deleted" in again.stderr
