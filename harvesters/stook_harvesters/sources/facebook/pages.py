"""`facebook_page`: a Page's new posts and, for one's own Pages, the insights of its latest."""

import re
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import partial
from typing import Any

import msgspec

from stook_archive.ledger import Progress
from stook_archive.links.notes import PageCounts, note_record
from stook_harvesters.capture.channel import Reply
from stook_harvesters.credentials import facebook_credentials
from stook_harvesters.problems import SeedInvalid
from stook_harvesters.source import Bounds, Feed, Page
from stook_harvesters.sources import Job
from stook_harvesters.sources.facebook.graph import BadField, Graph, Params, TooMuch, parse
from stook_harvesters.sources.facebook.login import user_token
from stook_harvesters.sources.links.polling import flag, number, on_its_own
from stook_harvesters.sources.parsing import read_token
from stook_messages.errors import BadMessage
from stook_messages.wire import Notice

FIELDS = (
    "id,message,story,created_time,updated_time,from,permalink_url,full_picture,status_type,shares,"
    "attachments{type,media_type,title,url,unshimmed_url,target,subattachments}"
)
METRICS = (
    "post_media_view,post_total_media_view_unique,post_clicks,post_clicks_by_type,"
    "post_reactions_by_type_total"
)
_OVERLAP_SECONDS = 3600  # a post can be listed some time after its creation
_PAGE = re.compile(r"(?:https?://(?:\w+\.)?facebook\.com/)?(\w[\w.-]*)/?")


class _Token(msgspec.Struct, forbid_unknown_fields=True):
    page: str
    limit: str = "100"
    insights: str = "false"
    insights_limit: str = "200"
    metrics: str = METRICS


class _About(msgspec.Struct):
    id: str
    fan_count: int | None = None
    talking_about_count: int | None = None


class _Post(msgspec.Struct):
    created_time: datetime


class _Paging(msgspec.Struct):
    cursors: dict[str, str] = {}
    next: str | None = None


class _Listing(msgspec.Struct):
    data: list[_Post]
    paging: _Paging = msgspec.field(default_factory=_Paging)


_ABOUT, _LISTING = msgspec.json.Decoder(_About), msgspec.json.Decoder(_Listing)


@dataclass(kw_only=True)
class _Posts(Feed):
    """Its `newest` and `oldest` are creation times, since post ids have no order."""

    graph: Graph
    token: str
    page_id: str
    counts: PageCounts
    fields: str = FIELDS
    size: int = 100

    def fetch(self, bounds: Bounds, wanted: int | None) -> Reply:
        first = None if bounds.after else self.first_posts
        params: Params = {
            "fields": self.fields,
            "limit": min(filter(None, (self.size, wanted, first))),
            "since": int(bounds.after) - _OVERLAP_SECONDS if bounds.after else None,
            "until": int(bounds.before) + 1 if bounds.before else None,
            "after": bounds.token,
        }
        reply = self.graph.get(f"{self.page_id}/posts", params, self.token)
        return replace(reply, records=[*reply.records, note_record(self.counts)])

    def read(self, reply: Reply) -> Page:
        try:
            listing = parse(reply, _LISTING)
        except TooMuch:
            self.size = max(1, self.size // 4)
            raise
        token = listing.paging.cursors.get("after") if listing.paging.next else None
        if not (times := [int(post.created_time.timestamp()) for post in listing.data]):
            return Page(next_token=token)
        oldest_at = datetime.fromtimestamp(min(times), UTC)
        return Page(len(times), str(max(times)), str(min(times)), oldest_at, token)


@dataclass(kw_only=True)
class _Insights(_Posts):
    """Always the latest posts, whatever earlier harvests have seen."""

    latest: int
    _left: int = 0

    def fetch(self, bounds: Bounds, wanted: int | None) -> Reply:
        self._left = self._left if bounds.token else self.latest
        return super().fetch(Bounds(token=bounds.token), self._left)

    def read(self, reply: Reply) -> Page:
        page = super().read(reply)
        self._left -= page.posts
        return Page(next_token=page.next_token if self._left > 0 else None)


def collect(job: Job) -> None:
    tokens = {str(seed.id): read_token(seed, _Token, "page") for seed in job.start.seeds}
    given = facebook_credentials(job.start.credentials, job.settings)
    job.channel.secrets.add(given.app_secret, given.temp_access_token, given.stable_access_token)
    with job.channel.session() as session:
        graph = Graph(job, session, given.app_secret)
        access = user_token(job, graph, given)
        for seed_id, token in tokens.items():
            with on_its_own(job, seed_id):
                _poll(job, graph, access, seed_id, token)


def _poll(job: Job, graph: Graph, access: str, seed_id: str, token: _Token) -> None:
    if not (named := _PAGE.fullmatch(token.page)):
        raise SeedInvalid("token_not_found", "not a Page's name or id")
    if not re.fullmatch(r"\w+(,\w+)*", token.metrics):
        raise BadMessage(f"seed {seed_id!r}: `metrics` must be a list of metrics' names")
    with suppress(SeedInvalid):  # anyone else's Page is read with the user's own token
        access = graph.grant(named[1], {"fields": "access_token"}, access).access_token or access
    about = _about(job, graph, named[1], access)
    counts = PageCounts(
        at=datetime.now(UTC), likes=about.fan_count, talking_about=about.talking_about_count
    )
    posts = _Posts(
        key=f"facebook page {about.id}",
        seed_id=seed_id,
        first_posts=number(seed_id, "limit", token.limit),
        graph=graph,
        token=access,
        page_id=about.id,
        counts=counts,
    )
    job.loop.sweep(posts)
    key = f"facebook insights {about.id}"
    if flag(seed_id, "insights", token.insights) and not job.loop.journal.is_done(key):
        changed: dict[str, Any] = {
            "key": key,
            "first_posts": None,
            "fields": f"{FIELDS},insights.metric({_live_metrics(job, posts, token.metrics)})",
            "counts": msgspec.structs.replace(counts, insights=True),
        }
        latest = number(seed_id, "insights_limit", token.insights_limit)
        job.loop.sweep(_Insights(**vars(posts) | changed, latest=latest))


def _about(job: Job, graph: Graph, page: str, access: str) -> _About:
    def ask(fields: str) -> _About:
        fetch = partial(graph.get, page, {"fields": fields}, access)
        return job.loop.ask(fetch, partial(parse, decoder=_ABOUT))[0]

    try:
        return ask("id,fan_count,talking_about_count")
    except BadField:
        return ask("id")


def _live_metrics(job: Job, posts: _Posts, metrics: str) -> str:
    """One retired name fails a whole request, and the error does not say which."""

    def works(names: str) -> bool:
        params = {"fields": f"created_time,insights.metric({names})", "limit": "1"}
        fetch = partial(posts.graph.get, f"{posts.page_id}/posts", params, posts.token)
        try:
            job.loop.ask(fetch, partial(parse, decoder=_LISTING))
        except BadField:
            return False
        return True

    if works(metrics):
        return metrics
    live = [name for name in metrics.split(",") if works(name)]
    retired = ", ".join(name for name in metrics.split(",") if name not in live)
    if not live:
        raise SeedInvalid("metric_retired", f"Facebook has none of the metrics {retired}")
    text = f"Facebook no longer has the metrics {retired}; the others are collected"
    job.loop.commit(Progress(warnings=[Notice("metric_retired", text, posts.seed_id)]))
    return ",".join(live)
