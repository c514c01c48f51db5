"""Everything on one machine, with or without a broker."""

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial

from stook_archive.settings import Settings
from stook_messages.errors import StookError, Unavailable
from stook_messages.wire import Publish
from stook_services import brokerless
from stook_services.broker import Refused
from stook_services.bus import publisher_for
from stook_services.metrics import Metrics
from stook_services.schedules import Schedules
from stook_services.supervision.keeper import HARVEST, Keeper
from stook_services.supervision.supervisord import Supervisord
from stook_services.ticking import Setbacks, repeat

log = logging.getLogger(__name__)


def serve_without_broker(
    settings: Settings, program: Sequence[str], publish: Publish, is_stopping: Callable[[], bool]
) -> None:
    """Run the roster and the schedules. Each harvest is one `program` under supervisord."""
    schedules = Schedules(settings)
    with Supervisord({HARVEST: program}, settings) as supervisord:
        keeper = Keeper(settings, supervisord, publish)

        def tick() -> None:
            schedules.send_due(partial(brokerless.send, settings))
            keeper.tick()

        with keeper.roster.served():
            log.info("serving %s with no broker; start harvests with stook publish", settings.home)
            repeat(tick, is_stopping)


def serve_with_broker(
    settings: Settings,
    services: Mapping[str, Sequence[str]],
    metrics: Metrics,
    is_stopping: Callable[[], bool],
) -> None:
    """Run each service's command under supervisord. Raises if one cannot be kept running."""
    _check_login(settings)
    setbacks = Setbacks()
    with Supervisord(services, settings) as supervisord:

        def tick() -> None:
            supervisord.revive()
            programs = {}
            with setbacks.tolerated(None):
                programs = supervisord.programs()
                for name in services:
                    if name not in programs:
                        supervisord.add(name, name)
                    elif programs[name].state == "EXITED":
                        supervisord.remove(name)
            is_whole = sum(each.is_alive for each in programs.values()) == len(services)
            metrics.is_connected = lambda: is_whole
            if failed := [name for name, each in programs.items() if each.state == "FATAL"]:
                raise StookError(f"stook service {failed[0]} keeps failing; its reason is above")

        repeat(tick, is_stopping)


def _check_login(settings: Settings) -> None:
    """A refused login is an error. A broker that is down is not: the services wait for it."""
    try:
        with publisher_for(settings) as publisher, publisher.channel():
            pass
    except Unavailable as error:
        if isinstance(error, Refused):
            raise
