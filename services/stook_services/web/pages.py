"""The pages."""

import secrets
from contextlib import suppress
from typing import Literal
from urllib.parse import parse_qsl

from fastapi import APIRouter, Request, Response
from fastapi.responses import RedirectResponse

from stook_analysis.export.choices import BadChoice
from stook_messages.errors import BadMessage, StookError
from stook_messages.routing import HARVEST_TYPES, LINK_TYPES
from stook_services.logs import redact
from stook_services.web import charts
from stook_services.web.parameters import Before, Body, Here, Name, Page, PageOfPost, When, Words
from stook_services.web.rendering import link, render
from stook_services.web.views import (
    collections,
    conversations,
    exports,
    fans,
    harvests,
    overview,
    posts,
    stories,
)
from stook_services.web.views.context import Home

router = APIRouter(include_in_schema=False)
_NOTICES_KEPT = 50
_SECRET_FIELDS = ("bearer_token", "password", "access_token")
# The others need a `particle.yml`.
_TYPES = {name: kind for name, kind in HARVEST_TYPES.items() if name not in LINK_TYPES}


@router.get("/")
def home_page(request: Request, home: Here) -> Response:
    return render(request, "home", view=overview.overview(home), idle=harvests.no_workers(home))


@router.get("/harvests")
def harvests_page(request: Request, home: Here, page: Page = 1, said: Words = "") -> Response:
    return render(
        request,
        "harvests",
        harvests=collections.listing(harvests.harvests(home), page),
        schedules=harvests.schedules(home),
        notes=request.app.state.notices.get(said, ()),
        idle=harvests.no_workers(home),
    )


@router.get("/harvests/new")
def form_page(request: Request, home: Here, collection: Words = "") -> Response:
    return _form(request, home, {"collection": collection}, None)


@router.post("/harvests/new")
def start(request: Request, home: Here, body: Body) -> Response:
    form = _fields(body)
    timing = (form.get(name, "") for name in ("every", "cron", "timezone"))
    try:
        return _done(request, harvests.start(home, harvests.message_of(form), *timing))
    except StookError as error:
        return _form(request, home, form, redact(str(error), home.settings))


@router.post("/harvests/stop")
def stop(request: Request, home: Here, id: Name) -> Response:
    return _done(request, harvests.stop(home, id))


@router.post("/harvests/unschedule")
def unschedule(request: Request, home: Here, id: Name) -> Response:
    return _done(request, harvests.unschedule(home, id))


@router.get("/collections")
def collections_page(request: Request, home: Here) -> Response:
    return render(request, "collections", collections=collections.summaries(home))


@router.get("/collections/{slug}")
def collection_page(
    request: Request, home: Here, slug: str, since: When = "", until: When = ""
) -> Response:
    activity = posts.activity(home, slug, since, until)
    chart = charts.activity_chart(activity) if activity.bars else None
    values = {"activity": activity, "chart": chart, "formats": exports.formats()}
    return _within(request, home, slug, "collection", **values)


@router.get("/collections/{slug}/posts")
def posts_page(
    request: Request,
    home: Here,
    slug: str,
    q: Words = "",
    since: When = "",
    until: When = "",
    before: Before = 0,
) -> Response:
    try:
        found, error = posts.search(home, slug, q, since, until, before), None
    except (BadMessage, BadChoice) as refusal:
        found, error = posts.Found([], None), str(refusal)
    return _within(request, home, slug, "posts", found=found, error=error, before=before)


@router.get("/collections/{slug}/record")
def record_page(request: Request, home: Here, slug: str, id: Name) -> Response:
    return _within(request, home, slug, "record", record=posts.record(home, slug, id))


@router.get("/collections/{slug}/conversations")
def conversations_page(
    request: Request, home: Here, slug: str, order: conversations.Order = "latest", page: Page = 1
) -> Response:
    found = conversations.conversations(home, slug, order, page)
    return _within(request, home, slug, "conversations", found=found, order=order)


@router.get("/collections/{slug}/conversation")
def conversation_page(
    request: Request, home: Here, slug: str, id: Name, page: PageOfPost = 0
) -> Response:
    view, replies = conversations.shown(home, slug, id, page)
    values = {"view": view, "rails": charts.tree_rails(view.turns), "deepest": charts.DEEPEST}
    return _within(request, home, slug, "conversation", replies=replies, **values)


@router.get("/collections/{slug}/brands")
def brands_page(request: Request, home: Here, slug: str) -> Response:
    times = conversations.response_times(home, slug)
    chart = charts.response_chart(times.brands)
    return _within(request, home, slug, "brands", times=times, chart=chart)


@router.get("/collections/{slug}/stories")
def stories_page(
    request: Request, home: Here, slug: str, q: Words = "", page: Page = 1
) -> Response:
    return _within(request, home, slug, "stories", found=stories.stories(home, slug, q, page))


@router.get("/collections/{slug}/story")
def story_page(request: Request, home: Here, slug: str, url: Name, page: Page = 1) -> Response:
    view = stories.story(home, slug, url, page)
    chart = charts.position_chart(view.positions) if view.positions else None
    return _within(request, home, slug, "story", view=view, chart=chart)


@router.get("/collections/{slug}/ledger/{part}")
def ledger_page(
    request: Request,
    home: Here,
    slug: str,
    part: Literal["seeds", "runs", "warcs", "gaps"],
    page: Page = 1,
) -> Response:
    found = getattr(collections, part)(home, slug, page)
    return _within(request, home, slug, "ledger", part=part, found=found)


@router.get("/fans")
def studies_page(request: Request, home: Here) -> Response:
    return render(request, "studies", studies=fans.studies(home))


@router.get("/fans/{study}")
def fans_page(
    request: Request,
    home: Here,
    study: str,
    topic: Words = "",
    rank: fans.Ranking = "score",
    page: Page = 1,
) -> Response:
    return render(request, "fans", view=fans.superfans(home, study, topic, rank, page), rank=rank)


def _within(request: Request, home: Home, slug: str, template: str, **values: object) -> Response:
    summary, base = collections.summary(home, slug), f"/collections/{slug}"
    return render(request, template, 200, collection=summary, base=base, **values)


def _fields(body: bytes) -> dict[str, str]:
    with suppress(ValueError):
        return {name: text.strip() for name, text in parse_qsl(body.decode(), max_num_fields=50)}
    raise BadMessage("this is not the form's data")


def _form(request: Request, home: Home, form: dict[str, str], error: str | None) -> Response:
    platforms: dict[str, list[str]] = {}
    for name, kind in _TYPES.items():
        platforms.setdefault(kind.platform.rstrip("2"), []).append(name)
    return render(
        request,
        "start",
        400 if error else 200,
        form={name: text for name, text in form.items() if name not in _SECRET_FIELDS},
        had_secret=any(map(form.get, _SECRET_FIELDS)),
        error=error,
        platforms=platforms,
        types=_TYPES,
        collections=[each.id for each in collections.summaries(home)],
        idle=harvests.no_workers(home),
    )


def _done(request: Request, receipt: harvests.Receipt) -> Response:
    """The words stay here, so that no link can put words on the page."""
    notices: dict[str, list[str]] = request.app.state.notices
    notices[key := secrets.token_hex(4)] = receipt.notes
    for old in list(notices)[:-_NOTICES_KEPT]:
        notices.pop(old, None)
    return RedirectResponse(link("/harvests", said=key), 303)
