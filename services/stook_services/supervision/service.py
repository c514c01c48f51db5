"""The streams service: enters start messages in the roster, where a keeper finds them."""

from stook_archive.settings import Settings
from stook_messages import routing
from stook_messages.errors import BadMessage
from stook_messages.wire import Publish
from stook_services import topology
from stook_services.harvest_service import queued_start, report_failure
from stook_services.roots import check_path
from stook_services.subscription import Broadcast
from stook_services.supervision.keeper import Keeper
from stook_services.worker import Job, Service


def streams_service(
    settings: Settings, publish: Publish, keeper: Keeper, queue: topology.Queue
) -> Service:
    def handle(job: Job) -> None:
        key, start = queued_start(job)
        if not routing.HARVEST_TYPES[start.type].stream:
            raise BadMessage(
                f"{start.type} is not a stream: send it to {routing.start_key(start.type)}"
            )
        if start.path:
            check_path(settings, start.path)
        keeper.roster.enter(key, start)

    return Service(
        queues=[topology.STREAMS, *([] if queue.name == topology.STREAMS.name else [queue])],
        handle=handle,
        broadcasts=[Broadcast(topology.STOPS, keeper.stops.hear)],
        give_up=lambda job, error, reason: report_failure(publish, job, error, reason),
    )
