"""The thread-builder and the enricher, as services."""

from collections.abc import Callable

from stook_archive.settings import Settings
from stook_messages import routing
from stook_messages.conversation import ConversationUpdated
from stook_messages.harvest import WarcCreated, WarcGrew
from stook_messages.wire import decode
from stook_services import topology
from stook_services.roots import check_path
from stook_services.worker import Job, Service


def threads_service(
    settings: Settings, build: Callable[[WarcCreated | WarcGrew], object]
) -> Service:
    def handle(job: Job) -> None:
        build(warc_in(settings, job))

    return Service([topology.THREADS], handle)


def warc_in(settings: Settings, job: Job) -> WarcCreated | WarcGrew:
    message: WarcCreated | WarcGrew
    if job.key in (routing.WARC_GREW, routing.FANS_WARC_GREW):
        message = decode(job.body, WarcGrew)
        paths = [message.path, message.open_path]
    else:
        message = decode(job.body, WarcCreated)
        paths = [message.warc.path]
    for path in paths:
        check_path(settings, path)
    return message


def enricher_service(enrich: Callable[[ConversationUpdated], object]) -> Service:
    def handle(job: Job) -> None:
        enrich(decode(job.body, ConversationUpdated))

    # Its jobs are short and many, so it keeps some in hand.
    return Service([topology.ENRICHER], handle, prefetch=16)
