"""The Graph API's tokens, Pages, posts and insights."""

import hmac
import re
import threading
from base64 import urlsafe_b64decode, urlsafe_b64encode
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from urllib.parse import quote, urlencode

from stook_sandbox.clock import Clock
from stook_sandbox.web import Json, Refusal, Request, Response

# Dummies, distinctive enough to search any output for.
CREDENTIALS = {
    "app_id": "100000000000001",
    "app_secret": "SandboxAppSecret3c9d1e7a5b2f8046",
    "temp_access_token": "EAASandboxTemporaryToken4Kd8Wq2Zx6Nv",
}
LONG_LIVED_TOKEN = "EAASandboxLongLivedToken9Rb3Hs7Yc1Mf"
PAGE_TOKEN = "EAASandboxPageToken5Tn2Lg8Vj4Pw"  # and the Page's id

_FIELD = re.compile(r"(\w+)(?:\.\w+\(([^()]*)\))*(?:\{[^{}]*\})?(?:,|$)")
_POST_FIELDS = (
    "id message story created_time updated_time from permalink_url full_picture status_type shares "
    "message_tags place parent_id is_published is_hidden attachments reactions comments insights"
)
_REMOVED = ("link", "type", "name", "caption", "description", "source", "object_id")


@dataclass
class Page:
    id: str
    name: str
    is_own: bool
    posts: list[tuple[datetime, Json]] = field(default_factory=list)


class Facebook:
    def __init__(self, clock: Clock, url: Callable[[], str]) -> None:
        self.credentials = dict(CREDENTIALS)
        self.expires_in = 60 * 86400
        self.temp_token_is_valid = True
        self.throttled = 0  # so many coming requests are
        self.metrics: Json = {
            "post_media_view": 5120,
            "post_total_media_view_unique": 4033,
            "post_clicks": 311,
            "post_clicks_by_type": {"link clicks": 260, "other clicks": 51},
            "post_reactions_by_type_total": {"like": 88, "love": 12},
        }
        self._clock, self._url = clock, url
        self._pages: dict[str, Page] = {}
        self._lock = threading.Lock()

    def add_page(self, name: str, is_own: bool = True) -> Page:
        """Only the user's own Pages have a token, and insights."""
        page = Page(str(700_000_000 + len(self._pages)), name, is_own)
        self._pages[name.lower()] = self._pages[page.id] = page
        return page

    def post(self, name: str, message: str, link: str = "", at: datetime | None = None) -> str:
        page = self._pages.get(name.lower()) or self.add_page(name)
        at, number = at or self._clock.now, 10_000 + len(page.posts)
        fields: Json = {
            "id": f"{page.id}_{number}",
            "message": message,
            "created_time": f"{at:%Y-%m-%dT%H:%M:%S%z}",
            "from": {"name": page.name, "id": page.id},
            "permalink_url": f"https://www.facebook.com/{page.id}/posts/{number}",
            "status_type": "shared_story" if link else "mobile_status_update",
        }
        if link:
            shim = f"https://l.facebook.com/l.php?u={quote(link, safe='')}&h=AT0"
            shared = {"type": "share", "media_type": "link", "url": shim, "unshimmed_url": link}
            fields["attachments"] = {"data": [shared]}
        with self._lock:
            page.posts.append((at, fields))
        return str(fields["id"])

    def serves(self, request: Request) -> bool:
        return bool(re.match(r"/v\d+\.\d/", request.path))

    def handle(self, request: Request) -> Response:
        _, version, *path = request.path.split("/")
        try:
            with self._lock:
                response = Response.json(self._answer(path, request))
        except Refusal as refusal:
            response = refusal.response
        response.headers |= {"content-type": "application/json", "facebook-api-version": version}
        return response

    def _answer(self, path: list[str], request: Request) -> Json:
        query = request.query
        if self.throttled:
            self.throttled -= 1
            usage = '{"1":[{"type":"pages","call_count":100,"estimated_time_to_regain_access":19}]}'
            raise _error(80001, "There have been too many calls", x_business_use_case_usage=usage)
        if path == ["oauth", "access_token"]:
            return self._exchange(query)
        token = self._authenticate(query)
        if not (page := self._pages.get(path[0].lower())):
            raise _error(100, f"Object with ID '{path[0]}' does not exist", subcode=33)
        if path[1:] in (["posts"], ["published_posts"]):
            return self._posts(page, request, token)
        if path[1:]:
            raise _error(100, f"Tried accessing nonexisting field ({path[1]})")
        known: Json = {
            "id": page.id,
            "name": page.name,
            "fan_count": 48_211,
            "talking_about_count": 930,
        }
        known["access_token"] = PAGE_TOKEN + page.id if page.is_own else None
        wanted = _fields(query.get("fields", "name"), list(known))
        return {name: known[name] for name in ("id", *wanted) if known[name]}

    def _exchange(self, query: dict[str, str]) -> Json:
        own = self.credentials
        if (query.get("client_id"), query.get("client_secret")) != (
            own["app_id"],
            own["app_secret"],
        ):
            raise _error(101, "Error validating application. Invalid application ID or secret.")
        if query.get("grant_type") != "fb_exchange_token":
            raise _error(100, "Unsupported grant_type")
        if (
            query.get("fb_exchange_token") != own["temp_access_token"]
            or not self.temp_token_is_valid
        ):
            raise _error(190, "Error validating access token: Session has expired", subcode=463)
        return {
            "access_token": LONG_LIVED_TOKEN,
            "token_type": "bearer",
            "expires_in": self.expires_in,
        }

    def _authenticate(self, query: dict[str, str]) -> str:
        token = query.get("access_token", "")
        if token != LONG_LIVED_TOKEN and token.removeprefix(PAGE_TOKEN) not in self._pages:
            raise _error(190, f"Malformed access token {token}")
        proof = hmac.digest(self.credentials["app_secret"].encode(), token.encode(), "sha256").hex()
        if query.get("appsecret_proof", proof) != proof:
            raise _error(100, "Invalid appsecret_proof provided in the API argument")
        return token

    def _posts(self, page: Page, request: Request, token: str) -> Json:
        query = request.query
        wanted = _fields(query.get("fields", "created_time,message"), _POST_FIELDS.split())
        if not 0 <= (limit := int(query.get("limit", 25))) <= 100:
            raise _error(100, "The 'limit' parameter should not exceed 100")
        insights = self._insights(page, wanted["insights"], token) if "insights" in wanted else {}
        since, until = float(query.get("since", 0)), float(query.get("until", "inf"))
        newest_first = sorted(page.posts, key=lambda pair: pair[0], reverse=True)
        posts = [post for at, post in newest_first if since <= at.timestamp() < until]
        if after := query.get("after"):
            posts = posts[
                [post["id"] for post in posts].index(urlsafe_b64decode(after).decode()) + 1 :
            ]
        data = [
            {k: post[k] for k in ("id", *wanted) if k in post} | insights for post in posts[:limit]
        ]
        if not data:
            return {"data": []}
        before, after = (urlsafe_b64encode(data[end]["id"].encode()).decode() for end in (0, -1))
        paging: Json = {"cursors": {"before": before, "after": after}}
        if len(posts) > limit:  # with the token in it, as Facebook's has
            paging["next"] = f"{self._url()}{request.path}?{urlencode(query | {'after': after})}"
        return {"data": data, "paging": paging}

    def _insights(self, page: Page, names: str, token: str) -> Json:
        if token != PAGE_TOKEN + page.id:
            raise _error(
                10, "This endpoint requires the 'read_insights' permission and a Page token"
            )
        if not self.metrics.keys() >= set(names.split(",")):
            raise _error(100, "The value must be a valid insights metric")
        data = [
            {"name": name, "period": "lifetime", "values": [{"value": self.metrics[name]}]}
            for name in names.split(",")
        ]
        return {"insights": {"data": data}}


def _fields(text: str, known: list[str]) -> dict[str, str]:
    """Each field that is asked for, and the argument of its modifier."""
    wanted = dict(_FIELD.findall(text))
    for name in wanted.keys() - known:
        if name in _REMOVED:
            raise _error(12, "deprecate_post_aggregated_fields_for_attachement is deprecated")
        raise _error(100, f"Tried accessing nonexisting field ({name})")
    return wanted


def _error(code: int, message: str, subcode: int | None = None, **headers: str) -> Refusal:
    error = {"message": f"(#{code}) {message}", "type": "OAuthException", "code": code}
    error |= {"error_subcode": subcode} if subcode else {}
    named = {name.replace("_", "-"): value for name, value in headers.items()}
    return Refusal(400, {"error": error | {"fbtrace_id": "Asandbox"}}, named)
