from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from tests.sandbox.clients import ARCHIVE, RECENT, complaint

LONG = "word " * 70 + "@far_friend https://example.org/end #last"


def ago(x, **amount):
    return (x.now - timedelta(**amount)).isoformat(timespec="seconds")


def test_pages_run_newest_first_and_are_billed(x, app):
    ids = x.generate(250)
    x.generate(20, text="hawks")
    assert app.ids(RECENT, query="owls") == ids[::-1]
    assert app.ids(RECENT, query="owls") == ids[::-1]
    assert x.posts_billed == 500
    assert app.ids(RECENT, query="owls", since_id=ids[9], until_id=ids[20]) == ids[19:9:-1]
    meta = app.read(RECENT, query="owls")["meta"]
    assert (meta["newest_id"], meta["oldest_id"], meta["result_count"]) == (ids[-1], ids[-10], 10)
    assert app.read(RECENT, query="eagles") == {"meta": {"result_count": 0}}


@settings(max_examples=15, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.integers(10, 100), st.integers(0, 119), st.integers(0, 119))
def test_any_page_size_and_range_gives_each_post_once(x, app, size, since, until):
    if not x.world.listed:
        x.generate(120)
    ids = [str(post.id) for post in x.world.listed]
    found = app.ids(
        RECENT, query="owls", max_results=size, since_id=ids[since], until_id=ids[until]
    )
    assert found == ids[since + 1 : until][::-1]


def test_a_repeated_page_shows_every_change(x, app, post):
    first, second = post("ann", "owls"), post("bob", "owls")

    def names():
        page = app.read(RECENT, query="owls", expansions="author_id")
        return [user["username"] for user in page.get("includes", {}).get("users", [])]

    assert names() == ["bob", "ann"]
    x.rename(x.add_user("bob"), "rob")
    assert names() == ["rob", "ann"]
    x.delete(second)
    assert app.ids(RECENT, query="owls") == [first]
    x.add_user("ann", state="protected")
    assert names() == []


def test_the_clock_moves_the_window(x, app):
    x.lift_rate_limits()
    post_id = x.post("ann", "owls", at=x.now + timedelta(hours=1))
    x.advance(timedelta(hours=1))
    assert app.ids(RECENT, query="owls") == []
    x.advance(timedelta(seconds=31))
    assert app.ids(RECENT, query="owls") == [post_id]
    x.advance(timedelta(days=7))
    assert app.ids(RECENT, query="owls") == []
    for name in ("since_id", "until_id"):
        stale = app.ask(RECENT, query="owls", **{name: post_id})
        assert complaint(stale).startswith(f"'{name}' must be a tweet id created after")
    assert app.ids(ARCHIVE, query="owls") == [post_id]
    x.advance(timedelta(days=24))
    assert app.ids(ARCHIVE, query="owls") == []
    assert app.ids(ARCHIVE, query="owls", start_time="2006-03-21T00:00:00Z") == [post_id]
    assert app.ids(ARCHIVE, query="owls", end_time=ago(x, days=20)) == [post_id]


def test_start_is_inclusive_and_end_is_not(x, app):
    start = (x.now - timedelta(hours=2)).replace(microsecond=0)
    times = [start + timedelta(seconds=n) for n in (-1, 0, 1, 2)]
    ids = [x.post("ann", "owls", at=time) for time in times]
    window = {"start_time": times[1].isoformat(), "end_time": times[3].isoformat()}
    assert app.ids(RECENT, query="owls", **window) == [ids[2], ids[1]]


def test_bad_parameters_are_named(x, app):
    [recent] = x.generate(1)
    cases = [
        ({"count": 10}, "[count] is not one of"),
        ({"post_fields": "id"}, "[post.fields] is not one of"),
        ({"tweet_fields": "note_post"}, "[note_post] is not one of"),
        ({"expansions": "author"}, "[author] is not one of"),
        ({"max_results": 9}, "between 10 and 100"),
        ({"max_results": 101}, "between 10 and 100"),
        ({"query": ""}, "can not be empty"),
        ({"query": ["a", "b"]}, "Duplicate"),
        ({"query": "a" * 513}, "512"),
        ({"query": "owls filter:links"}, "invalid operator 'filter'"),
        ({"since_id": "1e5"}, "`since_id`"),
        ({"start_time": "2020-01-01"}, "RFC3339"),
        ({"start_time": ago(x, days=8)}, "must be on or after"),
        ({"end_time": ago(x, minutes=-5)}, "10 seconds prior"),
        ({"start_time": ago(x, hours=1), "end_time": ago(x, hours=2)}, "before 'end_time'"),
        ({"since_id": recent, "start_time": ago(x, hours=1)}, "in conjunction"),
        ({"until_id": recent, "end_time": ago(x, hours=1)}, "in conjunction"),
        ({"next_token": "made-up"}, "`next_token`"),
    ]
    for parameters, expected in cases:
        assert expected in complaint(app.ask(RECENT, **{"query": "owls"} | parameters))
    annotated = app.ask(ARCHIVE, query="a", max_results=500, tweet_fields="context_annotations")
    assert "between 10 and 100" in complaint(annotated)
    assert "[101]" in complaint(app.ask("/2/tweets", ids=",".join(["1"] * 101)))
    assert "does not match" in complaint(app.ask("/2/users/by", usernames="@ann"))
    assert "`id`" in complaint(app.ask("/2/users/ann/tweets"))
    assert x.posts_billed == 0


def test_only_what_is_asked_for_comes_back(x, app, post):
    root = post("ann", "hello")
    reply = post("bob", "@ann look", reply_to=root, media=["https://media.example/a.jpg"])
    plain = app.read("/2/tweets", ids=reply)
    assert plain.keys() == {"data"}
    assert plain["data"][0].keys() == {"id", "text", "edit_history_tweet_ids"}
    expansions = "referenced_tweets.id.author_id,attachments.media_keys"
    full = app.read(
        "/2/tweets", ids=reply, expansions=expansions, tweet_fields="lang", media_fields="url"
    )
    assert full["data"][0]["referenced_tweets"] == [{"type": "replied_to", "id": root}]
    assert [(each["id"], each["lang"]) for each in full["includes"]["tweets"]] == [(root, "en")]
    assert full["includes"]["users"] == [
        {"id": x.add_user("ann"), "username": "ann", "name": "ann"}
    ]
    assert full["includes"]["media"][0]["url"] == "https://media.example/a.jpg"


def test_entities_point_into_the_escaped_text(app, post):
    post_id = post("ann", "🦉 <3 & #owls, $OWL @bob a@b.example https://example.org/a?b=1#c.")
    [found] = app.read("/2/tweets", ids=post_id, tweet_fields="entities")["data"]
    text, entities = found["text"], found["entities"]
    spans = [text[each["start"] : each["end"]] for kind in entities.values() for each in kind]
    assert text.startswith("🦉 &lt;3 &amp; #owls")
    assert spans == ["#owls", "$OWL", "@bob", entities["urls"][0]["url"]]
    assert entities["urls"][0]["expanded_url"] == "https://example.org/a?b=1#c"


def test_long_posts_and_retweets_are_clipped(app, post):
    long = post("ann", LONG)
    retweet = post("bob", retweet_of=long)
    clipped, shared = app.read("/2/tweets", ids=f"{long},{retweet}", tweet_fields="entities")[
        "data"
    ]
    assert len(clipped["text"]) <= 280
    assert "note_tweet" not in clipped
    assert "hashtags" not in clipped["entities"]
    assert shared["text"].startswith("RT @ann: word")
    assert len(shared["text"]) <= 140
    note = app.read("/2/tweets", ids=long, tweet_fields="note_tweet")["data"][0]["note_tweet"]
    assert note["text"].endswith("#last")
    assert note["entities"]["urls"][0]["expanded_url"] == "https://example.org/end"
    assert app.ids(RECENT, query="#last") == [long]


@pytest.mark.parametrize(
    "asked",
    [
        {"post_fields": "note_post,public_metrics", "expansions": "referenced_posts"},
        {"tweet_fields": "note_tweet,public_metrics", "expansions": "referenced_tweets.id"},
    ],
)
def test_post_vocabulary_answers_both_spellings_with_new_names(x, app, post, asked):
    x.vocabulary = "post"
    reply = post("bob", LONG, reply_to=post("ann", "hello"))
    response = app.ask("/2/tweets", ids=reply, **asked)
    [found] = response.json()["data"]
    assert {"note_post", "referenced_posts", "edit_history_post_ids"} < found.keys()
    assert "repost_count" in found["public_metrics"]
    assert len(response.json()["includes"]["posts"]) == 1
    assert "tweet" not in response.text


def test_look_ups_list_what_they_miss(x, app, post):
    kept, gone, hidden = post("ann", "a"), post("ann", "b"), post("shy", "c")
    x.delete(gone)
    x.add_user("shy", state="protected")
    x.add_user("banned", id=77, state="suspended")
    posts = app.read("/2/tweets", ids=f"{kept},{gone},{hidden}")
    assert [each["id"] for each in posts["data"]] == [kept]
    assert [(each["value"], each["title"]) for each in posts["errors"]] == [
        (gone, "Not Found Error"),
        (hidden, "Authorization Error"),
    ]
    users = app.read("/2/users/by", usernames="SHY,banned,nobody", user_fields="protected")
    assert [(each["username"], each["protected"]) for each in users["data"]] == [("shy", True)]
    assert [each["title"] for each in users["errors"]] == ["Forbidden", "Not Found Error"]
    assert app.read("/2/users", ids="77").keys() == {"errors"}
    titles = {x.add_user("shy", state="protected"): "Authorization Error", "77": "Forbidden"}
    for user_id, title in (titles | {"5": "Not Found Error"}).items():
        assert app.read(f"/2/users/{user_id}/tweets")["errors"][0]["title"] == title


def test_timeline_reaches_back_only_to_its_cap(x, app):
    ids = x.generate(30, author="ann")
    x.generate(5, author="bob")
    retweet = x.post("ann", retweet_of=ids[0])
    path = f"/2/users/{x.add_user('ann')}/tweets"
    assert app.ids(path, max_results=7) == [retweet, *ids[::-1]]
    x.timeline_cap = 11
    assert app.ids(path, max_results=5, exclude="retweets") == ids[:-11:-1]
    assert app.ids(path, since_id=ids[-2]) == [retweet, ids[-1]]


def test_credits_run_out(x, app):
    x.generate(30)
    x.credits = 15
    assert [app.ask(RECENT, query="owls").status_code for _ in range(3)] == [200, 200, 402]
    assert (x.credits, x.posts_billed) == (0, 20)


def test_rate_limits_count_each_kind_of_caller_and_reset(x, app, user):
    limits = [client.ask(RECENT, query="a").headers["x-rate-limit-limit"] for client in (app, user)]
    assert limits == ["450", "300"]
    x.set_rate_limit("search/recent", 2, 600)
    answers = [app.ask(RECENT, query="owls") for _ in range(3)]
    assert [answer.status_code for answer in answers] == [200, 200, 429]
    assert [answer.headers["x-rate-limit-remaining"] for answer in answers] == ["1", "0", "0"]
    assert user.ask(RECENT, query="owls").ok
    x.advance(timedelta(seconds=int(answers[2].headers["x-rate-limit-reset"]) - x.now.timestamp()))
    assert app.ask(RECENT, query="owls").ok


def test_the_archive_allows_one_request_a_second(x, app):
    start = x.now

    def ask_at(seconds):
        x.set_time(start + timedelta(seconds=seconds))
        return app.ask(ARCHIVE, query="owls")

    refused = next(answer for answer in (ask_at(0) for _ in range(20)) if not answer.ok)
    assert refused.status_code == 429
    assert int(refused.headers["x-rate-limit-remaining"]) > 0
    assert ask_at(60).ok
