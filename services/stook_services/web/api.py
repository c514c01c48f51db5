"""The JSON API. Each route is the function that a page calls."""

import os
from collections.abc import Iterator
from typing import BinaryIO

from fastapi import APIRouter
from fastapi.responses import StreamingResponse

from stook_services.web.parameters import Before, Body, Here, Name, Page, PageOfPost, When, Words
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
from stook_services.web.views.collections import Listing

router = APIRouter(prefix="/api")
_START_MESSAGE = {
    "requestBody": {
        "required": True,
        "description": "A start message, as `stook publish` takes it",
        "content": {
            "application/json": {
                "schema": {"type": "object"},
                "example": {"type": "bluesky_search", "seeds": [{"token": "owls"}]},
            }
        },
    }
}


@router.get("/overview")
def get_overview(home: Here) -> overview.Overview:
    return overview.overview(home)


@router.get("/harvests")
def list_harvests(home: Here, page: Page = 1) -> Listing[harvests.HarvestView]:
    return collections.listing(harvests.harvests(home), page)


@router.post("/harvests", status_code=202, openapi_extra=_START_MESSAGE)
def start_harvest(
    home: Here, body: Body, every: Words = "", cron: Words = "", timezone: Words = ""
) -> harvests.Receipt:
    """Runs it once, or schedules it if `every` or `cron` is given."""
    return harvests.start(home, body, every, cron, timezone)


@router.post("/harvests/stop", status_code=202)
def stop_harvest(home: Here, id: Name) -> harvests.Receipt:
    return harvests.stop(home, id)


@router.get("/schedules")
def list_schedules(home: Here) -> list[harvests.ScheduleView]:
    return harvests.schedules(home)


@router.delete("/schedules")
def remove_schedule(home: Here, id: Name) -> harvests.Receipt:
    return harvests.unschedule(home, id)


@router.get("/collections")
def list_collections(home: Here) -> list[collections.CollectionSummary]:
    return collections.summaries(home)


@router.get("/collections/{slug}")
def get_collection(home: Here, slug: str) -> collections.CollectionSummary:
    return collections.summary(home, slug)


@router.get("/collections/{slug}/activity")
def get_activity(home: Here, slug: str, since: When = "", until: When = "") -> posts.Activity:
    return posts.activity(home, slug, since, until)


@router.get("/collections/{slug}/seeds")
def list_seeds(home: Here, slug: str, page: Page = 1) -> Listing[collections.SeedView]:
    return collections.seeds(home, slug, page)


@router.get("/collections/{slug}/runs")
def list_runs(home: Here, slug: str, page: Page = 1) -> Listing[collections.RunView]:
    return collections.runs(home, slug, page)


@router.get("/collections/{slug}/warcs")
def list_warcs(home: Here, slug: str, page: Page = 1) -> Listing[collections.WarcView]:
    return collections.warcs(home, slug, page)


@router.get("/collections/{slug}/gaps")
def list_gaps(home: Here, slug: str, page: Page = 1) -> Listing[collections.GapView]:
    return collections.gaps(home, slug, page)


@router.get("/collections/{slug}/posts")
def search_posts(
    home: Here, slug: str, q: Words = "", since: When = "", until: When = "", before: Before = 0
) -> posts.Found:
    """`q` takes words, "phrases", -words and from:handle. The newest come first."""
    return posts.search(home, slug, q, since, until, before)


@router.get("/collections/{slug}/record")
def get_record(home: Here, slug: str, id: Name) -> posts.Record:
    return posts.record(home, slug, id)


@router.get("/collections/{slug}/conversations")
def list_conversations(
    home: Here, slug: str, order: conversations.Order = "latest", page: Page = 1
) -> Listing[conversations.ConversationSummary]:
    return conversations.conversations(home, slug, order, page)


@router.get("/collections/{slug}/conversation")
def get_conversation(
    home: Here, slug: str, id: Name, page: PageOfPost = 0
) -> conversations.ConversationView:
    """`id` is that of any of its posts."""
    return conversations.conversation(home, slug, id, page)


@router.get("/collections/{slug}/brands")
def get_response_times(home: Here, slug: str) -> conversations.ResponseTimes:
    return conversations.response_times(home, slug)


@router.get("/collections/{slug}/stories")
def list_stories(
    home: Here, slug: str, q: Words = "", page: Page = 1
) -> Listing[stories.StoryView]:
    return stories.stories(home, slug, q, page)


@router.get("/collections/{slug}/story")
def get_story(home: Here, slug: str, url: Name, page: Page = 1) -> stories.StoryTimeline:
    return stories.story(home, slug, url, page)


@router.get("/fans")
def list_studies(home: Here) -> list[fans.StudyView]:
    return fans.studies(home)


@router.get("/fans/{study}")
def get_superfans(
    home: Here, study: str, topic: Words = "", rank: fans.Ranking = "score", page: Page = 1
) -> fans.Superfans:
    return fans.superfans(home, study, topic, rank, page)


@router.get("/collections/{slug}/export", response_class=StreamingResponse)
def download_export(
    home: Here, slug: str, format: Words = "csv", since: When = "", until: When = ""
) -> StreamingResponse:
    """The file that `stook export` writes."""
    name, file = exports.export(home, slug, format, since, until)
    headers = {
        "content-disposition": f'attachment; filename="{name}"',
        "content-length": str(os.fstat(file.fileno()).st_size),
    }
    return StreamingResponse(_blocks(file), headers=headers, media_type="application/octet-stream")


def _blocks(file: BinaryIO) -> Iterator[bytes]:
    with file:
        while block := file.read(2**20):
            yield block
