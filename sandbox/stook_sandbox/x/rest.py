"""API v2's searches, timelines and look-ups."""

import re
from collections.abc import Hashable
from datetime import datetime, timedelta
from itertools import islice

import msgspec

from stook_sandbox.web import Json, Request, Response, compress
from stook_sandbox.x import errors, query
from stook_sandbox.x.envelope import Envelope
from stook_sandbox.x.model import Post, first_id_at
from stook_sandbox.x.operators import Test
from stook_sandbox.x.parameters import ID, USERNAME, Parameters
from stook_sandbox.x.project import Project
from stook_sandbox.x.shape import USER_EXPANSIONS, Shape, read_shape
from stook_sandbox.x.world import newest_first, span

RECENT = timedelta(days=7)
_ARCHIVE_DEFAULT = timedelta(days=30)
_INDEX_LAG = timedelta(seconds=30)
_LATEST_END = timedelta(seconds=10)
_CAP_WITHOUT_REPLIES = 800
_PAGES_CACHED = 2000
_TOKEN_PREFIX = "b26v89c19zqg8o3f"
_PAGING = ("start_time", "end_time", "since_id", "until_id", "max_results", "pagination_token")
_SEARCH = ("query", *_PAGING, "next_token", "sort_order")


def search_recent(x: Project, request: Request) -> Response:
    given, shape = read_shape(request, _SEARCH, x.vocabulary)
    size = given.number("max_results", 10, 100, default=10)
    earliest = x.now - RECENT
    for name in ("start_time", "end_time"):
        if (time := given.time(name)) and time < earliest:
            raise _bad_time(given, name, f"on or after {_minute(earliest)}")
    for name in ("since_id", "until_id"):
        if (post_id := given.id(name)) is not None and post_id < first_id_at(earliest):
            raise given.refuse(
                name,
                f"'{name}' must be a tweet id created after {_minute(earliest)}. "
                f"Please use a '{name}' that is larger than {first_id_at(earliest)}",
            )
    return _search(x, request, given, shape, size=size, longest=512, default_start=earliest)


def search_all(x: Project, request: Request) -> Response:
    given, shape = read_shape(request, _SEARCH, x.vocabulary)
    most = 100 if "context_annotations" in shape.post else 500
    size = given.number("max_results", 10, most, default=10)
    start = (given.time("end_time") or x.now) - _ARCHIVE_DEFAULT
    return _search(x, request, given, shape, size=size, longest=1024, default_start=start)


def _search(
    x: Project,
    request: Request,
    given: Parameters,
    shape: Shape,
    *,
    size: int,
    longest: int,
    default_start: datetime,
) -> Response:
    text = given.required("query")
    try:
        test = query.parse(x.world, text, "search", 4096 if x.enterprise else longest)
    except query.BadQuery as error:
        raise given.refuse("query", f"There were errors processing your request: {error}") from None
    given.choices("sort_order", ("recency", "relevancy"))
    given.exclusive("since_id", "start_time")
    given.exclusive("until_id", "end_time")
    given.exclusive("next_token", "pagination_token")
    for name in ("start_time", "end_time"):
        if (time := given.time(name)) and time > x.now - _LATEST_END:
            raise _bad_time(given, name, "a minimum of 10 seconds prior to the request time")
    lowest, beyond = _id_range(request, given)
    if "end_time" not in given.values:
        beyond = min(beyond, first_id_at(x.now - _INDEX_LAG))
    if not given.values.keys() & {"since_id", "start_time"}:
        lowest = first_id_at(default_start)
    posts = x.world.listed
    return _page(x, posts, span(posts, lowest, beyond), test, text, size, shape)


def timeline(x: Project, request: Request) -> Response:
    given, shape = read_shape(request, (*_PAGING, "exclude"), x.vocabulary)
    user_id = request.path.split("/")[3]
    if not re.fullmatch(ID, user_id):
        message = f"The `id` query parameter value [{user_id}] is not valid"
        raise errors.invalid({"id": user_id}, message)
    size = given.number("max_results", 5, 100, default=10)
    excluded = given.choices("exclude", ("replies", "retweets"))
    lowest, beyond = _id_range(request, given)
    envelope = Envelope(x.world, shape, x.vocabulary)
    user = envelope.check_user(x.world.users.get(user_id), "id", user_id)
    if user and user.state == "protected":
        envelope.errors.append(errors.not_authorized("user", "id", user_id))
    if envelope.errors:
        return Response.json(envelope.body())
    cap = min(x.timeline_cap, _CAP_WITHOUT_REPLIES) if "replies" in excluded else x.timeline_cap
    posts = x.world.timeline(user_id, x.now, cap)
    kinds = [{"replies": "replied_to", "retweets": "retweeted"}[name] for name in excluded]

    def test(post: Post) -> bool:
        return not any(map(post.reference, kinds))

    key = (user_id, excluded, cap, posts[-1].id if posts else None)
    return _page(x, posts, span(posts, lowest, beyond), test, key, size, shape)


def posts_by_id(x: Project, request: Request) -> Response:
    given, shape = read_shape(request, ["ids"], x.vocabulary)
    envelope = Envelope(x.world, shape, x.vocabulary)
    for post_id in given.items("ids", ID):
        if post := envelope.find_post(post_id, "ids"):
            envelope.add_post(post)
    x.bill(len(envelope.data))
    return Response.json(envelope.body())


def users(x: Project, request: Request) -> Response:
    by_name = request.path.endswith("/by")
    name, pattern = ("usernames", USERNAME) if by_name else ("ids", ID)
    given, shape = read_shape(request, [name], x.vocabulary, USER_EXPANSIONS)
    envelope = Envelope(x.world, shape, x.vocabulary)
    for value in given.items(name, pattern):
        found = x.world.named(value) if by_name else x.world.users.get(value)
        if user := envelope.check_user(found, name, value):
            envelope.add_user(user)
    return Response.json(envelope.body())


def reposters(x: Project, request: Request) -> Response:
    names = ("max_results", "pagination_token")
    given, shape = read_shape(request, names, x.vocabulary, USER_EXPANSIONS)
    size = given.number("max_results", 1, 100, default=100)
    lowest, beyond = _id_range(request, given)
    envelope = Envelope(x.world, shape, x.vocabulary)
    if not (post := envelope.find_post(request.path.split("/")[3], "id")):
        return Response.json(envelope.body())
    posts = x.world.listed
    reposts = newest_first(posts, span(posts, lowest, beyond), lambda each: each.original is post)
    found = list(islice(reposts, size + 1))
    for repost in found[:size]:
        envelope.add_user(repost.author)
    meta: Json = {"result_count": len(envelope.data)}
    if len(found) > size:
        meta["next_token"] = f"{_TOKEN_PREFIX}{found[size - 1].id:016x}"
    return Response.json(envelope.body() | {"meta": meta})


def _id_range(request: Request, given: Parameters) -> tuple[int, int]:
    """The lowest id that the parameters allow, and the first that is too new."""
    start, end = given.time("start_time"), given.time("end_time")
    if start and end and start >= end:
        raise _bad_time(given, "start_time", "before 'end_time'")
    lowest = max((given.id("since_id") or 0) + 1, first_id_at(start) if start else 0)
    limits = [2**63, given.id("until_id"), first_id_at(end) if end else None]
    token = given.values.get("next_token", given.values.get("pagination_token"))
    if token is not None:
        if not re.fullmatch(_TOKEN_PREFIX + "[0-9a-f]{16}", token):
            raise errors.bad_page_token(request)
        limits.append(int(token.removeprefix(_TOKEN_PREFIX), 16))
    return lowest, min(limit for limit in limits if limit is not None)


def _page(
    x: Project, posts: list[Post], within: range, test: Test, key: Hashable, size: int, shape: Shape
) -> Response:
    """The newest matches among `posts[within]`. `key` stands for `posts` and `test`."""
    key = (key, within, size, shape, x.vocabulary, x.world.version)
    if key not in x.pages:
        if len(x.pages) >= _PAGES_CACHED:
            del x.pages[next(iter(x.pages))]
        found = list(islice(newest_first(posts, within, test), size + 1))
        body = _render(x, found[:size], shape, more=len(found) > size)
        x.pages[key] = compress(msgspec.json.encode(body)), len(found[:size])
    page, count = x.pages[key]
    x.bill(count)
    return Response(body=page, gzipped=True)


def _render(x: Project, posts: list[Post], shape: Shape, *, more: bool) -> Json:
    envelope = Envelope(x.world, shape, x.vocabulary)
    for post in posts:
        envelope.add_post(post)
    meta: Json = {"newest_id": str(posts[0].id), "oldest_id": str(posts[-1].id)} if posts else {}
    meta["result_count"] = len(posts)
    if more:
        meta["next_token"] = f"{_TOKEN_PREFIX}{posts[-1].id:016x}"
    return envelope.body() | {"meta": meta}


def _bad_time(given: Parameters, name: str, demand: str) -> Exception:
    return given.refuse(name, f"Invalid '{name}':'{given.values[name]}'. '{name}' must be {demand}")


def _minute(time: datetime) -> str:
    return f"{time:%Y-%m-%dT%H:%MZ}"
