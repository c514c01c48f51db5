import json
from contextlib import suppress
from unittest.mock import patch

from hypothesis import given, settings
from hypothesis import strategies as st

from stook_archive.reading import Tally, chunks, read_contents, read_posts
from stook_archive.reading.values import last_cut
from stook_messages.errors import StookError
from tests.posts import at, jsonl, tweet
from tests.reading.test_containers import FILES, IDS
from tests.reading.test_formats import SHAPES

texts = st.text(st.sampled_from('{}[],:"\\\n\r ué\ud83d\U0001f600\u2028'), max_size=8)
values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers()
    | st.floats(allow_nan=False, allow_infinity=False)
    | texts,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(texts, inner, max_size=3),
    max_leaves=6,
)
sizes = st.integers(20, 2000)


@given(st.lists(values, max_size=8), st.sampled_from([None, 0, 2]), st.booleans(), sizes)
def test_any_layout_and_any_cut_keep_every_payload(read, extras, indent, as_array, size):
    tweets = [tweet(at(n), extra=extra) for n, extra in enumerate(extras)]
    text = "\n".join(json.dumps(one, indent=indent) for one in ([tweets] if as_array else tweets))
    with patch.object(chunks, "CHUNK_BYTES", size):
        found = read(text.encode())
    assert [json.loads(post.payload) for post in found.posts] == tweets
    assert found.rejects == []


@settings(max_examples=200)
@given(st.lists(st.none() | st.integers(1, 150), min_size=1, max_size=10), sizes)
def test_cut_lines_never_take_whole_ones_with_them(read, cuts, size):
    cuts = [None, *cuts]
    lines = [json.dumps(tweet(at(n))).encode()[:cut] for n, cut in enumerate(cuts)]
    with patch.object(chunks, "CHUNK_BYTES", size):
        found = read(jsonl(*lines))
    assert found.ids == [at(n) for n, cut in enumerate(cuts) if cut is None]
    assert [one.line for one in found.rejects] == [n for n, cut in enumerate(cuts, 1) if cut]


def places(value):
    keys = (
        value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    )
    for key in keys:
        yield value, key
        yield from places(value[key])


@settings(max_examples=400)
@given(st.sampled_from(list(SHAPES)), st.integers(0, 1000), values)
def test_a_record_with_any_value_in_any_field_is_accounted_for(tmp_path_factory, shape, n, value):
    record = json.loads(json.dumps(SHAPES[shape]))
    holders = list(places(record))
    holder, key = holders[n % len(holders)]
    holder[key] = value
    path = tmp_path_factory.getbasetemp() / "mutated"
    path.write_bytes(jsonl(tweet(at(1)), record, tweet(at(2))))
    for reader in (read_posts, read_contents):
        tally = Tally()
        assert len(list(reader([path], tally))) >= 2
        assert tally.posts + tally.others + tally.rejected >= 3 or value == []  # an empty page


@settings(max_examples=400)
@given(
    st.sampled_from(list(FILES)), st.integers(0, 10**5), st.binary(max_size=4), st.integers(0, 9)
)
def test_damage_anywhere_is_survived(tmp_path_factory, name, position, junk, lost):
    data = FILES[name]
    position %= len(data)
    path = tmp_path_factory.getbasetemp() / "damaged"
    path.write_bytes(data[:position] + junk + data[position + lost :])
    tally = Tally()
    with suppress(StookError):
        posts = list(read_posts([path], tally))
        assert len(posts) == len(IDS) or tally.problems or tally.others


@given(st.lists(values, min_size=3, max_size=6), st.sampled_from([None, 0, 2]), st.data())
def test_a_guessed_cut_is_never_inside_a_value(extras, indent, data):
    lookalikes = [{"the_first_key": 1}] * 2
    items = [json.dumps({"the_first_key": [lookalikes, one]}, indent=indent) for one in extras]
    text = "[" + ", ".join(items) + "]"
    ends = {0} | {len("[" + ", ".join(items[: n + 1])) for n in range(len(items))}
    assert last_cut(text[: data.draw(st.integers(2, len(text)))].encode()) in ends
