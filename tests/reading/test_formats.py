import json

import pytest

from stook_archive.post import User
from tests.posts import START_MS, account, activity, at, jsonl, page, tweet, v2

ANN, BOB, CAT = User("ann", "1"), User("bob", "2"), User("cat", "3")
ROOT, REPLY = at(0), at(60)
V1 = tweet(REPLY, "Bob", ROOT, "Ann")
FLAT = v2(REPLY, "bob", ROOT) | {
    "author": {"id": "2", "username": "Bob"},
    "in_reply_to_user": {"id": "1", "username": "Ann"},
}
NEW_WORDS = {key.replace("_tweets", "_posts"): value for key, value in FLAT.items()}
LEGACY = {key: value for key, value in V1.items() if key not in ("user", "text", "id")}
GRAPHQL = {
    "legacy": LEGACY | {"full_text": V1["text"]},
    "core": {"user_results": {"result": {"rest_id": "2", "legacy": {"screen_name": "Bob"}}}},
}
SHAPES = {
    "v1.1": V1,
    "v1.1 extended": LEGACY | {"full_text": V1["text"], "user": account("Bob")},
    "v1.1 search": {"statuses": [V1], "search_metadata": {}},
    "gnip": activity(REPLY, "Bob", ROOT, "Ann"),
    "gnip search": {"results": [activity(REPLY, "Bob", ROOT, "Ann")], "next": "x"},
    "v2 page": page(v2(REPLY, "bob", ROOT)),
    "v2 stream": page() | {"data": v2(REPLY, "bob", ROOT), "matching_rules": []},
    "v2 flattened": FLAT,
    "v2 in the newer words": NEW_WORDS,
    "zeeschuimer": {"source_platform": "twitter.com", "data": GRAPHQL},
    "zeeschuimer, limited": {"source_platform": "twitter.com", "data": {"tweet": GRAPHQL}},
    "conversation": {"depths": [0, 1], "tweets": [{"missing_tweet_id": ROOT}, V1]},
}


@pytest.mark.parametrize("before", [None, *SHAPES])
def test_each_shape_gives_the_same_post_whatever_came_before(read, before):
    for name, record in SHAPES.items():
        content = read(jsonl(SHAPES.get(before, b""), record)).contents[-1]
        post = content.post
        assert (post.id, post.time_ms, post.author) == (REPLY, START_MS + 60_000, BOB), name
        assert (post.parent_id, post.parent_author.screen_name) == (ROOT, "ann"), name
        assert (content.text, content.kind) == (f"post {REPLY}", "reply"), name


def test_a_page_keeps_its_posts_bytes_and_appends_their_users(read):
    post = v2(ROOT)
    (payload,) = [one.payload for one in read(jsonl(page(post))).posts]
    assert payload.startswith(json.dumps(post).encode()[:-1])
    assert json.loads(payload)["author"] == {"id": "1", "username": "Ann"}


@pytest.mark.parametrize(
    "record",
    [
        tweet(
            ROOT,
            extended_tweet={"full_text": "all", "entities": {"user_mentions": [account("Cat")]}},
        ),
        activity(
            ROOT,
            long_object={"body": "all", "twitter_entities": {"user_mentions": [account("Cat")]}},
        ),
        v2(
            ROOT,
            note_tweet={"text": "all", "entities": {"mentions": [{"id": "3", "username": "Cat"}]}},
        ),
        v2(
            ROOT,
            note_post={"text": "all", "entities": {"mentions": [{"id": "3", "username": "Cat"}]}},
        ),
    ],
)
def test_long_posts_give_all_their_text_and_mentions(read, record):
    (content,) = read(jsonl(record)).contents
    assert (content.text, content.post.mentions) == ("all", (CAT,))


def test_a_clipped_repost_has_the_originals_text_and_link(read):
    text, link = "x" * 200 + " https://t.co/a", {"expanded_url": "https://example.org/a"}
    old = tweet(ROOT, extended_tweet={"full_text": text, "entities": {"urls": [link]}})
    new = v2(ROOT, text=text, entities={"urls": [link]})
    repost = v2(REPLY, "bob", text="RT …", referenced_tweets=[{"type": "retweeted", "id": ROOT}])
    found = read(jsonl(tweet(REPLY, "bob", retweeted_status=old), page(repost, tweets=[new])))
    assert found.ids == [REPLY, REPLY]
    for content in found.contents:
        assert (content.text, content.urls) == (text, ("https://example.org/a",))
        assert (content.reposted_id, content.reposted_author) == (ROOT, ANN)
        assert [post.id for post in content.embedded] == [ROOT]


def test_records_that_are_not_posts_are_counted(read):
    others = [
        {"delete": {"status": {"id": 1}}},
        {"limit": {"track": 5}},
        account("ann") | {"status": tweet(ROOT)},
        {"meta": {"result_count": 0}},
        {"errors": [{"title": "Not Found"}]},
        {"data": [{"id": "1", "username": "ann"}]},
        {"info": {"message": "Replay Request Completed"}},
        {"verb": "delete", "object": {}},
    ]
    found = read(jsonl(*others))
    assert (found.ids, found.tally.others, found.rejects) == ([], len(others), [])


def test_of_a_hundred_records_only_the_junk_is_rejected(read):
    records = [tweet(at(n)) for n in range(100)]
    del records[10]["entities"]
    records[20]["brand_new"] = {"field": [1]}
    records[30] = b"junk"
    found = read(jsonl(*records))
    assert len(found.posts) == 99
    assert [(one.line, one.reason) for one in found.rejects] == [(31, "not a JSON object")]


@pytest.mark.parametrize("damaged", ["1.29403E+18", 1.29403e18])
def test_a_rounded_id_is_refused(read, damaged):
    found = read(jsonl(V1, tweet(ROOT) | {"id": damaged, "id_str": damaged}))
    assert found.ids == [REPLY]
    assert "rounded" in found.rejects[0].reason


def test_a_field_of_the_wrong_type_is_named(read):
    (reject,) = read(jsonl(V1, tweet(ROOT, user="ann"))).rejects
    assert "$.user" in reject.reason


def test_a_bad_post_in_a_page_costs_only_itself(read):
    found = read(jsonl(page(v2(ROOT), v2("x1"), 7, v2(REPLY))))
    assert (found.ids, len(found.rejects)) == ([ROOT, REPLY], 2)


@pytest.mark.parametrize("indent", [None, 2])
@pytest.mark.parametrize(
    "wrap", [lambda one: one, lambda one: [one], lambda one: {"statuses": [one]}]
)
def test_lone_surrogates_stay_in_the_payload(read, wrap, indent):
    record = tweet(ROOT, text="cut \ud83d, whole \U0001f600, spelt \\ud83d")
    (content,) = read(json.dumps(wrap(record), indent=indent).encode()).contents
    assert json.loads(content.post.payload) == record
    assert content.text == "cut \ufffd, whole \U0001f600, spelt \\ud83d"


def test_a_mention_without_an_id_takes_it_from_the_page_and_keeps_it(read):
    names = [{"username": name} for name in ("ANN", "gone", "bob", "ANN")]
    (post,) = read(jsonl(page(v2(REPLY, "bob", entities={"mentions": names})))).posts
    assert post.mentions == (ANN, User("gone", None), BOB, ANN)
    assert read(post.payload).posts[0].mentions == post.mentions
