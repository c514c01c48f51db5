"""The endpoints: who may call each, how often, and what answers it."""

import re
from collections.abc import Callable
from typing import NamedTuple

from stook_sandbox.web import Refusal, Request, Response
from stook_sandbox.x import auth, errors, legacy, lists, rest, streams
from stook_sandbox.x.limits import Limit, RateLimits
from stook_sandbox.x.project import Project


class _Route(NamedTuple):
    pattern: str  # of the method and path
    handler: Callable[[Project, Request], Response]
    # Requests in 15 minutes for each kind of authentication; None where it is refused.
    app: int | None
    user: int | None
    paid: bool = False
    each_second: int | None = None


_ROUTES = [
    _Route("GET /2/tweets/search/recent", rest.search_recent, 450, 300, paid=True),
    _Route("GET /2/tweets/search/all", rest.search_all, 300, None, paid=True, each_second=1),
    _Route("GET /2/users/[^/]+/tweets", rest.timeline, 10_000, 900, paid=True),
    _Route("GET /2/tweets", rest.posts_by_id, 3500, 5000, paid=True),
    _Route("GET /2/tweets/[^/]+/retweeted_by", rest.reposters, 75, 75, paid=True),
    _Route("GET /2/users", rest.users, 300, 900, paid=True),
    _Route("GET /2/users/by", rest.users, 300, 900, paid=True),
    _Route("GET /2/lists/[0-9]+/tweets", lists.posts, 900, 900, paid=True),
    _Route("GET /2/lists/[0-9]+/members", lists.members, 900, 900, paid=True),
    _Route("GET /2/users/[0-9]+/owned_lists", lists.owned, 15, 15, paid=True),
    _Route("POST /2/lists", lists.create, None, 300, paid=True),
    _Route("POST /2/lists/[0-9]+/members", lists.change_member, None, 300, paid=True),
    _Route("DELETE /2/lists/[0-9]+/members/[0-9]+", lists.change_member, None, 300, paid=True),
    _Route("GET /2/tweets/search/stream", streams.filtered, 50, None, paid=True),
    _Route("GET /2/tweets/sample/stream", streams.sample, 50, None, paid=True),
    _Route("GET /2/tweets/search/stream/rules", streams.list_rules, 450, None),
    _Route("POST /2/tweets/search/stream/rules", streams.change_rules, 100, None),
    _Route("DELETE /2/connections/all", streams.close_all, 25, None),
    _Route("GET /1.1/search/tweets.json", legacy.search, 450, 180),
    _Route("GET /1.1/statuses/user_timeline.json", legacy.timeline, 1500, 900),
    _Route("(GET|POST) /1.1/statuses/lookup.json", legacy.posts_by_id, 300, 900),
    _Route("(GET|POST) /1.1/users/lookup.json", legacy.users, 300, 900),
    _Route("GET /1.1/users/show.json", legacy.one_user, 900, 900),
    _Route("GET /1.1/account/verify_credentials.json", legacy.own_account, None, 75),
    _Route("POST /1.1/statuses/filter.json", legacy.filtered, None, 50),
    _Route("(GET|POST) /1.1/statuses/sample.json", legacy.sample, None, 50),
]
_RETIRED = (
    "You currently have access to a subset of X API V2 endpoints and limited v1.1 endpoints "
    "(e.g. media post, oauth) only."
)


def answer(x: Project, limits: RateLimits, request: Request) -> Response:
    headers: dict[str, str] = {}
    try:
        if (request.method, request.path) == ("POST", "/oauth2/token"):
            return auth.issue_token(request, x.credentials)
        route = _find(request)
        kind = auth.authenticate(request, x.credentials)
        usual = _limits(x, request, route, kind)
        headers = limits.spend(request, f"{kind} {route.pattern}", usual, x.now.timestamp())
        if route.paid:
            x.require_credit()
        response = route.handler(x, request)
    except Refusal as refusal:
        response = refusal.response
    response.headers |= headers
    return response


def _find(request: Request) -> _Route:
    for route in _ROUTES:
        if re.fullmatch(route.pattern, f"{request.method} {request.path}"):
            return route
    if errors.is_legacy(request):
        raise errors.legacy(404, 34, "Sorry, that page does not exist.")
    raise errors.generic(404, "Not Found")


def _limits(x: Project, request: Request, route: _Route, kind: auth.Kind) -> list[Limit]:
    """The limits on this caller, who is refused if the endpoint is not open to it."""
    if errors.is_legacy(request) and not x.legacy_enabled:
        raise errors.legacy(403, 453, _RETIRED)
    requests = route.app if kind == "app" else route.user
    if requests is None:
        raise errors.app_only() if kind == "user" else errors.unauthorized(request)
    return [Limit(requests), *([Limit(route.each_second, 1)] if route.each_second else [])]
