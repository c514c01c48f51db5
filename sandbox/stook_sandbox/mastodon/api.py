"""One request to one server."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from itertools import islice
from urllib.parse import unquote, urlencode

from stook_sandbox.mastodon.instance import Instance, id_order
from stook_sandbox.mastodon.model import Status
from stook_sandbox.mastodon.render import account_json, status_json
from stook_sandbox.web import Json, Refusal, Request, Response

_PAGING = {"max_id", "min_id", "since_id", "page"}
_MOST_IDS = 20
_Test = Callable[[Status], bool]


def _error(status: int, text: str = "Record not found") -> Refusal:
    return Refusal(status, {"error": text})


class Call:
    def __init__(self, server: Instance, request: Request) -> None:
        self._server = server
        self._request = request
        self._query = request.query
        self._logged_in = False
        self._headers = {"server": "Mastodon", "content-type": "application/json; charset=utf-8"}

    def answer(self) -> Response:
        try:
            response = self._route()
        except Refusal as refusal:
            response = refusal.response
        response.headers = self._headers | response.headers
        return response

    def _route(self) -> Response:
        path = self._request.path
        if path == "/.well-known/webfinger":
            return Response.json(self._finger())
        if self._server.web_domain or self._request.method != "GET":
            raise _error(404, "Not Found")
        if path.startswith("/api/v1/streaming"):
            return self._stream(path.removeprefix("/api/v1/streaming").strip("/"))
        self._authenticate()
        self._spend()
        if self._server.needs_login and not self._logged_in:
            raise _error(401, "This method requires an authenticated user")
        routes: dict[str, Callable[..., object]] = {
            "v2/instance": self._instance,
            "v1/timelines/public": self._feed,
            "v1/timelines/tag/([^/]+)": self._feed,
            "v1/accounts/lookup": self._look_up,
            "v1/accounts/([^/]+)/statuses": self._account_statuses,
            "v1/statuses": self._statuses,
            "v1/statuses/([^/]+)": lambda status_id: self._shown([self._status(status_id)])[0],
            "v1/statuses/([^/]+)/context": self._context,
            "v1/statuses/([^/]+)/reblogged_by": self._boosters,
        }
        for pattern, handle in routes.items():
            if found := re.fullmatch(f"/api/{pattern}", path):
                return Response.json(handle(*map(unquote, found.groups())))
        raise _error(404, "Not Found")

    def _authenticate(self) -> None:
        header = self._request.headers.get("Authorization", "")
        if token := header.removeprefix("Bearer ") or self._query.get("access_token"):
            if token != self._server.token:
                raise _error(401, "The access token is invalid")
            self._logged_in = True

    def _spend(self) -> None:
        """Windows follow the clock. The headers describe the one with the fewest requests left."""
        server, now = self._server, self._server.network.now.timestamp()
        states = []
        for name in ("api", "paging") if _PAGING & self._query.keys() else ("api",):
            limit, seconds = server.limits[name]
            ends = now - now % seconds + seconds
            then, used = server.windows.get((name, self._logged_in), (ends, 0))
            used = used + 1 if then == ends else 1
            server.windows[name, self._logged_in] = ends, used
            states.append((limit - used, limit, ends))
        left, limit, ends = min(states)
        self._headers |= {
            "x-ratelimit-limit": str(limit),
            "x-ratelimit-remaining": str(max(left, 0)),
            "x-ratelimit-reset": f"{datetime.fromtimestamp(ends, UTC):%Y-%m-%dT%H:%M:%S.%f}Z",
        }
        if left < 0:
            raise _error(429, "Too many requests")

    def _finger(self) -> Json:
        subject = self._query.get("resource", "")
        name = subject.removeprefix("acct:").partition("@")[0].lower()
        if not (account := (self._server.web_domain or self._server).accounts.get(name)):
            raise _error(404)
        link = {"rel": "self", "type": "application/activity+json", "href": account.uri}
        return {"subject": subject, "aliases": [account.url, account.uri], "links": [link]}

    def _instance(self) -> Json:
        server = self._server
        if server.version < (4, 0):
            raise _error(404, "Not Found")
        streaming = (server.streaming_url or server.url).replace("http", "ws", 1)
        configuration: Json = {"urls": {"streaming": streaming}}
        if server.version >= (4, 5):
            configuration["timelines_access"] = server.access
        return {
            "domain": server.host,
            "title": "Sandbox",
            "version": "{}.{}.0".format(*server.version),
            "source_url": "https://github.com/mastodon/mastodon",
            "description": "A simulated server.",
            "configuration": configuration,
        }

    def _feed(self, tag: str | None = None) -> list[Json]:
        access = self._server.access["live_feeds" if tag is None else "hashtag_feeds"]
        asked = [side for side in access if self._query.get(side) in ("true", "1")] or list(access)
        if not self._logged_in and any(access[side] == "authenticated" for side in asked):
            raise _error(422, "This method requires an authenticated user")
        carries = self._carrier(tag, [side for side in asked if access[side] != "disabled"])
        return self._page(carries, kept=("local", "limit", "only_media"))

    def _carrier(self, tag: str | None, sides: list[str]) -> _Test:
        def carries(status: Status) -> bool:
            side = "local" if status.author.home is self._server else "remote"
            if status.visibility != "public" or status.boosted or side not in sides:
                return False
            if tag is not None:
                return tag.lower() in status.tags
            return status.parent is None or status.parent.author is status.author

        return carries

    def _stream(self, name: str) -> Response:
        if name == "health":
            return Response(body=b"OK", headers={"content-type": "text/plain"})
        self._authenticate()
        if not self._logged_in:
            raise _error(401, "Missing access token")
        if name not in ("public", "public/local", "public/remote", "hashtag", "hashtag/local"):
            raise _error(400, "Unknown channel requested")
        kind, _, side = name.partition("/")
        tag = self._query.get("tag", "") if kind == "hashtag" else None
        if tag == "":
            raise _error(400, "Missing tag name parameter")
        access = self._server.access["hashtag_feeds" if tag else "live_feeds"]
        sides = [one for one in access if side in ("", one) and access[one] != "disabled"]
        return self._server.streams.response(self._carrier(tag, sides))

    def _look_up(self) -> Json:
        name = self._query.get("acct", "").removeprefix("@").lower()
        handle = name if "@" in name else f"{name}@{self._server.host}"
        for account in self._server.account_ids:
            if account.handle.lower() == handle:
                return account_json(self._server, account)
        raise _error(404)

    def _account_statuses(self, account_id: str) -> list[Json]:
        for account, its_id in self._server.account_ids.items():
            if its_id == account_id:
                return self._page(lambda status: status.author is account, kept=("limit",))  # noqa: B023
        raise _error(404)

    def _page(self, carries: _Test, kept: tuple[str, ...]) -> list[Json]:
        server, query = self._server, self._query
        limit = min(int(query["limit"]), 40) if query.get("limit", "").isdecimal() else 20
        above = query.get("min_id") or query.get("since_id") or ""
        low, high = bisect_right(server.order, id_order(above), key=id_order), len(server.order)
        if below := query.get("max_id"):
            high = bisect_left(server.order, id_order(below), key=id_order)
        places = range(low, high) if query.get("min_id") else range(high - 1, low - 1, -1)
        held = (server.statuses[server.order[place]] for place in places)
        found = list(islice(filter(carries, self._visible(held)), limit))
        page = self._shown(reversed(found) if query.get("min_id") else found)
        if page:
            same = {name: query[name] for name in kept if name in query}
            ends = {"next": {"max_id": page[-1]["id"]}, "prev": {"min_id": page[0]["id"]}}
            self._headers["link"] = ", ".join(
                f'<{server.url}{self._request.path}?{urlencode(same | end)}>; rel="{rel}"'
                for rel, end in ends.items()
            )
        return page

    def _status(self, status_id: str) -> Status:
        status = self._server.statuses.get(status_id)
        if status is None or not self._server.shows(status, self._logged_in):
            raise _error(404)
        return status

    def _statuses(self) -> list[Json]:
        if self._server.version < (4, 3):
            raise _error(404, "Not Found")
        ids = [value for name, value in self._request.query_pairs if name == "id[]"]
        if len(ids) > _MOST_IDS:
            raise _error(422, "Validation failed")
        return self._shown(filter(None, map(self._server.statuses.get, dict.fromkeys(ids))))

    def _boosters(self, status_id: str) -> list[Json]:
        """Paged by the ids of the boosts, which the body does not show."""
        server, query, boosts = self._server, self._query, self._status(status_id).boosts
        limit = min(int(query["limit"]), 80) if query.get("limit", "").isdecimal() else 40
        shown = {server.ids[one]: one.author for one in boosts if server.shows(one, False)}
        ids = sorted(shown, key=id_order, reverse=True)
        if below := query.get("max_id"):
            ids = [one for one in ids if id_order(one) < id_order(below)]
        if ids := ids[:limit]:
            url = f"{server.url}{self._request.path}?limit={limit}"
            older = [f'<{url}&max_id={ids[-1]}>; rel="next"'] if len(ids) == limit else []
            self._headers["link"] = ", ".join([*older, f'<{url}&since_id={ids[0]}>; rel="prev"'])
        return [account_json(server, shown[one]) for one in ids]

    def _context(self, status_id: str) -> Json:
        """The caps are applied before the posts that the reader may not see are taken out."""
        status, held = self._status(status_id), self._server.ids
        most_above, most_below, deepest = (4096, 4096, 4096) if self._logged_in else (40, 60, 20)
        above: list[Status] = []
        parent = status.parent
        while parent and parent in held and len(above) < most_above:
            above.append(parent)
            parent = parent.parent
        below: list[Status] = []
        stack = [(status, 0)]
        while stack and len(below) <= most_below:
            reply, depth = stack.pop()
            below.append(reply)
            if depth < deepest:
                stack += ((one, depth + 1) for one in reversed(reply.replies) if one in held)
        return {"ancestors": self._shown(reversed(above)), "descendants": self._shown(below[1:])}

    def _visible(self, statuses: Iterable[Status]) -> Iterator[Status]:
        return (status for status in statuses if self._server.shows(status, self._logged_in))

    def _shown(self, statuses: Iterable[Status]) -> list[Json]:
        return [status_json(self._server, one, self._logged_in) for one in self._visible(statuses)]
