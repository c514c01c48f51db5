"""`stook hydrate` and `stook recover`."""

import json
from contextlib import suppress
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_analysis.id_lists import read_ids
from stook_archive.files import as_text
from stook_messages.errors import StookError
from tests.harvest.tools import post_ids

A, B = "1294030472427835393", "20"


def chain(sandbox, *authors, under=None):
    ids = [under]
    for author in authors:
        sandbox.x.advance(timedelta(minutes=1))
        ids.append(sandbox.x.post(author, f"words of {author}", reply_to=ids[-1]))
    return ids[1:]


def conversations_of(stook, ids, *flags):
    posts = stook("hydrate", "--collection", "source", input="\n".join(ids)).stdout
    return stook("threads", *flags, input=posts).stdout


def ids_in(conversation):
    return [post.get("id") or post["missing_tweet_id"] for post in conversation["tweets"]]


@pytest.mark.parametrize(
    "text",
    [
        f"{A}\n{B}",
        f'\ufeff"{A}"\r\n\r\n {B} \r\n{A}\r\n',
        f"Ids from May\n\nTweet ID\n'{A}\n{B}\n",
        f"May 2024\nCOVID19\n# 12345, and so on\n{A}\n# more\n{B}",
        f"ids_20240501\n2024-05-01\nid\n{A}\n{B}",
        f"text,id\n#owls,{A}\n# a note, with a comma\n#N/A,{B}",
        f"#,tweet_id\n1,{A}\n2,{B}",
        f"user_id;id;note\n7;{A};a, b\n8;{B};\n9;;\n",
        f"https://x.com/someone/status/{A}?s=20\ntwitter.com/i/web/status/{B}",
        f"http://twitter.com/#!/someone/status/{A}\nhttps://fxtwitter.com/someone/status/{B}",
    ],
)
def test_an_id_list_as_people_save_it(text):
    assert read_ids(as_text(text.encode(), "ids"), "ids") == [A, B]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        (f"1.29403E+18\n{B}", "line 1: a spreadsheet has rounded"),
        (f"id\n{A}\n\nowl", "line 4: 'owl' is not"),
        (f"{A}x\n{B}", "line 1"),
        (f"{A}\n#N/A", "line 2: '#N/A' is not"),
        (f"text,id\n#owls,12345x\nowls,{A}", "line 2: '12345x' is not"),
        (f"{A},7", "several values"),
        ("owls", "line 1"),
        (f"{A}\nhttps://x.com/someone", "line 2: .* is not a post's"),
        ("https://x.com/someone/status/1.29403E+18", "line 1: .* is not a post's"),
    ],
)
def test_a_doubtful_id_list_is_refused_by_line(text, said):
    with pytest.raises(StookError, match=said):
        read_ids(text, "ids")


@pytest.mark.parametrize("above", ["", "Ids from May\n"])
@pytest.mark.parametrize(
    "damaged",
    [
        *("12345x", "x12345", "20x", "2O", "12 345", "123.", "-20", "12345 gone", "id: 12345"),
        *("#REF!", "x.com/ann/status/20x", "bsky.app/profile/ann/post/abc", "at:/did:plc:abc/x"),
    ],
)
def test_a_damaged_first_id_does_not_pass_for_a_title(above, damaged):
    with pytest.raises(StookError, match=f"line {1 + bool(above)}: .* is not a post's id"):
        read_ids(f"{above}{damaged}\n{A}\n", "ids")


@pytest.mark.parametrize("first", [f"id:{B}", f"twitter.com/ann/status/{B}", f"'{B}"])
def test_a_short_first_id_is_kept_in_any_spelling(first):
    assert read_ids(f"{first}\n{A}", "ids") == [B, A]


@given(st.integers(10, 2**63 - 1), st.integers(0, 19), st.sampled_from("xO.-_ ?é"))
def test_a_first_id_with_a_stray_character_is_read_or_refused(number, place, stray):
    with suppress(StookError):
        text = f"{str(number)[:place]}{stray}{str(number)[place:]}\n1"
        assert read_ids(text, "ids") == [str(number), "1"]


@given(st.lists(st.integers(1, 2**63 - 1), min_size=1), st.sampled_from(["\n", "\r\n", "\r"]))
def test_ids_stay_exact(ids, end):
    assert read_ids(end.join(map(str, ids)), "ids") == list(dict.fromkeys(map(str, ids)))


@pytest.mark.parametrize("api", ["2", "1.1"])
def test_hydrate_takes_twurlrc_keeps_order_and_lists_the_unavailable(stook, sandbox, api):
    ids = sandbox.x.generate(230)[::-1]
    sandbox.x.delete(ids[3])
    keys = sandbox.x.credentials
    (stook.folder / "keys.yml").write_text(
        f"configuration:\n  default_profile: [me, {keys['consumer_key']}]\n"
        f"profiles:\n  me:\n    {keys['consumer_key']}:\n"
        f"      consumer_secret: {keys['consumer_secret']}\n"
        f"      token: {keys['access_token']}\n      secret: {keys['access_token_secret']}\n"
    )
    (stook.folder / "ids.txt").write_text("\n".join(ids))
    result = stook(
        *("hydrate", "--tweet_ids", "ids.txt", "--credentials", "keys.yml", "--api", api),
        *("--unavailable", "gone.txt", "--log", "log.txt"),
        TWITTER_BEARER_TOKEN="",
    )
    wanted = ids[:3] + ids[4:]
    assert [str(json.loads(line)["id"]) for line in result.stdout.splitlines()] == wanted
    assert (stook.folder / "gone.txt").read_text() == f"{ids[3]}\n"
    assert "229 of 230" in (stook.folder / "log.txt").read_text()
    assert post_ids(stook.home / "collections" / "lookups") == sorted(wanted)


def test_a_hydration_that_failed_goes_on_and_buys_nothing_twice(stook, sandbox):
    ids = "\n".join(sandbox.x.generate(250))
    sandbox.x.credits = 100
    assert "run it again" in stook("hydrate", input=ids, expect=1).stderr
    sandbox.x.credits = None
    assert len(stook.lines("hydrate", input=ids)) == len(stook.lines("hydrate", input=ids)) == 250
    assert sandbox.x.posts_billed == 250


def test_a_bad_id_costs_nothing(stook, sandbox):
    assert "line 2" in stook("hydrate", input=f"{A}\n1.29403E+18\n", expect=1).stderr
    assert not sandbox.requests


def test_recover_climbs_and_merges_with_true_depths(stook, sandbox):
    ids = chain(sandbox, "ann", "acme", "ann", "acme", "ann")
    (side,) = chain(sandbox, "bob", under=ids[1])
    lost, orphan = chain(sandbox, "cat", "dan")
    before = conversations_of(stook, [ids[0], ids[4], side, orphan])
    before = before.replace(b'{"depths"', b'{"mine":1.10,"depths"')
    sandbox.x.delete(lost)
    (stook.folder / "brands.csv").write_text("acme\n")
    result = stook("recover", "--add_enrichments", "--brand_info", "brands.csv", input=before)
    merged, other = map(json.loads, result.stdout.splitlines())
    assert (ids_in(merged), merged["depths"]) == ([*ids, side], [0, 1, 2, 3, 4, 2])
    assert (merged["recovered_tweets"], merged["ids_of_missing_tweets"]) == (ids[1:4], [])
    assert merged["time_to_first_brand_response"] == "00:01:00"
    assert (other["unrecoverable_tweets"], other["new_missing_tweets"]) == ([lost], [])
    assert result.stdout.count(b'"mine":1.10') == 2
    assert "3 recovered, 1 unrecoverable" in result.stderr


def test_recover_stops_at_its_levels_and_leaves_no_field_out_of_date(stook, sandbox):
    ids = chain(sandbox, "ann", "acme", "ann")
    (stook.folder / "brands.csv").write_text("acme\n")
    before = conversations_of(stook, ids[2:], "--add_enrichments", "--brand_info", "brands.csv")
    result = stook("recover", "--levels", 1, input=before)
    found = json.loads(result.stdout)
    assert (found["new_missing_tweets"], found["unrecoverable_tweets"]) == (ids[:1], [])
    assert (found["size_of_conversation"], "brands_tweeting" in found) == (3, False)
    assert "brand fields" in result.stderr


def test_recover_adds_to_a_collection_and_its_store(stook, sandbox):
    ids = chain(sandbox, "ann", "bob", "cat")
    conversations_of(stook, ids[2:])
    stook("recover", "--collection", "source")
    (stored,) = stook.lines("threads", "--collection", "source", "--stored")
    assert (ids_in(stored), stored["depths"]) == (ids, [0, 1, 2])


def test_recover_with_nothing_missing_needs_no_keys(stook, sandbox):
    before = conversations_of(stook, chain(sandbox, "ann"))
    (found,) = stook.lines("recover", input=before, TWITTER_BEARER_TOKEN="")
    assert found["recovered_tweets"] == found["unrecoverable_tweets"] == []
