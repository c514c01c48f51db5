"""Cases: each customer's request to a brand, and how long the answer took."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Literal

import msgspec

from stook_analysis.batch import thread_files
from stook_analysis.brands import Brands
from stook_analysis.export.selection import Period, When
from stook_analysis.inputs import Inputs
from stook_analysis.threads import Conversation, Placeholder
from stook_archive.ledger import Gap
from stook_archive.post import Post, User
from stook_archive.reading import BadRecord, parse_content
from stook_messages.errors import StookError

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_SECOND = timedelta(seconds=1)
_FOLLOW_UP_MS = 3 * 24 * 3600 * 1000  # outlasts a weekend


class Case(msgspec.Struct, kw_only=True, gc=False):
    id: str  # of the post that opened it
    conversation: str
    customer: User
    brand: str  # the account that was addressed
    asked_at: datetime | None  # None for a missing post whose id tells no time
    status: Literal["answered", "unanswered", "unknown"]
    reason: Literal["gap", "end_of_collection", "missing_post"] | None = None  # why unknown
    seconds: int | None = None  # until the answer
    waited_seconds: int | None = None  # known to have passed with no answer
    answer_id: str | None = None
    answered_by: User | None = None
    possible_follow_ups: tuple[str, ...] = ()  # posts that may belong here, and open no case


class _Request(msgspec.Struct, gc=False):
    """A case, with what tells whether it goes on from an earlier one."""

    case: Case
    customer: str
    asked_ms: int
    last_ms: int  # of the customer's latest post in the thread, or the latest reply to them
    cut_ms: int | None = None  # of the missing post above it, if that may itself be a reply
    reply_ms: int | None = None  # the earliest that a brand can have replied, below that cut


class BrandSummary(msgspec.Struct, kw_only=True):
    """The shares and percentiles count each open case for as long as it is known to have waited."""

    brand: str
    cases: int
    answered: int
    unanswered: int
    unknown: int
    share_answered_in_time: float | None
    median_seconds: int | None  # None while more than half are still waiting
    p90_seconds: int | None


def cases_in(inputs: Inputs, brands: Brands, within: timedelta, until: When = None) -> list[Case]:
    """The cases in files, or in a collection, whose ledger tells when it was not looking."""
    end = None if until is None else _EPOCH + Period.between(None, until).end * _SECOND
    ledgers = inputs.collections
    gaps = [gap for ledger in ledgers for gap in ledger.gaps() if gap.id not in ledger.refilled]
    checks = [c.checked for ledger in ledgers for c in ledger.cursors.values() if c.checked]
    # An answer may survive only as the context of a later post.
    conversations = thread_files(inputs.paths, inputs.tally, fill=True, join=True)
    return find_cases(conversations, brands, within, gaps, max(checks, default=None), end)


def find_cases(
    conversations: Iterable[Conversation],
    brands: Brands,
    within: timedelta,
    gaps: Iterable[Gap] = (),
    collected_until: datetime | None = None,
    until: datetime | None = None,
) -> list[Case]:
    """Cases, oldest first. One is unanswered only if the time `within` was watched throughout.

    Watching ends at `until`, or else at the latest post or `collected_until`, whichever is later.
    """
    accounts, latest_ms = _BrandAccounts(brands), 0
    requests: list[_Request] = []
    for conversation in conversations:
        latest_ms = max(latest_ms, conversation.posts[-1].time_ms)
        requests += _requests_in(conversation, accounts)
    if until and requests and all(until < _time(request.asked_ms) for request in requests):
        raise StookError(f"collecting cannot have ended on {until:%Y-%m-%d}, before every request")
    watch = _Watch(gaps, until or max(_time(latest_ms), collected_until or _EPOCH))
    for request in requests:
        case = request.case
        case.brand = accounts.names.get(case.brand, case.brand)
        if case.status == "unanswered":
            watch.judge(case, within)
    cases = _without_follow_ups(requests)
    return sorted(cases, key=lambda case: (case.asked_at or _EPOCH, len(case.id), case.id))


def summarize(cases: Iterable[Case], within: timedelta) -> list[BrandSummary]:
    by_brand: dict[str, list[Case]] = {}
    for case in cases:
        by_brand.setdefault(case.brand, []).append(case)
    return [_summary(brand, by_brand[brand], within // _SECOND) for brand in sorted(by_brand)]


class _BrandAccounts:
    def __init__(self, brands: Brands) -> None:
        self._brands = brands
        self.names: dict[str, str] = {}  # by id, so that a rename does not split a brand

    def key(self, user: User) -> str | None:
        """None for an account that is not a brand."""
        if user not in self._brands and user.user_id not in self.names:
            return None
        if user.user_id and user.screen_name:
            self.names[user.user_id] = user.screen_name
        return user.user_id or user.screen_name


def _requests_in(conversation: Conversation, brands: _BrandAccounts) -> Iterator[_Request]:
    posts = {post.id: post for post in conversation.posts}
    ids = {p.author.screen_name: p.author.user_id for p in posts.values() if p.author.user_id}
    ids.pop(None, None)
    customers = {
        post.id: key
        for post in conversation.posts
        if not brands.key(post.author)
        and (key := post.author.user_id or ids.get(name := post.author.screen_name) or name)
    }
    answers: dict[str, list[Post]] = {}  # by customer, oldest first
    addressed: dict[str, str] = {}  # the brand, by post
    hidden_ms = -1  # of the latest brand post whose place is not known
    for post in conversation.posts:
        if post.withheld and post is not conversation.root:  # it may have been the brand's
            hidden_ms = post.time_ms
        if not (brand := brands.key(post.author)) or post is conversation.root:
            continue
        if isinstance(post, Placeholder):
            hidden_ms = post.time_ms
        elif post.parent_id in customers:
            answers.setdefault(customers[post.parent_id], []).append(post)
            addressed.setdefault(post.parent_id, brand)
    for post_id in customers:
        post = posts[post_id]
        if brand := _addressee(post, posts, brands):
            addressed[post_id] = brand

    answered_until: dict[str, int | None] = {}  # by customer; None while one is waiting
    if not (openers := _openers(conversation, customers, addressed)):
        return
    last_ms = {customer: posts[post_id].time_ms for post_id, customer in customers.items()}
    root, is_cut = conversation.root, _may_be_cut_off(conversation)
    for post in (post for post in conversation.posts if post.id in openers):
        customer = customers[post.id]
        since = answered_until.get(customer, -1)
        if since is None or post.time_ms < since:
            continue  # asked again while still waiting
        replies = answers.get(customer, [])
        first = bisect_left(replies, post.time_ms // 1000, key=lambda reply: reply.time_ms // 1000)
        # With wrong clocks, an answer can be dated before its question.
        early = (reply for reply in replies[:first] if reply.parent_id == post.id)
        answer = replies[first] if first < len(replies) else next(early, None)
        answered_until[customer] = answer.time_ms if answer else None
        case = _case(conversation, post, addressed[post.id], answer, hidden_ms >= post.time_ms)
        latest_ms = max(last_ms[customer], replies[-1].time_ms if replies else 0)
        request = _Request(case, customer, post.time_ms, latest_ms)
        if is_cut and customers.get(root.id) == customer:
            request.cut_ms, request.reply_ms = root.time_ms, answer.time_ms if answer else None
        elif is_cut and brands.key(root.author):  # the missing post may be the answer itself
            is_timed = isinstance(root, Placeholder) and root.timed
            request.cut_ms, request.reply_ms = root.time_ms, root.time_ms if is_timed else 0
        yield request


def _may_be_cut_off(conversation: Conversation) -> bool:
    """Whether the first post is missing, and no reply tells that the thread began with it."""
    root = conversation.root
    return (
        isinstance(root, Placeholder)
        and not root.withheld
        and all(post.conversation_id != root.id for post in conversation.posts)
    )


def _without_follow_ups(requests: list[_Request]) -> list[Case]:
    """A thread that is cut off soon after a customer's case may be the rest of that case.

    Nothing tells whether it is. So it is neither a second case, nor the answer to the first.
    """
    cut = {request.customer for request in requests if request.cut_ms is not None}
    by_customer: dict[str, list[_Request]] = {}
    cases = []
    for request in requests:
        if request.customer in cut:
            by_customer.setdefault(request.customer, []).append(request)
        else:
            cases.append(request.case)
    for own in by_customer.values():
        cases += _cases_of_one_customer(own)
    return cases


def _cases_of_one_customer(requests: list[_Request]) -> Iterator[Case]:
    latest: _Request | None = None
    waiting: list[_Request] = []
    follow_ups: list[tuple[Case, list[str]]] = []
    replies: list[tuple[int, list[_Request]]] = []  # each with the requests that it may answer
    for request in sorted(requests, key=lambda r: (r.cut_ms or r.asked_ms, r.asked_ms, r.case.id)):
        if not (latest and request.cut_ms and _may_follow(request, latest)):
            latest = request
            follow_ups.append((request.case, []))
            waiting += [request] * (request.case.status != "answered")
            continue
        follow_ups[-1][1].append(request.case.id)
        if request.reply_ms is not None:
            replies.append((request.reply_ms, [r for r in waiting if _may_follow(request, r)]))
            waiting.clear()
        latest.last_ms = max(latest.last_ms, request.last_ms)
    _end_waits(replies)
    for case, ids in follow_ups:
        case.possible_follow_ups = tuple(ids)
        yield case


def _end_waits(replies: list[tuple[int, list[_Request]]]) -> None:
    """A later follow-up may have had its reply sooner, so the earliest from there on counts."""
    earliest = accumulate((reply_ms for reply_ms, _ in reversed(replies)), min)
    for reply_ms, (_, requests) in zip(earliest, reversed(replies), strict=True):
        for request in requests:
            case, seconds = request.case, reply_ms // 1000 - request.asked_ms // 1000
            case.status, case.reason = "unknown", "missing_post"
            case.waited_seconds = max(0, min(case.waited_seconds or 0, seconds))


def _may_follow(request: _Request, earlier: _Request) -> bool:
    brand, answerer = request.case.brand, earlier.case.answered_by
    if answerer and brand not in (earlier.case.brand, answerer.screen_name, answerer.user_id):
        return False  # that case was taken up by another brand
    is_apart = request.case.conversation != earlier.case.conversation
    return is_apart and earlier.asked_ms <= (request.cut_ms or 0) <= earlier.last_ms + _FOLLOW_UP_MS


def _addressee(post: Post, posts: dict[str, Post], brands: _BrandAccounts) -> str | None:
    parent = posts.get(post.parent_id or "") if not isinstance(post, Placeholder) else None
    named = (*([parent.author] if parent else []), *post.mentions)
    brand = next(filter(None, map(brands.key, named)), None)
    return None if brand and not post.parent_id and _is_repost(post) else brand


def _is_repost(post: Post) -> bool:
    try:
        return parse_content(post.payload).kind == "repost"
    except BadRecord:
        return False


def _openers(
    conversation: Conversation, customers: dict[str, str], addressed: dict[str, str]
) -> set[str]:
    """Posts to a brand that have no such post of the same customer above them."""
    if len(conversation.posts) == 1 or not addressed:
        return set(addressed)
    replies: dict[str | None, list[str]] = {}
    for post in conversation.posts:
        if post is not conversation.root:
            replies.setdefault(post.parent_id, []).append(post.id)
    openers: set[str] = set()
    asking: set[str] = set()
    stack = [conversation.id]
    while stack:
        post_id = stack.pop()
        if post_id in openers:  # met again, now that all below it is done
            asking.remove(customers[post_id])
            continue
        if post_id in addressed and customers[post_id] not in asking:
            openers.add(post_id)
            asking.add(customers[post_id])
            stack.append(post_id)
        stack += replies.get(post_id, ())
    return openers


def _case(
    conversation: Conversation, post: Post, brand: str, answer: Post | None, may_be_hidden: bool
) -> Case:
    is_timed = not isinstance(post, Placeholder) or post.timed
    case = Case(
        id=post.id,
        conversation=conversation.id,
        customer=post.author,
        brand=brand,
        asked_at=_time(post.time_ms) if is_timed else None,
        status="unanswered",
    )
    if answer:
        case.status, case.answer_id, case.answered_by = "answered", answer.id, answer.author
        if is_timed:
            case.seconds = max(0, answer.time_ms // 1000 - post.time_ms // 1000)
    elif may_be_hidden:
        case.status, case.reason, case.waited_seconds = "unknown", "missing_post", 0
    return case


class _Watch:
    """When the collection was looking."""

    def __init__(self, gaps: Iterable[Gap], end: datetime) -> None:
        spans = sorted((gap.end, gap.start or _EPOCH) for gap in gaps)
        self._ends = [end for end, _ in spans]
        # The earliest start among the gaps that end at or after each one.
        self._starts = list(accumulate((start for _, start in reversed(spans)), min))[::-1]
        self._end = end

    def judge(self, case: Case, within: timedelta) -> None:
        asked = case.asked_at or self._end
        later = bisect_left(self._ends, asked)
        watched = min([self._end, *self._starts[later : later + 1]])
        case.waited_seconds = max(0, (watched - asked) // _SECOND)
        if watched - asked < within:
            case.status = "unknown"
            case.reason = "gap" if watched < self._end else "end_of_collection"


def _summary(brand: str, cases: Sequence[Case], within_seconds: int) -> BrandSummary:
    counts = Counter(case.status for case in cases)
    curve = answered_by(cases)

    def percentile(share: float) -> int | None:
        return next((seconds for seconds, reached in curve if reached >= share - 1e-9), None)

    in_time = max((share for seconds, share in curve if seconds <= within_seconds), default=0.0)
    is_known = bool(counts["unanswered"] or curve) or any(
        (case.waited_seconds or 0) >= max(1, within_seconds) for case in cases
    )
    return BrandSummary(
        brand=brand,
        cases=len(cases),
        answered=counts["answered"],
        unanswered=counts["unanswered"],
        unknown=counts["unknown"],
        share_answered_in_time=round(in_time, 4) if is_known else None,
        median_seconds=percentile(0.5),
        p90_seconds=percentile(0.9),
    )


def answered_by(cases: Sequence[Case]) -> list[tuple[int, float]]:
    """The Kaplan-Meier estimate of the share that has been answered after so many seconds."""
    times = [(case.seconds, False) for case in cases if case.seconds is not None]
    times += [(case.waited_seconds, True) for case in cases if case.waited_seconds is not None]
    curve, waiting = [], 1.0
    for index, (seconds, is_open) in enumerate(sorted(times)):
        if not is_open:
            waiting *= 1 - 1 / (len(times) - index)
            curve.append((seconds, 1 - waiting))
    return curve


def _time(milliseconds: int) -> datetime:
    return _EPOCH + timedelta(seconds=milliseconds // 1000)
