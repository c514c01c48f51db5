"""What an export message asks for: its WARCs, its plan and its files."""

from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

import msgspec

from stook_analysis.export.choices import FORMATS, BadChoice, column_set, format_name, layout_of
from stook_analysis.export.run import Plan
from stook_analysis.export.selection import (
    Period,
    Selection,
    authors_named,
    harvested_warcs,
    seed_accounts,
)
from stook_archive.collection import known_collections
from stook_archive.files import file_name_for
from stook_archive.settings import Settings
from stook_messages.errors import BadMessage, StookError
from stook_messages.export import ExportStart
from stook_messages.routing import HARVEST_TYPES
from stook_services.roots import check_path

_SFM_COLUMNS = {"twitter": "sfm-v1", "twitter2": "sfm-v2"}
_API_SECONDS = 60
_API_PAGES = 100_000


class UnsupportedFormat(BadMessage):
    pass


class NothingToRead(StookError):
    """A sound request whose WARCs are not there."""

    def __init__(self, code: str, text: str) -> None:
        super().__init__(text)
        self.code = code


class ExportWork(NamedTuple):
    warcs: list[Path]
    plan: Plan
    output: Path  # each file has a number before the ending


def work_for(settings: Settings, start: ExportStart, sfm_api: str | None) -> ExportWork:
    """The WARCs are those that the ledgers list, and those that Social Feed Manager does."""
    check_path(settings, start.path)
    try:
        plan = _plan(start)
        harvested = Period.between(start.harvest_date_start or None, start.harvest_date_end or None)
    except BadChoice as error:
        raise BadMessage(str(error)) from None
    seed_ids = {str(seed.id) for seed in start.seeds}
    collections = known_collections(settings, start.collection.id if start.collection else None)
    warcs = harvested_warcs(collections, harvested, seed_ids)
    if sfm_api:
        warcs = [*_listed_by_sfm(sfm_api, start), *warcs]
    warcs = _checked(settings, warcs)
    accounts = seed_accounts(collections, seed_ids)
    accounts |= {str(seed.id): str(seed.uid).strip() for seed in start.seeds if seed.uid}
    selection = plan.selection._replace(authors=authors_named(filter(None, accounts.values())))
    name = file_name_for(start.id) + FORMATS[plan.format].endings[0]
    return ExportWork(
        warcs, plan._replace(selection=selection), Path(start.path).expanduser().resolve() / name
    )


def _plan(start: ExportStart) -> Plan:
    try:
        format = format_name(start.format)
        layout_of(format)
    except StookError as error:
        raise UnsupportedFormat(str(error)) from None
    own = _SFM_COLUMNS.get(HARVEST_TYPES[start.type].platform, "default")
    return Plan(
        format,
        column_set(start.columns or own),
        Selection(Period.between(start.item_date_start or None, start.item_date_end or None)),
        dedupe=start.dedupe,
        guarded=not start.unguarded,
        segment_size=start.segment_size or None,
        numbered=True,
    )


def _checked(settings: Settings, warcs: list[Path]) -> list[Path]:
    if not warcs:
        raise NothingToRead("no_warcs", "No WARC files match the export's collection and dates")
    for path in warcs:
        check_path(settings, str(path))
        if not path.is_file():
            raise NothingToRead("warc_missing", f"{path} is missing")
    return list({path.resolve(): path for path in warcs}.values())


class _ListedWarc(msgspec.Struct):
    path: str


class _WarcList(msgspec.Struct):
    results: list[_ListedWarc]
    next: str | None = None


def _listed_by_sfm(api: str, start: ExportStart) -> Iterator[Path]:
    import requests

    query: dict[str, str | None] | str = {
        "collection": start.collection.id if start.collection else None,
        "seed": ",".join(str(seed.id) for seed in start.seeds) or None,
        "harvest_date_start": start.harvest_date_start or None,
        "harvest_date_end": start.harvest_date_end or None,
    }
    url = f"{api.rstrip('/')}/api/v1/warcs/"
    with requests.Session() as session:
        session.trust_env = False
        for _ in range(_API_PAGES):
            try:
                reply = session.get(url, params=query, timeout=_API_SECONDS, allow_redirects=False)
                if reply.status_code != 200:
                    raise StookError(f"{url} answered {reply.status_code}")
                page = msgspec.json.decode(reply.content, type=_WarcList)
            except (requests.RequestException, msgspec.DecodeError) as error:
                raise StookError(f"cannot list the WARCs at {url}: {error}") from None
            yield from (Path(warc.path) for warc in page.results)
            if not page.next:
                return
            query = urlsplit(page.next).query  # the host stays the one that was configured
    raise StookError(f"{url} lists over {_API_PAGES:,} pages of WARCs")
