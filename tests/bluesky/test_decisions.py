import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_harvesters.sources.bluesky import names
from stook_harvesters.sources.bluesky.matching import Terms
from stook_harvesters.sources.bluesky.paging import Place, step


@given(
    st.lists(st.integers(1, 12), max_size=60),
    st.integers(2, 20),
    st.integers(1, 8),
    st.randoms(use_true_random=False),
)
def test_paging_gives_each_post_once_or_names_its_instant(times, cap, size, random):
    posts = sorted(((time, index) for index, time in enumerate(times)), reverse=True)
    place, taken, crowded = Place(), [], set()
    for _ in range(2000):
        hits = [post for post in posts if place.until is None or post[0] < place.until]
        end = (start := int(place.cursor or 0)) + size
        page, more = hits[:cap][start:end], end < min(cap, len(hits))
        result = step(place, [time for time, _ in page], str(end) if more else None, len(hits))
        taken += [post for post, fresh in zip(page, result.fresh, strict=True) if fresh]
        crowded.add(result.crowded)
        if (place := result.next) is None:
            break
        place = place.resumed() if random.random() < 0.2 else place
    assert (place, len(taken)) == (None, len(set(taken)))
    assert {time for time, _ in set(posts) - set(taken)} <= crowded
    assert all(times.count(time) >= cap for time in crowded - {None})


@given(st.text("abÉé ,", max_size=12), st.text("abéB .#", max_size=30))
def test_terms_match_as_sets_of_words_do(track, text):
    words = set(re.findall(r"\w+", text.lower()))
    phrases = [set(part.split()) for part in track.lower().split(",") if part.strip()]
    assert Terms(track).occur_in(text) == any(phrase <= words for phrase in phrases)


@pytest.mark.parametrize(
    ("track", "text", "matches"),
    [
        ("#owls", "owls", False),
        ("#owls", "#Owls!", True),
        ("owls", "🦉ＯＷＬＳ🦉", True),
        ("café", "cafe\u0301", True),
        ("フクロウ", "今夜はフクロウが鳴く", True),
        ("ai", "これはAIです", True),
        ("कम", "कमी", False),
        ("c++", "I write C++.", True),
    ],
)
def test_terms_in_any_script(track, text, matches):
    assert Terms(track).occur_in(text) is matches


@pytest.mark.parametrize(
    "text",
    [
        "ann",
        " @Ann.bsky.social ",
        "\u202a@ann.bsky.social\u202c",
        "bsky.app/profile/ann.bsky.social",
    ],
)
def test_a_handle_as_people_write_it(text):
    assert names.account(text) == "ann.bsky.social"
