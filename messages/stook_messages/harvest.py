"""Messages that start, stop and report on harvests."""

from typing import Annotated, Any, Literal

import msgspec

from stook_messages.wire import Name, Notice, Ref, Time, Wire

State = Literal["running", "stopping", "paused", "completed success", "completed failure"]


class Seed(Wire, frozen=True):
    """What to collect. Social Feed Manager decodes tokens as JSON, so any JSON type occurs."""

    id: str | int | None = None
    token: Any = None
    uid: str | int | None = None


class Credentials(Wire, frozen=True):
    consumer_key: str | None = None
    consumer_secret: str | None = None
    access_token: str | None = None
    access_token_secret: str | None = None
    bearer_token: str | None = None
    identifier: str | None = None  # these two are Bluesky's
    password: str | None = None
    app_id: str | None = None  # and the rest Facebook's
    app_secret: str | None = None
    temp_access_token: str | None = None
    stable_access_token: str | None = None
    stable_access_token_expires_at: str | None = None  # Unix time

    def __repr__(self) -> str:
        return "Credentials(...)"


class Brand(Wire, frozen=True):
    """An account whose response times are measured. It matches on either field."""

    screen_name: str | None = None
    user_id: str | int | None = None


BrandSpec = Brand | str | list[str | int]
"""A brand as people write it: an object, "handle", "handle,id" or ["handle", "id"]."""


class LinkRules(Wire, frozen=True):
    """Makes a harvest's links events in the timelines of stories."""

    content_regexes: tuple[str, ...] = ()  # with none, every link is a story's
    short_regexes: tuple[str, ...] = ()
    bucket: Annotated[int, msgspec.Meta(ge=1)] = 10  # minutes
    newsroom_timezone: str = "UTC"
    connections: Annotated[int, msgspec.Meta(ge=1, le=100)] = 40  # for following links
    article_text: bool = False  # for `link_resolve`


class Options(Wire, frozen=True):
    incremental: bool = True
    max_posts: Annotated[int, msgspec.Meta(ge=1)] | None = None
    max_pages: Annotated[int, msgspec.Meta(ge=1)] | None = None  # for each seed
    first_posts: Annotated[int, msgspec.Meta(ge=1)] | None = None  # how deep a new seed begins
    since: Time | None = None  # these two bound a timeline, as far as its platform can
    until: Time | None = None
    cursor_scope: Name | None = None  # harvests share cursors only within one scope
    api: str | float = "2"
    media: bool = False
    web_resources: bool = False
    user_images: bool = False
    private_posts: bool = False  # those that only the login may see
    twitter_academic_search: bool = False
    brands: tuple[BrandSpec, ...] = ()
    links: LinkRules | None = None


class HarvestStart(Wire, frozen=True):
    """Starts a harvest. Only `type`, and the seeds that the type needs, are required."""

    type: Name
    id: Name | None = None
    path: str | None = None
    seeds: tuple[Seed, ...] = ()
    options: Options = Options()
    credentials: Credentials | None = None
    collection: Ref | None = None
    collection_set: Ref | None = None
    parent_id: str | None = None
    # Tells a new request under an old id from a second delivery of the old request.
    requested_at: Time | None = None


class HarvestStop(Wire, frozen=True):
    """Ends a harvest. Repeats and unknown ids are normal."""

    id: Name
    requested_at: Time | None = None


class WarcTotals(Wire, frozen=True):
    count: int
    bytes: int


class HarvestStatus(Wire, frozen=True, kw_only=True):
    """The whole state of a harvest so far: each status replaces the one before."""

    id: str
    status: State
    date_started: Time
    date_ended: Time | None = None
    infos: tuple[Notice, ...]
    warnings: tuple[Notice, ...]
    errors: tuple[Notice, ...]
    stats: dict[str, dict[str, int]]
    token_updates: dict[str, str]
    uids: dict[str, str]
    warcs: WarcTotals
    service: str
    host: str
    instance: str
    type: str | None = None
    collection: Ref | None = None
    path: str | None = None
    estimated_cost_usd: float | None = None
    waiting_until: Time | None = None
    requested_at: Time | None = None


class HarvestRef(Wire, frozen=True):
    id: str
    type: str


class Warc(Wire, frozen=True):
    id: Annotated[str, msgspec.Meta(max_length=32)]
    path: str
    sha1: str
    bytes: int
    date_created: Time
    sha256: str | None = None


class WarcCreated(Wire, frozen=True):
    """A WARC file is complete, synced and in its collection's ledger."""

    warc: Warc
    harvest: HarvestRef
    collection_set: Ref
    collection: Ref
    brands: tuple[BrandSpec, ...] = ()
    links: LinkRules | None = None


class WarcGrew(Wire, frozen=True):
    """Bytes `start` to `end` of a stream's WARC hold whole, synced records.

    `path` is the name that the file will have. Until its `warc_created`, which covers these
    records again, it is found at `open_path`.
    """

    path: str
    open_path: str
    start: int
    end: int
    date_created: Time
    harvest: HarvestRef
    collection: Ref
    brands: tuple[BrandSpec, ...] = ()
