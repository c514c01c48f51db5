import random
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from stook_analysis import grouping
from stook_analysis.lines import conversation_line
from stook_analysis.threads import build_conversations
from stook_archive.reading import parse_post
from tests.posts import activity, at, jsonl, page, tweet, v2

A, B, C, D = at(0), at(10), at(20), at(30)


def outline(conversations):
    """Each conversation as `[(id, depth)]`, with a question mark after an absent post's id."""

    def name(post):
        if "missing_tweet_id" in post:
            return post["missing_tweet_id"] + "?"
        return str(post["id"]).rpartition(":")[2]

    return [
        list(zip(map(name, one["tweets"]), one["depths"], strict=True)) for one in conversations
    ]


def test_a_line_has_depths_then_tweets_in_time_order(threads):
    posts = [tweet(A), tweet(B, to=A), tweet(C, to=B), tweet(D, to=A)]
    (line,) = threads(*reversed(posts))
    assert list(line.items()) == [("depths", [0, 1, 2, 1]), ("tweets", posts)]


def test_formats_mix_in_one_thread(threads):
    lines = threads(activity(B, to=A), page(v2(C, to=B)), tweet(A))
    assert outline(lines) == [[(A, 0), (B, 1), (C, 2)]]


def test_nothing_gives_nothing(threads):
    assert threads() == []


def test_an_absent_parent_joins_its_replies(threads):
    (line,) = threads(tweet(B, to=A, to_user="Cat"), tweet(C, to=A, to_user="Cat"))
    assert line["tweets"][0] == {"missing_tweet_id": A, "screen_name": "cat", "user_id": "3"}
    assert line["depths"] == [0, 1, 1]


def test_gnip_gives_no_id_for_an_absent_parents_user(threads):
    assert threads(activity(B, to=A))[0]["tweets"][0]["user_id"] == "UNAVAILABLE"


def test_a_missing_middle_post_splits_the_thread_unless_it_is_joined(threads):
    posts = page(v2(A, conversation_id=A), v2(C, to=B, conversation_id=A))
    assert outline(threads(posts)) == [[(A, 0)], [(f"{B}?", 0), (C, 1)]]
    assert outline(threads(posts, join=True)) == [[(A, 0), (f"{B}?", 1), (C, 2)]]


def test_parts_are_joined_under_an_absent_first_post(threads):
    (line,) = threads(v2(C, to=B, conversation_id=A), v2(D, to=A), join=True, enriched=True)
    assert outline([line]) == [[(f"{A}?", 0), (f"{B}?", 1), (C, 2), (D, 1)]]
    assert line["ids_of_missing_tweets"] == [A, B]


def test_embedded_posts_fill_holes_only_when_asked(threads):
    records = [
        page(v2(C, to=B), tweets=[v2(B, "bob", to=A)]),
        tweet(D, quoted_status=tweet(A), retweeted_status=tweet(at(-5))),
    ]
    assert outline(threads(*records)) == [[(f"{B}?", 0), (C, 1)], [(D, 0)]]
    filled = threads(*records, fill=True)
    assert outline(filled) == [[(A, 0), (B, 1), (C, 2)], [(D, 0)]]
    assert filled[0]["tweets"][1]["author"]["username"] == "Bob"


def test_a_post_that_is_present_wins_over_its_embedded_copies(threads):
    replies = [tweet(one, to=A, quoted_status=tweet(A, text="copy")) for one in (B, C, D)]
    (line,) = threads(*replies, tweet(A), *replies, tweet(A), fill=True)
    assert line["tweets"] == [tweet(A), *replies]


def test_the_first_duplicate_wins_and_a_delete_notice_removes_nothing(threads):
    notice = {"delete": {"status": {"id": int(A), "id_str": A}}}
    assert threads(tweet(A), tweet(A, to=B), notice) == [{"depths": [0], "tweets": [tweet(A)]}]


def test_self_replies_and_cycles_are_cut_at_their_oldest_post(threads):
    lines = threads(tweet(A, to=A), tweet(D, to=C), tweet(C, to=B), tweet(B, to=D))
    assert outline(lines) == [[(A, 0)], [(B, 0), (C, 1), (D, 2)]]


def test_posts_within_a_second_are_in_id_order(threads):
    ids = [at(1.1), at(1.2, 1), at(1.2, 2), at(1.9)]
    (line,) = threads(tweet(A), *(tweet(one, to=A) for one in reversed(ids)))
    assert [post["id_str"] for post in line["tweets"][1:]] == ids


def test_integer_ids_link_with_string_ids(threads):
    bare = {"id": int(B), "text": "", "user": {"id": 2}, "in_reply_to_status_id": int(A)}
    assert outline(threads(tweet(A), bare, tweet(C, to=B))) == [[(A, 0), (B, 1), (C, 2)]]


def test_payloads_are_unchanged(printed):
    raw = b'{"id_str": "%b", "user":{}, "x": 0.1234567890123456789, "text":"\\ud83d\\/\xc3\xa9"}'
    assert printed(raw % A.encode()) == b'{"depths":[0],"tweets":[%b]}\n' % (raw % A.encode())


@pytest.mark.parametrize("shape", ["chain", "star"])
def test_one_very_long_thread(threads, shape):
    size = 20_000
    posts = [tweet(at(n), to=at(n - 1 if shape == "chain" else -1)) for n in range(size)]
    random.Random(0).shuffle(posts)
    (line,) = threads(*posts, enriched=True)
    assert line["depths"] == (list(range(size + 1)) if shape == "chain" else [0] + [1] * size)


def test_more_lone_posts_in_one_second_than_a_batch_holds(threads):
    posts = [tweet(at(0, serial)) for serial in range(3 * grouping.BATCH_POSTS)]
    assert [line["tweets"][0] for line in threads(*reversed(posts))] == posts


numbers = st.integers(0, 24)
graphs = st.dictionaries(numbers, st.tuples(st.none() | numbers, st.none() | numbers))


def posts_of(graph):
    def name(number):
        return None if number is None else at(number / 3)

    return [
        v2(name(number), to=name(parent), conversation_id=name(first))
        for number, (parent, first) in graph.items()
    ]


@settings(max_examples=150)
@given(graphs)
def test_any_reply_graph_gives_true_trees(threads, graph):
    posts = posts_of(graph)
    parents = {p["id"]: p.get("referenced_tweets", [{"id": None}])[0]["id"] for p in posts}
    lines = [{key.rstrip("?"): depth for key, depth in one} for one in outline(threads(*posts))]
    assert sorted(key for line in lines for key in line) == sorted(
        {*parents, *parents.values()} - {None}
    )
    for depths in lines:
        (root,) = [key for key, depth in depths.items() if depth == 0]
        assert all(depths[parents[key]] == depths[key] - 1 for key in depths if key != root)
        above = parents.get(root)
        while above and above != root:  # a root with a parent is the oldest of a cycle
            assert above > root
            above = parents[above]


@settings(max_examples=150)
@given(graphs, st.booleans(), st.integers(1, 6), st.randoms())
def test_neither_input_order_nor_batching_changes_a_conversation(printed, graph, join, size, rng):
    posts = posts_of(graph)
    whole = build_conversations([parse_post(jsonl(post)[:-1]) for post in posts], join=join)
    expected = [conversation_line(one) for one in whole]
    with patch.object(grouping, "BATCH_POSTS", size):
        first = printed(*posts, join=join)
        assert printed(*rng.sample(posts * 2, 2 * len(posts)), join=join) == first
    lines = first.splitlines(keepends=True)
    # Replies that disagree about their conversation can put two conversations in one group.
    assert sorted(lines) == sorted(expected) if join else lines == expected
