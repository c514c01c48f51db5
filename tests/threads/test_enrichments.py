import pytest

from tests.posts import USERS, account, activity, at, page, tweet, v2

BRANDS = ["acme,900", "acmehelp,901"]
A, B, C, D = at(0), at(10), at(3470), at(100 * 3600 + 1)


def users(*names):
    return [{"screen_name": name, "user_id": USERS[name]} for name in names]


def fields(line):
    return {key: value for key, value in line.items() if key not in ("depths", "tweets")}


EXCHANGE = [
    tweet(A, "Ann", mentions=["Acme", "Cat"]),
    tweet(B, "Ann", to=A),
    tweet(at(65), "Bob", to=B, mentions=["Ann"]),
    tweet(C, "AcmeHelp", to=A, mentions=["Ann"]),
    tweet(D, "Acme", to=C, to_user="AcmeHelp"),
]
COMMON = {
    "size_of_conversation": 5,
    "approx_depth": 2,
    "root_user": {"screen_name": "ann", "user_id": "1"},
    "time_to_first_response": "00:01:05",
    "duration_of_conversation": "100:00:01",
    "ids_of_missing_tweets": [],
}


def test_without_brands_there_are_no_brand_fields(threads):
    assert fields(*threads(*EXCHANGE, enriched=True)) == COMMON


@pytest.mark.parametrize("brands", [BRANDS, ["ACME", "@acmehelp"], ["old,900", "older,901"]])
def test_every_field_with_brands_matched_by_id_or_name(threads, brands):
    assert fields(*threads(*EXCHANGE, brands=brands)) == COMMON | {
        "time_to_first_brand_response": "00:57:50",
        "first_brand_response": EXCHANGE[3],
        "brands_tweeting": users("acmehelp", "acme"),
        "nonbrands_tweeting": users("ann", "bob"),
        "brands_mentioned": users("acme"),
        "nonbrands_mentioned": users("cat", "ann"),
    }


def test_each_time_is_floored_before_subtracting(threads):
    (line,) = threads(tweet(at(0.9)), tweet(at(1.1), "bob", at(0.9)), enriched=True)
    assert line["time_to_first_response"] == line["duration_of_conversation"] == "00:00:01"


@pytest.mark.parametrize(
    ("posts", "response", "duration", "brand"),
    [
        ([tweet(A)], "NO_RESPONSE", "NO_RESPONSE", "NO_RESPONSE"),
        ([tweet(A), tweet(B, to=A)], "NO_RESPONSE", "00:00:10", "NO_RESPONSE"),
        ([tweet(A, "acme")], "NO_RESPONSE", "NO_RESPONSE", "UNDEFINED"),
        ([tweet(A, "acme"), tweet(B, "acmehelp", A, "acme")], "00:00:10", "00:00:10", "UNDEFINED"),
    ],
)
def test_when_there_is_no_response_to_measure(threads, posts, response, duration, brand):
    (line,) = threads(*posts, brands=BRANDS)
    assert (line["time_to_first_response"], line["duration_of_conversation"]) == (
        response,
        duration,
    )
    assert line["time_to_first_brand_response"] == line["first_brand_response"] == brand


def test_an_absent_parent_counts_in_size_times_and_users(threads):
    (line,) = threads(tweet(B, "acme", A, "Ann"), brands=BRANDS)
    assert (line["size_of_conversation"], line["ids_of_missing_tweets"]) == (2, [A])
    assert line["time_to_first_brand_response"] == "00:00:10"
    assert [line["root_user"]] == line["nonbrands_tweeting"] == users("ann")


def test_ids_from_before_snowflakes_are_timed_by_created_at(threads):
    first = tweet(20, created_at="Tue Mar 21 20:50:14 +0000 2006")
    reply = tweet(29, "bob", 20, created_at="Tue Mar 21 21:02:56 +0000 2006")
    assert threads(first, reply, enriched=True)[0]["time_to_first_response"] == "00:12:42"
    assert threads(reply, enriched=True)[0]["time_to_first_response"] == "UNDEFINED"


def test_a_renamed_user_is_listed_once_and_is_no_response_to_itself(threads):
    renamed = tweet(B, to=A, user=account("ann") | {"screen_name": "Anna"})
    (line,) = threads(tweet(A), renamed, brands=BRANDS)
    assert (line["nonbrands_tweeting"], line["time_to_first_response"]) == (
        users("ann"),
        "NO_RESPONSE",
    )


def test_the_user_of_a_gnip_placeholder_is_listed_once(threads):
    (line,) = threads(activity(B, "Ann", A), activity(C, "Bob", B), brands=BRANDS)
    assert line["nonbrands_tweeting"] == users("ann", "bob")
    assert line["time_to_first_response"] == "00:57:50"


def test_a_reply_dated_before_its_parent_is_not_the_root(threads):
    (line,) = threads(tweet(B, "ann"), tweet(A, "bob", B), enriched=True)
    assert (line["depths"], [line["root_user"]]) == ([1, 0], users("ann"))
    assert line["time_to_first_response"] == "00:00:00"


def test_trimmed_users_and_a_null_reply_name(threads):
    reply = tweet(B, to=A, user={"id": 900}, in_reply_to_screen_name=None)
    (line,) = threads(reply, brands=BRANDS)
    assert line["root_user"] == {"screen_name": None, "user_id": "1"}
    assert line["first_brand_response"] == reply


def test_v2_pages_name_their_users(threads):
    (line,) = threads(page(v2(B, "acme", A, "bob")), brands=["acme"])
    assert (line["brands_tweeting"], line["nonbrands_tweeting"]) == (users("acme"), users("bob"))
