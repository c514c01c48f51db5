"""API v1.1: the endpoints that X has retired, as they used to answer."""

import re
from functools import partial
from itertools import islice
from urllib.parse import urlencode

from stook_sandbox.web import Json, Refusal, Request, Response
from stook_sandbox.x import errors, operators, query
from stook_sandbox.x.hub import Stream
from stook_sandbox.x.legacy_objects import Mode, tweet_object, user_object
from stook_sandbox.x.model import Post, User, first_id_after, first_id_at
from stook_sandbox.x.operators import Test
from stook_sandbox.x.parameters import ID
from stook_sandbox.x.project import Project
from stook_sandbox.x.rest import RECENT
from stook_sandbox.x.streams import as_line
from stook_sandbox.x.world import newest_first, span

_LONGEST_QUERY = 500
_LONGEST_PHRASE = 60
_MOST_ITEMS = {"track": 400, "follow": 5000, "locations": 25 * 4}

Given = dict[str, str]


def search(x: Project, request: Request) -> Response:
    given = _given(request)
    if not given.get("q") and not given.get("geocode"):
        raise errors.legacy(400, 25, "Query parameters are missing.")
    try:
        tests = _search_tests(x, given)
    except ValueError:
        raise errors.legacy(403, 195, "Missing or invalid url parameter.") from None
    size = min(_number(given, "count", 15), 100)
    lowest, beyond = _id_range(given)
    lowest, beyond = max(lowest, first_id_at(x.now - RECENT)), min(beyond, first_id_after(x.now))
    posts = x.world.listed
    matches = newest_first(posts, span(posts, lowest, beyond), lambda p: all(t(p) for t in tests))
    found = list(islice(matches, size))
    metadata: Json = {"query": given.get("q", ""), "count": size}
    metadata |= {"max_id_str": str(found[0].id if found else 0)}
    if found and any(matches):
        metadata["next_results"] = "?" + urlencode(given | {"max_id": found[-1].id - 1})
    return Response.json({"statuses": _tweets(x, given, found), "search_metadata": metadata})


def timeline(x: Project, request: Request) -> Response:
    given = _given(request)
    user = _user(x, given)
    if not user:
        raise errors.legacy(404, 34, "Sorry, that page does not exist.")
    if user.state != "active":
        raise Refusal(401, {"request": request.path, "error": "Not authorized."})
    posts = x.world.timeline(user.id, x.now, x.timeline_cap)
    matches = newest_first(posts, span(posts, *_id_range(given)), lambda post: True)
    # Replies and retweets are taken out after counting, so a page can come up short.
    found = list(islice(matches, min(_number(given, "count", 20), 200)))
    if _flag(given, "exclude_replies", default=False):
        found = [post for post in found if not post.reference("replied_to")]
    if not _flag(given, "include_rts", default=True):
        found = [post for post in found if not post.reference("retweeted")]
    return Response.json(_tweets(x, given, found))


def posts_by_id(x: Project, request: Request) -> Response:
    given = _given(request)
    found = {post_id: x.world.visible(post_id) for post_id in _at_most_100(given, "id")}
    if _flag(given, "map", default=False):
        shown = {key: post and _tweets(x, given, [post])[0] for key, post in found.items()}
        return Response.json({"id": shown})
    return Response.json(_tweets(x, given, [post for post in found.values() if post]))


def users(x: Project, request: Request) -> Response:
    given = _given(request)
    found = [
        *map(x.world.users.get, _at_most_100(given, "user_id")),
        *map(x.world.named, _at_most_100(given, "screen_name")),
    ]
    if shown := [user_object(user) for user in found if user and user.state != "suspended"]:
        return Response.json(shown)
    raise errors.legacy(404, 17, "No user matches for specified terms.")


def one_user(x: Project, request: Request) -> Response:
    if not (user := _user(x, _given(request))):
        raise errors.legacy(404, 50, "User not found.")
    if user.state == "suspended":
        raise errors.legacy(403, 63, "User has been suspended.")
    return Response.json(user_object(user))


def own_account(x: Project, request: Request) -> Response:
    user_id = x.credentials["access_token"].partition("-")[0]
    return Response.json(user_object(User({"id": user_id, "username": "sandbox_owner"})))


def filtered(x: Project, request: Request) -> Response:
    given = _given(request)
    for name, most in _MOST_ITEMS.items():
        if len(_items(given, name)) > most:
            raise Refusal(413, f"Parameter {name} has too many items.".encode())
    try:
        tests = [*map(_track, _items(given, "track")), *_follow(given), *_locations(x, given)]
    except ValueError as error:
        raise Refusal(406, f"Parameter not accepted: {error}".encode()) from None
    if not tests:
        message = b"No filter parameters found. Expect at least one of: follow track locations"
        raise Refusal(406, message)
    return _connect(x, request, lambda post: any(test(post) for test in tests))


def sample(x: Project, request: Request) -> Response:
    return _connect(x, request, lambda post: True)


def _connect(x: Project, request: Request, test: Test) -> Response:
    languages = _items(_given(request), "language")

    def line(post: Post) -> bytes | None:
        if test(post) and (not languages or post.fields.get("lang") in languages):
            return as_line(tweet_object(x.world, post, "stream"))
        return None

    stream = Stream(request.path, line, charge=lambda posts: True)
    x.hub.join(stream)
    return Response(stream=partial(x.hub.serve, stream))


def _track(phrase: str) -> Test:
    """Every word of the phrase, in any order."""
    if len(phrase.encode()) > _LONGEST_PHRASE:
        raise ValueError(f"a track phrase is longer than {_LONGEST_PHRASE} bytes")
    tests = [operators.word(word) for word in phrase.split()]
    return lambda post: all(test(post) for test in tests)


def _follow(given: Given) -> list[Test]:
    """Posts by these users, replies to them and retweets of them; not mere mentions."""
    ids = set(_items(given, "follow"))
    if not all(re.fullmatch(ID, user_id) for user_id in ids):
        raise ValueError("follow takes user ids")

    def test(post: Post) -> bool:
        retweeted = post.original.author.id if post.original else None
        return not ids.isdisjoint(
            (post.author.id, post.fields.get("in_reply_to_user_id"), retweeted)
        )

    return [test] if ids else []


def _locations(x: Project, given: Given) -> list[Test]:
    numbers = [float(number) for number in _items(given, "locations")]
    if len(numbers) % 4:
        raise ValueError("locations takes four numbers for each box")
    return [operators.in_box(x.world, *numbers[at : at + 4]) for at in range(0, len(numbers), 4)]


def _search_tests(x: Project, given: Given) -> list[Test]:
    texts = [given["q"]] if given.get("q") else []
    texts += [f"{name}:{given[name]}" for name in ("lang", "until") if given.get(name)]
    tests = [query.parse(x.world, text, "legacy", _LONGEST_QUERY) for text in texts]
    if given.get("geocode"):
        latitude, longitude, radius = given["geocode"].split(",")
        km = operators.kilometres(radius)
        tests.append(operators.in_circle(x.world, float(longitude), float(latitude), km))
    return tests


def _tweets(x: Project, given: Given, posts: list[Post]) -> list[Json]:
    mode: Mode = "extended" if given.get("tweet_mode") == "extended" else "compat"
    return [tweet_object(x.world, post, mode) for post in posts]


def _user(x: Project, given: Given) -> User | None:
    if "user_id" in given:
        return x.world.users.get(given["user_id"])
    return x.world.named(given.get("screen_name", ""))


def _id_range(given: Given) -> tuple[int, int]:
    return _number(given, "since_id", 0) + 1, _number(given, "max_id", 2**63) + 1


def _given(request: Request) -> Given:
    return request.query | request.form


def _number(given: Given, name: str, default: int) -> int:
    if not re.fullmatch(ID, value := given.get(name, str(default))):
        raise errors.legacy(400, 44, f"{name} parameter is invalid.")
    return int(value)


def _flag(given: Given, name: str, *, default: bool) -> bool:
    return given[name].lower() in ("true", "t", "1") if name in given else default


def _items(given: Given, name: str) -> list[str]:
    return [item.strip() for item in given.get(name, "").split(",") if item.strip()]


def _at_most_100(given: Given, name: str) -> list[str]:
    if len(items := _items(given, name)) > 100:
        raise errors.legacy(403, 18, "Too many terms specified in query.")
    return items
