from datetime import timedelta

import pytest

from tests.sandbox.clients import messages

SEARCH = "/1.1/search/tweets.json"
TIMELINE = "/1.1/statuses/user_timeline.json"
FILTER = "/1.1/statuses/filter.json"
MEDIUM = "owls " * 40 + "#last"


def ids(tweets):
    return [tweet["id_str"] for tweet in tweets]


def refusal(response):
    return response.status_code, response.json()["errors"][0]["code"]


def test_search_pages_by_id(x, app):
    x.post("ann", "owls", at=x.now - timedelta(days=8))
    made = x.generate(120)
    first = app.read(SEARCH, q="owls", count=500)
    rest = app.get(SEARCH + first["search_metadata"]["next_results"]).json()
    assert ids(first["statuses"] + rest["statuses"]) == made[::-1]
    assert len(first["statuses"]) == 100
    between = app.read(SEARCH, q="owls", since_id=made[3], max_id=made[5])
    assert ids(between["statuses"]) == [made[5], made[4]]
    assert refusal(app.ask(SEARCH)) == (400, 25)


def test_search_by_place_and_language(x, app):
    near = x.post("ann", "owls", point=(-0.12, 51.5), lang="cy")
    x.post("ann", "owls", point=(2.35, 48.85))
    assert ids(app.read(SEARCH, geocode="51.4,-0.1,50km")["statuses"]) == [near]
    assert ids(app.read(SEARCH, q="owls", lang="cy")["statuses"]) == [near]


def test_tweet_mode_decides_where_the_text_is(x, app, user):
    lines = messages(user.post(FILTER, data={"track": "owls"}, stream=True))
    post_id = x.post("ann", MEDIUM)
    [compat] = app.read(SEARCH, q="owls")["statuses"]
    assert (compat["truncated"], compat["entities"]["hashtags"]) == (True, [])
    assert len(compat["text"]) <= 140
    [extended] = app.read(SEARCH, q="owls", tweet_mode="extended")["statuses"]
    assert (extended["full_text"], extended["id"]) == (MEDIUM, int(post_id))
    assert extended["entities"]["hashtags"] == [{"text": "last", "indices": [200, 205]}]
    streamed = next(lines)
    assert (streamed["text"], streamed["extended_tweet"]["full_text"]) == (compat["text"], MEDIUM)


def test_replies_retweets_quotes_and_media(x, user):
    root = x.post("ann", "look", media=["https://media.example/a.mp4"])
    made = [x.post("bob", "hm", **{kind: root}) for kind in ("reply_to", "retweet_of", "quote_of")]
    found = user.post("/1.1/statuses/lookup.json", data={"id": ",".join([*made, "1"])})
    reply, retweet, quote = found.json()
    assert (reply["in_reply_to_status_id_str"], reply["in_reply_to_screen_name"]) == (root, "ann")
    assert retweet["retweeted_status"] == quote["quoted_status"]
    [video] = quote["quoted_status"]["extended_entities"]["media"]
    assert video["video_info"]["variants"][0]["url"] == "https://media.example/a.mp4"
    assert user.read("/1.1/statuses/lookup.json", id="1", map="true") == {"id": {"1": None}}


def test_accounts(x, app):
    made = x.generate(5, author="ann")
    x.add_user("shy", state="protected")
    x.add_user("banned", state="suspended")
    assert ids(app.read(TIMELINE, screen_name="ANN", max_id=made[1])) == [made[1], made[0]]
    assert app.ask(TIMELINE, screen_name="shy").status_code == 401
    assert refusal(app.ask(TIMELINE, user_id="5")) == (404, 34)
    found = app.read("/1.1/users/lookup.json", screen_name="ann,shy,banned,nobody")
    assert [(each["screen_name"], each["protected"]) for each in found] == [
        ("ann", False),
        ("shy", True),
    ]
    assert refusal(app.ask("/1.1/users/lookup.json", screen_name="nobody")) == (404, 17)
    assert refusal(app.ask("/1.1/users/show.json", screen_name="nobody")) == (404, 50)
    assert refusal(app.ask("/1.1/users/show.json", screen_name="banned")) == (403, 63)


@pytest.mark.parametrize(
    ("form", "expected"),
    [
        ({"track": "owls barn,#hawks"}, "root retweet tagged"),
        ({"track": "hawks"}, "reply tagged"),
        ({"follow": "7"}, "root reply retweet"),
        ({"locations": "-10,40,10,60"}, "placed"),
        ({"locations": "-10,40,10,60", "track": "#hawks"}, "tagged placed"),
        ({"track": "hawks", "language": "fr,de"}, "tagged"),
    ],
)
def test_filter(x, user, form, expected):
    response = user.post(FILTER, data=form, stream=True)
    x.add_user("ann", id=7)
    root = x.post("ann", "Barn and tawny owls")
    names = {
        root: "root",
        x.post("bob", "hawks", reply_to=root): "reply",
        x.post("bob", retweet_of=root): "retweet",
        x.post("bob", "@ann #hawks", lang="fr"): "tagged",
        x.post("bob", "owls", point=(0, 50)): "placed",
    }
    x.disconnect()
    assert " ".join(names[each] for each in ids(messages(response))) == expected


def test_stream_refusals(x, app, user):
    assert app.post(FILTER, data={"track": "owls"}).status_code == 401
    for form in ({}, {"language": "en"}, {"follow": "ann"}, {"locations": "1,2,3"}):
        assert user.post(FILTER, data=form).status_code == 406
    assert user.post(FILTER, data={"track": ",".join("a" * 401)}).status_code == 413
    x.set_rate_limit("filter", 0)
    assert user.post(FILTER, data={"track": "owls"}).status_code == 420


def test_sample(x, user):
    response = user.get("/1.1/statuses/sample.json", stream=True)
    made = x.burst(40)
    x.disconnect()
    assert [(each["id"], each["id_str"]) for each in messages(response)] == [
        (number, str(number)) for number in made
    ]


def test_retirement_and_rate_limit(x, app):
    x.set_rate_limit("search", 0)
    assert refusal(app.ask(SEARCH, q="owls")) == (429, 88)
    x.legacy_enabled = False
    assert refusal(app.ask(SEARCH, q="owls")) == (403, 453)
