"""Starting and stopping harvests, with or without a broker, for the commands and the console."""

import json
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any

from stook_archive.settings import Settings
from stook_messages import routing
from stook_messages.errors import BadMessage, StookError
from stook_messages.harvest import HarvestStop
from stook_services.status_board import StatusBoard
from stook_services.stops import Stops

if TYPE_CHECKING:
    from stook_services.client import Request


def typed_token(text: str) -> Any:
    """A seed's token as a person types it: plain text, or a JSON object."""
    try:
        return json.loads(text) if text.lstrip().startswith("{") else text
    except (ValueError, RecursionError) as error:
        raise BadMessage(f"a token that begins with {{ must be JSON: {error}") from None


def start(settings: Settings, request: "Request") -> str | None:
    """Hand a request to the workers. Returns a warning if none is there to take it."""
    from stook_services import brokerless, client
    from stook_services.bus import publisher_for
    from stook_services.supervision.roster import Roster

    if not settings.amqp_url and Roster(settings).is_served():
        brokerless.send(settings, request)
        return None
    with publisher_for(settings) as publisher:
        missing = client.missing_service(publisher, request.key)
        client.send(settings, publisher, request)
    return missing and f"No worker is connected; it waits for `stook service {missing}`."


def stop(settings: Settings, harvest_id: str) -> list[str]:
    """Ask a harvest to stop. Returns what to tell the person who asked."""
    message = HarvestStop(id=harvest_id, requested_at=(now := datetime.now(UTC)))
    entry = StatusBoard(settings).get(harvest_id)
    try:
        Stops(settings).record(harvest_id, now)
        marked = f"The stop reaches only processes that share {settings.home}"
    except OSError as error:
        if not settings.amqp_url:
            raise
        marked = f"Nor can the stop be kept in {settings.home}: {error.strerror}"
    if settings.amqp_url:
        from stook_services.bus import publisher_for

        try:
            with publisher_for(settings) as publisher:
                publisher.publish(_stop_key(entry.status.type if entry else None), message)
        except StookError as error:
            raise StookError(f"{error}. {marked}") from None
    if entry is None:
        note = f"Asked {harvest_id} to stop, though {settings.home} knows no such harvest."
    elif entry.status.status.startswith("completed"):
        note = f"{harvest_id} has already ended."
    else:
        note = f"Asked {harvest_id} to stop."
    return [note] if settings.amqp_url else [note, f"{marked}; set STOOK_AMQP_URL to reach others."]


def _stop_key(harvest_type: str | None) -> str:
    if harvest_type and harvest_type in routing.HARVEST_TYPES:
        return routing.stop_key(routing.start_key(harvest_type))
    return "harvest.stop.unknown"
