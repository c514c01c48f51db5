"""Scoring from what is archived."""

from itertools import permutations
from statistics import fmean

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_analysis.fans.evaluation import trial
from stook_analysis.fans.facts import Person, mark
from tests.fans.tools import archive, configure, matrix, names, scores, table, tweet

OWLS = tweet("OwlNews", 0, "Owls", tags=["Owls"])
BATS = tweet("OwlNews", 200, "RT if you like bats", tags=["Bats", "Night"])
SCORE = ("fans", "score", "--collection", "owls")


def test_the_score_is_followers_times_mentions_in_the_window(stook, either):
    configure(stook, "account: owlnews\nwindow: 5")
    praise = tweet("stranger", 1, "I love @OwlNews")
    archive(
        stook,
        [
            tweet("ada", 1, followers=10, of=OWLS),
            tweet("ada", 2, "@OWLNEWS and @owlnews, not @owlnewstv or me@owlnews"),
            tweet("ada", 3, of=praise),
            tweet("ada", 201, followers=700, of=BATS),
            tweet("bo", 1, of=OWLS),
            *(tweet("bo", hour, "lunch", followers=9000) for hour in range(2, 7)),
            praise,
        ],
    )
    assert scores(stook(*SCORE).stdout) == {"ada": 2800, "bo": 0}
    assert matrix(stook("fans", "pool").stdout) == {"ada": {"#Owls": 1, "#Bats": 1, "#Night": 1}}
    archive(
        stook, [tweet("ada", 1, followers=10, of=OWLS), tweet("cy", 5, followers=2001, of=OWLS)]
    )
    assert names(stook, "--hashtag", "owls") == ["ada", "cy"]
    wider = stook(*SCORE, "--window", 6).stdout
    assert scores(wider) == {"ada": 2800, "bo": 9000, "cy": 2001}
    stook("forget", "--collection", "owls", tweet("ada", 2)["id_str"], "@cy")
    assert scores(stook(*SCORE).stdout) == {"ada": 1400, "bo": 9000}


def test_a_study_can_draw_on_its_own_collection(stook):
    configure(stook, "account: owlnews")
    archive(stook, [tweet("ada", 1, followers=5000, of=OWLS)], "fans-default")
    assert scores(stook("fans", "score", "--collection", "fans-default").stdout) == {"ada": 5000}


def test_ranges_of_a_collection_add_up(stook):
    configure(stook, "account: owlnews\nwordpress: off")
    archive(
        stook, [tweet("ada", 300 + n, followers=5000, of=p) for n, p in enumerate([OWLS, BATS])]
    )
    chosen = stook("fans", "posts", "--collection", "owls", "--since", "2024-03-10").stdout
    assert [(row["t_text"], row["t_hashtags"]) for row in table(chosen)] == [
        ("RT if you like bats", "Bats,Night")
    ]
    stook(*SCORE)
    assert matrix(stook("fans", "pool").stdout) == {"ada": {"#Bats": 1, "#Night": 1}}
    stook("fans", "posts", "--collection", "owls", "--until", "2024-03-04")
    assert matrix(stook("fans", "pool").stdout) == {"ada": {"#Bats": 1, "#Night": 1, "#Owls": 1}}


def test_the_evaluation_sees_nothing_of_the_later_posts(stook):
    configure(stook, "account: owlnews")
    posts = [tweet("OwlNews", 100 * n, "Owls", tags=["Owls"]) for n in range(4)]
    reposts = [tweet("late", 100 * n + 1, followers=2000, of=posts[n]) for n in (0, 2, 3)]
    reposts += [tweet("early", 100 * n + 1, followers=1001, of=posts[n]) for n in (0, 1)]
    archive(stook, reposts)
    assert scores(stook(*SCORE).stdout) == {"late": 6000, "early": 2002}
    (found,) = stook.lines("fans", "evaluate", "--holdout", 0.5, "--top", 1, "--json")
    assert {one["ranking"]: one["hits"] for one in found["results"]} == {
        "score": 0,
        "loyalty": 0,
        "similarity": 0,
        "most active": 0,
        "chance": 1,
    }


@given(st.lists(st.tuples(st.integers(0, 30), st.integers(0, 3))), st.integers(1, 9), st.randoms())
def test_posts_in_any_order_and_batches_give_the_latest_window(posts, window, random):
    person, marks = Person(), [mark(str(time), time, mentions) for time, mentions in posts] * 2
    random.shuffle(marks)
    for start in range(0, len(marks), 4):
        person.add_marks(marks[start : start + 4], window)
    assert person.mentions == sum(list(dict(sorted(posts)).values())[-window:])


@given(st.lists(st.integers(0, 2), min_size=3, max_size=5), st.integers(1, 3))
def test_ties_count_as_their_average_over_every_order(values, k):
    orders = [sorted(o, key=lambda n: -values[n]) for o in permutations(range(len(values)))]
    hits = fmean(len({0, 1} & set(order[:k])) for order in orders)
    auc = fmean(o.index(a) < o.index(b) for o in orders for a in (0, 1) for b in range(2, len(o)))
    assert trial(values, [0, 1], k) == pytest.approx((hits, auc))
