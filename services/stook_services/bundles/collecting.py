"""`collect`: each race's start messages, run here as ordinary harvests."""

import os
from collections.abc import Iterator

from msgspec.structs import replace

from stook_analysis.bundles.config import MASTODON, Race
from stook_analysis.bundles.folders import RUN_SUFFIX, Bundle, stamp
from stook_analysis.bundles.report import Report
from stook_archive.bundle_layout import CREDENTIALS_NAME
from stook_archive.collection import Collection, known_collections
from stook_archive.reading.tally import counted
from stook_archive.settings import Settings
from stook_harvesters.control import Control
from stook_harvesters.credentials import read_bundle_credentials
from stook_harvesters.harvester import Harvester
from stook_messages import routing
from stook_messages.errors import StookError
from stook_messages.harvest import Credentials, HarvestStart, HarvestStatus
from stook_messages.wire import Notice, Wire
from stook_services.bundles.opened import OpenBundle
from stook_services.bundles.starts import Plan, Request
from stook_services.bundles.unpacking import unpack_new
from stook_services.status_board import posts_in

_NO_CREDENTIALS = "no X credentials"


def collect(
    opened: OpenBundle, settings: Settings, only: str | None, request: Request, control: Control
) -> None:
    bundle, report = opened.bundle, opened.report
    if only is not None and only not in bundle.races:
        raise StookError(f"there is no race {only!r}; choose from {', '.join(bundle.races)}")
    credentials = _credentials(bundle)
    collection = opened.collection = opened.collection or _new_collection(bundle, settings)

    def show_waits(key: str, message: Wire) -> None:
        if isinstance(message, HarvestStatus) and message.waiting_until:
            report.say(message.infos[-1].message)

    with Harvester(settings, show_waits, announces=False, collection=collection) as harvester:
        for race in [bundle.races[only]] if only else bundle.races.values():
            for platform, start in _starts(bundle, collection, race, request, settings, report):
                start = replace(start, credentials=credentials.get(platform))
                outcome = harvester.run(start, routing.start_key(start.type), control, once=False)
                _tell(report, f"{start.parent_id} from {platform}", outcome.status)
                unpack_new(bundle, collection)
                if outcome.resume_in is not None:
                    reason = (
                        "Interrupted" if control.interrupted else outcome.status.infos[-1].message
                    )
                    raise StookError(f"{reason}. What was collected is kept; run it again to go on")


def _credentials(bundle: Bundle) -> dict[str, Credentials]:
    found = read_bundle_credentials(path := bundle.root / CREDENTIALS_NAME)
    races = [race for race in bundle.races.values() if MASTODON in race.platforms]
    servers = {race.mastodon_instance for race in races}
    if MASTODON in found and (None in servers or len(servers) > 1):
        raise StookError(
            f"{path}: a token belongs to one server, so with `mastodon_access_token` "
            "every race on Mastodon must name the same `mastodon_instance`"
        )
    return found


def _new_collection(bundle: Bundle, settings: Settings) -> Collection:
    name = bundle.root.resolve().name[:150] or "bundle"
    if known_collections(settings, name):
        name += f"-{os.urandom(4).hex()}"
    return Collection.for_writing(settings, name, bundle.collection_folder)


def _starts(
    bundle: Bundle,
    collection: Collection,
    race: Race,
    request: Request,
    settings: Settings,
    report: Report,
) -> Iterator[tuple[str, HarvestStart]]:
    name = max(bundle.names(race.slug) if request.resume else (), default=stamp() + RUN_SUFFIX)
    for platform in race.platforms if race.searched_terms else ():
        plan = Plan(bundle, collection, race, platform, request, settings)
        if not plan.terms:
            report.warn(f"{race.slug}: mastodon is searched only for #hashtags, and there are none")
        elif start := plan.start(name):
            yield platform, start
        else:
            report.say(f"{race.slug} on {platform}: every term was searched within --limit")


def _tell(report: Report, subject: str, status: HarvestStatus) -> None:
    def described(notice: Notice) -> str:
        term = f", term {notice.seed_id!r}" if notice.seed_id else ""
        if notice.message.startswith(_NO_CREDENTIALS):
            return f"{subject}: {_NO_CREDENTIALS}: put `access_token` in {CREDENTIALS_NAME}"
        return f"{subject}{term}: {notice.message}"

    if status.stats or not status.errors:
        cost = f", about ${status.estimated_cost_usd:.2f}" if status.estimated_cost_usd else ""
        report.say(f"Collected {subject}: {counted(posts_in(status), 'post')}{cost}")
    for notice in status.infos:
        if notice.code == "max_pages_reached":
            report.say(f"{described(notice)}; the next run goes on from there")
    for notice in status.warnings:
        report.warn(described(notice))
    for notice in status.errors:
        report.fail(described(notice))
