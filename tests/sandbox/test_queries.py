from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_sandbox.clock import Clock
from stook_sandbox.x import X
from stook_sandbox.x.query import BadQuery, parse

x = X(Clock())
root = x.post("ann", "Barn owls & hawks, at dusk #Birds https://birds.example/barn")
POSTS = {
    "root": root,
    "reply": x.post("bob", "@ann Hawks! 🦅", reply_to=root, point=(-0.12, 51.5)),
    "retweet": x.post("cat", retweet_of=root),
    "quote": x.post("cat", "Búhos, 猫頭鷹です", quote_of=root, lang="es"),
    "photo": x.post("bob", "owlsome $OWL dusk", media=["https://media.example/a.jpg"]),
}


def found(query, dialect):
    test = parse(x.world, query, dialect, 1024)
    return " ".join(name for name, post_id in POSTS.items() if test(x.world.posts[post_id]))


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("OWLS", "root retweet"),
        ("amp", ""),
        ('"barn owls"', "root retweet"),
        ('"owls barn"', ""),
        ("birds.example", "root retweet"),
        ('url:"https://birds.example/barn"', "root retweet"),
        ("🦅", "reply"),
        ("猫頭鷹", "quote"),
        ("#birds", "root retweet"),
        ("#hawks", ""),
        ("$owl", "photo"),
        ("@ANN", "reply retweet"),
        ("from:bob", "reply photo"),
        (f"from:{x.add_user('ann')}", "root"),
        ("from:nobody", ""),
        ("to:ann", "reply"),
        ("retweets_of:ann", "retweet"),
        pytest.param(f"conversation_id:{root}", "root reply", id="conversation_id"),
        ("from:cat lang:es", "quote"),
        ("from:cat is:quote", "quote"),
        ("hawks -is:retweet -is:reply", "root"),
        ("dusk has:media", "photo"),
        ("hawks has:geo", "reply"),
        ("point_radius:[-0.1 51.5 2km]", "reply"),
        ("point_radius:[-0.1 51.5 1km]", ""),
        ("bounding_box:[-0.2 51.4 0 51.6]", "reply"),
        ("dusk sample:100", "root retweet photo"),
        ("from:bob dusk OR búhos", "quote photo"),
        ("from:bob (dusk OR búhos)", "photo"),
        ("hawks -(barn dusk)", "reply"),
        (x.everything, "root reply retweet quote photo"),
    ],
)
def test_rules(query, expected):
    assert found(query, "stream") == expected


def test_search_finds_retweets_but_not_by_keyword():
    assert found("owls OR #birds", "search") == "root"
    assert found("from:cat", "search") == "retweet quote"
    assert found("from:cat -owls", "search") == "quote"
    assert found(x.everything, "search") == " ".join(POSTS)


def test_the_old_search_has_its_own_operators_and_precedence():
    assert found("from:bob dusk OR búhos", "legacy") == "photo"
    assert found("owls", "legacy") == "root retweet"
    assert found("owls AND hawks -filter:retweets since:2020-01-01", "legacy") == "root"
    assert found("owls until:2020-01-01", "legacy") == ""


@pytest.mark.parametrize(
    "query",
    [
        *("-owls", "lang:en", "has:media is:reply", "owls OR has:media", "owls sample:10"),
        *("owls filter:links", "owls since:2020-01-01", "owls is:odd", "from:", "from:a.b"),
        *("owls AND hawks", "owls or hawks", "owls OR", "(owls", "owls)", "()", '"owls', " "),
        *("bounding_box:[-10 40 10 60]", "bounding_box:[1 2 3]", "point_radius:[0 0 26mi]"),
        "(" * 400 + "owls" + ")" * 400,
    ],
    ids=lambda query: query[:30],
)
def test_refused_searches(query):
    with pytest.raises(BadQuery):
        found(query, "search")


PIECES = [*'()-"[]:# @\\', " OR ", "owls", "from:", "is:", "bounding_box:", "since:", "1 ", "nan "]


@given(
    st.lists(st.sampled_from(PIECES) | st.text(max_size=2)).map("".join),
    st.sampled_from(["search", "stream", "legacy"]),
)
def test_any_text_is_matched_or_refused(query, dialect):
    with suppress(BadQuery):
        assert set(found(query, dialect).split()) <= POSTS.keys()


TERMS = st.sampled_from(["owls", "hawks", "dusk", "from:bob", "@ann", "from:cat"])


@given(TERMS, TERMS, TERMS)
def test_operators_combine_as_sets(a, b, c):
    def matches(query):
        return set(found(query, "stream").split())

    assert matches(f"{a} {b} OR {c}") == matches(a) & matches(b) | matches(c)
    assert matches(f"{a} -({b} OR {c})") == matches(a) - matches(b) - matches(c)
