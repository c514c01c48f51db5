import json
from datetime import timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from stook_analysis.brands import Brands
from stook_analysis.cases import find_cases, summarize
from stook_analysis.threads import build_conversations
from stook_archive.collection import Collection
from stook_archive.ledger import Gap, Progress
from stook_archive.reading import parse_post
from tests.tools.posts import START, lines, post

DAY = timedelta(days=1)
LATER = post(10_000, "passerby")


def cases(*posts, gaps=(), join=False):
    parsed = [parse_post(json.dumps(each).encode()) for each in posts]
    conversations = build_conversations(parsed, join=join)
    return find_cases(conversations, Brands.from_specs(["acme", "help"]), DAY, gaps)


def outcomes(*posts, **options):
    found = cases(*posts, **options)
    return [(c.customer.screen_name, c.reason or c.status, c.seconds) for c in found]


def gap(start, end):
    times = (START + timedelta(minutes=minute) for minute in (start, end))
    return Gap(
        id=f"g{start}", seed="s", **dict(zip(["start", "end"], times, strict=True)), cause=""
    )


def test_a_second_customer_in_a_thread_has_a_clock_of_their_own():
    first = post(0, "ann", mentions=["acme"])
    second = post(60, "bob", first, ["ann", "acme"])
    answer = post(65, "help", second, ["bob", "ann"])
    assert outcomes(first, second, answer, LATER) == [
        ("ann", "unanswered", None),
        ("bob", "answered", 300),
    ]


def test_a_complaint_under_the_brands_own_post_is_a_case():
    advert = post(0, "acme")
    complaint = post(30, "ann", advert)
    (case,) = cases(advert, complaint, post(42, "help", complaint))
    assert (case.brand, case.answered_by.screen_name, case.seconds) == ("acme", "help", 720)


def test_follow_ups_and_thanks_belong_to_the_first_request():
    request = post(0, "ann", mentions=["acme"])
    nudge = post(10, "ann", request, ["acme"])
    answer = post(20, "acme", nudge)
    thanks = post(21, "ann", answer)
    assert outcomes(request, nudge, answer, thanks, LATER) == [("ann", "answered", 1200)]


def test_asking_again_is_a_new_case_only_after_an_answer():
    advert = post(0, "acme")
    first, again, new = (post(minute, "ann", advert) for minute in (1, 2, 100))
    assert outcomes(advert, first, again, post(11, "acme", again), new, LATER) == [
        ("ann", "answered", 600),
        ("ann", "unanswered", None),
    ]


def test_reposts_and_talk_among_others_are_no_cases():
    advert = post(0, "acme")
    repost = post(1, "ann", mentions=["acme"], retweeted_status=advert)
    chat = post(2, "bob")
    assert outcomes(advert, repost, chat, post(3, "ann", chat), post(4, "help", advert)) == []


def test_an_answer_to_a_missing_request_is_timed_by_its_id():
    assert outcomes(post(7, "acme", post(0, "ann"))) == [("ann", "answered", 420)]


REQUEST = post(0, "ann", mentions=["acme"])
ABSENT = post(10, "ann", REQUEST, ["acme"])


def test_an_answer_to_a_missing_follow_up_is_no_second_case_and_no_sure_answer():
    (case,) = cases(REQUEST, post(20, "help", ABSENT), LATER)
    assert (case.id, case.status, case.reason) == (REQUEST["id_str"], "unknown", "missing_post")
    assert (case.waited_seconds, case.possible_follow_ups) == (1200, (ABSENT["id_str"],))
    (case,) = cases(REQUEST, post(20, "help", ABSENT), LATER, gaps=[gap(5, 12)])
    assert case.waited_seconds == 300


@pytest.mark.parametrize(
    ("others", "outcome"),
    [
        ([post(5, "acme", REQUEST), post(20, "acme", ABSENT)], ("answered", 300)),
        ([post(15, "ann", ABSENT, ["acme"])], ("unanswered", None)),
        ([post(30, "ann", post(20, "acme", REQUEST))], ("missing_post", None)),
        ([post(m + 1, "acme", post(m, "ann")) for m in (4000, 8000)], ("missing_post", None)),
    ],
)
def test_the_rest_of_a_thread_that_a_missing_post_has_cut_opens_no_case(others, outcome):
    assert outcomes(REQUEST, *others, LATER) == [("ann", *outcome)]


@pytest.mark.parametrize(
    ("absent", "is_first"),
    [
        (post(-10, "ann"), False),
        (post(5000, "ann"), False),
        (post(9, "bob"), False),
        (ABSENT, True),
    ],
    ids=["earlier", "much later", "of another customer", "known to begin its thread"],
)
def test_a_missing_post_that_is_no_follow_up_is_a_case_of_its_own(absent, is_first):
    posts = (REQUEST, post(6000, "acme", absent), LATER)
    parsed = [parse_post(json.dumps(each).encode()) for each in posts]
    parsed[1].conversation_id = absent["id_str"] if is_first else None
    found = find_cases(build_conversations(parsed, join=True), Brands.from_specs(["acme"]), DAY)
    statuses = {case.id: case.status for case in found}
    assert statuses == {REQUEST["id_str"]: "unanswered", absent["id_str"]: "answered"}


@pytest.mark.parametrize(("answerer", "count"), [("acme", 2), ("help", 1)])
def test_a_cut_thread_is_no_follow_up_of_a_case_that_another_brand_answered(answerer, count):
    complaint = post(3000, "ann", post(2900, "help"))
    found = cases(REQUEST, post(5, answerer, REQUEST), complaint, post(3005, "help", complaint))
    assert [case.seconds for case in found] == [300] * count


def test_the_wait_ends_at_the_earliest_reply_to_any_follow_up():
    (case,) = cases(REQUEST, post(2000, "acme", ABSENT), post(30, "acme", post(20, "ann")), LATER)
    assert case.waited_seconds == 1800


def test_each_waiting_case_may_be_the_one_that_was_answered():
    again = post(2, "ann", mentions=["acme"])
    found = cases(REQUEST, again, post(2000, "acme", ABSENT), LATER)
    assert [case.waited_seconds for case in found] == [120_000, 119_880]
    (summary,) = summarize(found, DAY)
    assert (summary.unknown, summary.share_answered_in_time) == (2, 0)


@given(st.lists(st.tuples(st.sampled_from(["ann", "acme"]), st.booleans()), max_size=12))
def test_no_holes_in_one_exchange_make_a_second_case(plan):
    posts, kept = [REQUEST], [REQUEST]
    for minute, (author, is_kept) in enumerate(plan, 1):
        posts.append(post(minute, author, posts[-1], ["acme"]))
        kept += posts[-1:] * is_kept
    (whole,), (case,) = cases(*posts, LATER), cases(*kept, LATER)
    assert case.id == whole.id
    assert case.status != "answered" or case.seconds == whole.seconds


def test_a_missing_brand_post_may_be_the_answer():
    request = post(0, "ann", mentions=["acme"])
    thanks = post(9, "ann", post(5, "acme", request))
    parsed = [parse_post(json.dumps(each).encode()) for each in (request, thanks, LATER)]
    parsed[1].conversation_id = request["id_str"]
    (case,) = find_cases(build_conversations(parsed, join=True), Brands.from_specs(["acme"]), DAY)
    assert (case.status, case.reason) == ("unknown", "missing_post")


@pytest.mark.parametrize(
    ("gaps", "last", "outcome", "waited_minutes"),
    [
        ([], 100, "end_of_collection", 90),
        ([], 2000, "unanswered", 1990),
        ([gap(0, 5), gap(1600, 1700)], 2000, "unanswered", 1590),
        ([gap(500, 510), gap(70, 1900)], 2000, "gap", 60),
        ([gap(0, 20)], 2000, "gap", 0),
    ],
)
def test_silence_counts_only_while_the_collection_was_looking(gaps, last, outcome, waited_minutes):
    (case,) = cases(post(10, "ann", mentions=["acme"]), post(last, "passerby"), gaps=gaps)
    assert (case.reason or case.status, case.waited_seconds) == (outcome, waited_minutes * 60)


def test_the_summary_does_not_ignore_open_cases():
    requests = [post(minute, f"user{minute}", mentions=["acme"]) for minute in range(5)]
    answers = [post(10, "acme", requests[0]), post(21, "acme", requests[1])]
    (few,) = summarize(cases(*requests, *answers, LATER), DAY)
    assert (few.answered, few.share_answered_in_time, few.median_seconds) == (2, 0.4, None)
    # Two that were cut off after 14 and 15 minutes say nothing of the 20th minute.
    (cut,) = summarize(cases(*requests[:4], *answers, gaps=[gap(17, 18)]), DAY)
    assert (cut.unknown, cut.share_answered_in_time, cut.median_seconds) == (2, 1.0, 1200)


@given(
    st.lists(st.tuples(st.sampled_from(["ann", "bob", "acme"]), st.integers(0, 30)), max_size=25)
)
def test_each_answer_is_a_brands_later_reply_to_that_customer_and_closes_one_case(plan):
    posts = []
    for minute, (author, parent) in enumerate(plan):
        posts.append(post(minute, author, posts[parent] if parent < minute else None, ["acme"]))
    by_id = {each["id_str"]: each for each in posts}
    found = cases(*posts)
    assert found == cases(*reversed(posts))
    answered = [case for case in found if case.answer_id]
    assert len({case.answer_id for case in answered}) == len(answered)
    for case in answered:
        answer = by_id[case.answer_id]
        assert answer["in_reply_to_screen_name"] == case.customer.screen_name
        assert (answer["user"]["screen_name"], case.seconds > 0) == ("acme", True)
    customers = {each["user"]["screen_name"] for each in posts} - {"acme"}
    assert {case.customer.screen_name for case in found} == customers


def test_the_command_reads_a_collections_gaps_and_brands(stook):
    request = post(0, "ann", mentions=["acme"])
    (stook.folder / "brands.csv").write_text("acme\n")
    text = lines(request, LATER)
    stook("import", "-", "--collection", "c", "--brand_info", "brands.csv", input=text)
    assert stook.lines("cases", "--collection", "c")[0]["status"] == "unanswered"
    collection = Collection(stook.home / "collections" / "c")
    run = next(iter(collection.runs.values()))
    collection.commit(run, Progress(gaps=[gap(5, 9)]))
    assert stook.lines("cases", "--collection", "c")[0]["reason"] == "gap"
    collection.commit(run, Progress(refilled=["g5"]))
    assert stook.lines("cases", "--collection", "c", "--summary")[0]["unanswered"] == 1

    conversations = stook("threads", input=text).stdout
    (case,) = stook.lines("cases", "--brand", "@Acme", "--until", "2024-05-01", input=conversations)
    assert (case["reason"], case["waited_seconds"]) == ("end_of_collection", 86399)
    assert "--brand" in stook("cases", input=text, expect=2).stderr
    assert "--brand: 'b'" in stook("cases", "--brand", "a,b", input=text, expect=2).stderr
    too_early = stook("cases", "--brand", "acme", "--until", "2001-01-01", input=text, expect=1)
    assert "before every request" in too_early.stderr
