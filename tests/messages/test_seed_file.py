import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_messages.errors import BadMessage
from stook_messages.harvest import HarvestStart, Options
from stook_messages.routing import HARVEST_TYPES
from stook_messages.seed_file import id_in, read_start, start_id
from stook_messages.wire import encode

OWLS = {"type": "twitter_search", "seeds": [{"token": "owls"}]}

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text(max_size=8),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(
            st.sampled_from(["id", "token", "uid", "query", *Options.__struct_fields__]), inner
        )
    ),
    max_leaves=6,
)
MESSAGES = st.builds(
    lambda kind, changes: OWLS | {"type": kind} | changes,
    st.sampled_from(list(HARVEST_TYPES)),
    st.dictionaries(st.sampled_from(HarvestStart.__struct_fields__), VALUES, max_size=2),
)


def read(message):
    return read_start(json.dumps(message).encode())


def test_only_the_type_and_its_seeds_are_required():
    key, start = read(OWLS)
    assert key == "harvest.start.twitter.twitter_search"
    assert (start.seeds[0].id, start.options.incremental) == ("owls", True)
    assert read({"type": "twitter_sample"})[1].seeds == ()


def test_a_wrapped_message_keeps_its_key():
    key = "harvest.start.twitter.twitter_search.priority"
    assert read({"routing_key": key, "message": OWLS}) == (key, read(OWLS)[1])


@pytest.mark.parametrize(
    "body",
    [
        b"\xef\xbb\xbf" + json.dumps(OWLS, indent=2).replace("\n", "\r\n").encode(),
        b'{"Type": " Twitter_Search ", "Seeds": ["owls"], "options": null, "note": 1}',
    ],
)
def test_a_file_as_people_save_it_gives_the_clean_result(body):
    assert read_start(body) == read(OWLS)


@pytest.mark.parametrize(
    ("change", "named"),
    [
        ({"options": {"max_post": 5}}, "did you mean `max_posts`"),
        ({"max_posts": 5}, "`max_posts` belongs in `options`"),
        ({"seeds": [{"token": "a", "Max-Posts": 5}]}, "`max_posts` belongs in `options`"),
        ({"options": {"collection": "owls"}}, "`collection` belongs beside"),
        ({"credentials": {"bearer": "s3cr3t"}}, "none of consumer_key"),
        ({"credentials": {"bearer_tokn": "s3cr3t"}}, "did you mean `bearer_token`"),
        ({"options": {"max_posts": 0}}, "max_posts"),
        ({"options": {"api": "3"}}, "options.api"),
        ({"seeds": [{"token": "a"}, {"id": "b"}]}, "seeds[1]"),
        ({"seeds": []}, "needs `seeds`"),
        ({"type": "tumblr"}, "twitter_search"),
        ({"path": " "}, "`path`"),
        ({"credentials": {"bearer_token": ["s3cr3t"]}}, "bearer_token"),
    ],
)
def test_a_mistake_names_its_field_and_quotes_no_secret(change, named):
    with pytest.raises(BadMessage) as caught:
        read(OWLS | change)
    assert named in str(caught.value)
    assert "s3cr3t" not in str(caught.value)


def test_the_default_id_follows_what_is_collected_and_where_it_goes():
    def identity(**change):
        return start_id(read(OWLS | change)[1])

    assert identity() == identity(options={"max_posts": 5}, credentials={"bearer_token": "t"})
    assert len({identity(), identity(seeds=["bats"]), identity(collection="other")}) == 3


@given(MESSAGES)
def test_any_message_is_refused_or_means_the_same_when_forwarded(message):
    try:
        key, start = read(message)
    except BadMessage:
        return
    assert read_start(encode(start)) == (key, start)


@given(st.binary(max_size=40))
def test_any_bytes_are_refused_cleanly(body):
    with pytest.raises(BadMessage):
        read_start(body)
    assert id_in(body) is None


@pytest.mark.parametrize(
    ("body", "named"),
    [
        (b'{\r\n "type": "web",\r\n // links\r\n}', "line 3, column 2"),
        (b'{"type": "web"', "bracket"),
    ],
)
def test_malformed_json_is_located(body, named):
    with pytest.raises(BadMessage, match=named):
        read_start(body)
